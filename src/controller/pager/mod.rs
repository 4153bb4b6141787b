//! Turns what the leader's engine says into alerts, and a failure into a Warning on its sources.
//!
//! - `filter` says which news the alert mode lets through.
//! - `inquiry` makes the reads that complete a failure's story.

mod filter;
mod inquiry;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tracing::Instrument;

use self::filter::{AlertFilter, Conclusion, count};
use self::inquiry::{Inquiry, Investigator};
use super::Services;
use super::reporter::{changed, subject};
use crate::accessor::Kinds;
use crate::commands;
use crate::decide::Change;
use crate::decide::record::Outcome;
use crate::engine::{Engine, Notice};
use crate::fingerprint::{SourceId, SourceKind, Workload, WorkloadId};
use crate::index::Resource;
use crate::pace::Reason;
use crate::report::Subject;
use crate::report::alerts::{Alert, Alerts};
use crate::report::background::{Aftermath, Background, StageCounts};
use crate::report::events::Events;
use crate::settings::AlertMode;
use crate::task;
use crate::watch::Query;

/// A review costs in proportion to the workloads that the open changes reach, so it is not made at
/// each turn.
const REVIEW_DELAY: Duration = Duration::from_secs(1);
const MAX_REMEMBERED_WARNINGS: usize = 256;

pub(super) struct Pager {
    alerts: Alerts,
    investigator: Investigator,
    mode: AlertMode,
    filter: AlertFilter,
    review_due: Option<Instant>,
    /// How many workloads had failed at the last turn.
    failed: usize,
    /// The inquiries that wait to hear of an undo.
    undos: BTreeMap<WorkloadId, oneshot::Sender<()>>,
    /// The changes whose sources have had their Warning: one does for any number of workloads.
    warned: VecDeque<Change>,
}

impl Pager {
    pub fn start(shared: &Services, events: Events) -> anyhow::Result<Self> {
        let alerts = Alerts::start(&shared.settings, shared.metrics.clone())?;
        // The other modes keep track of changes, for which there is no need without a receiver.
        let mode = match alerts.is_on() {
            true => shared.settings.alert_mode,
            false => AlertMode::Each,
        };
        Ok(Self {
            alerts,
            investigator: Investigator::new(shared.api.clone(), events),
            mode,
            filter: AlertFilter::new(mode),
            review_due: None,
            failed: 0,
            undos: BTreeMap::new(),
            warned: VecDeque::new(),
        })
    }

    /// For the start or the end of a term: another leader may tell the endings in between.
    pub fn forget(&mut self) {
        (self.filter, self.review_due, self.failed) = (AlertFilter::new(self.mode), None, 0);
    }

    pub fn notice(&mut self, engine: &Engine, kinds: &Kinds, workload: &Workload, notice: &Notice) {
        let id = &workload.id;
        match notice {
            Notice::Finished {
                outcome: Outcome::Failed,
                detail,
            } => self.failed(engine, kinds, workload, detail),
            Notice::Restarted { changes, .. } => {
                if let Some(change) = changes.first()
                    && self.filter.restarted(workload, changes)
                {
                    let (subject, source) = (subject(workload), changed(&change.source));
                    let alert = match self.mode {
                        AlertMode::Summary => Alert::Started { subject },
                        _ => Alert::Reloaded { subject, source },
                    };
                    self.alerts.tell(alert, self.background(engine, changes));
                }
            }
            Notice::Waiting {
                reason: Reason::Notify,
                changes,
                ..
            } if self.filter.went_stale(changes) => {
                let (subject, detail) = (subject(workload), notice.text(id));
                let background = self.background(engine, changes);
                self.alerts
                    .tell(Alert::Stale { subject, detail }, background);
            }
            Notice::Finished {
                outcome: Outcome::Succeeded,
                detail,
            } if self.filter.succeeded(workload, || engine.causes_of(id)) => {
                self.alerts.send(outcome(subject(workload), true, detail));
            }
            Notice::Finished {
                outcome: Outcome::Reverted,
                detail,
            } if self.filter.reverted(workload, &engine.causes_of(id)) => {
                self.tell_undo(engine, id, outcome(subject(workload), false, detail));
            }
            Notice::RolledBack { failure } => {
                let has_said_so = self.undos.remove(id).is_some_and(|it| it.send(()).is_ok());
                let is_news = match failure {
                    Some(_) => self.filter.undone(id, has_said_so),
                    None => self.filter.reverted(workload, &engine.causes_of(id)),
                };
                if is_news {
                    let detail = failure.clone().unwrap_or_else(|| notice.text(id));
                    let subject = subject(workload);
                    self.tell_undo(engine, id, Alert::Undone { subject, detail });
                }
            }
            _ => {}
        }
    }

