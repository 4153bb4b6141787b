//! Which user of a source tries new content first.

use super::*;
use crate::canary::Halt;

const CANARY: &str = "reroll/canary";

/// Changes a source that all of `manifests` use. Asserts that the one called `expected` goes alone,
/// and the others once it has succeeded.
#[track_caller]
fn assert_canary<const N: usize>(expected: &str, manifests: [Manifest; N]) {
    let ns = Namespace::new();
    let config = ns.create(config_map("shared").data("mode", "a"));
    let users = manifests.map(|it| ns.create(it.auto().env_from(&config)));
    let deployments = users.iter().filter(|it| it.kind == DEPLOYMENT);
    deployments.for_each(Object::roll_out_long_ago);
    let _reroll = ns.reroll().arg(HALT).adopting(&users);

    config.set("mode", "b");

    let canary = sole_restart(&users);
    assert_eq!(canary.name, expected);
    for other in users.iter().filter(|it| it.name != expected) {
        other.await_status("waiting", "canary");
    }
    canary.roll_out();
    users.iter().for_each(|user| user.assert_restarts(1));
}

#[test]
fn a_long_running_workload_is_the_canary_before_a_job_or_a_cron_job() {
    let web = deployment("web").replicas(2);
    assert_canary("web", [cron_job("backup"), job("migrate"), web]);
}

#[test]
fn the_workload_with_the_fewest_replicas_is_the_canary() {
    let sized = [("large", 3), ("small", 1), ("wide", 2)];
    assert_canary(
        "small",
        sized.map(|(name, size)| deployment(name).replicas(size)),
    );
}

#[test]
fn a_workload_that_asks_to_be_first_is_the_canary_whatever_its_size() {
    let volunteer = deployment("volunteer")
        .replicas(2)
        .annotate(CANARY, "first");
    assert_canary("volunteer", [deployment("small"), volunteer]);
}

#[test]
fn a_workload_that_is_never_the_canary_waits_for_a_larger_one() {
    let critical = deployment("critical").annotate(CANARY, "never");
    assert_canary("large", [critical, deployment("large").replicas(2)]);
}

#[test]
fn a_workload_that_is_never_the_canary_goes_when_it_is_the_only_user() {
    assert_canary("only", [deployment("only").annotate(CANARY, "never")]);
}

#[test]
fn a_fix_goes_to_the_broken_workload_before_one_that_asks_to_be_first() {
    let halt = Halt::among(2);
    halt.others[0].annotate(CANARY, "first");
    halt.others[0].settle();

    halt.config.set("mode", "fixed");

    halt.canary.assert_restarts(2);
    halt.assert_others_restarted(0);
    halt.canary.roll_out();
    halt.assert_others_restarted(1);
}

#[test]
fn an_unreadable_canary_annotation_is_reported_and_holds_the_restart() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(CANARY, "nevre"));
    let _reroll = ns.reroll().arg(HALT).adopting([&web]);

    config.set("mode", "b");

    let event = web.await_event_saying("InvalidAnnotation", "nevre");
    assert!(event.warning && event.note.contains(CANARY), "{event:?}");
    web.assert_restarts(0);
    web.annotate(CANARY, "never");
    web.assert_restarts(1);
}
