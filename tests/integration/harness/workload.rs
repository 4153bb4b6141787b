//! What reroll has done to a workload, as seen from outside.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::namespace::unique;
use super::{CRON_JOB, JOB, Object};

pub const RECORD: &str = "reroll/state";
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
pub const MARKER: &str = "reloader.stakater.com/last-reloaded-from";

impl Object {
    #[track_caller]
    pub fn template(&self) -> Value {
        self.get().pointer(self.kind.template()).unwrap().clone()
    }

    /// The record, or null if there is none that can be read.
    #[track_caller]
    pub fn record(&self) -> Value {
        record_in(&self.find().unwrap_or_default())
    }

    /// The marker of the `annotations` strategy, or null.
    #[track_caller]
    pub fn marker(&self) -> Value {
        let template = self.template();
        let marker = template["metadata"]["annotations"][MARKER].as_str();
        marker.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
    }

    #[track_caller]
    pub fn await_record(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        self.await_some(what, || Some(self.record()).filter(&condition))
    }

    #[track_caller]
    pub fn await_adoption(&self) -> Value {
        self.await_record("a record", |record| record["v"] == 1)
    }

    #[track_caller]
    pub fn await_outcome(&self, outcome: &str) -> Value {
        let what = format!("the outcome {outcome}");
        self.await_record(&what, |record| record["last"]["outcome"] == outcome)
    }

    /// The first outcome of the last restart other than `rolling`.
    #[track_caller]
    pub fn await_verdict(&self) -> Value {
        let has_ended = |it: &Value| {
            it["last"]["outcome"]
                .as_str()
                .is_some_and(|it| it != "rolling")
        };
        self.await_record("a verdict", has_ended)["last"]["outcome"].take()
    }

    /// Every version since the test made the object, up to the present one.
    #[track_caller]
    pub fn versions(&self) -> Vec<Value> {
        let history = self.ns.history(self.kind);
        let mut present = self.find();
        self.await_some("the test's watch to catch up", || {
            if present.as_ref().is_none_or(|it| history.has_reached(it)) {
                return Some(history.of(&self.name));
            }
            // A watch that had to start afresh never shows the versions in between.
            present = self.find();
            None
        })
    }

    /// How often reroll has restarted this workload, recreated this Job or run this CronJob.
    #[track_caller]
    pub fn restarts(&self) -> usize {
        match self.kind {
            CRON_JOB => self.runs().len(),
            JOB => {
                let versions = self.versions();
                let uids = versions.iter().map(|job| &job["metadata"]["uid"]);
                uids.collect::<HashSet<_>>().len().saturating_sub(1)
            }
            _ => count_marker_writes(&self.versions()),
        }
    }

    /// The Jobs that this CronJob owns.
    #[track_caller]
    pub fn runs(&self) -> Vec<Value> {
        let mut jobs = self.ns.list(JOB);
        jobs.retain(|job| job["metadata"]["ownerReferences"][0]["name"] == self.name);
        jobs
    }

    /// Waits for at least `count` restarts, and writes nothing.
    #[track_caller]
    pub fn await_restarts(&self, count: usize) {
        let what = format!("restart number {count}");
        self.await_some(&what, || (self.restarts() >= count).then_some(()));
    }

    /// Asserts that there have been exactly `count` restarts, and that no other is about to come.
    /// The workload must have opted in; for one that has not, see [`Self::assert_untouched`].
    #[track_caller]
    pub fn assert_restarts(&self, count: usize) {
        self.await_restarts(count);
        self.settle();
        assert_eq!(self.restarts(), count, "restarts of {}", self.describe());
    }

    /// Asserts that reroll has seen all edits so far, and has never written to this workload.
    #[track_caller]
    pub fn assert_untouched(&self) {
        self.ns.barrier();
        let recorded = self.versions().iter().any(|it| record_text(it).is_some());
        let touched = recorded || self.restarts() > 0;
        assert!(!touched, "reroll wrote to {}", self.describe());
    }

    /// Returns once reroll has read the sources afresh and has acted on them, or said why not.
    /// This is what makes "it did not restart" a fact and not a matter of timing.
    #[track_caller]
    pub fn settle(&self) -> Value {
        self.request("wait")
    }

    /// Lets the waiting restart go, as `reroll release` does.
    #[track_caller]
    pub fn release(&self) -> Value {
        self.request("release")
    }

    #[track_caller]
    fn request(&self, verb: &str) -> Value {
        let request = format!("{verb}:test-{}", unique());
        let patch = json!({"metadata": {"annotations": {"reroll/request": request}}});
        // A Job is absent between its deletion and its recreation.
        let reply = self.await_some("the return", || {
            Some(self.ns.api().patch(&self.path(), &patch)).filter(|reply| reply.status != 404)
        });
        reply.ok();
        self.await_record("the acknowledgement", |record| record["ack"] == request)
    }
}

/// Those of `workloads`, which are of one kind and namespace, that carry a marker.
#[track_caller]
pub fn restarted(workloads: &[Object]) -> Vec<&Object> {
    let mut marked = workloads[0].ns.list(workloads[0].kind);
    marked.retain(|it| !markers(&it["spec"]).is_empty());
    let is_marked = |name: &str| marked.iter().any(|it| it["metadata"]["name"] == name);
    workloads.iter().filter(|it| is_marked(&it.name)).collect()
}

pub fn record_in(object: &Value) -> Value {
    serde_json::from_str(record_text(object).unwrap_or_default()).unwrap_or_default()
}

fn record_text(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][RECORD].as_str()
}

/// reroll writes a marker together with a new record. An undo brings back an old record instead.
fn count_marker_writes(versions: &[Value]) -> usize {
    let mut records: HashSet<_> = versions.iter().take(1).filter_map(record_text).collect();
    let is_restart = |pair: &'_ &[Value]| markers(&pair[0]["spec"]) != markers(&pair[1]["spec"]);
    let mut count = 0;
    for pair in versions.windows(2) {
        let new_record = record_text(&pair[1]).is_some_and(|record| records.insert(record));
        count += usize::from(new_record && is_restart(&pair));
    }
    count
}

/// The markers of all strategies, wherever a kind keeps them.
fn markers(spec: &Value) -> Vec<&Value> {
    let name = spec["name"].as_str();
    if name.is_some_and(|name| name.starts_with("STAKATER_")) {
        return vec![spec];
    }
    match spec {
        Value::Array(items) => items.iter().flat_map(markers).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| match key.as_str() {
                MARKER | RESTARTED_AT | "restartAt" | "reroll/restarted-at" => vec![value],
                _ => markers(value),
            })
            .collect(),
        _ => Vec::new(),
    }
}
