//! Reads how far a rollout has come, by the rules of `kubectl rollout status` where it has any.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::Accessor;
use super::json::{condition, items, number, text};
use crate::text::{printable, truncate};

const MAX_REASON_BYTES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Complete,
    Rolling,
    Failed(Box<str>),
    /// Nothing moves until the workload's owner acts.
    AwaitsOwner(&'static str),
}

/// A CronJob's `concurrencyPolicy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Concurrency {
    #[default]
    Allow,
    Forbid,
    Replace,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The generation that the rest describes; `None` if the kind does not say.
    pub(super) observed_generation: Option<i64>,
    pub(super) progress: Progress,
    /// Why a changed template replaces no pod by itself.
    pub on_hold: Option<&'static str>,
    /// How many pods it should have, where the kind says.
    pub replicas: Option<i64>,
    /// How long a new pod must stay ready to count as available.
    pub min_ready: Duration,
    /// How many pods a partition keeps on the old template.
    pub partition: i64,
    /// Pods of an earlier template may still exist.
    pub has_old_pods: bool,
    /// Paused, or suspended.
    pub paused: bool,
    /// The kind cannot tell a good rollout from a bad one.
    pub opaque: bool,
    /// The ordinal of the pod that an ordered StatefulSet waits for and will not replace, if its
    /// counts show which that is. The pod may only be starting.
    pub blocking_ordinal: Option<i64>,
    /// An ordered StatefulSet waits for a pod, and has given none its latest template.
    pub is_untried: bool,
    pub concurrency: Concurrency,
    /// When the controller of a Deployment or a Rollout set the condition that says it has failed.
    pub(crate) failed_at: Option<Timestamp>,
    /// Set while an Argo Rollout is aborted: its template is rejected, and its stable pods run.
    pub(crate) abort: Option<Abort>,
    /// How long a Rollout's steps pause by the clock, in all.
    pub(crate) timed_pauses: Duration,
    /// A new pod is ready before an old one goes.
    pub(crate) surges: bool,
    /// It is being deleted with `--cascade=orphan`, so its pods will stay.
    pub(crate) orphans_pods: bool,
    /// Its pods have one container and no init container, so none starts ahead of another.
    pub(crate) has_sole_container: bool,
    /// The generation of the Deployment behind a `workloadRef` that the rest describes.
    pub(crate) lender_generation: Option<i64>,
    /// The label of the pods of the present template, where the kind says.
    pub(crate) revision: Option<Box<str>>,
    /// This is the status of a Rollout, standing in for that of the Deployment that it refers to.
    pub(super) is_borrowed: bool,
    /// For a kind that is described by its pods: one is not ready, or we cannot see them yet.
    pub(crate) has_unready_pod: bool,
    /// A changed template may be applied to running pods, with no restart.
    pub(crate) updates_in_place: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Abort {
    /// The stable pods have been restarted as `restartAt` asks.
    pub is_restarted: bool,
}

impl Status {
    /// Whether the kind's controller has seen this generation.
    pub fn covers(&self, generation: i64) -> bool {
        self.observed_generation
            .is_none_or(|observed| observed >= generation)
    }

    /// Whether the kind's controller has ever reported on the workload.
    pub(crate) fn is_reported(&self) -> bool {
        self.observed_generation > Some(0)
    }

    /// The progress of the rollout of `generation`.
    pub fn progress(&self, generation: i64) -> Progress {
        let progress = if self.covers(generation) && !self.has_unready_pod {
            self.progress.clone()
        } else {
            Progress::Rolling
        };
        match self.on_hold {
            Some(why) if progress != Progress::Complete => Progress::AwaitsOwner(why),
            _ => progress,
        }
    }

    pub(crate) fn has_no_pods_of_its_own(&self) -> bool {
        self.is_borrowed || self.replicas == Some(0)
    }

    /// For a Rollout with a `workloadRef`: this status, as that of the Deployment that it refers to.
    pub(crate) fn for_lender(&self, own: &Self) -> Self {
        Self {
            observed_generation: self.lender_generation,
            lender_generation: None,
            is_borrowed: true,
            paused: own.paused,
            has_sole_container: own.has_sole_container,
            ..self.clone()
        }
    }

    /// A changed template leaves no old pod behind.
    pub fn replaces_every_pod(&self) -> bool {
        self.on_hold.is_none() && self.partition == 0 && !self.updates_in_place
    }

