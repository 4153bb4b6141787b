//! Reconciles each workload that needs it, and carries the decision out.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::fleet::canary_of;
use super::queue::Priority;
use super::reconcile::{Need, Occasion, pod_request, reconcile};
use super::state::{Attempt, BodyDigest, Clearance, PodCheck, WorkloadState};
use super::{Capacity, Effect, Engine, Eviction, Notice, Write};
use crate::decide::record::{CanaryRef, Outcome};
use crate::fingerprint::WorkloadId;
use crate::pace::canary::CanaryPart;
use crate::pace::order::Readiness;
use crate::pace::{Reason, Until, later};

/// How long a workload that was deleted without its pods is kept for the one that adopts them.
const ORPHANS_KEPT: Duration = Duration::from_hours(24);

impl Engine {
    /// Decides all that can be decided at `now`, beginning no more writes than there is capacity for.
    pub fn poll(&mut self, now: Timestamp, mut capacity: Capacity) -> Vec<Effect> {
        self.queue.wake_due(now);
        self.give_up_on_stalled_lists(now);
        self.stop_awaiting_pods(|_, deadline| deadline <= now);
        self.report_owners_without_opt_in();
        if self.recovery_deadline.take_if(|it| *it <= now).is_some() {
            for job in self.cluster.recovering.iter().flatten() {
                self.queue.mark(job);
            }
        }
        if self.cluster.rivals.expire(now) {
            self.mark_all(|state| {
                state
                    .record
                    .other_key()
                    .or(state.record.predecessor())
                    .is_some()
            });
        }
        let (mut looks, mut granted) = (BTreeMap::new(), BTreeSet::new());
        loop {
            let mut dirty = self.queue.take_dirty();
            let is_circling = self.queue.put_off_restless(&mut dirty, &mut looks, now);
            if cfg!(any(test, debug_assertions)) {
                assert!(!is_circling, "workloads wake each other for ever");
            }
            if !dirty.is_empty() {
                self.review(&dirty, now);
            } else if let Some(id) = self.fleet.slots.next_in_line() {
                // A workload that keeps handing its slot back must not keep us in this loop.
                if granted.insert(id.clone()) {
                    self.step(&id, Occasion::SlotGranted, now, now);
                } else {
                    self.queue.put_off(&id, now);
                }
            } else if let Some((id, queued)) = self.queue.next_write(capacity, &self.cluster, now) {
                let left = match self.step(&id, Occasion::MayWrite, queued, now) {
                    Some(Priority::Restart) => &mut capacity.restarts,
                    Some(Priority::Record | Priority::Yielding) => &mut capacity.records,
                    None => continue,
                };
                *left = left.saturating_sub(1);
            } else {
                // Only now is it known which waits have outlasted the handing out of slots.
                looks.keys().for_each(|id| self.announce_wait(id));
                return mem::take(&mut self.effects);
            }
        }
    }

    /// Assesses all before it decides any, because one's wait may depend on another's staleness.
    fn review(&mut self, dirty: &BTreeSet<WorkloadId>, now: Timestamp) {
        let mut were_behind = Vec::new();
        for id in dirty {
            match self.fleet.workloads.get_mut(id) {
                Some(state) => state.assess(&self.cluster, now),
                None => self.withdraw(id),
            }
        }
        // Round one posts the verdicts, and round two the offers that depend on them.
        let rounds = if self.cluster.settings.halt_on_failure {
            2
        } else {
            0
        };
        for _ in 0..rounds {
            for id in dirty {
                let Some(mut state) = self.fleet.workloads.remove(id) else {
                    continue;
                };
                self.post_canary_part(&state, now);
                if state.seen.behind.is_some() && self.cluster.may_decide(&state) {
                    were_behind.extend(state.seen.behind.take().map(|behind| (id, behind)));
                }
                self.fleet.workloads.insert(id.clone(), state);
            }
            for (id, behind) in were_behind.drain(..) {
                self.restore_wait(id, behind);
            }
        }
        for id in dirty {
            self.step(id, Occasion::Review, now, now);
        }
    }

    /// Goes by the record of a workload that was `behind` a canary. While that canary's kind cannot
    /// be listed, its verdict is unknown, and the others go on waiting for it.
    fn restore_wait(&mut self, waiter: &WorkloadId, mut behind: Box<CanaryRef>) {
        let canary = canary_of(&behind, &self.cluster);
        if let Some(canary) = canary.filter(|it| !self.fleet.workloads.contains_key(it)) {
            if self.lists.may_hide(&canary) && !behind.deleted {
                return self.fleet.await_unlisted(canary, waiter, behind);
            }
            // A kind that is no longer served has taken its workloads with it.
            let watch = self.cluster.watch_of(&canary.kind, &canary.namespace);
            behind.deleted |= watch.refused;
            self.withdraw(&canary);
        }
        self.fleet.restore_halt(waiter, &behind, &self.cluster);
    }

