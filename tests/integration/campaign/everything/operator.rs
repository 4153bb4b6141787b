//! Stands in for an operator: it keeps a StatefulSet for each Database, and rolls it on request.

use serde_json::{Value, json};

use super::manifests::{DATABASE, RESTART_REQUEST};
use crate::campaign::site::Site;
use crate::harness::STATEFUL_SET;

pub async fn reconcile(site: &Site, database: &Value) -> kube::Result<Value> {
    let metadata = &database["metadata"];
    let name = metadata["name"].as_str().expect("a name");
    let mut spec = database["spec"].clone();
    // An ordered set would never replace a broken pod.
    spec["podManagementPolicy"] = "Parallel".into();
    let pod = &mut spec["template"]["metadata"];
    pod["labels"]["database"] = name.into();
    if let Some(request) = metadata["annotations"].get(RESTART_REQUEST) {
        pod["annotations"][RESTART_REQUEST] = request.clone();
    }
    let owner = json!({
        "apiVersion": DATABASE.api_version, "kind": DATABASE.name,
        "name": name, "uid": metadata["uid"], "controller": true,
    });
    let set = json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec});

    let sets = STATEFUL_SET.collection(&site.namespace);
    match site.server.patch(&format!("{sets}/{name}"), &set).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            site.server.create(&sets, &set).await
        }
        patched => patched,
    }
}
