//! Whether two collections are kept in one etcd. `--etcd-servers-overrides` and aggregated API
//! servers can keep them apart, and their resourceVersions then have no common order.

use super::Query;
use crate::api::{Api, ApiError};

/// A list has the version that its whole etcd has at that moment. So in one etcd, the version of
/// `other` lies between those of `reference` just before and just after.
pub(crate) async fn share_an_etcd(
    api: &Api,
    reference: &Query,
    other: &Query,
) -> Result<bool, ApiError> {
    let mut versions = Vec::new();
    for query in [reference, other, reference] {
        let version = api.list_version(&query.first_object_path()).await?;
        versions.push(version.parse::<u64>().ok());
    }
    Ok(versions.iter().all(Option::is_some) && versions.is_sorted())
}
