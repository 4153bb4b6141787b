//! Asks an operator to replace pods, through an annotation on each.
//!
//! It keeps nothing: which pods are old follows from the record, so any leader can carry on.

use serde::de::IgnoredAny;
use serde_json::json;

use super::{Actor, Interrupted};
use crate::accessor::collection;
use crate::api::{ApiError, Patch, escape};
use crate::engine::PodRequest;
use crate::fingerprint::WorkloadId;
use crate::pace::Backoff;

impl Actor {
    /// Goes on until each pod carries the annotation or is gone.
    pub(crate) async fn annotate_pods(&self, workload: &WorkloadId, request: PodRequest) {
        // The next leader picks up whatever is left.
        let _ = self.annotate_all(workload, request).await;
    }

    async fn annotate_all(
        &self,
        workload: &WorkloadId,
        mut request: PodRequest,
    ) -> Result<(), Interrupted> {
        let pods = collection("v1", "pods", Some(&workload.namespace));
        let (mut backoff, mut reported) = (Backoff::default(), String::new());
        loop {
            let mut refusal = None;
            for (name, uid) in std::mem::take(&mut request.pods) {
                // The UID spares a replacement that has taken the name.
                let patch =
                    json!({"metadata": {"uid": uid, "annotations": {&request.key: request.value}}});
                let (path, patch) = (format!("{pods}/{}", escape(&name)), Patch::Merge(patch));
                let reply = self.writer()?.patch::<IgnoredAny>(&path, &patch).await;
                if let Some(error) = reply.err().filter(|error| !is_gone(error)) {
                    refusal.get_or_insert(format!("cannot annotate pod {name}: {error}"));
                    request.pods.push((name, uid));
                }
            }
            let Some(why) = refusal else { return Ok(()) };
            self.obstructed(workload, why, &mut reported).await;
            self.pause(backoff.fail()).await?;
        }
    }
}

fn is_gone(error: &ApiError) -> bool {
    let has_other_uid = matches!(error, ApiError::Status { code: 409 | 422, message, .. }
        if message.contains("metadata.uid") || message.contains("UID in precondition"));
    error.is_not_found() || has_other_uid
}
