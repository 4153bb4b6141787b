//! Finds out whether the cluster serves a kind, and under which plural.

use serde_json::Value;

use crate::accessor::json::{items, text};
use crate::accessor::{Kind, api_root};
use crate::api::{Api, ApiError};

/// Whether `kind` is served. If so, its plural is known afterwards.
pub async fn discover(api: &Api, kind: &Kind) -> Result<bool, ApiError> {
    let plural = discover_plural(api, &kind.api_version, &kind.name).await?;
    Ok(plural
        .map(|found| kind.plural.get_or_init(|| found))
        .is_some())
}

/// `None` unless the cluster serves this kind in namespaces.
pub(crate) async fn discover_plural(
    api: &Api,
    api_version: &str,
    kind: &str,
) -> Result<Option<String>, ApiError> {
    let served: Value = match api.get(&api_root(api_version)).await {
        Err(error) if error.is_not_found() => return Ok(None),
        served => served?,
    };
    let is_ours = |resource: &&Value| {
        resource["kind"] == kind
            && resource["namespaced"] == true
            && !text(&resource["name"]).contains('/')
    };
    let found = items(&served["resources"]).iter().find(is_ours);
    Ok(found.map(|resource| text(&resource["name"]).into()))
}
