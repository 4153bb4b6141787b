//! Finds the chart's policies that point pods at snapshots.

use serde_json::Value;

use super::cluster::list;
use crate::accessor::collection;
use crate::accessor::json::{items, text};
use crate::api::{Api, ApiError};
use crate::controller::{ADMISSION_GROUP, POLICY_VERSIONS};
use crate::fingerprint::pin::PIN_LABEL;

/// The names of those that have a binding; `None` if the cluster serves no such policies.
pub(super) async fn policies_in_force(api: &Api) -> Result<Option<Vec<String>>, ApiError> {
    for version in POLICY_VERSIONS {
        let read = async |plural| {
            let path = collection(&format!("{ADMISSION_GROUP}/{version}"), plural, None);
            let mut objects = Vec::<Value>::new();
            list(api, &path, None, |json| {
                objects.extend(serde_json::from_slice(json))
            })
            .await?;
            Ok::<_, ApiError>(objects)
        };
        let policies = match read("mutatingadmissionpolicies").await {
            Err(error) if error.is_not_found() => continue,
            policies => policies?,
        };
        let bindings = read("mutatingadmissionpolicybindings").await?;
        let is_bound = |name: &&str| bindings.iter().any(|it| it["spec"]["policyName"] == *name);
        let names = policies
            .iter()
            .filter(|it| pins(it))
            .map(|it| text(&it["metadata"]["name"]));
        return Ok(Some(names.filter(is_bound).map(str::to_owned).collect()));
    }
    Ok(None)
}

fn pins(policy: &Value) -> bool {
    let selector = &policy["spec"]["matchConstraints"]["objectSelector"];
    items(&selector["matchExpressions"])
        .iter()
        .any(|it| it["key"] == PIN_LABEL)
}
