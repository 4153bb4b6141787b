//! Prometheus metrics.
//!
//! Label values come from fixed sets or from the settings, never from an object. The one
//! exception, the opt-in `namespace` label, is capped.

mod process;
mod series;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

use crate::accessor::Kinds;
use crate::api;
use crate::clock;
use crate::decide::record::Outcome;
use crate::settings::Settings;
use series::{Counters, Histograms, Labels, Own, Shared};

pub(super) use prometheus_text::CONTENT_TYPE;

/// The `sink` label of webhook-only mode.
pub(super) const WEBHOOK_SINK: &str = "webhook";

const NAMESPACE_LIMIT: usize = 2000;
/// Stands for the namespaces past the limit. No namespace can have this name.
const OTHER_NAMESPACES: &str = "_other";

#[derive(Clone)]
pub struct Metrics(Arc<Inner>);

struct Inner {
    registry: Registry,
    shared: Shared,
    own: Own,
    /// The namespaces that have series of their own, if those are asked for.
    named_namespaces: Option<Mutex<BTreeSet<String>>>,
    staleness: Mutex<StaleGauges>,
}

#[derive(Default)]
struct StaleGauges {
    /// Every reason so far. One that no longer applies reads 0, which a query handles better
    /// than a series that vanishes.
    reasons: BTreeSet<&'static str>,
    oldest_since: Option<Timestamp>,
}

/// What became of an alert or a webhook post, and how long its attempts took.
#[derive(Clone, Copy)]
pub(super) enum AlertResult {
    Sent(Duration),
    Failed(Duration),
    Dropped,
}

impl Metrics {
    pub fn new(settings: &Settings) -> Self {
        let mut registry = Registry::default();
        let started = Timestamp::now();
        registry.register_collector(Box::new(process::Process { started }));
        let shared = Shared::register(&mut registry);
        let own = Own::register(&mut registry);
        for success in ["true", "false"] {
            start_at_zero(&shared.reloads, &[("success", success)]);
        }
        for kind in Kinds::new(settings).enabled() {
            use Outcome::{Failed, Owner, Reverted, Succeeded};
            for ok in [true, false] {
                start_at_zero(
                    &shared.actions,
                    &[("workload_kind", &kind.name), result(ok)],
                );
            }
            for outcome in [Succeeded, Failed, Reverted, Owner].map(Outcome::as_str) {
                start_at_zero(&own.rollouts, &[("kind", &kind.name), ("outcome", outcome)]);
            }
        }
        let metrics = Self(Arc::new(Inner {
            registry,
            shared,
            own,
            named_namespaces: settings.metrics_count_by_namespace.then(Mutex::default),
            staleness: Mutex::default(),
        }));
        metrics.set_stale(&[("debounce", 0)], None);
        metrics
    }

    /// Counts and times the requests to the API server at `host`.
    pub fn api_observer(&self, host: &str) -> api::Observer {
        let (metrics, host) = (self.clone(), host.to_owned());
        Arc::new(move |method, status, took| {
            let (shared, method) = (&metrics.0.shared, method.as_str());
            let code = status.map_or_else(|| "<error>".to_owned(), |code| code.to_string());
            let labels = [("code", &*code), ("method", method), ("host", &*host)];
            count(&shared.requests, &labels);
            let labels = [("verb", method), ("host", &*host)];
            time(&shared.request_seconds, &labels, took);
        })
    }

    /// A watch event about a source: `add`, `update` or `delete`, and the resource's plural.
    pub fn source_event(
        &self,
        event_type: &'static str,
        resource: &'static str,
        content_changed: bool,
    ) {
        let (shared, resource) = (&self.0.shared, ("resource_type", resource));
        count(
            &shared.events_received,
            &[("event_type", event_type), resource],
        );
        if content_changed {
            // Reloader reports no other event type in this family.
            let labels = [("event_type", "unknown"), resource, ("result", "success")];
            count(&shared.events_processed, &labels);
        } else if event_type == "update" {
            self.skipped("no_data_change");
        }
    }

    pub fn scanned(&self, kind: &str, matched: bool) {
        count(&self.0.shared.scanned, &[("kind", kind)]);
        if matched {
            count(&self.0.shared.matched, &[("kind", kind)]);
        }
    }

    pub fn reconciled(&self, ok: bool, took: Duration) {
        count(&self.0.shared.reconciles, &[result(ok)]);
        time(&self.0.shared.reconcile_seconds, &[result(ok)], took);
    }

    pub fn skipped(&self, reason: &'static str) {
        count(&self.0.shared.skipped, &[("reason", reason)]);
    }

    pub fn error(&self, kind: &'static str) {
        count(&self.0.shared.errors, &[("type", kind)]);
    }

    pub fn retried(&self) {
        self.0.shared.retries.inc();
    }

    /// One attempt to restart a workload; `took` is the time of the write alone.
    pub fn restart(&self, kind: &str, namespace: &str, ok: bool, took: Duration) {
        let success = ("success", if ok { "true" } else { "false" });
        count(&self.0.shared.reloads, &[success]);
        self.action(kind, ok, took);
        if let Some(named) = &self.0.named_namespaces {
            let mut named = lock(named);
            if named.len() < NAMESPACE_LIMIT {
                named.insert(namespace.to_owned());
            }
            let label = named
                .get(namespace)
                .map_or(OTHER_NAMESPACES, String::as_str);
            count(
                &self.0.shared.reloads_by_namespace,
                &[success, ("namespace", label)],
            );
        }
    }

