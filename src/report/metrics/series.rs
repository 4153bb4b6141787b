//! Every series that we export, with its help text and buckets.
//!
//! The `reloader_` and `rest_client_` families keep Reloader's names, labels and buckets, so that
//! its dashboards and alert rules go on working. The encoder appends `_total` to counters.

use std::fmt;
use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

pub type Labels = Vec<(&'static str, String)>;
pub type Counters = Family<Labels, Counter>;
pub type Gauges = Family<Labels, Gauge>;
pub type Histograms = Family<Labels, Histogram>;

const RECONCILE_BUCKETS: [f64; 12] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
];
const ACTION_BUCKETS: [f64; 11] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];
const QUEUE_BUCKETS: [f64; 11] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0,
];
const REQUEST_BUCKETS: [f64; 9] = [0.001, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0, 30.0];

/// The series that Reloader has too.
pub struct Shared {
    pub reloads: Counters,
    pub reloads_by_namespace: Counters,
    pub reconciles: Counters,
    pub reconcile_seconds: Histograms,
    pub actions: Counters,
    pub action_seconds: Histograms,
    pub skipped: Counters,
    pub errors: Counters,
    pub events_received: Counters,
    pub events_processed: Counters,
    pub scanned: Counters,
    pub matched: Counters,
    pub queue_depth: Gauge,
    pub queue_adds: Counter,
    pub queue_seconds: Histogram,
    pub retries: Counter,
    pub requests: Counters,
    pub request_seconds: Histograms,
}

/// The series for what Reloader cannot tell.
pub struct Own {
    pub stale: Gauges,
    pub oldest_stale: Gauge<f64, AtomicU64>,
    pub workloads: Gauge,
    pub failed: Gauge,
    pub in_flight: Gauge,
    pub pods_on_new_content: Gauge,
    pub rollouts: Counters,
    pub waits: Counters,
    pub watch_up: Gauges,
    pub watch_errors: Counters,
    pub unlisted_kinds: Gauges,
    pub leader: Gauge,
    pub notifications: Counters,
}

impl Shared {
    #[rustfmt::skip]
    pub fn register(registry: &mut Registry) -> Self {
        let requests = add(registry, "rest_client_requests", "Requests to the API server");
        let request_seconds = add_as(registry, "rest_client_request_duration_seconds", "Time to the head of the API server's reply",
            Histograms::new_with_constructor(|| Histogram::new(REQUEST_BUCKETS)));

        let r = registry.sub_registry_with_prefix("reloader");
        let reloads_by_namespace = Counters::default();
        r.register("reload_executed_total_by_namespace", "Restarts attempted, by namespace", Untyped(reloads_by_namespace.clone()));
        Self {
            requests,
            request_seconds,
            reloads_by_namespace,
            reloads: add(r, "reload_executed", "Restarts attempted"),
            reconciles: add(r, "reconcile", "Writes to a workload, of a restart or of its record alone"),
            reconcile_seconds: add_as(r, "reconcile_duration_seconds", "Time that such a write took",
                Histograms::new_with_constructor(|| Histogram::new(RECONCILE_BUCKETS))),
            actions: add(r, "action", "Restarts attempted, by kind"),
            action_seconds: add_as(r, "action_latency_seconds", "Time that the write of a restart took",
                Histograms::new_with_constructor(|| Histogram::new(ACTION_BUCKETS))),
            skipped: add(r, "skipped", "Changes that called for no restart"),
            errors: add(r, "errors", "Operations that failed"),
            events_received: add(r, "events_received", "Watch events about sources"),
            events_processed: add(r, "events_processed", "Watch events that changed a source's content"),
            scanned: add(r, "workloads_scanned", "Workloads examined for a changed source"),
            matched: add(r, "workloads_matched", "Workloads that a changed source made stale"),
            queue_depth: add(r, "workqueue_depth", "Writes waiting to be sent"),
            queue_adds: add(r, "workqueue_adds", "Writes queued"),
            queue_seconds: add_as(r, "workqueue_latency_seconds", "Time that a write spent queued", Histogram::new(QUEUE_BUCKETS)),
            retries: add(r, "retries", "Writes tried again"),
        }
    }
}

impl Own {
    #[rustfmt::skip]
    pub fn register(registry: &mut Registry) -> Self {
        let r = registry.sub_registry_with_prefix("reroll");
        r.register("build", "The running version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        Self {
            stale: add(r, "stale_workloads", "Workloads whose restart is waiting"),
            oldest_stale: add(r, "oldest_stale_seconds", "How long the longest wait has lasted"),
            workloads: add(r, "workloads", "Workloads in scope that have opted in"),
            failed: add(r, "failed_workloads", "Workloads whose latest rollout has failed or was reverted"),
            in_flight: add(r, "rollouts_in_flight", "Rollouts of ours that have not ended"),
            pods_on_new_content: add(r, "pods_on_new_content", "Pods that have started on content which a canary holds back"),
            rollouts: add(r, "rollouts", "Rollouts of ours that have ended"),
            waits: add(r, "waits", "Waits begun"),
            watch_up: add(r, "watch_up", "1 while the resource is listed and watched"),
            watch_errors: add(r, "watch_errors", "Lists and watches that failed"),
            unlisted_kinds: add(r, "unlisted_kinds", "1 while workloads of the kind cannot be listed"),
            leader: add(r, "leader", "1 on the replica that acts"),
            notifications: add(r, "notifications", "Alerts and webhook posts"),
        }
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    add_as(registry, name, help, M::default())
}

fn add_as<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// Counters whose name must not get `_total` appended. Prometheus stores them alike.
#[derive(Debug)]
struct Untyped(Counters);

impl EncodeMetric for Untyped {
    fn encode(&self, encoder: MetricEncoder) -> fmt::Result {
        self.0.encode(encoder)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Unknown
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
