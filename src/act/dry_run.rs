//! Finds out whether a write to a workload's annotations would change its pod template too.
//!
//! Mutating admission runs on every update. A policy that is newer than a workload therefore edits
//! the template at the workload's next write, whoever makes it, and that replaces the pods.

use serde_json::Value;

use crate::accessor::Restart;
use crate::api::{Api, ApiError, Patch};
use crate::fingerprint::Workload;

/// `patch` must be conditional on the workload's resourceVersion.
pub(crate) async fn changes_template(
    api: &Api,
    workload: &Workload,
    patch: &Patch,
) -> Result<bool, ApiError> {
    if !has_pods_of_own_template(workload) {
        return Ok(false);
    }
    match api
        .rehearse_patch::<Value>(&workload.id.path(), patch)
        .await
    {
        Ok(object) => Ok(!workload.has_template_of(&object)),
        Err(error) if is_template_immutable(&error) => Ok(true),
        Err(error) => Err(error),
    }
}

fn has_pods_of_own_template(workload: &Workload) -> bool {
    workload.id.kind.restart != Restart::Trigger && workload.template_of.is_none()
}

/// How a Job answers when admission has edited its template.
pub(super) fn is_template_immutable(error: &ApiError) -> bool {
    matches!(error, ApiError::Status { code: 422, message, .. }
        if message.contains("spec.template: ") && message.contains("field is immutable"))
}
