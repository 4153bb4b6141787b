//! Alerts to Slack, Teams, Google Chat or any HTTP receiver.

mod message;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;

use super::background::Background;
use super::courier::{Courier, Effort, Message};
use super::metrics::{AlertResult, Metrics};
use super::outbox::Outbox;
use super::{Changed, Subject};
use crate::clock;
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
    /// A change has reached `subject`, the first of its workloads.
    Started {
        subject: Subject,
    },
    /// No rollout of the change that began with `subject` is under way any more.
    Ended {
        subject: Subject,
    },
}

impl Alert {
    fn subject(&self) -> &Subject {
        match self {
            Self::Reloaded { subject, .. }
            | Self::Outcome { subject, .. }
            | Self::Stale { subject, .. }
            | Self::Undone { subject, .. }
            | Self::Started { subject }
            | Self::Ended { subject } => subject,
        }
    }
}

/// Only what piles up behind one failure's background, which takes seconds at most.
const MAX_DRAFTS: usize = 8192;

#[derive(Clone)]
pub struct Alerts(Option<Channel>);

#[derive(Clone)]
struct Channel {
    style: Arc<Style>,
    /// The alerts in their order, some of which wait for their background.
    drafts: Arc<Outbox<BoxFuture<'static, Message>>>,
    courier: Courier,
    metrics: Metrics,
}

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
        let courier = Courier::start(style.sink_name(), url, proxy, EFFORT, metrics.clone())?;
        let next = courier.clone();
        let drafts = Outbox::start("alerts", MAX_DRAFTS, 1, move |draft: BoxFuture<_>| {
            let courier = next.clone();
            async move { courier.send(draft.await) }
        });
        Ok(Self(Some(Channel {
            style: Arc::new(style),
            drafts,
            courier,
            metrics,
        })))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Queues an alert and returns at once.
    pub fn send(&self, alert: Alert) {
        self.tell(alert, Background::default());
    }

    pub(crate) fn tell(&self, alert: Alert, background: Background) {
        self.tell_when_known(alert, std::future::ready(background));
    }

    /// Later alerts wait behind this one, so `background` must not take long.
    pub(crate) fn tell_when_known(
        &self,
        alert: Alert,
        background: impl Future<Output = Background> + Send + 'static,
    ) {
        let Some(channel) = &self.0 else { return };
        let (style, now) = (channel.style.clone(), clock::now());
        let draft = background.map(move |background| style.message(&alert, &background, now));
        if !channel.drafts.push(draft.boxed()) {
            let sink = channel.style.sink_name();
            channel.metrics.notified(sink, AlertResult::Dropped);
        }
    }

    /// Waits for the queued alerts to be sent, but no longer than `limit`.
    pub async fn flush(&self, limit: Duration) {
        if let Some(channel) = &self.0 {
            let began = Instant::now();
            channel.drafts.flush(limit).await;
            let left = limit.saturating_sub(began.elapsed());
            channel.courier.flush(left).await;
        }
    }
}
