//! Stands in for the kubelet: a pod reads its sources once, and fares as their values say.
//!
//! What it has read goes into its status. So the kubelet keeps nothing, and a restore of etcd takes
//! the pods back together with all else.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::manifests::{PROFILE, RELEASE, source_kind, source_name};
use super::plan::{Fate, KEYS, Version, Workload};
use super::round::Round;
use crate::harness::{POD, SECRET};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_millis(800);

/// Returns once the pod has started, changed or gone. A change brings it here again.
pub async fn start(round: Arc<Round>, workload: usize, pod: Value) {
    let name = pod["metadata"]["name"].as_str().expect("a name");
    let path = format!("{}/{name}", POD.collection(&round.site.namespace));
    let mut retry = FIRST_RETRY;
    loop {
        let no_edit = round.editing.read().await;
        let outcome = match read(&round, &round.plan.workloads[workload], &pod).await {
            Ok(values) => {
                let version = &pod["metadata"]["resourceVersion"];
                let status = status(&pod, &values, start_time(&round));
                let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
                let (server, path) = (&round.site.server, format!("{path}/status"));
                server.patch(&path, &patch).await.map(|_| true)
            }
            // Its snapshots may be yet to come.
            Err(_) if retry < LONGEST_RETRY => Ok(false),
            Err(_) => {
                let now = round.site.server.get(&path).await;
                now.map(|now| now["metadata"]["uid"] != pod["metadata"]["uid"])
            }
        };
        drop(no_edit);
        match outcome {
            Ok(true) => return,
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => return,
            Ok(false) | Err(_) => tokio::time::sleep(retry).await,
        }
        retry = LONGEST_RETRY.min(retry * 2);
    }
}

/// Only pods that started well before an edit are spared when it is reverted.
fn start_time(round: &Round) -> Timestamp {
    let hours_ago = i64::from(!round.has_begun.load(Ordering::Relaxed));
    Timestamp::now() - SignedDuration::from_hours(hours_ago)
}

/// The values of the workload's slots, from the objects that the pod names.
async fn read(round: &Round, workload: &Workload, pod: &Value) -> kube::Result<Vec<Version>> {
    let (mut values, mut source) = (Vec::new(), Value::Null);
    for slot in workload.slots() {
        let (kind, name) = (source_kind(slot.source), source_name(slot.source));
        if slot.key == 0 {
            let name = find_snapshot(&pod["spec"], &format!("{name}.")).unwrap_or(&name);
            let path = format!("{}/{name}", kind.collection(&round.site.namespace));
            source = round.site.server.get(&path).await?;
        }
        let field = if kind == PROFILE { "spec" } else { "data" };
        let text = source[field][KEYS[slot.key]].as_str().expect("both keys");
        values.push(match kind {
            SECRET => {
                let bytes = BASE64_STANDARD.decode(text).expect("base64");
                Version::parse(&String::from_utf8_lossy(&bytes))
            }
            _ => Version::parse(text),
        });
    }
    Ok(values)
}

fn find_snapshot<'a>(json: &'a Value, prefix: &str) -> Option<&'a str> {
    match json {
        Value::String(text) => text.starts_with(prefix).then_some(text),
        Value::Array(items) => items.iter().find_map(|it| find_snapshot(it, prefix)),
        Value::Object(fields) => fields.values().find_map(|it| find_snapshot(it, prefix)),
        _ => None,
    }
}

fn status(pod: &Value, values: &[Version], since: Timestamp) -> Value {
    let release = pod["metadata"]["annotations"][RELEASE].as_str();
    let release = Version::parse(release.expect("a release"));
    let fate = values
        .iter()
        .fold(release.fate, |worst, it| worst.max(it.fate));
    let (since, is_ready) = (since.strftime("%FT%TZ").to_string(), fate != Fate::Broken);
    let mut container = json!({
        "name": "app", "image": "app", "imageID": "", "ready": is_ready, "restartCount": 0,
        "state": {"running": {"startedAt": since}},
    });
    // The crash is there from the start, so that no verdict depends on how busy the machine is.
    if fate == Fate::Crashing {
        container["restartCount"] = 1.into();
        container["lastState"] = json!({"terminated": {"exitCode": 1, "finishedAt": since}});
    }
    let ready = if is_ready { "True" } else { "False" };
    json!({
        "phase": "Running", "startTime": since, "containerStatuses": [container],
        "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": since}],
        "message": Vec::from_iter(values.iter().map(Version::to_string)).join(" "),
    })
}