    pub fn queued(&self, count: u64) {
        self.0.shared.queue_adds.inc_by(count);
    }

    pub fn queue_depth(&self, depth: usize) {
        self.0.shared.queue_depth.set(level(depth));
    }

    pub fn queue_latency(&self, waited: Duration) {
        self.0.shared.queue_seconds.observe(waited.as_secs_f64());
    }

    pub fn rollout_finished(&self, kind: &str, outcome: &'static str) {
        count(
            &self.0.own.rollouts,
            &[("kind", kind), ("outcome", outcome)],
        );
    }

    pub fn wait_started(&self, reason: &'static str) {
        count(&self.0.own.waits, &[("reason", reason)]);
    }

    /// Replaces the whole picture: a reason that is left out reads 0.
    pub fn set_stale(&self, by_reason: &[(&'static str, usize)], oldest_since: Option<Timestamp>) {
        let mut staleness = lock(&self.0.staleness);
        staleness.oldest_since = oldest_since;
        staleness.reasons.extend(by_reason.iter().map(|it| it.0));
        for reason in &staleness.reasons {
            let waiting = by_reason.iter().find(|it| it.0 == *reason);
            let gauge = self
                .0
                .own
                .stale
                .get_or_create(&labels(&[("reason", reason)]));
            gauge.set(waiting.map_or(0, |it| level(it.1)));
        }
    }

    /// Replaces the whole picture: a kind that is left out has no series.
    pub(crate) fn set_unlisted_kinds<'a>(&self, kinds: impl Iterator<Item = &'a str>) {
        let unlisted = &self.0.own.unlisted_kinds;
        unlisted.clear();
        for kind in kinds {
            unlisted.get_or_create(&labels(&[("kind", kind)])).set(1);
        }
    }

    pub fn set_workloads(&self, workloads: usize) {
        self.0.own.workloads.set(level(workloads));
    }

    pub(crate) fn set_failed_workloads(&self, workloads: usize) {
        self.0.own.failed.set(level(workloads));
    }

    pub fn set_rollouts_in_flight(&self, rollouts: usize) {
        self.0.own.in_flight.set(level(rollouts));
    }

    pub(crate) fn set_pods_on_new_content(&self, pods: usize) {
        self.0.own.pods_on_new_content.set(level(pods));
    }

    pub fn set_watch_up(&self, resource: &str, up: bool) {
        let resource = labels(&[("resource", resource)]);
        self.0.own.watch_up.get_or_create(&resource).set(up.into());
    }

    /// For a resource that turns out not to be needed: a 0 left behind would alert for ever.
    pub fn forget_watch(&self, resource: &str) {
        self.0
            .own
            .watch_up
            .remove(&labels(&[("resource", resource)]));
    }

    pub fn watch_error(&self, resource: &str) {
        count(&self.0.own.watch_errors, &[("resource", resource)]);
    }

    pub fn set_leader(&self, leader: bool) {
        self.0.own.leader.set(leader.into());
    }

    pub(super) fn expect_notifications(&self, sink: &'static str) {
        for result in ["success", "error", "dropped"] {
            start_at_zero(
                &self.0.own.notifications,
                &[("sink", sink), ("result", result)],
            );
        }
    }

    pub(super) fn notified(&self, sink: &'static str, delivery: AlertResult) {
        let (result, attempt) = match delivery {
            AlertResult::Sent(took) => ("success", Some((true, took))),
            AlertResult::Failed(took) => ("error", Some((false, took))),
            AlertResult::Dropped => ("dropped", None),
        };
        count(
            &self.0.own.notifications,
            &[("sink", sink), ("result", result)],
        );
        // In webhook-only mode the post is the action.
        if let Some((ok, took)) = attempt.filter(|_| sink == WEBHOOK_SINK) {
            self.action(WEBHOOK_SINK, ok, took);
            if !ok {
                self.error("webhook_send");
            }
        }
    }

    /// Everything, in Prometheus' text format.
    pub(super) fn render(&self) -> String {
        let oldest_since = lock(&self.0.staleness).oldest_since;
        let age = oldest_since.map(|since| clock::now().duration_since(since).as_secs_f64());
        self.0.own.oldest_stale.set(age.unwrap_or(0.0).max(0.0));
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &self.0.registry);
        text
    }

    fn action(&self, kind: &str, ok: bool, took: Duration) {
        let kind = ("workload_kind", kind);
        count(&self.0.shared.actions, &[kind, result(ok)]);
        time(&self.0.shared.action_seconds, &[kind], took);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Pairs<'a> = &'a [(&'static str, &'a str)];

fn labels(pairs: Pairs) -> Labels {
    let owned = pairs.iter().map(|(name, value)| (*name, (*value).into()));
    owned.collect()
}

/// `increase()` misses the first count unless its series was there before, at 0.
fn start_at_zero(family: &Counters, pairs: Pairs) {
    family.get_or_create(&labels(pairs)).inc_by(0);
}

fn count(family: &Counters, pairs: Pairs) {
    family.get_or_create(&labels(pairs)).inc();
}

fn time(family: &Histograms, pairs: Pairs, took: Duration) {
    let histogram = family.get_or_create(&labels(pairs));
    histogram.observe(took.as_secs_f64());
}

fn result(ok: bool) -> (&'static str, &'static str) {
    ("result", if ok { "success" } else { "error" })
}

fn level(amount: usize) -> i64 {
    i64::try_from(amount).unwrap_or(i64::MAX)
}
