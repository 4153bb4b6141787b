//! The writes that are no restart: the record, and the end of a `pause-period`.

use std::time::Duration;

use jiff::Timestamp;

use super::gates::Basis;
use super::{Pass, Step};
use crate::decide::record::{Causes, Outcome, Pending, Wait};
use crate::engine::Notice;
use crate::engine::queue::Priority;
use crate::engine::state::{BodyDigest, Clearance};
use crate::pace::{Blocked, CLOCK_TOLERANCE, Reason, later};
use crate::text::truncate;

const MAX_DETAIL_BYTES: usize = 400;
/// How long a silent controller gets to report on a new spec before we write all the same.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(3);

impl Pass<'_> {
    pub(super) fn note_current(&mut self) {
        let state = &mut *self.state;
        state.writes.forget_restart_failures();
        (state.notes.wait, state.annex.pending) = (None, None);
        (state.told.waits, state.told.unrecorded_at) = Default::default();
        state.answer_request();
    }

    /// Puts a wait into the notes. Whether that calls for a write is up to [`BodyDigest`].
    pub(super) fn note_wait(&mut self, blocked: Blocked) {
        let state = &mut *self.state;
        let (id, staleness) = (&state.workload.id, &state.staleness);
        // The source that changed first, so that the record stays as it is when others follow.
        let first = staleness.pending().min_by_key(|(_, it)| it.since);
        let Some((source, first)) = first.filter(|_| Basis::of(blocked.reason) != Basis::Timing)
        else {
            return;
        };
        let content = || state.renewed_baseline(self.cluster).digest();
        let wait = Wait {
            reason: blocked.reason,
            detail: truncate(&blocked.detail, MAX_DETAIL_BYTES).into_owned(),
            since: first.since,
            source: source.relative_to(&id.namespace),
            content: (blocked.reason == Reason::Notify).then(content),
        };
        let causes = Causes::new(&staleness.changes, &id.namespace);
        let is_same =
            |old: &&Pending| old.causes.listed(&id.namespace) == causes.listed(&id.namespace);
        let pending = Pending {
            at: match state.annex.pending.as_deref().filter(is_same) {
                Some(same) => same.at.max(staleness.last_change().unwrap_or(same.at)),
                None => staleness.last_change().unwrap_or(self.now),
            },
            behind: self.fleet.canaries.ahead_of(id, &staleness.changes),
            causes,
        };
        (state.notes.wait, state.annex.pending) = (Some(wait.into()), Some(pending.into()));
        // A release is used up by the server's verdict on the restart, and not by its outage.
        let is_outage = state
            .writes
            .restart_refusal()
            .is_some_and(|it| it.is_outage);
        if !(state.is_released() && blocked.reason == Reason::Refused && is_outage) {
            state.answer_request();
        }
    }

    /// The write, if any, that is due other than a restart.
    pub(super) fn upkeep(&mut self) -> Option<(Step, Priority)> {
        let is_opted_in = self.state.workload.is_opted_in();
        let may_tidy = (is_opted_in || self.state.record.is_ours) && !self.cluster.settings.dry_run;
        let write = if may_tidy && self.may_resume() {
            (Step::Resume, Priority::Restart)
        } else if may_tidy && is_opted_in && self.must_undo() {
            (Step::Undo, Priority::Restart)
        } else {
            let priority = if is_opted_in {
                self.record_priority()?
            } else {
                may_tidy.then(|| self.unhurried())?
            };
            self.has_controller_reported()
                .then_some((Step::Record, priority))?
        };
        let refusal = self.state.writes.record_refusal();
        let retry_at = refusal.map_or(self.now, |refusal| refusal.retry_at);
        self.is_due(retry_at).then_some(write)
    }

    /// Whether a `pause-period` is over, and the rollout that then begins has a slot.
    fn may_resume(&mut self) -> bool {
        let workload = self.state.workload.clone();
        let Some(paused_at) = self.paused_at() else {
            return false;
        };
        let is_ours = workload.is_opted_in() && workload.status.paused;
        let period = workload.policy.pacing.pause_period.filter(|_| is_ours);
        let ends = later(paused_at, period.unwrap_or_default());
        // Between the tries of a refused write, it holds no slot.
        let retry_at = self.state.writes.record_refusal().map(|it| it.retry_at);
        if !self.is_due(ends.max(retry_at.unwrap_or(ends))) {
            return false;
        }
        let outcome = self.state.notes.last.as_ref().map(|last| last.outcome);
        let begins_rollout = is_ours && outcome == Some(Outcome::Rolling);
        if begins_rollout && self.applicant().lacks_slot() {
            self.decision.wants_slot = Some(ends);
            return false;
        }
        if let Some(last) = self.state.notes.last.as_mut().filter(|_| begins_rollout) {
            last.resumed.get_or_insert(self.now);
            self.state.clearance = Clearance::Resume;
        }
        true
    }

    /// When the pause began. A future time is from a wrong clock, and counts from when we learnt of it.
    fn paused_at(&self) -> Option<Timestamp> {
        let paused_at = self.state.workload.paused_at?;
        let last = self.state.notes.last.as_ref();
        let is_future = paused_at > later(self.now, CLOCK_TOLERANCE);
        let learnt = last.map_or(self.state.seen.first, |last| last.at);
        Some(if is_future { learnt } else { paused_at })
    }

    /// `None` if the record on the workload will do.
    fn record_priority(&mut self) -> Option<Priority> {
        let state = &*self.state;
        if state.workload.has_nothing_to_record()
            && state.record.is_blank()
            && state.notes.ack.is_none()
        {
            return None;
        }
        let (wanted, stored) = (BodyDigest::of(state.body()), state.record.body_in_place());
        // Any write that lands settles one that went unanswered.
        if stored == Some(wanted) && !state.writes.has_unanswered() {
            return None;
        }
        let can_wait = match stored {
            Some(stored) => stored.facts == wanted.facts && !state.writes.has_unanswered(),
            // An adoption may yield while no change or request is pending that a crash would lose.
            None => {
                state.record.is_blank() && !state.staleness.is_stale() && state.notes.ack.is_none()
            }
        };
        let priority = if can_wait {
            self.unhurried()
        } else {
            Priority::Record
        };
        self.report_unrecorded_wait();
        self.is_due(self.state.record.not_before())
            .then_some(priority)
    }

    fn unhurried(&self) -> Priority {
        let workload = &self.state.workload;
        if workload.id.kind.annotations_raise_generation && workload.status.is_reported() {
            Priority::Yielding
        } else {
            Priority::Record
        }
    }

    /// The Deployment controller starts the progress deadline in its first status write for a new
    /// template. If a write of ours makes that one conflict, the deadline never starts.
    fn has_controller_reported(&mut self) -> bool {
        let (workload, templates) = (&self.state.workload, &self.state.templates);
        let ends = |since| (self.cluster).yield_ends(&workload.id.kind, since, CONTROLLER_PATIENCE);
        let ends = templates.unreported_since(workload).map(ends);
        ends.is_none_or(|ends| self.is_due(ends))
    }

    /// While the record is refused, only an Event can tell `status` that the workload is stale.
    fn report_unrecorded_wait(&mut self) {
        let state = &mut *self.state;
        let repeat_at = state.told.unrecorded_at + Notice::UNRECORDED_REPEAT_SECONDS;
        if let (Some(wait), Some(refusal)) = (&state.notes.wait, state.writes.record_refusal())
            && repeat_at <= self.now.as_second()
        {
            state.told.unrecorded_at = self.now.as_second();
            state.told.notices.push(Notice::WaitNotRecorded {
                reason: wait.reason,
                changes: state.staleness.changes.clone(),
                why: refusal.why.clone(),
                counter: state.record.shown_counter(),
            });
            // Only a newer record takes that Event back, also if the wait ends without a restart.
            state.record.outdate();
        }
    }
}
