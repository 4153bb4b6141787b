//! Passes what the engine says to the log, the Events, the metrics, the alerts and the webhook.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::pager::Pager;
use super::{SETTINGS_CONFIGMAP, Services};
use crate::accessor::Kinds;
use crate::decide::record::Outcome;
use crate::engine::{Engine, Notice, Observation, Reply, RevisionProblem, SourceEvent, Write};
use crate::fingerprint::{Revision, SourceId, SourceKind, Workload};
use crate::pace::Reason;
use crate::report::events::{Event, Events};
use crate::report::metrics::Metrics;
use crate::report::webhook::Webhook;
use crate::report::{Changed, Subject};

const FLUSH_LIMIT: Duration = Duration::from_secs(3);
/// A replica lists before it wins the Lease. The Warnings from then are sent once it has.
const MAX_HELD_WARNINGS: usize = 256;
const HELD_WARNINGS_EXPIRE: Duration = Duration::from_mins(1);

pub struct Reporter {
    metrics: Metrics,
    events: Events,
    pager: Pager,
    webhook: Option<Webhook>,
    /// Changes when we are configured anew, which is no news for the webhook.
    own_settings: SourceId,
    is_dry_run: bool,
    is_leading: bool,
    held: VecDeque<(Instant, Event)>,
}

impl Reporter {
    pub(super) fn start(shared: &Services) -> anyhow::Result<Self> {
        let Services {
            api,
            settings,
            metrics,
            ..
        } = shared;
        let instance = settings.pod_name.clone().unwrap_or_else(|| "reroll".into());
        let events = Events::start(api.clone(), instance);
        Ok(Self {
            pager: Pager::start(shared, events.clone())?,
            events,
            webhook: Webhook::start(settings, metrics.clone())?,
            own_settings: SourceId::new(
                SourceKind::ConfigMap,
                shared.namespace.clone(),
                SETTINGS_CONFIGMAP,
            ),
            metrics: metrics.clone(),
            is_dry_run: settings.dry_run,
            is_leading: false,
            held: VecDeque::new(),
        })
    }

    pub fn set_leading(&mut self, is_leading: bool) {
        self.is_leading = is_leading;
        self.metrics.set_leader(is_leading);
        self.pager.forget();
        if is_leading {
            for (_, event) in self
                .held
                .drain(..)
                .filter(|(at, _)| at.elapsed() < HELD_WARNINGS_EXPIRE)
            {
                self.events.publish(event);
            }
        }
    }

    pub fn notice(&mut self, engine: &Engine, kinds: &Kinds, workload: &Workload, notice: &Notice) {
        let id = &workload.id;
        let (text, reason, warning) = (notice.text(id), notice.event_reason(), notice.is_warning());
        let (namespace, name) = (&*id.namespace, id.to_string());
        if warning {
            tracing::warn!(namespace, workload = name, reason, "{text}");
        } else if self.is_leading {
            tracing::info!(namespace, workload = name, reason, "{text}");
        }
        if self.is_dry_run || self.webhook.is_some() {
            return;
        }
        if let Some(reason) = reason {
            let event = Event {
                subject: subject(workload),
                reason,
                warning,
                note: text,
            };
            if let Some(counter) = notice.stuck_counter() {
                let mut annotations = BTreeMap::new();
                annotations.insert(
                    Notice::UNRECORDED_COUNTER_ANNOTATION.into(),
                    counter.to_string(),
                );
                if let Some(digest) = engine.digest_of_record(id) {
                    annotations.insert(
                        Notice::UNRECORDED_DIGEST_ANNOTATION.into(),
                        digest.to_string(),
                    );
                }
                self.events.publish_annotated(event, annotations);
            } else if self.is_leading {
                self.events.publish(event);
            } else if warning {
                self.held.truncate(MAX_HELD_WARNINGS - 1);
                self.held.push_front((Instant::now(), event));
            }
        }
        if self.is_leading {
            self.count(workload, notice);
            self.pager.notice(engine, kinds, workload, notice);
        }
    }

    /// The Event goes to the revision's workload, where people look.
    pub(super) fn revision_warning(&self, revision: &Revision, problem: &RevisionProblem) {
        let id = &revision.id;
        let (note, reason) = (problem.text(), problem.event_reason());
        tracing::warn!(
            namespace = &*id.namespace,
            revision = &*id.name,
            reason,
            "{note}"
        );
        let [api_version, kind, name, uid] = match &revision.owner {
            Some(owner) => [&*owner.api_version, &owner.kind, &owner.name, &owner.uid],
            None => ["apps/v1", id.kind.name(), &id.name, &revision.uid],
        }
        .map(String::from);
        let subject = Subject {
            api_version,
            kind,
            namespace: id.namespace.to_string(),
            name,
            uid,
        };
        self.events.publish(Event {
            subject,
            reason,
            warning: true,
            note,
        });
    }

