//! Starts one run of a CronJob, as `kubectl create job --from` does.

use serde_json::{Value, json};

use super::{Actor, patch};
use crate::accessor::collection;
use crate::api::escape;
use crate::engine::{Marker, Reply};
use crate::fingerprint::{CONTENT_ANNOTATION, Digest, Name, Workload};

impl Actor {
    /// The CronJob is not written, so its version stays as it is.
    pub(super) async fn trigger(
        &self,
        cronjob: &Workload,
        marker: &Marker,
        name: &str,
        content: Digest,
        replaces: &[(Name, Option<Name>)],
    ) -> Result<u64, Reply> {
        let mut object = self.read_unchanged(cronjob).await?;
        patch::mark(&mut object, cronjob, marker).map_err(Reply::Refused)?;
        let job = run(&object["spec"]["jobTemplate"], cronjob, name, content);
        let jobs = collection("batch/v1", "jobs", Some(&cronjob.id.namespace));

        if !replaces.is_empty() {
            // No run is ended for one that could not start.
            self.rehearse(&jobs, &job).await?;
        }
        for (active, uid) in replaces {
            let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
            match self
                .writer()?
                .delete(&format!("{jobs}/{}", escape(active)), &options)
                .await
            {
                Err(error) if !error.is_not_found() && !error.is_conflict() => {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        self.writer()?.create::<Value>(&jobs, &job).await?;
        Ok(cronjob.version)
    }
}

fn run(template: &Value, cronjob: &Workload, name: &str, content: Digest) -> Value {
    let mut annotations = json!({"cronjob.kubernetes.io/instantiate": "manual"});
    if let own @ Value::Object(_) = &template["metadata"]["annotations"] {
        json_patch::merge(&mut annotations, own);
    }
    annotations[CONTENT_ANNOTATION] = json!(content);
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": template["metadata"]["labels"],
            "annotations": annotations,
            "ownerReferences": [{
                "apiVersion": cronjob.id.kind.api_version,
                "kind": cronjob.id.kind.name,
                "name": cronjob.id.name,
                "uid": cronjob.uid,
                "controller": true,
                "blockOwnerDeletion": true,
            }],
        },
        "spec": template["spec"],
    })
}
