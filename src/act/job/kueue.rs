//! Takes Kueue's admission out of a Job's copy, so that the copy queues afresh.
//!
//! To admit a Job, Kueue resumes it and adds to its template: labels, annotations, and the node
//! selector and tolerations of a flavor. The Job's Workload object keeps the template from before.

use serde_json::{Value, json};

use crate::accessor::collection;
use crate::accessor::json::{items, text};
use crate::api::{Api, ApiError, escape};
use crate::engine::Notice;

const API_VERSIONS: [&str; 2] = ["kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1"];
const LABELS: [&str; 3] = [
    "kueue.x-k8s.io/podset",
    "kueue.x-k8s.io/local-queue-name",
    "kueue.x-k8s.io/cluster-queue-name",
];
const ANNOTATIONS: [&str; 2] = [
    "kueue.x-k8s.io/workload",
    "kueue.x-k8s.io/workload-slice-name",
];
const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";
const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
const COMPLETIONS_FOLLOW: &str = "kueue.x-k8s.io/job-completions-equal-parallelism";

/// Leaves a Job alone that Kueue has not admitted. Returns a Warning if a part of the admission stays.
pub async fn requeue(api: &Api, job: &mut Value) -> Result<Option<Notice>, ApiError> {
    if !is_admitted(job) {
        return Ok(None);
    }
    let pod_set = match queued_pod_set(api, job).await {
        Ok(pod_set) => pod_set.ok_or("it is gone"),
        Err(error) if error.is_forbidden() => Err("reroll may not list workloads.kueue.x-k8s.io"),
        Err(error) => return Err(error),
    };
    undo_admission(job, pod_set.as_ref().ok());
    Ok(pod_set.err().map(Notice::KeepsFlavor))
}

fn is_admitted(job: &Value) -> bool {
    let metadata = &job["spec"]["template"]["metadata"];
    let has = |field: &str, names: &[&str]| names.iter().any(|it| metadata[field][it].is_string());
    has("labels", &LABELS) || has("annotations", &ANNOTATIONS)
}

/// The pod set that Kueue noted when the Job was queued; `None` if its Workload is gone.
async fn queued_pod_set(api: &Api, job: &Value) -> Result<Option<Value>, ApiError> {
    let (namespace, uid) = (&job["metadata"]["namespace"], &job["metadata"]["uid"]);
    let selector = escape(&format!("kueue.x-k8s.io/job-uid={}", text(uid)));
    for api_version in API_VERSIONS {
        let workloads = collection(api_version, "workloads", Some(text(namespace)));
        let path = format!("{workloads}?labelSelector={selector}");
        match api.get::<Value>(&path).await {
            Ok(list) => return Ok(list.pointer("/items/0/spec/podSets/0").cloned()),
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

/// Without the `pod_set`, only what bears Kueue's name can be told from the owner's own settings.
fn undo_admission(job: &mut Value, pod_set: Option<&Value>) {
    let nulls = |names: &[&str]| Value::from_iter(names.iter().map(|name| (*name, Value::Null)));
    let gates = items(&job["spec"]["template"]["spec"]["schedulingGates"]).iter();
    let gates: Vec<&Value> = gates.filter(|it| it["name"] != TOPOLOGY_GATE).collect();
    let edit = json!({"spec": {"template": {
        "metadata": {"labels": nulls(&LABELS), "annotations": nulls(&ANNOTATIONS)},
        "spec": {"schedulingGates": (!gates.is_empty()).then_some(gates)},
    }}});
    json_patch::merge(job, &edit);
    // A Job that Kueue no longer manages would stay suspended for ever.
    if pod_set.is_some() || job["metadata"]["labels"][QUEUE_LABEL].is_string() {
        job["spec"]["suspend"] = true.into();
    }
    let Some(pod_set) = pod_set else {
        return;
    };

    let (metadata, spec) = (
        &pod_set["template"]["metadata"],
        &pod_set["template"]["spec"],
    );
    let fields = |metadata: &Value, spec: &Value| {
        json!({"spec": {"template": {
            "metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]},
            "spec": {"nodeSelector": spec["nodeSelector"], "tolerations": spec["tolerations"]},
        }}})
    };
    // Kueue leaves out the Job controller's labels, which a Job with its own selector may need.
    let labels = job["spec"]["selector"]["matchLabels"].clone();
    json_patch::merge(job, &fields(&Value::Null, &Value::Null));
    json_patch::merge(job, &fields(metadata, spec));
    if labels.is_object() {
        let edit = json!({"spec": {"template": {"metadata": {"labels": labels}}}});
        json_patch::merge(job, &edit);
    }

    // A partial admission lowers the parallelism.
    let annotations = &job["metadata"]["annotations"];
    let completions_follow = annotations[COMPLETIONS_FOLLOW] == "true";
    if annotations[MIN_PARALLELISM].is_string() && pod_set["count"].is_number() {
        job["spec"]["parallelism"] = pod_set["count"].clone();
        if completions_follow {
            job["spec"]["completions"] = pod_set["count"].clone();
        }
    }
}
