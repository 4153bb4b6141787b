//! Publishes the settings that `explain` and `plan` need. They hold no URL and no credential.

use serde_json::{Value, json};

use super::Services;
use crate::accessor::collection;
use crate::api::{ApiError, Patch};
use crate::pace::Backoff;

pub const SETTINGS_CONFIGMAP: &str = "reroll-settings";
pub const SETTINGS_KEY: &str = "settings.json";
pub const SETTINGS_LABEL: &str = "reroll/settings";

/// A refusal is final: the controller works without it.
pub(super) async fn settings(shared: Services) {
    let mut backoff = Backoff::default();
    while let Err(error) = write(&shared).await {
        tracing::warn!(configmap = SETTINGS_CONFIGMAP, %error, "cannot publish the settings");
        if error.is_forbidden() {
            return;
        }
        tokio::time::sleep(backoff.fail()).await;
    }
}

async fn write(shared: &Services) -> Result<Value, ApiError> {
    let configmaps = collection("v1", "configmaps", Some(&shared.namespace));
    let configmap = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": SETTINGS_CONFIGMAP, "labels": {SETTINGS_LABEL: "true"}},
        "data": {SETTINGS_KEY: shared.settings.published()},
    });
    match shared
        .api
        .patch(
            &format!("{configmaps}/{SETTINGS_CONFIGMAP}"),
            &Patch::Merge(configmap.clone()),
        )
        .await
    {
        Err(error) if error.is_not_found() => shared.api.create(&configmaps, &configmap).await,
        patched => patched,
    }
}
