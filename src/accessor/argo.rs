//! Reads the status of an Argo Rollout.

use std::time::Duration;

use serde_json::Value;

use super::json::{items, number, text};
use super::status::{Abort, complete_if, count, failed, failure_time, replicated};
use super::{Accessor, Progress, Status};
use crate::settings::parse_duration;

pub(super) fn rollout(_: &Accessor, object: &Value) -> Status {
    let (spec, status) = (&object["spec"], &object["status"]);
    let is_restarted = spec["restartAt"].is_null() || spec["restartAt"] == status["restartedAt"];
    let progress = match text(&status["phase"]) {
        "Degraded" => failed(&status["phase"], &status["message"]),
        "Paused" if waits_for_a_person(spec, status) => {
            Progress::AwaitsOwner("it is paused at a step")
        }
        "Healthy" => complete_if(is_restarted),
        _ => Progress::Rolling,
    };
    let pauses = steps(spec).iter().filter_map(pause_of);
    Status {
        failed_at: failure_time(&progress, status),
        progress,
        revision: status["currentPodHash"].as_str().map(Box::from),
        lender_generation: number(&status["workloadObservedGeneration"]),
        abort: (status["abort"] == true).then_some(Abort { is_restarted }),
        timed_pauses: (pauses.chain(promotion_delay(spec)))
            .fold(Duration::ZERO, Duration::saturating_add),
        ..replicated(object)
    }
}

fn waits_for_a_person(spec: &Value, status: &Value) -> bool {
    let index = usize::try_from(count(&status["currentStepIndex"])).unwrap_or(usize::MAX);
    let is_timed = |pause: &Value| match text(&pause["reason"]) {
        "CanaryPauseStep" => steps(spec).get(index).and_then(pause_of).is_some(),
        "BlueGreenPause" => promotion_delay(spec).is_some(),
        _ => false,
    };
    let pauses = items(&status["pauseConditions"]);
    spec["paused"] == true || pauses.is_empty() || !pauses.iter().all(is_timed)
}

fn steps(spec: &Value) -> &[Value] {
    items(&spec["strategy"]["canary"]["steps"])
}

/// `None` unless the step is a pause with a duration, which is in seconds if it has no unit.
fn pause_of(step: &Value) -> Option<Duration> {
    let duration = &step["pause"]["duration"];
    seconds(duration).or_else(|| parse_duration(duration.as_str()?).ok())
}

fn promotion_delay(spec: &Value) -> Option<Duration> {
    let strategy = &spec["strategy"]["blueGreen"];
    seconds(&strategy["autoPromotionSeconds"]).filter(|_| strategy["autoPromotionEnabled"] != false)
}

fn seconds(value: &Value) -> Option<Duration> {
    Some(Duration::from_secs(number(value)?.try_into().ok()?))
}