    /// Reconciles one workload. Returns the priority of the write that this began.
    fn step(
        &mut self,
        id: &WorkloadId,
        occasion: Occasion,
        queued: Timestamp,
        now: Timestamp,
    ) -> Option<Priority> {
        let mut state = self.fleet.workloads.remove(id)?;
        self.look_out_for_rival(&mut state, now);
        let mut decision = reconcile(&mut state, &self.cluster, &self.fleet, occasion, now);
        for need in decision.needs {
            self.ask_for(need, &mut state);
        }
        self.direct_eviction(&mut state, decision.eviction);
        self.direct_pod_request(&mut state, decision.asks_pods);
        self.direct_pod_watch(&mut state, decision.watches_pods, decision.relists_pods);
        let mut sent = None;
        match decision.write {
            Some((attempt, _)) if self.cluster.settings.dry_run => {
                self.pretend(&mut state, attempt)
            }
            Some((attempt, record)) => {
                sent = decision.due;
                self.send(&mut state, attempt, record, queued, now);
            }
            None => self.queue.line_up(id, decision.due, now),
        }
        match sent {
            Some(Priority::Restart) => {
                // Nothing else would bring a write that never ends to our attention.
                let timeout = later(now, self.cluster.settings.rollout_timeout);
                decision.until.push(Until::Time(timeout));
            }
            Some(Priority::Yielding) => self.queue.await_report(id, now),
            _ if state.has_report_of_last_write() => self.queue.reported(id),
            _ => {}
        }

        let is_orphaning = state.workload.status.orphans_pods && state.workload.is_opted_in();
        let kept_until = state.seen.deletion.filter(|_| is_orphaning);
        let kept_until = kept_until
            .map(|at| later(at, ORPHANS_KEPT))
            .filter(|it| *it > now);
        decision.until.extend(kept_until.map(Until::Time));
        self.queue.wait(id, decision.until);
        self.flush_notices(&mut state);
        let is_awaited = state.writes.is_sending() || state.writes.is_recreating();
        let has_left = !state.workload.is_opted_in() && !state.record.is_ours;
        if state.is_deleted() && !is_awaited && kept_until.is_none() {
            self.untrack(&state);
        } else if has_left && state.writes.ready(now).is_ok() {
            self.untrack(&state);
            self.keep_as_unmanaged(&state.workload, state.seen.view);
        } else {
            self.publish(&mut state, decision.wants_slot, now);
            self.fleet.workloads.insert(id.clone(), state);
        }
        sent
    }

    fn look_out_for_rival(&mut self, state: &mut WorkloadState, now: Timestamp) {
        let has_written = mem::take(&mut state.record.has_predecessor_written);
        let (cluster, id) = (&self.cluster, &state.workload.id);
        let would_write = cluster.is_leading
            && !cluster.settings.dry_run
            && cluster.is_in_scope(&id.namespace)
            && state.workload.is_opted_in();
        let Some(key) = state.record.other_key().filter(|_| would_write) else {
            return;
        };
        if state.record.predecessor() == Some(key) && cluster.has_lists_for(state) {
            self.cluster.rivals.meet(key, id, now);
        }
        if has_written {
            // The other has dealt with what has changed so far. Later changes stay pending, in case
            // it stops.
            state.forget_history();
            if self.cluster.rivals.note_write(key, now) {
                state.notify(Notice::OtherInstallation);
            }
        }
    }

    fn ask_for(&mut self, need: Need, state: &mut WorkloadState) {
        let (workload, selector) = (&state.workload.id, &state.workload.template.selector);
        let effect = match (need, selector.clone()) {
            (Need::Watch(watch), _) => return self.start_watch(watch),
            (Need::FreshRead(source), _) if self.reading.insert(source.clone()) => {
                let asked = self.cluster.next_arrival();
                Effect::Read { source, asked }
            }
            (Need::Pods, Some(selector)) => {
                let (workload, asked) = (workload.clone(), self.cluster.next_arrival());
                state.staleness.pods = PodCheck::Asked(asked);
                Effect::ListPods {
                    workload,
                    selector,
                    asked,
                }
            }
            (Need::LivePods, Some(selector)) => {
                let check = &mut state.delivering.replacement;
                (check.asked_at, check.is_out) = (state.workload.version, true);
                Effect::CheckPods(workload.clone(), selector)
            }
            (Need::FreshRead(_), _) | (Need::Pods | Need::LivePods, None) => return,
        };
        self.effects.push(effect);
    }

    fn direct_eviction(&mut self, state: &mut WorkloadState, due: Option<Eviction>) {
        if due.as_ref() != state.delivering.eviction.as_deref() {
            state.delivering.eviction = due.clone().map(Box::new);
            self.effects
                .push(Effect::Evict(state.workload.id.clone(), due));
        }
    }

    /// Each pod is asked once in a term, so an operator that only removes the annotation starts no loop.
    fn direct_pod_request(&mut self, state: &mut WorkloadState, due: Option<Timestamp>) {
        let id = &state.workload.id;
        let can_tell = due.is_none() || self.cluster.sees_pods_of(id);
        if can_tell && due != mem::replace(&mut state.delivering.has_asked_pods, due) {
            let order = due.and_then(|_| pod_request(state, &self.cluster));
            self.effects.push(Effect::AnnotatePods(id.clone(), order));
        }
    }

