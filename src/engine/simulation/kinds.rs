//! What each kind's controller reports in the model.

use serde_json::{Value, json};

pub const KINDS: [&str; 8] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "CronJob",
    "Rollout",
    "DeploymentConfig",
    "Widget",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RolloutStage {
    Rolling,
    Done,
    /// The kinds that cannot say so go on rolling.
    Failed,
}

pub fn template_pointer(object: &Value) -> &'static str {
    match object["kind"].as_str() {
        Some("CronJob") => "/spec/jobTemplate/spec/template",
        _ => "/spec/template",
    }
}

pub fn status(object: &Value, stage: RolloutStage) -> Value {
    let (is_done, has_failed) = (stage == RolloutStage::Done, stage == RolloutStage::Failed);
    let pods = if is_done { 1 } else { 2 };
    let mut status = json!({"replicas": pods, "updatedReplicas": 1, "availableReplicas": 1});
    let condition = |kind: &str, holds: bool| json!({"conditions": [{"type": kind, "status": if holds { "True" } else { "False" }}]});
    let of_kind = match object["kind"].as_str().unwrap() {
        "StatefulSet" => {
            json!({"readyReplicas": pods, "currentRevision": 1, "updateRevision": pods})
        }
        "DaemonSet" => json!({
            "desiredNumberScheduled": pods, "currentNumberScheduled": pods,
            "updatedNumberScheduled": 1, "numberAvailable": 1,
        }),
        "Job" if has_failed => condition("Failed", true),
        "Job" => condition("Complete", is_done),
        "Widget" => condition("Ready", is_done),
        "Rollout" if is_done => {
            json!({"phase": "Healthy", "restartedAt": object["spec"]["restartAt"]})
        }
        "Rollout" => json!({"phase": if has_failed { "Degraded" } else { "Progressing" }}),
        _ if has_failed => {
            json!({"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]})
        }
        _ => json!({}),
    };
    json_patch::merge(&mut status, &of_kind);
    status["observedGeneration"] = object["metadata"]["generation"].clone();
    status
}
