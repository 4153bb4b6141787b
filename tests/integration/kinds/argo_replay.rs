//! Plays back the statuses that the real Argo Rollouts controller wrote, from a restart onwards.
//! `real_argo` records them.

use super::argo_rollouts::{FLAG, ROLLOUT};
use super::{generation, namespace};
use crate::harness::*;

/// A step, a pause that ends by itself, and one that waits for a person.
pub(super) fn recorded_rollout(name: &str) -> Manifest {
    let steps = json!([{"setWeight": 50}, {"pause": {"duration": "8s"}}, {"pause": {}}]);
    workload(ROLLOUT, name)
        .replicas(1)
        .spec(json!({"strategy": {"canary": {"steps": steps}}}))
}

/// Makes every time in a status the present one.
fn renew(value: &mut Value) {
    match value {
        Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => {
            *text = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        }
        Value::Array(items) => items.iter_mut().for_each(renew),
        Value::Object(fields) => fields.values_mut().for_each(renew),
        _ => {}
    }
}

/// Generations differ from the recording's, so the caller says which the status is of.
fn play(rollout: &Object, line: &str, generation: u64) -> Value {
    let mut status: Value = serde_json::from_str(line).unwrap();
    renew(&mut status);
    status["observedGeneration"] = generation.to_string().into();
    let replace = json!([{"op": "add", "path": "/status", "value": status}]);
    let path = format!("{}/status", rollout.path());
    rollout
        .ns
        .api()
        .send("PATCH", &path, "application/json-patch+json", &replace)
        .ok();
    status
}

/// Gives each status of a canary, with what reroll makes of it and whether the next Rollout has gone.
/// The first line of `recording` is the status before the restart.
fn replay(recording: &str) -> Vec<(Value, String, bool)> {
    let ns = namespace();
    let config = ns.create(config_map("shared").data("mode", "a"));
    let users = ["a", "b"].map(|name| ns.create(recorded_rollout(name).auto().env_from(&config)));
    let (before, statuses) = recording.split_once('\n').unwrap();
    let _reroll = ns
        .reroll()
        .args(&[FLAG, "--halt-on-failure"])
        .adopting(&users);
    users
        .iter()
        .for_each(|it| drop(play(it, before, generation(it))));
    ns.await_watch_past(recorded_rollout("sentinel"));
    let [canary, next] = &users;
    let first_generation = generation(canary);
    let observed = |line| serde_json::from_str::<Value>(line).unwrap()["observedGeneration"].take();
    config.set("mode", "b");
    canary.await_restarts(1);

    let judge = |line| {
        let is_late = observed(line) == observed(before);
        let status = play(
            canary,
            line,
            if is_late {
                first_generation
            } else {
                generation(canary)
            },
        );
        let outcome = canary.settle()["last"]["outcome"]
            .as_str()
            .unwrap()
            .to_owned();
        next.settle();
        (status, outcome, next.restarts() > 0)
    };
    statuses.lines().map(judge).collect()
}

fn is_paused_for_a_person(status: &Value) -> bool {
    status["phase"] == "Paused" && status["currentStepIndex"] == 2
}

#[test]
fn a_canary_keeps_its_turn_through_a_step_and_a_timed_pause_and_succeeds_once_promoted() {
    let steps = replay(include_str!("argo-1.9.1/promoted.jsonl"));

    let pause = steps
        .iter()
        .position(|it| is_paused_for_a_person(&it.0))
        .unwrap();
    assert!(steps[..pause].iter().any(|it| it.0["phase"] == "Paused"));
    for (status, outcome, has_next_gone) in &steps[..pause] {
        assert_eq!((&**outcome, *has_next_gone), ("rolling", false), "{status}");
    }
    assert_eq!((&*steps[pause].1, steps[pause].2), ("owner", true));
    for (status, outcome, _) in &steps[pause..] {
        assert!(
            outcome != "failed" && (outcome != "succeeded" || status["phase"] == "Healthy"),
            "{outcome}: {status}"
        );
    }
    assert_eq!(steps.last().unwrap().1, "succeeded");
}

#[test]
fn a_canary_that_is_aborted_fails_and_holds_the_others() {
    let steps = replay(include_str!("argo-1.9.1/aborted.jsonl"));

    let abort = steps
        .iter()
        .position(|it| it.0["phase"] == "Degraded")
        .unwrap();
    for (index, (status, outcome, has_next_gone)) in steps.iter().enumerate() {
        let expected = if index < abort { "rolling" } else { "failed" };
        assert_eq!((&**outcome, *has_next_gone), (expected, false), "{status}");
    }
}