    fn direct_pod_watch(&mut self, state: &mut WorkloadState, is_due: bool, relists: bool) {
        if is_due != mem::replace(&mut state.delivering.watches_pods, is_due) || relists {
            state.delivering.baking_pods = None;
            let selector = state.workload.template.selector.clone().filter(|_| is_due);
            self.effects
                .push(Effect::WatchPods(state.workload.id.clone(), selector));
        }
    }

    fn send(
        &mut self,
        state: &mut WorkloadState,
        attempt: Attempt,
        record: Option<String>,
        queued: Timestamp,
        now: Timestamp,
    ) {
        let (workload, action) = (state.workload.clone(), attempt.action.clone());
        if action.restarts() && self.cluster.is_paced_globally() {
            let unlisted = self.lists.take_unreported().into_iter();
            state
                .told
                .notices
                .extend(unlisted.map(Notice::KindNotListed));
        }
        state.writes.begin(attempt, now);
        self.effects.push(Effect::Write(Write {
            workload,
            record,
            action,
            queued,
        }));
    }

    /// Carries on as if the write had landed and the rollout had gone well.
    fn pretend(&mut self, state: &mut WorkloadState, attempt: Attempt) {
        if let Some(mut renewal) = attempt.restart {
            state.notify(Notice::WouldRestart(renewal.changes.clone()));
            if let Some(last) = &mut renewal.notes.last {
                last.outcome = Outcome::Succeeded;
            }
            state.renew(renewal);
        }
        state.record.pretend(BodyDigest::of(state.body()));
        self.queue.mark(&state.workload.id);
    }

    /// Tells the metrics and the other workloads how this one now stands.
    fn publish(
        &mut self,
        state: &mut WorkloadState,
        wants_slot: Option<Timestamp>,
        now: Timestamp,
    ) {
        let id = &state.workload.id;
        let is_ours =
            self.cluster.is_in_scope(&id.namespace) && !(state.is_deleted() && state.is_going());
        let counts = is_ours && state.workload.is_opted_in();
        self.counts
            .recount(mem::replace(&mut state.told.is_counted, counts), counts);
        let reason = state
            .notes
            .wait
            .as_ref()
            .map_or(Reason::Debounce, |it| it.reason);
        let since = state.staleness.since().filter(|_| is_ours);
        self.counts.update(id, since.map(|since| (reason, since)));
        self.counts
            .set_failed(id, state.has_failed() && self.cluster.follows(state));

        let holds_slot = state.rollout().meaning().holds_slot && self.cluster.follows(state);
        let holds_slot = holds_slot || self.recovery_holds_slot(id);
        self.fleet.slots.update(id, holds_slot, wants_slot);
        self.post_canary_part(state, now);
        // Only a change wakes them, or the workloads of a cycle would wake each other for ever.
        let standing = (
            state.readiness() == Readiness::Settled,
            state.latest_rollout().0,
        );
        if state.told.standing.replace(standing) != Some(standing) {
            self.queue.wake(&Until::Workload(id.clone()));
        }
    }

    fn recovery_holds_slot(&self, id: &WorkloadId) -> bool {
        self.recovery_deadline.is_some() && self.cluster.is_recovering(id)
    }

    fn post_canary_part(&mut self, state: &WorkloadState, now: Timestamp) {
        // Others wait for an offer without a timeout, so only a workload that can restart may make one.
        let can_restart = self.cluster.may_decide(state) && state.clearance != Clearance::Expired;
        for source in self
            .fleet
            .post_canary_part(state, can_restart, &self.cluster, now)
        {
            self.queue.wake(&Until::Canary(source));
        }
    }

    fn announce_wait(&mut self, id: &WorkloadId) {
        if let Some(state) = self
            .fleet
            .workloads
            .get_mut(id)
            .filter(|_| self.cluster.is_leading)
            && let Some(notice) = state.unannounced_wait()
        {
            self.effects
                .push(Effect::Notice(state.workload.clone(), notice));
        }
    }

    fn flush_notices(&mut self, state: &mut WorkloadState) {
        let notices = mem::take(&mut state.told.notices).into_iter();
        if self.cluster.is_in_scope(&state.workload.id.namespace) {
            let effect = |notice| Effect::Notice(state.workload.clone(), notice);
            self.effects.extend(notices.map(effect));
        }
    }

    /// Frees all that a workload which is no longer tracked held or waited for.
    pub(super) fn withdraw(&mut self, id: &WorkloadId) {
        self.fleet
            .slots
            .update(id, self.recovery_holds_slot(id), None);
        for source in self
            .fleet
            .set_canary_part(id, CanaryPart::default(), &self.cluster)
        {
            self.queue.wake(&Until::Canary(source));
        }
        self.counts.update(id, None);
        self.counts.set_failed(id, false);
        self.queue.forget(id);
    }
}
