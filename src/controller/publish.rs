//! Publishes the settings that the commands need, and with them a sign of life. They hold no URL
//! and no credential.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Services;
use crate::accessor::collection;
use crate::api::{Api, ApiError, Patch};
use crate::clock;
use crate::pace::{Backoff, later, whole_seconds};

pub const SETTINGS_CONFIGMAP: &str = "reroll-settings";
pub const SETTINGS_KEY: &str = "settings.json";
pub const SETTINGS_LABEL: &str = "reroll/settings";
/// An annotation, because a change to the data would restart a workload whose pattern matches.
pub(crate) const HEARTBEAT_ANNOTATION: &str = "reroll/heartbeat";
/// Tells apart the processes that write to one object.
pub(crate) const PROCESS_ANNOTATION: &str = "reroll/process";

const INTERVAL: Duration = Duration::from_mins(1);
/// Leaves room for one beat that is lost, and for clocks that differ a little.
const LAPSE: Duration = Duration::from_secs(150);
/// Neither the first publication nor a shutdown waits longer for a request that it can do without.
const PATIENCE: Duration = Duration::from_secs(2);

/// What the acting controller says of itself. A Lease would not do: only replicas have one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Heartbeat {
    pub at: Timestamp,
    /// It was shut down at that time.
    pub stopped: bool,
    pub version: String,
    /// Kubernetes tells it from 1.28.
    pub account: Option<ApiUser>,
    /// The namespace and name of its Lease.
    pub lease: Option<(String, String)>,
}

/// Who the API server takes a client for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ApiUser {
    pub username: String,
    pub groups: Vec<String>,
}

impl Heartbeat {
    /// From when on its writer counts as gone.
    pub fn lapses_at(&self) -> Timestamp {
        later(self.at, LAPSE)
    }
}

/// The name under which this process publishes, and what it says of itself; unset until it has led.
#[derive(Clone, Default)]
pub(super) struct Publisher(Arc<OnceLock<(String, Heartbeat)>>);

/// Goes on for as long as the term. The controller works without it, so a refusal is told once.
pub(super) async fn settings(shared: Services) {
    let (process, mut heartbeat) = introduce(&shared).await;
    let (mut backoff, mut is_refused) = (Backoff::default(), false);
    loop {
        heartbeat.at = whole_seconds(clock::now());
        let failure = write(&shared, &process, &heartbeat).await.err();
        let was_refused = is_refused;
        is_refused = failure.as_ref().is_some_and(ApiError::is_forbidden);
        if let Some(error) = failure.as_ref().filter(|_| !(was_refused && is_refused)) {
            tracing::warn!(configmap = SETTINGS_CONFIGMAP, %error, "cannot publish the settings");
        }
        if failure.is_some() && !is_refused {
            tokio::time::sleep(backoff.fail()).await;
        } else {
            backoff = Backoff::default();
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

/// Says that this process has stopped, unless another has published since.
pub(super) async fn farewell(shared: &Services) {
    let Some((process, heartbeat)) = shared.publisher.0.get() else {
        return;
    };
    let last = Heartbeat {
        at: whole_seconds(clock::now()),
        stopped: true,
        ..heartbeat.clone()
    };
    let pointer = |key: &str| format!("/metadata/annotations/{}", key.replace('/', "~1"));
    let patch = Patch::Json(json!([
        {"op": "test", "path": pointer(PROCESS_ANNOTATION), "value": process},
        {"op": "add", "path": pointer(HEARTBEAT_ANNOTATION), "value": json!(last).to_string()},
    ]));
    let path = format!("{}/{SETTINGS_CONFIGMAP}", configmaps(shared));
    // If this fails, the heartbeat lapses by itself.
    drop(tokio::time::timeout(PATIENCE, shared.api.patch::<IgnoredAny>(&path, &patch)).await);
}

async fn introduce(shared: &Services) -> (String, Heartbeat) {
    if let Some(known) = shared.publisher.0.get() {
        return known.clone();
    }
    let settings = &shared.settings;
    let lease_namespace = settings.leader_election_namespace.as_deref();
    let lease = (
        lease_namespace.unwrap_or(&shared.namespace).to_owned(),
        settings.leader_election_id.clone(),
    );
    let account = tokio::time::timeout(PATIENCE, own_account(&shared.api)).await;
    let heartbeat = Heartbeat {
        version: env!("CARGO_PKG_VERSION").into(),
        account: account.ok().flatten(),
        lease: settings.enable_ha.then_some(lease),
        ..Heartbeat::default()
    };
    let introduction = || (format!("{:016x}", fastrand::u64(..)), heartbeat);
    shared.publisher.0.get_or_init(introduction).clone()
}

async fn own_account(api: &Api) -> Option<ApiUser> {
    let reviews = collection("authentication.k8s.io/v1", "selfsubjectreviews", None);
    let review: Value = api.create(&reviews, &json!({})).await.ok()?;
    ApiUser::deserialize(&review["status"]["userInfo"]).ok()
}

fn configmaps(shared: &Services) -> String {
    collection("v1", "configmaps", Some(&shared.namespace))
}

async fn write(shared: &Services, process: &str, heartbeat: &Heartbeat) -> Result<Value, ApiError> {
    let configmaps = configmaps(shared);
    let configmap = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": SETTINGS_CONFIGMAP,
            "labels": {SETTINGS_LABEL: "true"},
            "annotations": {
                PROCESS_ANNOTATION: process,
                HEARTBEAT_ANNOTATION: json!(heartbeat).to_string(),
            },
        },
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
