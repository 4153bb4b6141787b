//! A model checker: it runs the engine against a small model of the cluster, through every order of
//! a few incidents. `docs/promises.md` says what it checks, and `scripts/check-model.sh` shows that
//! it can fail.

mod bound;
mod identity;
mod objects;
mod oracle;
mod replica;
mod search;
mod story;
mod system;
mod world;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use bound::Incident::{Crash, Deploy, Edit, Release, Takeover, Touch, Undo};
use bound::{API, BAD, Bound, DB, FIRST, Means, ONE, TWO, WEB};

/// Fails with the story of the first history that breaks a property.
fn check(bounds: impl IntoIterator<Item = Bound>) {
    for bound in bounds {
        let began = Instant::now();
        match search::explore(&bound) {
            Ok(visited) => println!(
                "{:>8} states, {} of the cluster, in {} s: {bound}",
                visited.states,
                visited.clusters.len(),
                began.elapsed().as_secs()
            ),
            Err(story) => panic!("{story}"),
        }
    }
}

/// The cap would hide a canary that others do not wait for.
fn uncapped(bound: Bound) -> Bound {
    Bound { cap: 0, ..bound }
}

/// The canary would hide a slot that is given away too early.
fn unhalted(bound: Bound) -> Bound {
    Bound {
        halts: false,
        ..bound
    }
}

#[test]
fn every_delivery_keeps_the_properties_through_two_edits_and_a_crash() {
    let incidents = [Edit(ONE, BAD), Edit(TWO, "good"), Crash];
    check(Means::ALL.map(|means| Bound::new(means, 0, &incidents)));
}

#[test]
fn deploys_undos_and_releases_come_in_any_order() {
    let incidents = [Edit(ONE, BAD), Deploy(API), Undo(API), Release(WEB)];
    check([Means::Annotation, Means::PinnedWithUndo].map(|it| Bound::new(it, 0, &incidents)));
    let incidents = [Edit(TWO, "good"), Deploy(DB), Undo(DB), Touch(TWO)];
    check([uncapped(Bound::new(Means::Annotation, 0, &incidents))]);
}

#[test]
fn any_one_watch_request_or_reply_may_lag_or_be_lost() {
    let one_mishap = |means, incidents: &[_]| Bound::new(means, 1, incidents);
    check([
        uncapped(one_mishap(Means::Annotation, &[Edit(ONE, BAD), Takeover])),
        unhalted(one_mishap(
            Means::Annotation,
            &[Edit(ONE, "good"), Takeover],
        )),
        one_mishap(Means::Annotation, &[Edit(ONE, BAD), Deploy(API)]),
        one_mishap(Means::Pinned, &[Edit(ONE, BAD), Deploy(API)]),
        one_mishap(Means::Pinned, &[Edit(ONE, BAD), Undo(API)]),
        one_mishap(Means::Recreate, &[Edit(ONE, BAD), Takeover]),
        one_mishap(Means::Request, &[Edit(TWO, BAD), Edit(TWO, "good")]),
    ]);
}

#[test]
fn a_release_may_overtake_a_workload_that_keeps_its_slot() {
    let incidents = [Edit(ONE, BAD), Edit(ONE, "fixed"), Release(WEB)];
    check([Means::Evict, Means::Request].map(|means| Bound::new(means, 0, &incidents)));
}

#[test]
fn a_deploy_amid_a_rollout_from_before_a_crash_loses_nothing() {
    let incidents = [Edit(ONE, "fixed"), Edit(TWO, "good"), Crash, Deploy(API)];
    check([Bound::new(Means::Annotation, 0, &incidents)]);
}

#[test]
fn a_rollback_is_noticed_while_the_reply_to_a_record_lags() {
    check([Bound::new(Means::Pinned, 1, &[Edit(TWO, "good"), Undo(DB)])]);
}

#[test]
fn merging_states_hides_no_state_of_the_cluster() {
    let incidents = [Edit(ONE, BAD), Deploy(API), Release(WEB), Takeover];
    for merged in [
        Bound::new(Means::Annotation, 0, &incidents),
        Bound::new(Means::Pinned, 0, &[Edit(ONE, BAD), Undo(API), Crash]),
        Bound::new(Means::Request, 1, &[Edit(TWO, "good"), Crash]),
    ] {
        let exact = Bound {
            is_exact: true,
            ..merged.clone()
        };
        let [few, all] = [&merged, &exact].map(|it| search::explore(it).unwrap());
        assert!(few.states < all.states, "nothing was merged: {merged}");
        assert!(few.clusters == all.clusters, "{merged}");
    }
}

fn large_bounds(means: Means) -> Vec<Bound> {
    let (bad, fix, other) = (Edit(ONE, BAD), Edit(ONE, "fixed"), Edit(TWO, "good"));
    let bound = |mishaps, incidents: &[_]| Bound::new(means, mishaps, incidents);
    let debounced = |bound| Bound {
        debounce: Duration::from_secs(2),
        ..bound
    };
    vec![
        bound(0, &[bad, fix, other, Crash, Takeover]),
        bound(0, &[bad, other, Deploy(WEB), Undo(WEB), Release(WEB)]),
        bound(0, &[bad, fix, Deploy(API), Undo(API), Takeover]),
        uncapped(bound(
            0,
            &[Edit(TWO, BAD), other, Deploy(DB), Undo(DB), Crash],
        )),
        bound(1, &[bad, Edit(ONE, FIRST), Takeover]),
        bound(1, &[other, Deploy(DB), Undo(DB)]),
        debounced(bound(1, &[fix, Touch(ONE), Crash])),
        bound(2, &[bad]),
    ]
}

#[test]
#[ignore = "takes minutes; docs/promises.md has the command"]
fn the_large_bound() {
    let bounds = Mutex::new(Means::ALL.into_iter().flat_map(large_bounds));
    let next = || bounds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| check(std::iter::from_fn(next)));
        }
    });
}

/// One test for each delivery, so that they can be run apart.
macro_rules! whole_bounds {
    ($($name:ident: $means:ident,)*) => {$(
        #[test]
        #[ignore = "takes up to hours; docs/promises.md has the command"]
        fn $name() {
            check([whole_bound(Means::$means)]);
        }
    )*};
}

whole_bounds! {
    the_whole_bound_by_annotation: Annotation,
    the_whole_bound_by_variable: Variable,
    the_whole_bound_by_restarted_at: RestartedAt,
    the_whole_bound_by_eviction: Evict,
    the_whole_bound_by_field: Field,
    the_whole_bound_by_request: Request,
    the_whole_bound_by_recreation: Recreate,
    the_whole_bound_by_trigger: Trigger,
    the_whole_bound_with_pinning: Pinned,
    the_whole_bound_with_undo: PinnedWithUndo,
}

/// Every kind of incident in one history. `docs/promises.md` explains the variables.
fn whole_bound(means: Means) -> Bound {
    let edits = [Edit(ONE, BAD), Edit(ONE, "fixed"), Edit(TWO, "good")];
    let others = [Deploy(API), Undo(API), Release(WEB), Crash, Takeover];
    let most = std::env::var("REROLL_MODEL_INCIDENTS");
    Bound {
        most_incidents: most.map_or(u32::MAX, |it| it.parse().unwrap()),
        is_exact: std::env::var_os("REROLL_MODEL_EXACT").is_some(),
        ..Bound::new(means, 0, &[&edits[..], &others].concat())
    }
}