    /// A changed template replaces at least one pod.
    pub fn replaces_a_pod(&self) -> bool {
        self.on_hold.is_none()
            && self
                .replicas
                .is_none_or(|replicas| replicas > self.partition)
    }
}

const PAUSED: &str = "it is paused";
const PARTITIONED: &str = "its partition covers every pod";
const ON_DELETE: &str = "its update strategy is OnDelete";

pub(super) fn count(value: &Value) -> i64 {
    number(value).unwrap_or(0).max(0)
}

fn min_ready(object: &Value) -> Duration {
    Duration::from_secs(count(&object["spec"]["minReadySeconds"]).unsigned_abs())
}

pub(super) fn complete_if(done: bool) -> Progress {
    if done {
        Progress::Complete
    } else {
        Progress::Rolling
    }
}

pub(super) fn failed(reason: &Value, message: &Value) -> Progress {
    let parts: Vec<&str> = [text(reason), text(message)]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    Progress::Failed(printable(&truncate(&parts.join(": "), MAX_REASON_BYTES)).into())
}

pub(super) fn failure_time(progress: &Progress, status: &Value) -> Option<Timestamp> {
    let updated = text(&condition(status, "Progressing")["lastUpdateTime"]);
    matches!(progress, Progress::Failed(_)).then(|| updated.parse().unwrap_or_default())
}

/// What every kind with `replicas` and `updatedReplicas` has in common.
pub(super) fn replicated(object: &Value) -> Status {
    let (spec, status) = (&object["spec"], &object["status"]);
    let paused = spec["paused"] == true;
    Status {
        observed_generation: Some(count(&status["observedGeneration"])),
        replicas: Some(number(&spec["replicas"]).unwrap_or(1)),
        has_old_pods: count(&status["replicas"]) > count(&status["updatedReplicas"]),
        min_ready: min_ready(object),
        surges: spec["strategy"]["type"] != "Recreate",
        on_hold: paused.then_some(PAUSED),
        paused,
        ..Status::default()
    }
}

pub(super) fn deployment(_: &Accessor, object: &Value) -> Status {
    let (common, status) = (replicated(object), &object["status"]);
    let updated = count(&status["updatedReplicas"]);
    let progressing = condition(status, "Progressing");
    let progress = if progressing["reason"] == "ProgressDeadlineExceeded" {
        failed(&progressing["reason"], &progressing["message"])
    } else {
        let available = count(&status["availableReplicas"]);
        complete_if(
            Some(updated) >= common.replicas && !common.has_old_pods && available >= updated,
        )
    };
    Status {
        failed_at: failure_time(&progress, status),
        progress,
        ..common
    }
}

pub(super) fn deployment_config(accessor: &Accessor, object: &Value) -> Status {
    let mut common = deployment(accessor, object);
    let progressing = condition(&object["status"], "Progressing");
    if progressing["reason"] == "RolloutCancelled" {
        common.progress = failed(&progressing["reason"], &progressing["message"]);
    }
    let triggers = &object["spec"]["triggers"];
    // Without the field, OpenShift supplies the trigger.
    let is_manual = triggers.is_array()
        && !items(triggers)
            .iter()
            .any(|trigger| trigger["type"] == "ConfigChange");
    if is_manual {
        // Its status describes the last rollout that was asked for, not the template.
        let on_hold = Some("it has no ConfigChange trigger");
        return Status {
            on_hold,
            opaque: true,
            ..common
        };
    }
    common
}

