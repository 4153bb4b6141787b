//! Every gate with every outcome of a rollout, and the manual's table of reasons.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::driver::{Driver, Fate};
use crate::engine::reconcile::gates::{GATES, Release};
use crate::pace::Reason;
use crate::settings::Settings;

const APP: &str = "shop/app";
/// Goes first, and ends in the outcome under test.
const FIRST: &str = "shop/a";
const SECOND: &str = "shop/b";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    InProgress,
    Paused,
    AwaitsOwner,
    Succeeded,
    Failed,
    Reverted,
    Unknown,
}

const ENDINGS: [Ending; 7] = {
    use Ending::*;
    [
        InProgress,
        Paused,
        AwaitsOwner,
        Succeeded,
        Failed,
        Reverted,
        Unknown,
    ]
};

fn annotate(driver: &mut Driver, name: &str, annotations: &Value) {
    let patch = json!({"metadata": {"annotations": annotations}});
    driver.model.edit(name, |it| json_patch::merge(it, &patch));
}

/// `FIRST` has restarted for an edit and come to `ending`, while `SECOND` was held.
fn ended(settings: &Settings, ending: Ending) -> Driver {
    let mut driver = Driver::new(settings.clone());
    driver.model.set(APP, "a", "first");
    let pause = (ending == Ending::Paused).then_some("24h");
    let pause = json!({"deployment.reloader.stakater.com/pause-period": pause});
    driver.model.create(FIRST, &[("app", "a")], &pause);
    let hold = json!({"reroll/hold": "true"});
    driver.model.create(SECOND, &[("app", "a")], &hold);
    driver.start();
    driver.run_for(60);
    driver.model.set(APP, "a", "second");
    driver.run_for(10);
    assert_eq!(driver.restarts(FIRST), 1);
    match ending {
        Ending::InProgress | Ending::Paused => {}
        Ending::AwaitsOwner => driver
            .model
            .edit(FIRST, |it| it["spec"]["paused"] = true.into()),
        Ending::Succeeded => driver.model.finish(FIRST),
        Ending::Failed => driver.model.fail(FIRST),
        Ending::Reverted => assert_eq!(driver.model.undo(FIRST), Some(true)),
        Ending::Unknown => {
            let record = driver.model.workloads[FIRST]
                .record()
                .replace("rolling", "baking");
            annotate(&mut driver, FIRST, &json!({"reroll/state": record}));
            driver.start();
        }
    }
    driver.run_for(10);
    driver
}

/// The reason for which `name` waits, on which the controller and `status` must agree.
fn wait_of(driver: &Driver, name: &str) -> Option<Reason> {
    let mut states = driver.engine.fleet.workloads.iter();
    let (id, state) = states.find(|(id, _)| name.ends_with(&format!("/{}", id.name)))?;
    let reason = state.notes.wait.as_ref()?.reason;
    assert_eq!(
        driver.snapshot().publish_all().report(id)?.reason,
        reason.as_str()
    );
    Some(reason)
}

#[test]
#[rustfmt::skip]
fn each_outcome_of_one_workload_means_the_same_at_the_gates_of_another() {
    use Reason::{After, Canary, Concurrency, Halted};
    let capped = Settings { max_concurrent_rollouts: 1, ..Settings::default() };
    let halting = Settings { halt_on_failure: true, ..Settings::default() };
    let cases = [(capped, None), (halting, None), (Settings::default(), Some("deploy/a"))];
    for (ending, expected) in [
        (Ending::InProgress,  [Some(Concurrency), Some(Canary), Some(After)]),
        (Ending::Paused,      [None,              Some(Canary), Some(After)]),
        (Ending::AwaitsOwner, [None,              None,         Some(After)]),
        (Ending::Succeeded,   [None,              None,         None]),
        (Ending::Failed,      [None,              Some(Halted), Some(After)]),
        (Ending::Reverted,    [None,              Some(Halted), Some(After)]),
        (Ending::Unknown,     [None,              None,         Some(After)]),
    ] {
        for ((settings, after), expected) in cases.iter().zip(expected) {
            let mut driver = ended(settings, ending);
            annotate(&mut driver, SECOND, &json!({"reroll/hold": null, "reroll/after": after}));
            driver.run_for(10);
            let found = (wait_of(&driver, SECOND), driver.restarts(SECOND));
            assert_eq!(found, (expected, usize::from(expected.is_none())), "{ending:?}");
        }
    }
}

