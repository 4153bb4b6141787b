//! Copies a source for one revision. The values pass through memory, and are not kept.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{Actor, Interrupted};
use crate::accessor::collection;
use crate::api::{ApiError, escape};
use crate::engine::{Input, SnapshotOrder};
use crate::fingerprint::pin::{PIN_EXCEPT, SNAPSHOT_LABEL, SOURCE_ANNOTATION};
use crate::fingerprint::{SourceId, SourceKind};
use crate::pace::Backoff;

/// Pods are waiting, so the pause between tries stays short.
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// A deploy often creates a source a moment after the workload. That is worth no Warning.
const QUIET_FAILURES: u32 = 3;
/// The order is withdrawn once the watch shows the snapshot. It may never, if that is deleted at once.
const RECHECK: Duration = Duration::from_secs(30);

impl Actor {
    /// Goes on until it is aborted. Thousands can wait for a permit, so each larger step is boxed.
    pub(crate) async fn keep_snapshot(
        &self,
        id: &SourceId,
        order: &SnapshotOrder,
        permits: &Semaphore,
    ) {
        let (mut backoff, mut reported) = (Backoff::default(), String::new());
        loop {
            let permit = permits.acquire().await;
            let made = Box::pin(self.make_snapshot(id, order)).await;
            drop(permit);
            if Box::pin(self.rest_after(id, made, &mut backoff, &mut reported))
                .await
                .is_err()
            {
                return;
            }
        }
    }

    /// Tells of a failure once for each cause in a row, and waits for the next try.
    async fn rest_after(
        &self,
        id: &SourceId,
        made: Result<(), String>,
        backoff: &mut Backoff,
        reported: &mut String,
    ) -> Result<(), Interrupted> {
        let Err(why) = made else {
            return self.pause(RECHECK).await;
        };
        if backoff.failures() >= QUIET_FAILURES && why != *reported {
            reported.clone_from(&why);
            // The receiver is gone only when the controller is ending.
            let _ = self
                .inputs
                .send(Input::SnapshotObstructed(id.clone(), why))
                .await;
        }
        self.pause(backoff.fail_up_to(LONGEST_DELAY)).await
    }

    /// The error is a sentence for the user.
    async fn make_snapshot(&self, id: &SourceId, order: &SnapshotOrder) -> Result<(), String> {
        let objects = collection("v1", id.kind.plural(), Some(&id.namespace));
        let path = |id: &SourceId| format!("{objects}/{}", escape(&id.name));
        let source = self
            .api
            .get(&path(&order.source.id))
            .await
            .map_err(|error| match error.is_not_found() {
                true => "it does not exist".to_owned(),
                false => error.to_string(),
            })?;
        let snapshot = copy(id, order, source)?;
        let writer = self
            .writer()
            .map_err(|Interrupted| "reroll is not the leader")?;
        match writer.create::<IgnoredAny>(&objects, &snapshot).await {
            Err(error) if error.is_conflict() => {}
            made => return made.map(drop).map_err(|error| discreet(id.kind, &error)),
        }
        let existing: Value = self
            .api
            .get_metadata(&path(id))
            .await
            .map_err(|it| it.to_string())?;
        match existing["metadata"]["labels"][SNAPSHOT_LABEL].is_string() {
            true => Ok(()),
            false => Err(format!(
                "{id} exists and is not reroll's, so the pods read that in its place; rename it"
            )),
        }
    }
}

/// Neither labels nor annotations are copied, since other controllers act on those.
fn copy(id: &SourceId, order: &SnapshotOrder, mut source: Value) -> Result<Value, String> {
    if source["type"] == "kubernetes.io/service-account-token" {
        return Err(format!(
            "a service account's token is never copied; add it to {PIN_EXCEPT}"
        ));
    }
    // A snapshot never changes, so one that lacked a key would keep its pods waiting for good.
    let lacks = |key: &&_| {
        ["data", "binaryData"]
            .iter()
            .all(|it| source[it].get::<&str>(key).is_none())
    };
    if let Some(key) = order
        .source
        .required_keys
        .iter()
        .map(|key| &**key)
        .find(lacks)
    {
        return Err(format!("it has no key {key}"));
    }
    let revision = &order.revision;
    let mut snapshot = json!({
        "apiVersion": "v1", "kind": id.kind.name(), "immutable": true,
        "metadata": {
            "name": id.name,
            "labels": {SNAPSHOT_LABEL: "true"},
            "annotations": {SOURCE_ANNOTATION: order.source.id.name},
            "ownerReferences": [{
                "apiVersion": "apps/v1", "kind": revision.id.kind.name(),
                "name": revision.id.name, "uid": revision.uid,
            }],
        },
    });
    for field in ["data", "binaryData"] {
        if let Some(entries) = source.get_mut(field) {
            snapshot[field] = entries.take();
        }
    }
    Ok(snapshot)
}

/// An admission policy's message may quote the object that it refuses. Quota and RBAC never do.
fn discreet(kind: SourceKind, error: &ApiError) -> String {
    match error {
        ApiError::Status {
            code,
            reason,
            message,
        } if kind == SourceKind::Secret => {
            let cause = message
                .split_once("\" is forbidden: ")
                .map_or("", |(_, cause)| cause);
            match ["exceeded quota:", "status unknown for quota:"]
                .iter()
                .any(|it| cause.starts_with(it))
                || message.starts_with("secrets is forbidden: User ")
            {
                true => error.to_string(),
                false => format!(
                    "the API server answered {code} ({reason}); its message is withheld, since it may quote the Secret"
                ),
            }
        }
        _ => error.to_string(),
    }
}