pub(super) fn stateful_set(_: &Accessor, object: &Value) -> Status {
    let (common, spec, status) = (replicated(object), &object["spec"], &object["status"]);
    let replicas = common.replicas.unwrap_or(1);
    let (ready, updated) = (
        count(&status["readyReplicas"]),
        count(&status["updatedReplicas"]),
    );
    let strategy = &spec["updateStrategy"];
    let partition = number(&strategy["rollingUpdate"]["partition"]);
    let on_delete = strategy["type"] == "OnDelete";
    let on_hold = if on_delete {
        Some(ON_DELETE)
    } else {
        (partition >= Some(replicas.max(1))).then_some(PARTITIONED)
    };
    let available = match common.min_ready {
        Duration::ZERO => ready,
        _ => count(&status["availableReplicas"]),
    };
    let is_updated = match partition {
        _ if on_hold.is_some() => updated >= replicas,
        Some(partition) => updated >= replicas.saturating_sub(partition),
        None => status["updateRevision"] == status["currentRevision"],
    };
    let is_waiting = spec["podManagementPolicy"] != "Parallel"
        && strategy["type"] != "Recreate"
        && on_hold.is_none()
        && ready < count(&status["replicas"]);
    let position = unready_position(status, replicas).filter(|_| is_waiting);
    Status {
        progress: complete_if(available >= replicas && is_updated),
        on_hold,
        partition: partition.unwrap_or(0),
        blocking_ordinal: position.map(|position| count(&spec["ordinals"]["start"]) + position),
        is_untried: is_waiting && updated == 0,
        revision: status["updateRevision"].as_str().map(Box::from),
        surges: false,
        ..common
    }
}

/// Which pod of an ordered StatefulSet is the one that is not ready. Pods are created from the
/// lowest up and replaced from the highest down, each only once the one before is ready.
fn unready_position(status: &Value, replicas: i64) -> Option<i64> {
    let [pods, ready, updated, untouched] = [
        "replicas",
        "readyReplicas",
        "updatedReplicas",
        "currentReplicas",
    ]
    .map(|field| count(&status[field]));
    if ready == 0 {
        Some(0)
    } else if pods < replicas {
        Some(pods - 1)
    } else if untouched >= pods {
        None
    } else if updated > 0 {
        Some((replicas - updated).max(0))
    } else {
        Some(untouched)
    }
}

pub(super) fn daemon_set(_: &Accessor, object: &Value) -> Status {
    let status = &object["status"];
    let desired = count(&status["desiredNumberScheduled"]);
    let updated = count(&status["updatedNumberScheduled"]);
    Status {
        observed_generation: Some(count(&status["observedGeneration"])),
        progress: complete_if(updated >= desired && count(&status["numberAvailable"]) >= desired),
        on_hold: (object["spec"]["updateStrategy"]["type"] == "OnDelete").then_some(ON_DELETE),
        replicas: Some(desired),
        min_ready: min_ready(object),
        has_old_pods: count(&status["currentNumberScheduled"]) > updated,
        ..Status::default()
    }
}

pub(super) fn job(_: &Accessor, object: &Value) -> Status {
    let status = &object["status"];
    let failure = condition(status, "Failed");
    let suspended = object["spec"]["suspend"] == true;
    Status {
        progress: if failure["status"] == "True" {
            failed(&failure["reason"], &failure["message"])
        } else {
            complete_if(condition(status, "Complete")["status"] == "True")
        },
        on_hold: suspended.then_some("it is suspended"),
        paused: suspended,
        ..Status::default()
    }
}

pub(super) fn cronjob(_: &Accessor, object: &Value) -> Status {
    Status {
        paused: object["spec"]["suspend"] == true,
        concurrency: match text(&object["spec"]["concurrencyPolicy"]) {
            "Forbid" => Concurrency::Forbid,
            "Replace" => Concurrency::Replace,
            _ => Concurrency::Allow,
        },
        ..Status::default()
    }
}

