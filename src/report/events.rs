//! Kubernetes Events on workloads and sources.
//!
//! Each Event is one create. kube's `Recorder` would merge repeats into a series that keeps the
//! first note, and so would name the wrong source for every later restart.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as events;
use kube::api::ObjectMeta;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::Subject;
use super::outbox::Outbox;
use crate::api::{Api, ApiError};
use crate::clock;
use crate::pace::Backoff;
use crate::text;

const CAPACITY: usize = 4096;
const CONCURRENCY: usize = 4;
const LONGEST_YIELD: Duration = Duration::from_secs(5);
/// About a minute in all, which outlasts a restart of the API server.
const RETRIES: u32 = 8;

// The API server's limits, in bytes.
const NAME_LIMIT: usize = 253;
pub(crate) const NOTE_LIMIT: usize = 1024;
const INSTANCE_LIMIT: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub subject: Subject,
    pub reason: &'static str,
    pub warning: bool,
    pub note: String,
}

struct Queued {
    event: Event,
    annotations: BTreeMap<String, String>,
    happened: Timestamp,
    yields_until: Instant,
}

#[derive(Clone)]
pub struct Events {
    outbox: Arc<Outbox<Queued>>,
    yielding: watch::Sender<bool>,
}

impl Events {
    /// `instance` tells this replica from the others.
    pub fn start(api: Api, instance: String) -> Self {
        let (yielding, is_yielding) = watch::channel(false);
        let outbox = Outbox::start("events", CAPACITY, CONCURRENCY, move |queued: Queued| {
            let (api, mut is_yielding) = (api.clone(), is_yielding.clone());
            let manifest = manifest(&queued, &instance);
            async move {
                let our_turn = is_yielding.wait_for(|yielding| !yielding);
                drop(timeout_at(queued.yields_until, our_turn).await);
                create(&api, &queued.event, &manifest).await;
            }
        });
        Self { outbox, yielding }
    }

    /// Queues an Event and returns at once.
    pub fn publish(&self, event: Event) {
        self.publish_annotated(event, BTreeMap::new());
    }

    /// As [`Self::publish`], with annotations on the Event's own metadata.
    pub(crate) fn publish_annotated(
        &self,
        mut event: Event,
        annotations: BTreeMap<String, String>,
    ) {
        event.note = text::truncate(&text::printable(&event.note), NOTE_LIMIT).into_owned();
        self.outbox.push(Queued {
            event,
            annotations,
            happened: clock::now(),
            yields_until: Instant::now() + LONGEST_YIELD,
        });
    }

    /// While true, Events leave the API server to the restarts, each for five seconds at most.
    pub fn yield_to_restarts(&self, yielding: bool) {
        self.yielding
            .send_if_modified(|current| std::mem::replace(current, yielding) != yielding);
    }

    /// Waits for the queued Events to be written, but no longer than `limit`.
    pub async fn flush(&self, limit: Duration) {
        self.yield_to_restarts(false);
        self.outbox.flush(limit).await;
    }
}

async fn create(api: &Api, event: &Event, manifest: &events::Event) {
    let Subject {
        namespace, name, ..
    } = &event.subject;
    // That is where the API server wants the Events of an object that has no namespace.
    let home = if namespace.is_empty() {
        "default"
    } else {
        namespace
    };
    let mut backoff = Backoff::default();
    while let Err(error) = api.submit(home, manifest).await {
        // An earlier attempt arrived, and only its reply was lost.
        if error.is_conflict() {
            return;
        }
        if !is_transient(&error) || backoff.failures() >= RETRIES {
            let reason = event.reason;
            return tracing::warn!(%namespace, %name, %reason, %error, "cannot write an Event");
        }
        tokio::time::sleep(backoff.fail()).await;
    }
}

fn is_transient(error: &ApiError) -> bool {
    error.may_have_applied() || error.code() == Some(429)
}

fn manifest(queued: &Queued, instance: &str) -> events::Event {
    let (event, subject) = (&queued.event, queued.event.subject.clone());
    events::Event {
        metadata: ObjectMeta {
            name: Some(unique_name(&subject.name, queued.happened)),
            annotations: Some(queued.annotations.clone()).filter(|all| !all.is_empty()),
            ..ObjectMeta::default()
        },
        event_time: Some(queued.happened.into()),
        reporting_controller: Some("reroll".into()),
        reporting_instance: Some(text::truncate(instance, INSTANCE_LIMIT).into()),
        action: Some("Reloading".into()),
        reason: Some(event.reason.into()),
        type_: Some(if event.warning { "Warning" } else { "Normal" }.into()),
        note: Some(event.note.clone()),
        regarding: Some(ObjectReference {
            api_version: Some(subject.api_version),
            kind: Some(subject.kind),
            namespace: Some(subject.namespace).filter(|it| !it.is_empty()),
            name: Some(subject.name),
            uid: Some(subject.uid).filter(|it| !it.is_empty()),
            ..ObjectReference::default()
        }),
        ..events::Event::default()
    }
}

/// A DNS subdomain that starts with the workload's name and sorts by time.
fn unique_name(workload: &str, happened: Timestamp) -> String {
    let suffix = format!(".{:x}{:04x}", happened.as_microsecond(), fastrand::u16(..));
    let room = NAME_LIMIT.saturating_sub(suffix.len());
    // The names of some cluster-scoped sources have colons.
    let stem: String = workload.replace(':', "-").chars().take(room).collect();
    format!("{}{suffix}", stem.trim_end_matches(['-', '.']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_valid_wherever_a_long_name_is_cut() {
        let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
        let subdomain = regex_lite::Regex::new(&format!(r"^{label}(\.{label})*$")).unwrap();
        for separator in ["-", ".", "--", ":"] {
            for position in 220..250 {
                let workload = format!("{}{separator}{}", "a".repeat(position), "b".repeat(40));
                let name = unique_name(&workload[..NAME_LIMIT], clock::now());
                assert!(
                    name.len() <= NAME_LIMIT && subdomain.is_match(&name),
                    "{name}"
                );
            }
        }
    }

    #[test]
    fn an_event_has_its_annotations_and_the_six_decimals_that_the_server_demands() {
        let event = Event {
            subject: Subject::deployment("web"),
            reason: "ReloadFail",
            warning: true,
            note: "refused".into(),
        };
        let queued = Queued {
            event,
            annotations: [("a".into(), "b".into())].into(),
            happened: "2026-03-01T10:00:00Z".parse().unwrap(),
            yields_until: Instant::now(),
        };
        let manifest = serde_json::json!(manifest(&queued, "pod"));
        assert_eq!(manifest["metadata"]["annotations"]["a"], "b");
        assert_eq!(manifest["eventTime"], "2026-03-01T10:00:00.000000Z");
        assert_eq!(manifest["type"], "Warning");
    }

    #[test]
    fn only_failures_that_may_pass_are_retried() {
        let retried = |code| is_transient(&ApiError::from_status(code, b""));
        assert!([429, 500, 503].into_iter().all(retried));
        assert!(![403, 404, 409, 422].into_iter().any(retried));
        assert!(is_transient(&ApiError::TimedOut));
    }
}
