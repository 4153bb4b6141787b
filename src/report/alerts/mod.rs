//! Alerts to Slack, Teams, Google Chat or any HTTP receiver.

mod message;

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;

use super::courier::{Courier, Effort};
use super::metrics::Metrics;
use super::{Changed, Subject};
use crate::settings::Settings;
use message::Style;

/// One at a time, so that an outcome never overtakes its restart in the channel. The retries last
/// a minute, which is how long Google Chat refuses a space that has used up its quota.
pub(super) const EFFORT: Effort = Effort {
    timeout: Duration::from_secs(10),
    retries: 8,
    concurrency: 1,
    retry_on: |status| {
        status.is_server_error()
            || status == StatusCode::TOO_MANY_REQUESTS
            || status == StatusCode::REQUEST_TIMEOUT
    },
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alert {
    Reloaded {
        subject: Subject,
        source: Changed,
    },
    /// How a rollout that we started has ended.
    Outcome {
        subject: Subject,
        succeeded: bool,
        detail: String,
    },
    /// The workload runs on old content, and its strategy is to say so.
    Stale {
        subject: Subject,
        detail: String,
    },
    /// A pinned workload is back on the content from before a restart.
    Undone {
        subject: Subject,
        detail: String,
    },
}

#[derive(Clone)]
pub struct Alerts(Option<(Courier, Style)>);

impl Alerts {
    /// Builds no client, and later sends nothing, unless alerts are switched on and have a URL.
    pub fn start(settings: &Settings, metrics: Metrics) -> anyhow::Result<Self> {
        let restarts = !settings.dry_run && settings.webhook_url.is_none();
        let url = settings.alert_webhook_url.as_ref();
        let Some(url) = url.filter(|_| settings.alert_on_reload && restarts) else {
            return Ok(Self(None));
        };
        let style = Style {
            sink: settings.alert_sink,
            structured: settings.alert_structured,
            additional: settings.alert_additional_info.trim().to_owned(),
        };
        let proxy = settings.alert_proxy.as_ref();
        let courier = Courier::start(style.sink_name(), url, proxy, EFFORT, metrics)?;
        Ok(Self(Some((courier, style))))
    }

    /// Queues an alert and returns at once.
    pub fn send(&self, alert: Alert) {
        if let Some((courier, style)) = &self.0 {
            courier.send(style.message(&alert, Timestamp::now()));
        }
    }

    /// Waits for the queued alerts to be sent, but no longer than `limit`.
    pub async fn flush(&self, limit: Duration) {
        if let Some((courier, _)) = &self.0 {
            courier.flush(limit).await;
        }
    }
}
