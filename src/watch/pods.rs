//! One list of a namespace's pods, for all of its waiting workloads.

use jiff::Timestamp;

use super::{List, Query};
use crate::accessor::collection;
use crate::api::{Api, ApiError};
use crate::fingerprint::Pod;

/// Those in which a container has started in the second of `since`, or later.
pub(crate) async fn pods_started_since(
    api: &Api,
    namespace: &str,
    since: Timestamp,
) -> Result<Vec<Pod>, ApiError> {
    let mut list = List::new(api, Query::new(collection("v1", "pods", Some(namespace))));
    let is_recent = |pod: &Pod| pod.has_started_since(since);
    let mut pods = Vec::new();
    while let Some(json) = list.next().await? {
        pods.extend(Pod::decode(&json).ok().filter(is_recent));
    }
    Ok(pods)
}