    fn failed(&mut self, engine: &Engine, kinds: &Kinds, workload: &Workload, detail: &str) {
        let (id, alert) = (&workload.id, outcome(subject(workload), false, detail));
        let Some(facts) = engine.failure_of(id) else {
            return self.alerts.send(alert);
        };
        let is_told = self.alerts.is_on() && self.filter.failed(workload, &facts.changes);
        let unwarned = facts.changes.iter().filter(|it| self.note_warning(it));
        let sources: Vec<_> = unwarned
            .filter_map(|it| regarding(&it.source, kinds))
            .collect();
        if !is_told && sources.is_empty() {
            return;
        }
        self.undos.retain(|_, inquiry| !inquiry.is_closed());
        let undo = facts.is_undo_due.then(|| {
            let (sender, receiver) = oneshot::channel();
            self.undos.insert(id.clone(), sender);
            receiver
        });
        let tally = self.tally(engine, &facts.changes).filter(|_| is_told);
        let inquiry = self.investigator.clone().look_into(Inquiry {
            workload: id.clone(),
            detail: detail.into(),
            facts,
            undo,
            sources,
        });
        let found = tokio::spawn(task::small(inquiry.in_current_span()));
        if is_told {
            self.alerts.tell_when_known(alert, async move {
                let found = found.await.unwrap_or_default();
                Background { tally, ..found }
            });
        }
    }

    /// The pods of a restart that was taken back are on their way out, so none is looked for.
    fn tell_undo(&self, engine: &Engine, id: &WorkloadId, alert: Alert) {
        let background = engine.failure_of(id).map(|facts| Background {
            aftermath: Some(Aftermath {
                pod: None,
                held: facts.held + facts.held_by_copies,
                undone: true,
                next_command: commands::explain(id),
            }),
            ..self.background(engine, &facts.changes)
        });
        self.alerts.tell(alert, background.unwrap_or_default());
    }

    /// Returns whether the change has had no Warning yet. The same content, written again, gets another.
    fn note_warning(&mut self, change: &Change) -> bool {
        let is_same = |it: &Change| it.has_content_of(change) && it.author == change.author;
        let is_new = !self.warned.iter().any(is_same);
        if is_new {
            self.warned.truncate(MAX_REMEMBERED_WARNINGS - 1);
            self.warned.push_front(change.clone());
        }
        is_new
    }

    fn background(&self, engine: &Engine, changes: &[Change]) -> Background {
        Background {
            tally: self.tally(engine, changes),
            ..Background::of(changes.to_vec())
        }
    }

    fn tally(&self, engine: &Engine, changes: &[Change]) -> Option<StageCounts> {
        let is_wanted = self.mode == AlertMode::Summary && !changes.is_empty();
        is_wanted.then(|| count(&engine.stages(changes)))
    }

    pub fn review_due(&self) -> Option<Instant> {
        self.review_due
    }

    /// Tells the endings, a moment after any turn that may have brought one, or at once if `is_last`.
    pub fn after_turn(&mut self, engine: &Engine, is_last: bool) {
        let failed = engine.census().failed().len();
        if std::mem::replace(&mut self.failed, failed) < failed {
            self.filter.inherit(engine.failed_workloads());
        }
        if !self.filter.awaits_an_ending() {
            self.review_due = None;
            return;
        }
        let now = Instant::now();
        if *self.review_due.get_or_insert(now + REVIEW_DELAY) > now && !is_last {
            return;
        }
        self.review_due = None;
        for ending in self
            .filter
            .review(|it| engine.stages(it), |id| engine.stage_of(id))
        {
            match ending {
                Conclusion::Ended(subject, changes, counts) => {
                    let background = Background {
                        tally: Some(counts),
                        ..Background::of(changes)
                    };
                    self.alerts.tell(Alert::Ended { subject }, background);
                }
                Conclusion::Recovered(subject) => {
                    self.alerts
                        .send(outcome(subject, true, "it has recovered from its failure"));
                }
            }
        }
    }

    /// An inquiry that is under way gets its time besides, since the next leader tells no failure again.
    pub async fn flush(&self, limit: Duration) {
        self.alerts.flush(limit + inquiry::PATIENCE).await;
    }
}

fn outcome(subject: Subject, succeeded: bool, detail: &str) -> Alert {
    Alert::Outcome {
        subject,
        succeeded,
        detail: detail.into(),
    }
}

/// A source as an Event refers to it, and the plural of its kind.
fn regarding(source: &SourceId, kinds: &Kinds) -> Option<(Subject, String)> {
    let (singular, name) = source.kind_and_name();
    let resource = Resource::of_source(source, kinds.custom_sources())?;
    let (api_version, kind) = match source.kind {
        SourceKind::Custom => {
            let kind = kinds.find_custom_source(singular)?;
            (kind.version.api_version(), &*kind.entry.kind)
        }
        kind => (Query::api_version(&resource).into(), kind.name()),
    };
    let subject = Subject {
        api_version,
        kind: kind.into(),
        namespace: source.namespace.to_string(),
        name: name.into(),
        uid: String::new(),
    };
    Some((subject, resource.plural().into()))
}
