//! The copy of a Job that outlives its deletion. Pure.
//!
//! It is kept in a Secret, because a pod spec can hold credentials. Every later release reads this
//! format.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::accessor::Kind;
use crate::accessor::json::{items, text};
use crate::decide::record::Record;
use crate::fingerprint::{Digest, Name, RECORD_ANNOTATION, WorkloadId};

pub const LABEL: &str = "reroll/saved-job";
const DATA_KEY: &str = "job.json";
const VERSION: u64 = 1;

const SERVER_SET: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];
const GENERATED_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedJob {
    v: u64,
    /// The Job that is to be deleted.
    pub(super) old_uid: String,
    /// Tells the Job that we made from one that someone else made.
    marker: Name,
    managed_fields: Vec<Value>,
    /// The Job that is to be created. Raw JSON, so fields that we do not know survive.
    pub(super) job: Value,
}

impl SavedJob {
    /// `job` is the live Job, with the marker set.
    pub(super) fn new(mut job: Value, marker: Name, record: Option<&str>) -> Self {
        let old_uid = text(&job["metadata"]["uid"]).into();
        let is_of_spec = |entry: &&Value| entry["subresource"] != "status";
        let managed_fields = items(&job["metadata"]["managedFields"])
            .iter()
            .filter(is_of_spec)
            .cloned()
            .collect();

        remove(&mut job, "", &["status"]);
        remove(&mut job, "/metadata", &SERVER_SET);
        if job["spec"]["manualSelector"] != true {
            remove(&mut job, "/spec", &["selector"]);
            remove(
                &mut job,
                "/spec/template/metadata/labels",
                &GENERATED_LABELS,
            );
            // A Job without labels of its own gets its template's from the server.
            remove(&mut job, "/metadata/labels", &GENERATED_LABELS);
        }
        json_patch::merge(
            &mut job,
            &json!({"metadata": {"annotations": {RECORD_ANNOTATION: record}}}),
        );
        Self {
            v: VERSION,
            old_uid,
            marker,
            managed_fields,
            job,
        }
    }

    /// `None` for a Secret that holds no copy in a format that we know.
    pub fn from_secret(secret: &Value) -> Option<Self> {
        Self::held_by(&Secret::deserialize(secret).ok()?)
    }

    pub(super) fn held_by(secret: &Secret) -> Option<Self> {
        let ByteString(json) = secret.data.as_ref()?.get(DATA_KEY)?;
        serde_json::from_slice(json)
            .ok()
            .filter(|saved: &Self| saved.v == VERSION)
    }

    pub(super) fn to_secret(&self) -> Secret {
        let job = format!("{}/{}", self.namespace(), self.name());
        let json = ByteString(json!(self).to_string().into());
        Secret {
            metadata: ObjectMeta {
                name: Some(self.secret_name()),
                labels: Some([(LABEL.into(), "true".into())].into()),
                annotations: Some([("reroll/job".into(), job)].into()),
                ..ObjectMeta::default()
            },
            data: Some([(DATA_KEY.into(), json)].into()),
            ..Secret::default()
        }
    }

    /// One name for each Job, so there is never more than one copy of it.
    pub(super) fn secret_name(&self) -> String {
        format!("reroll-job-{}", Digest::of([self.namespace(), self.name()]))
    }

    pub fn id(&self, job: &Kind) -> WorkloadId {
        WorkloadId::new(job.clone(), self.namespace(), self.name())
    }

    fn namespace(&self) -> &str {
        text(&self.job["metadata"]["namespace"])
    }

    fn name(&self) -> &str {
        text(&self.job["metadata"]["name"])
    }

    /// `podReplacementPolicy: Failed` says that old and new pods must not overlap.
    pub(super) fn propagation(&self) -> &'static str {
        if self.job["spec"]["podReplacementPolicy"] == "Failed" {
            "Foreground"
        } else {
            "Background"
        }
    }

    pub(super) fn is_original_of(&self, live: &Value) -> bool {
        live["spec"]["template"].to_string().contains(&*self.marker)
    }

    /// Gives the new Job's fields back to their old managers, or the owner's next server-side apply
    /// would conflict with us; and binds the record to the new UID. `None` if that has been done.
    pub(super) fn handover(&self, live: &Value) -> Option<Value> {
        let uid = text(&live["metadata"]["uid"]);
        let record = |job: &Value| {
            Record::parse(text(&job["metadata"]["annotations"][RECORD_ANNOTATION])).ok()
        };
        if record(live).is_some_and(|record| &*record.uid == uid) {
            return None;
        }
        let mut metadata = json!({"uid": uid});
        if let Some(mut record) = record(&self.job) {
            record.uid = uid.into();
            metadata["annotations"] = json!({RECORD_ANNOTATION: record.to_text()});
        }
        if !self.managed_fields.is_empty() {
            metadata["managedFields"] = json!(self.managed_fields);
        }
        Some(json!({"metadata": metadata}))
    }
}

fn remove(object: &mut Value, pointer: &str, fields: &[&str]) {
    if let Some(Value::Object(map)) = object.pointer_mut(pointer) {
        map.retain(|field, _| !fields.contains(&field.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;

    /// Releases have saved such copies: this text must never be edited.
    const VERSION_1: &str = r#"{"v":1,"oldUid":"u1","marker":"6100bc0d4476aeec","managedFields":[{"manager":"helm"}],
        "job":{"metadata":{"namespace":"shop","name":"seed","labels":{"team":"a"},"annotations":{"reroll/state":"r"}},
        "spec":{"future":1,"template":{"metadata":{"labels":{}}}}}}"#;

    #[test]
    fn a_cleaned_job_is_saved_as_version_1_and_version_1_is_read_whole() {
        let generated = json!({"job-name": "seed", "batch.kubernetes.io/controller-uid": "u1"});
        let live = json!({
            "metadata": {
                "namespace": "shop", "name": "seed", "uid": "u1", "resourceVersion": "7",
                "labels": {"team": "a", "controller-uid": "u1"},
                "managedFields": [{"manager": "helm"}, {"manager": "kube", "subresource": "status"}],
            },
            "spec": {"future": 1, "selector": {"matchLabels": generated}, "template": {"metadata": {"labels": generated}}},
            "status": {"succeeded": 1},
        });
        let saved = SavedJob::new(live, "6100bc0d4476aeec".into(), Some("r"));
        let released = json!({"data": {"job.json": BASE64_STANDARD.encode(VERSION_1)}});
        assert_eq!(SavedJob::from_secret(&released).as_ref(), Some(&saved));
        assert_eq!(SavedJob::held_by(&saved.to_secret()), Some(saved));
    }
}