    fn count(&self, workload: &Workload, notice: &Notice) {
        let finished = |outcome: Outcome| {
            self.metrics
                .rollout_finished(&workload.id.kind.name, outcome.as_str());
        };
        match notice {
            Notice::Waiting { reason, .. } => self.metrics.wait_started(reason.as_str()),
            Notice::Finished { outcome, .. } => finished(*outcome),
            Notice::RolledBack { .. } => finished(Outcome::Reverted),
            Notice::Absorbed(_) => self.metrics.skipped("absorbed"),
            Notice::Spared(_) => self.metrics.skipped("content_returned"),
            _ => {}
        }
    }

    pub fn observed(&self, observation: &Observation) {
        let Observation {
            source,
            event,
            trigger,
            matched,
            unmatched,
        } = observation;
        let event = match event {
            SourceEvent::Add => "add",
            SourceEvent::Update => "update",
            SourceEvent::Delete => "delete",
        };
        self.metrics
            .source_event(event, source.kind.plural(), trigger.is_some());
        for workload in matched {
            self.metrics.scanned(&workload.id.kind.name, true);
        }
        for kind in unmatched {
            self.metrics.scanned(&kind.name, false);
        }

        let Some((webhook, hash)) = self
            .webhook
            .as_ref()
            .zip(*trigger)
            .filter(|_| self.is_leading && *source != self.own_settings)
        else {
            return;
        };
        if self.is_dry_run {
            let (namespace, source) = (&*source.namespace, source.to_string());
            tracing::info!(namespace, source, "Dry run: would call the webhook");
        } else {
            webhook.send(
                changed(source),
                hash.to_string(),
                matched.iter().map(|workload| subject(workload)).collect(),
            );
        }
    }

    pub fn write_began(&self, waited: Duration) {
        self.metrics.queued(1);
        self.metrics.queue_latency(waited);
    }

    pub fn write_ended(&self, write: &Write, reply: &Reply, took: Duration) {
        let id = &write.workload.id;
        if *reply == Reply::WouldRestart {
            return self.metrics.error("mutating_admission");
        }
        let is_applied = matches!(reply, Reply::Applied(_));
        if let Reply::Unknown(error) = reply {
            let (namespace, workload) = (&*id.namespace, id.to_string());
            tracing::warn!(
                namespace,
                workload,
                error,
                "a write failed, or its reply was lost; trying again"
            );
        }
        if !is_applied {
            self.metrics.retried();
        }
        // Losing a race for a resourceVersion is no failure.
        if *reply == Reply::Conflict {
            return;
        }
        self.metrics.reconciled(is_applied, took);
        if !is_applied {
            self.metrics.error("update_workload");
        }
        if write.action.restarts() {
            self.metrics
                .restart(&id.kind.name, &id.namespace, is_applied, took);
        }
    }

    pub fn gauges(&self, engine: &Engine, is_restarting: bool) {
        let counts = engine.census();
        // A standby's view of the waits is second-hand; alerts should fire once.
        let count = |(reason, count): (Reason, usize)| {
            (reason.as_str(), if self.is_leading { count } else { 0 })
        };
        let stale: Vec<_> = counts.by_reason().map(count).collect();
        self.metrics
            .set_stale(&stale, counts.oldest().filter(|_| self.is_leading));
        self.metrics.set_failed_workloads(if self.is_leading {
            counts.failed().len()
        } else {
            0
        });
        let unlisted = engine.unlisted_kinds();
        self.metrics
            .set_unlisted_kinds(unlisted.iter().map(|kind| &*kind.name));
        self.metrics.set_workloads(engine.workloads());
        self.metrics
            .set_rollouts_in_flight(engine.rollouts_in_flight());
        self.metrics.queue_depth(engine.backlog());
        self.events.yield_to_restarts(is_restarting);
    }

    /// Sends the alerts that follow from how the workloads stand, and from no notice.
    pub fn review(&mut self, engine: &Engine, is_last: bool) {
        if self.is_leading {
            self.pager.after_turn(engine, is_last);
        }
    }

    pub fn review_due(&self) -> Option<Instant> {
        self.pager.review_due()
    }

    pub async fn flush(&self) {
        self.events.yield_to_restarts(false);
        let webhook = async {
            if let Some(webhook) = &self.webhook {
                webhook.flush(FLUSH_LIMIT).await;
            }
        };
        tokio::join!(
            self.events.flush(FLUSH_LIMIT),
            self.pager.flush(FLUSH_LIMIT),
            webhook
        );
    }
}

pub(super) fn subject(workload: &Workload) -> Subject {
    let id = &workload.id;
    Subject {
        api_version: id.kind.version.api_version(),
        kind: id.kind.name.clone(),
        namespace: id.namespace.to_string(),
        name: id.name.to_string(),
        uid: workload.uid.to_string(),
    }
}

pub(super) fn changed(source: &SourceId) -> Changed {
    Changed {
        kind: source.kind.name(),
        namespace: source.namespace.to_string(),
        name: source.name.to_string(),
    }
}
