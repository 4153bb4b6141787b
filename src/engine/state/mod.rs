//! Everything that the engine knows of one opted-in workload.
//!
//! - `views` takes in news of the workload, `assess` news of its sources.
//! - `pinned` takes in the snapshots that its pods read in place of those.
//! - `record` and `writes` are about what we store on it, and send to it.
//! - `standing` says what all that means for other workloads.

mod assess;
mod pinned;
mod record;
mod staleness;
mod standing;
mod templates;
mod views;
mod writes;

use std::sync::Arc;

use jiff::Timestamp;

use record::StoredRecord;
pub use record::{BodyDigest, RecordVersion};
pub use staleness::PodCheck;
use staleness::{PendingChange, Staleness};
use templates::TemplateHistory;
use writes::Writes;
pub use writes::{Attempt, Renewal};

use super::delivery::{Delivery, MarkerPlace};
use super::reconcile::gates::Basis;
use super::rollout::Rollout;
use super::{Eviction, LivePods, Notice};
use crate::accessor::Progress;
use crate::decide::record::{Annex, Body, CanaryRef, Notes, Reason, Wait};
use crate::decide::{Baseline, Change};
use crate::fingerprint::{Digest, Pod, SourceId, Workload};
use crate::index::Stamp;

/// How a view of a workload reached us. Only a watch event says when something happened.
#[derive(Clone, Copy, Debug)]
pub enum Evidence {
    Watched,
    Listed { began: u64 },
}

impl Evidence {
    pub fn list_began(self) -> Option<u64> {
        match self {
            Self::Watched => None,
            Self::Listed { began } => Some(began),
        }
    }
}

/// The circumstances of a view's arrival.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub evidence: Evidence,
    pub stamp: Stamp,
    pub now: Timestamp,
}

impl Arrival {
    pub fn event(self) -> Option<Stamp> {
        matches!(self.evidence, Evidence::Watched).then_some(self.stamp)
    }
}

/// What the gates have let go. It counts as under way from that moment, before its write is sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Clearance {
    #[default]
    None,
    Restart(Vec<Change>),
    /// The end of a `pause-period`.
    Resume,
    /// Whatever is under way has outlasted the timeout while we could not follow it.
    Expired,
}

#[cfg_attr(test, derive(Clone, Debug))]
pub struct WorkloadState {
    /// The latest view, without the text of its record.
    pub workload: Arc<Workload>,
    pub templates: TemplateHistory,
    /// What its pods have seen of the sources, and what has happened to those since.
    pub baseline: Baseline,
    pub staleness: Staleness,
    /// What its record should say besides the baseline.
    pub notes: Notes,
    /// More of the same, in fields that the first release did not have.
    pub annex: Annex,
    /// What its record does say.
    pub record: StoredRecord,
    pub clearance: Clearance,
    pub writes: Writes,
    pub delivering: Delivering,
    pub seen: Observed,
    pub told: Told,
}

/// When things reached us.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Observed {
    pub first: Timestamp,
    /// The arrival of the latest view, and that of the present `reroll/request`.
    pub view: u64,
    pub request: u64,
    /// We saw that request being made. One that was there before us may have come back with an undo.
    pub is_request_fresh: bool,
    /// Set once it is deleted. It is then kept only for a reply, or for a new workload of its
    /// name that adopts its pods.
    pub deletion: Option<Timestamp>,
    /// The existing sources that its patterns match, so that only a new name has to be tried.
    pub matches: Vec<SourceId>,
    /// Set while we go by a record that we did not write. Its writer may have known newer content.
    pub foreign_record: Option<Stamp>,
    /// The resourceVersion of a first view whose record is from before its latest deploy.
    pub unrecorded_deploy: Option<u64>,
    /// The `refs` of its first record, until the pods that describe it have been compared with them.
    pub recorded_refs: Option<Digest>,
    /// The canary that its first record named, until we have looked whether that still exists.
    pub behind: Option<Box<CanaryRef>>,
}

/// The parts of a restart that go on outside the workload.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Delivering {
    /// The order that the evictor has.
    pub eviction: Option<Box<Eviction>>,
    pub evicted_until: Option<i64>,
    /// The time of the restart for which the pods are being annotated.
    pub has_asked_pods: Option<Timestamp>,
    /// The resourceVersion that our last restart gave the workload; zero if we do not know it.
    pub landed_as: u64,
    /// We have started a CronJob's run that the watch has yet to show.
    pub awaits_run: bool,
    /// How that run ended, if it has been deleted since.
    pub end_of_deleted_run: Option<Box<Progress>>,
    /// Its pods are watched for a bake, and are these.
    pub watches_pods: bool,
    pub baking_pods: Option<Box<[Pod]>>,
    /// When that watch was last begun anew, at the end of a bake.
    pub pods_relisted: Timestamp,
    /// Whether the pods have been replaced by someone else, where only they can show that.
    pub replacement: ReplacementCheck,
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct ReplacementCheck {
    /// The workload's resourceVersion when we last asked. Replacing a pod changes its status.
    pub asked_at: u64,
    pub is_out: bool,
    pub pods: Option<Box<LivePods>>,
    pub answered: Timestamp,
    /// How many answers in a row have shown no pod.
    pub empty_answers: u8,
}

