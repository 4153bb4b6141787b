//! Gives each workload that needs attention its turn, and tells the others how it then stands.

use std::collections::BTreeSet;
use std::mem;

use jiff::Timestamp;

use super::agenda::Lane;
use super::tracked::Tracked;
use super::{Capacity, Effect, Engine};
use crate::fingerprint::WorkloadId;
use crate::pace::order::Readiness;
use crate::pace::{Reason, Until, later};

/// Why a workload is being looked at.
#[derive(Clone, Copy)]
enum Turn {
    Review,
    /// It has been handed a free slot.
    Granted,
    /// There is room for the write that it has been in line for.
    Write {
        queued: Timestamp,
    },
}

impl Engine {
    /// Decides all that can be decided at `now`, beginning no more writes than there is room for.
    pub fn poll(&mut self, now: Timestamp, mut room: Capacity) -> Vec<Effect> {
        self.agenda.wake_due(now);
        if self
            .recovery_deadline
            .take_if(|deadline| *deadline <= now)
            .is_some()
        {
            for job in self.recovering.iter().flatten() {
                self.agenda.mark(job);
            }
        }
        loop {
            let dirty = self.agenda.take_dirty();
            if !dirty.is_empty() {
                self.review(dirty, now);
            } else if let Some(id) = self.slots.next_in_line() {
                self.step(&id, Turn::Granted, now);
            } else if let Some((id, queued)) = self.agenda.next_write(room) {
                let used = match self.step(&id, Turn::Write { queued }, now) {
                    Some(Lane::Restart) => &mut room.restarts,
                    Some(Lane::Record) => &mut room.records,
                    None => continue,
                };
                *used = used.saturating_sub(1);
            } else {
                return mem::take(&mut self.effects);
            }
        }
    }

    /// Assesses all before it decides any, because one's wait may depend on another's staleness.
    fn review(&mut self, dirty: BTreeSet<WorkloadId>, now: Timestamp) {
        let mut order = Vec::with_capacity(dirty.len());
        for id in dirty {
            let Some(mut tracked) = self.tracked.remove(&id) else {
                self.withdraw(&id);
                continue;
            };
            self.assess(&mut tracked, now);
            self.post_trials(&tracked);
            // A fix goes to the workload that it fixes first, and a canary should prove something.
            let is_unproven = tracked
                .notes
                .last
                .as_ref()
                .is_some_and(|last| last.is_open());
            order.push((!is_unproven, !tracked.would_be_telling(), id.clone()));
            self.tracked.insert(id, tracked);
        }
        order.sort();
        for (_, _, id) in order {
            self.step(&id, Turn::Review, now);
        }
    }

    /// Plans one workload's next step, and takes it if it is its turn to write. Returns the lane of
    /// the write that it began.
    fn step(&mut self, id: &WorkloadId, turn: Turn, now: Timestamp) -> Option<Lane> {
        let mut tracked = self.tracked.remove(id)?;
        let mut plan = self.plan(&mut tracked, matches!(turn, Turn::Granted), now);
        let mut issued = None;
        match (turn, plan.step) {
            (Turn::Write { queued }, Some(step)) => {
                issued = self.issue(&mut tracked, step, queued, now)
            }
            (_, step) => self.agenda.queue(id, step.map(|step| step.lane()), now),
        }
        if issued == Some(Lane::Restart) {
            // Nothing else would bring a write that never ends to our attention.
            plan.until
                .push(Until::Time(later(now, self.settings.rollout_timeout)));
        }
        self.agenda.wait(id, plan.until);
        self.flush_notices(&mut tracked);
        if tracked.is_gone && !tracked.writes.is_sending() && !tracked.writes.is_recreating() {
            self.untrack(&tracked);
            return issued;
        }
        if !tracked.workload.is_opted_in()
            && !tracked.ledger.is_ours
            && tracked.writes.ready(now).is_ok()
        {
            self.untrack(&tracked);
            self.keep_as_bystander(&tracked.workload, tracked.arrival);
            return issued;
        }

        let counts = tracked.workload.is_opted_in() && self.is_in_scope(&id.namespace);
        self.census
            .recount(mem::replace(&mut tracked.is_counted, counts), counts);
        let since = tracked
            .staleness
            .since()
            .filter(|_| self.is_in_scope(&id.namespace));
        let reason = tracked
            .notes
            .wait
            .as_ref()
            .map_or(Reason::Debounce, |wait| wait.reason);
        self.census.update(id, since.map(|since| (reason, since)));
        let is_rolling = tracked.is_rolling() && !tracked.is_overdue && self.is_followed(&tracked);
        self.slots.update(
            id,
            is_rolling || self.recovery_holds_slot(id),
            since.filter(|_| plan.wants_slot),
        );
        self.post_trials(&tracked);
        if tracked.readiness() == Readiness::Settled {
            self.agenda.wake(&Until::Workload(id.clone()));
        }
        self.tracked.insert(id.clone(), tracked);
        issued
    }

    fn recovery_holds_slot(&self, id: &WorkloadId) -> bool {
        self.recovery_deadline.is_some() && self.is_recovering(id)
    }

    fn flush_notices(&mut self, tracked: &mut Tracked) {
        let is_ours_to_report = self.is_in_scope(&tracked.workload.id.namespace);
        for notice in mem::take(&mut tracked.notices)
            .into_iter()
            .filter(|_| is_ours_to_report)
        {
            self.effects
                .push(Effect::Notice(tracked.workload.clone(), notice));
        }
    }

    pub(super) fn post_trials(&mut self, tracked: &Tracked) {
        if self.settings.halt_on_failure {
            let trials = if self.is_followed(tracked) {
                tracked.trials()
            } else {
                Vec::new()
            };
            for source in self.board.update(&tracked.workload.id, trials) {
                self.agenda.wake(&Until::Canary(source));
            }
        }
    }

    /// Frees all that a workload which is no longer tracked held or waited for.
    pub(super) fn withdraw(&mut self, id: &WorkloadId) {
        self.slots.update(id, self.recovery_holds_slot(id), None);
        for source in self.board.update(id, Vec::new()) {
            self.agenda.wake(&Until::Canary(source));
        }
        self.census.update(id, None);
        self.agenda.wait(id, Vec::new());
        self.agenda.queue(id, None, Timestamp::MIN);
    }
}
