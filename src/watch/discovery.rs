//! Finds out whether the cluster serves a kind, and under which plural.

use serde_json::Value;

use crate::accessor::json::{items, text};
use crate::accessor::{Kind, api_root};
use crate::api::{Api, ApiError};

/// Whether `kind` is served. If so, its plural is known afterwards.
pub async fn discover(api: &Api, kind: &Kind) -> Result<bool, ApiError> {
    let served: Value = match api.get(&api_root(&kind.api_version)).await {
        Err(error) if error.is_not_found() => return Ok(false),
        served => served?,
    };
    let is_ours = |resource: &&Value| {
        resource["kind"] == *kind.name
            && resource["namespaced"] == true
            && !text(&resource["name"]).contains('/')
    };
    let found = items(&served["resources"]).iter().find(is_ours);
    Ok(found
        .map(|resource| kind.plural.get_or_init(|| text(&resource["name"]).into()))
        .is_some())
}