impl ReplacementCheck {
    pub fn answer(&mut self, pods: Option<LivePods>, now: Timestamp) {
        self.empty_answers = match pods {
            Some(_) => 0,
            None => self.empty_answers.saturating_add(1),
        };
        (self.is_out, self.pods, self.answered) = (false, pods.map(Box::new), now);
    }

    /// A read that has failed says nothing of whether there are pods to be seen.
    pub fn fail(&mut self, now: Timestamp) {
        (self.is_out, self.pods, self.answered) = (false, None, now);
    }
}

/// What users have been told, and are yet to be.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Told {
    /// Drained by the engine after each step.
    pub notices: Vec<Notice>,
    /// The reasons of the present wait, each with a digest of what was said of it.
    pub waits: Vec<(Reason, Digest)>,
    /// When an Event last stood in for a record that could not be written, in Unix seconds.
    pub unrecorded_at: i64,
    /// Whether it was settled, and its rollout, when those that come after it last looked.
    pub standing: Option<(bool, Rollout)>,
    /// A digest of why its pods cannot be seen.
    pub doubt: Digest,
    /// The metrics count it among the workloads.
    pub is_counted: bool,
}

impl WorkloadState {
    pub fn is_deleted(&self) -> bool {
        self.seen.deletion.is_some()
    }

    /// Whether someone else is deleting it, or has.
    pub fn is_going(&self) -> bool {
        (self.workload.deleting || self.is_deleted()) && !self.writes.is_recreating()
    }

    pub fn delivery(&self) -> Delivery {
        Delivery::choose(&self.workload, self.notes.last.as_deref())
    }

    /// Whether the owner's next apply would remove the marker of a restart.
    pub fn is_marker_at_risk(&self) -> bool {
        self.workload.policy.apply_strips_marker
            && matches!(
                self.delivery(),
                Delivery::Template(MarkerPlace::Annotation | MarkerPlace::RestartedAt)
            )
    }

    pub fn notify(&mut self, notice: Notice) {
        self.told.notices.push(notice);
    }

    /// What the record should say, short of a restart.
    pub fn body(&self) -> Body {
        let home = &self.workload.id.namespace;
        Body::new(&self.baseline, self.notes.clone(), home).with_annex(self.annex.clone())
    }

    /// Whether no write of ours is out, and the workload's controller has seen the last one.
    pub fn has_report_of_last_write(&self) -> bool {
        let is_out = self.writes.ready(Timestamp::MAX).is_err();
        !is_out && self.workload.status.covers(self.workload.generation)
    }

    /// The present wait, if users have yet to be told of it. It then counts as told.
    pub fn unannounced_wait(&mut self) -> Option<Notice> {
        let is_cleared = matches!(self.clearance, Clearance::Restart(_));
        let wait = self.notes.wait.as_ref().filter(|_| !is_cleared)?;
        let announcement = announcement(wait);
        if self.told.waits.contains(&announcement) || !self.staleness.is_stale() {
            return None;
        }
        self.told.waits.retain(|(reason, _)| *reason != wait.reason);
        self.told.waits.push(announcement);
        Some(Notice::Waiting {
            reason: wait.reason,
            detail: wait.detail.clone(),
            changes: self.staleness.changes.clone(),
        })
    }

    pub fn has_open_request(&self) -> bool {
        self.workload.request.is_some() && self.workload.request != self.notes.ack
    }

    pub fn is_released(&self) -> bool {
        self.has_open_request() && self.workload.requests_release()
    }

    pub fn answer_request(&mut self) {
        if self.has_open_request() {
            self.notes.ack.clone_from(&self.workload.request);
        }
    }
}

/// Identifies a wait for its Event. The detail of a canary or a slot changes too often to count.
fn announcement(wait: &Wait) -> (Reason, Digest) {
    let detail = (Basis::of(wait.reason) != Basis::Turn).then_some(wait.detail.as_bytes());
    let content = wait.content.as_ref().map(Digest::as_ref);
    (wait.reason, Digest::of(detail.into_iter().chain(content)))
}
