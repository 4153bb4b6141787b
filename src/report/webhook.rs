//! Webhook-only mode: a changed source is posted to a URL, and the receiver does the rest.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::courier::{Courier, Effort, Message};
use super::metrics::{Metrics, WEBHOOK_SINK};
use super::{Changed, Subject};
use crate::clock;
use crate::settings::Settings;

/// The post is all that happens about a change, so every failure is retried, for three minutes.
pub(super) const EFFORT: Effort = Effort {
    timeout: Duration::from_secs(30),
    retries: 12,
    concurrency: 4,
    retry_on: |_| true,
};

#[derive(Clone)]
pub struct Webhook(Courier);

impl Webhook {
    /// `None` unless webhook-only mode is on.
    pub fn start(settings: &Settings, metrics: Metrics) -> anyhow::Result<Option<Self>> {
        let Some(url) = &settings.webhook_url else {
            return Ok(None);
        };
        let proxy = settings.alert_proxy.as_ref();
        let courier = Courier::start(WEBHOOK_SINK, url, proxy, EFFORT, metrics)?;
        Ok(Some(Self(courier)))
    }

    /// Queues a post and returns at once. `workloads` are those that would have been restarted.
    pub fn send(&self, source: Changed, hash: String, workloads: Vec<Subject>) {
        let Changed {
            kind,
            namespace,
            name,
        } = &source;
        tracing::info!(%kind, %namespace, %name, "posting to the webhook");
        let body = body(&source, &hash, &workloads, clock::now());
        self.0.send(Message::json(&body));
    }

    /// Waits for the queued posts to be sent, but no longer than `limit`.
    pub async fn flush(&self, limit: Duration) {
        self.0.flush(limit).await;
    }
}

/// Holds the constant of Reloader 1 beside the fields of Reloader 2, to suit either's receivers.
fn body(source: &Changed, hash: &str, workloads: &[Subject], now: Timestamp) -> Value {
    let kind = source.kind.to_lowercase();
    let workloads: Vec<Value> = workloads
        .iter()
        .map(|it| json!({"kind": it.kind, "name": it.name, "namespace": it.namespace}))
        .collect();
    json!({
        "webhook": "update successful",
        "kind": kind,
        "resourceType": kind,
        "namespace": source.namespace,
        "resourceName": source.name,
        "hash": hash,
        "timestamp": format!("{now:.0}"),
        "workloads": workloads,
    })
}