/// A false condition is no failure: many kinds report one while they roll. Only time fails these.
pub(super) fn custom(accessor: &Accessor, object: &Value) -> Status {
    let status = &object["status"];
    let entry = accessor.entry.as_ref();
    let ready = entry.and_then(|it| Some(condition(status, it.ready_condition.as_ref()?)));
    let is_ready = ready.is_none_or(|ready| ready["status"] == "True");
    if accessor.is_described_by_pods() {
        // The rest is filled in from its pods.
        return Status {
            progress: complete_if(is_ready),
            ..Status::default()
        };
    }
    let replicas = number(&object["spec"]["replicas"]);
    let count_at =
        |pointer: &Option<String>| Some(object.pointer(pointer.as_ref()?).map_or(0, count));
    let updated = entry.and_then(|it| count_at(&it.ready_replicas));
    let all = replicas.unwrap_or(1);
    let expected = entry
        .and_then(|it| count_at(&it.expected_replicas))
        .unwrap_or(all);
    let is_partitioned = expected == 0 && all > 0;
    let is_done = is_ready && updated.is_none_or(|it| it >= expected.max(is_partitioned.into()));
    let of_condition = ready.and_then(|ready| number(&ready["observedGeneration"]));
    let observed_generation = of_condition.or_else(|| number(&status["observedGeneration"]));
    Status {
        observed_generation,
        progress: complete_if(is_done),
        replicas,
        on_hold: is_partitioned.then_some(PARTITIONED),
        partition: all.saturating_sub(expected).max(0),
        updates_in_place: entry.is_some_and(|it| it.updates_in_place),
        has_old_pods: !is_done,
        // Without a generation, the condition from before a restart would pass for its outcome.
        opaque: (ready.is_none() && updated.is_none()) || observed_generation.is_none(),
        ..Status::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::Shop;

    #[test]
    fn progress_follows_the_rules_of_kubectl() {
        use Progress::{AwaitsOwner, Complete, Rolling};
        let counts = |replicas, updated, ready| json!({"observedGeneration": 2, "replicas": replicas, "updatedReplicas": updated, "availableReplicas": ready, "readyReplicas": ready});
        let partition =
            json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let on_delete = json!({"replicas": 3, "updateStrategy": {"type": "OnDelete"}});
        let late = json!([{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]);
        let three = json!({"replicas": 3});
        for (kind, spec, status, expected) in [
            ("deploy", &three, counts(3, 3, 3), Complete),
            ("deploy", &three, counts(4, 3, 3), Rolling),
            ("deploy", &three, counts(3, 3, 2), Rolling),
            (
                "deploy",
                &three,
                json!({"observedGeneration": 1, "conditions": late}),
                Rolling,
            ),
            (
                "deploy",
                &three,
                json!({"observedGeneration": 2, "conditions": late}),
                Progress::Failed("ProgressDeadlineExceeded".into()),
            ),
            (
                "deploy",
                &json!({"paused": true}),
                counts(1, 0, 1),
                AwaitsOwner(PAUSED),
            ),
            ("sts", &partition, counts(3, 1, 3), Complete),
            ("sts", &partition, counts(3, 0, 3), Rolling),
            ("sts", &on_delete, counts(3, 2, 3), AwaitsOwner(ON_DELETE)),
            ("sts", &on_delete, counts(3, 3, 3), Complete),
            (
                "ds",
                &json!({}),
                json!({"observedGeneration": 2, "desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 1}),
                Rolling,
            ),
            (
                "job",
                &json!({}),
                json!({"conditions": [{"type": "Complete", "status": "True"}]}),
                Complete,
            ),
            ("deploy", &json!("rubbish"), json!([1]), Rolling),
        ] {
            let workload = Shop::default().workload(kind, &json!({"spec": spec, "status": status}));
            assert_eq!(
                workload.status.progress(2),
                expected,
                "{kind} {spec} {status}"
            );
        }
    }

    #[test]
    fn a_set_that_recreates_all_its_pods_waits_for_none_of_them() {
        let set = json!({
            "spec": {"replicas": 3, "updateStrategy": {"type": "Recreate"}},
            "status": {"replicas": 3, "readyReplicas": 0, "currentReplicas": 3},
        });
        let status = Shop::default().workload("sts", &set).status;
        assert_eq!((status.blocking_ordinal, status.is_untried), (None, false));
    }

    #[test]
    fn the_pod_that_an_ordered_set_waits_for_is_named_only_if_the_counts_show_it() {
        for (case, [pods, ready, updated, current], expected) in [
            ("the first new pod", [3, 2, 1, 2], Some(12)),
            ("the last new pod", [3, 2, 3, 0], Some(10)),
            (
                "the second pod of the rollout before",
                [3, 2, 0, 1],
                Some(11),
            ),
            ("the second pod of a new set", [2, 1, 0, 2], Some(11)),
            ("every pod", [3, 0, 0, 3], Some(10)),
            ("some old pod", [3, 2, 0, 3], None),
            ("a pod that could not be created", [2, 2, 1, 1], None),
        ] {
            let set = json!({
                "spec": {"replicas": 3, "ordinals": {"start": 10}},
                "status": {"replicas": pods, "readyReplicas": ready, "updatedReplicas": updated, "currentReplicas": current},
            });
            let status = Shop::default().workload("sts", &set).status;
            assert_eq!(status.blocking_ordinal, expected, "{case}");
        }
    }
}