#[test]
fn a_workloads_own_gates_hold_after_every_outcome_and_a_release_passes_those_that_it_should() {
    let gates = [
        (Reason::Notify, json!({"reroll/strategy": "notify"})),
        (Reason::MissingSource, json!({})),
        (Reason::Hook, json!({})),
        (
            Reason::InvalidAnnotation,
            json!({"reroll/canary": "perhaps"}),
        ),
        (Reason::Hold, json!({"reroll/hold": "true"})),
        (Reason::MinInterval, json!({"reroll/min-interval": "1h"})),
        (Reason::Window, json!({"reroll/window": "22:00-23:00"})),
        (Reason::After, json!({"reroll/after": "deploy/b"})),
        (
            Reason::AfterUnknown,
            json!({"reroll/after": "deploy/nobody"}),
        ),
        (Reason::AfterCycle, json!({"reroll/after": "deploy/a"})),
        (Reason::Refused, json!({})),
    ];
    for (ending, (reason, annotations)) in ENDINGS
        .iter()
        .flat_map(|it| gates.iter().map(move |gate| (it, gate)))
    {
        let mut driver = ended(&Settings::default(), *ending);
        annotate(&mut driver, FIRST, annotations);
        if *reason == Reason::Hook {
            driver.model.make_hook(APP);
        }
        driver.model.set(APP, "a", "third");
        if *reason == Reason::MissingSource {
            driver.model.remove_key(APP, "a");
        }
        driver.refuses_restarts = *reason == Reason::Refused;
        driver.run_for(20);
        let found = (wait_of(&driver, FIRST), driver.restarts(FIRST));
        assert_eq!(found, (Some(*reason), 1), "{ending:?}");

        annotate(&mut driver, FIRST, &json!({"reroll/request": "release:1"}));
        driver.run_for(20);
        let gate = GATES.iter().find(|gate| gate.reasons.contains(reason));
        let passes = gate.unwrap().release == Release::Passes;
        assert_eq!(
            driver.restarts(FIRST),
            1 + usize::from(passes),
            "{ending:?} {reason:?}"
        );
    }
}

#[test]
fn a_release_gets_one_try_at_a_failing_server_and_then_the_backoff_holds() {
    let mut driver = ended(&Settings::default(), Ending::Succeeded);
    annotate(&mut driver, SECOND, &json!({"reroll/request": "release:1"}));
    let before = driver.request_count;
    for _ in 0..50 {
        driver.catch_up_with(|| Fate::RequestLost);
        driver.pass(Duration::from_millis(100));
    }
    assert!(
        (2..12).contains(&(driver.request_count - before)),
        "{}",
        driver.history.join("\n")
    );
}

#[test]
fn the_manual_lists_the_gates_in_order_and_says_which_a_release_passes() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/pacing.md"));
    let manual = manual.unwrap();
    let table = manual.split("## Why a restart waits").nth(1).unwrap();
    let rows = table.lines().take_while(|line| !line.starts_with("## "));
    let row = |line: &'_ str| {
        let cells: Vec<&str> = line.strip_prefix("| `")?.split(" | ").collect();
        let reasons = cells[0].split([',', ' ', '`']).filter(|it| !it.is_empty());
        Some((
            reasons.map(String::from).collect::<BTreeSet<_>>(),
            cells[2].starts_with("Yes"),
        ))
    };
    let gates = GATES.iter().map(|gate| {
        let reasons = gate.reasons.iter().map(|it| it.as_str().to_owned());
        (reasons.collect(), gate.release == Release::Passes)
    });
    assert_eq!(
        rows.filter_map(row).collect::<Vec<_>>(),
        gates.collect::<Vec<_>>()
    );
}

#[test]
fn the_charts_rule_fires_for_each_wait_that_needs_a_person_and_no_other() {
    let rules = include_str!("../../../charts/reroll/templates/prometheusrule.yaml");
    let pattern = rules.split_once("reason=~\"").unwrap().1;
    let mut listed = Vec::from_iter(pattern.split_once('"').unwrap().0.split('|'));
    let urgent = crate::engine::reasons().filter(|it| it.class().needs_a_person());
    let mut urgent = Vec::from_iter(urgent.map(Reason::as_str));
    listed.sort_unstable();
    urgent.sort_unstable();
    assert_eq!(listed, urgent);
}
