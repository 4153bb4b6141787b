//! Posts messages to one receiver outside the cluster: queued, timed out and retried.
//!
//! The receiver's URL is a credential. No error that leaves this module holds any part of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::Bytes;
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};

use super::metrics::{AlertResult, Metrics};
use super::outbox::Outbox;
use crate::pace::Backoff;
use crate::settings::SecretUrl;

const CAPACITY: usize = 2048;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Message {
    pub content_type: &'static str,
    pub body: Bytes,
}

impl Message {
    pub fn json(body: &serde_json::Value) -> Self {
        Self {
            content_type: "application/json",
            body: body.to_string().into(),
        }
    }
}

/// How hard to try.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    pub timeout: Duration,
    /// Eight take a minute of pauses, and each further one takes 30 s.
    pub retries: u32,
    pub concurrency: usize,
    /// Whether a reply with this status, which is not 2xx, is worth another attempt.
    pub retry_on: fn(StatusCode) -> bool,
}

#[derive(Clone)]
pub(super) struct Courier {
    receiver: Arc<Receiver>,
    outbox: Arc<Outbox<Message>>,
}

struct Receiver {
    /// Stands for the receiver in logs and metrics.
    sink: &'static str,
    url: SecretUrl,
    client: reqwest::Client,
    effort: Effort,
    metrics: Metrics,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the receiver answered {}", status.as_u16())]
    Refused {
        status: StatusCode,
        retry_after: Option<Duration>,
    },
    #[error("the receiver did not answer in time")]
    TimedOut,
    #[error("cannot reach the receiver: {0}")]
    Unreachable(String),
}

impl Effort {
    /// `None` gives up.
    fn pause_after(&self, failure: &Failure, backoff: &mut Backoff) -> Option<Duration> {
        let asked_for = match failure {
            Failure::Refused { status, .. } if !(self.retry_on)(*status) => return None,
            Failure::Refused { retry_after, .. } => retry_after.unwrap_or_default(),
            Failure::TimedOut | Failure::Unreachable(_) => Duration::ZERO,
        };
        (backoff.failures() < self.retries)
            .then(|| backoff.fail().max(asked_for.min(LONGEST_RETRY_AFTER)))
    }
}

impl Courier {
    /// Without a `proxy`, `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` apply.
    pub fn start(
        sink: &'static str,
        url: &SecretUrl,
        proxy: Option<&SecretUrl>,
        effort: Effort,
        metrics: Metrics,
    ) -> anyhow::Result<Self> {
        let client = client(proxy, effort.timeout)
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("cannot set up the HTTP client for the {sink} receiver"))?;
        metrics.expect_notifications(sink);
        let receiver = Arc::new(Receiver {
            sink,
            url: url.clone(),
            client,
            effort,
            metrics,
        });
        let target = receiver.clone();
        let outbox = Outbox::start(sink, CAPACITY, effort.concurrency, move |message| {
            target.clone().deliver(message)
        });
        Ok(Self { receiver, outbox })
    }

    pub fn send(&self, message: Message) {
        if !self.outbox.push(message) {
            let Receiver { sink, metrics, .. } = &*self.receiver;
            metrics.notified(sink, AlertResult::Dropped);
        }
    }

    pub async fn flush(&self, limit: Duration) {
        self.outbox.flush(limit).await;
    }
}

fn client(proxy: Option<&SecretUrl>, timeout: Duration) -> reqwest::Result<reqwest::Client> {
    // reqwest panics without a provider. An error means that one is installed already.
    #[allow(
        deprecated,
        reason = "kube uses ring, and a second provider would double the TLS code"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = reqwest::Client::builder()
        .user_agent(concat!("reroll/", env!("CARGO_PKG_VERSION")))
        // A redirect would take the message to a host that nobody configured.
        .redirect(reqwest::redirect::Policy::none())
        .timeout(timeout);
    if let Some(proxy) = proxy {
        client = client.proxy(reqwest::Proxy::all(proxy.expose().clone())?);
    }
    client.build()
}

impl Receiver {
    async fn deliver(self: Arc<Self>, message: Message) {
        let (sink, started) = (self.sink, Instant::now());
        let mut backoff = Backoff::default();
        let posted = loop {
            let Err(error) = self.post(&message).await else {
                break Ok(());
            };
            let Some(pause) = self.effort.pause_after(&error, &mut backoff) else {
                break Err(error);
            };
            tracing::warn!(%sink, %error, ?pause, "cannot notify; will try again");
            tokio::time::sleep(pause).await;
        };
        let took = started.elapsed();
        match posted {
            Ok(()) => self.metrics.notified(sink, AlertResult::Sent(took)),
            Err(error) => {
                tracing::error!(%sink, %error, "cannot notify; giving up on this message");
                self.metrics.notified(sink, AlertResult::Failed(took));
            }
        }
    }

    /// The reply's body is never read: it may be endless, or quote the URL.
    async fn post(&self, message: &Message) -> Result<(), Failure> {
        let request = self.client.post(self.url.expose().clone());
        let request = request.header(CONTENT_TYPE, message.content_type);
        let reply = request.body(message.body.clone()).send().await;
        let reply = reply.map_err(|error| self.describe(error))?;
        if reply.status().is_success() {
            return Ok(());
        }
        let retry_after = reply.headers().get(RETRY_AFTER);
        let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure::Refused {
            status: reply.status(),
            retry_after: seconds.map(Duration::from_secs),
        })
    }

    fn describe(&self, error: reqwest::Error) -> Failure {
        if error.is_timeout() {
            return Failure::TimedOut;
        }
        let error = anyhow::Error::new(error.without_url());
        let cause = error.root_cause().to_string();
        // A certificate error names the host, which for some services is the secret part.
        Failure::Unreachable(match self.url.expose().host_str() {
            Some(host) => cause.replace(&format!("\"{host}\""), "the receiver's host"),
            None => cause,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{alerts, webhook};

    /// The pauses, in seconds, while the receiver keeps answering 429.
    fn pauses(effort: Effort, retry_after: Option<u64>) -> Vec<f64> {
        let busy = Failure::Refused {
            status: StatusCode::TOO_MANY_REQUESTS,
            retry_after: retry_after.map(Duration::from_secs),
        };
        let mut backoff = Backoff::default();
        let pauses = std::iter::from_fn(|| effort.pause_after(&busy, &mut backoff));
        pauses.map(|pause| pause.as_secs_f64()).collect()
    }

    #[test]
    fn an_alert_outlasts_a_quota_of_a_minute_and_a_webhook_post_three() {
        let in_all = |effort| pauses(effort, None).iter().sum::<f64>();
        assert_eq!(
            [alerts::EFFORT, webhook::EFFORT].map(in_all),
            [61.75, 181.75]
        );
    }

    #[test]
    fn the_receiver_can_lengthen_a_pause_up_to_a_minute() {
        let asking_for = |seconds| pauses(alerts::EFFORT, Some(seconds));
        assert_eq!(asking_for(5), [5.0, 5.0, 5.0, 5.0, 5.0, 8.0, 16.0, 30.0]);
        assert_eq!(asking_for(u64::MAX), [60.0; 8]);
    }
}
