//! Takes in news of workloads.

use std::sync::Arc;

use jiff::Timestamp;

use crate::accessor::{Kind, Progress};
use crate::engine::state::{Arrival, Evidence, WorkloadState};
use crate::engine::{Effect, Engine};
use crate::fingerprint::{Digest, Name, Workload, WorkloadId};
use crate::index::{Stamp, Watch};
use crate::pace::Until;

impl Engine {
    pub(in crate::engine) fn on_workload(
        &mut self,
        mut workload: Workload,
        evidence: Evidence,
        now: Timestamp,
    ) {
        let id = workload.id.clone();
        let arrival = Arrival {
            evidence,
            stamp: Stamp {
                arrival: self.cluster.arrival,
                version: workload.version,
            },
            now,
        };
        if !self.cluster.kinds.is_enabled(&id.kind) {
            workload.exempt = Some("its kind is switched off");
            workload.record = None;
        }
        let workload = self.keep_description(self.join_with_workload_ref(workload));
        if arrival.event().is_some() && workload.status.covers(workload.generation) {
            self.cluster.last_reports.insert(id.kind.clone(), now);
        }
        self.report_problems(&workload);
        self.lend_template(&workload, arrival);
        self.lend_status(&workload, arrival);
        self.queue.wake(&Until::Workload(id.clone()));
        if let Some(run) = &workload.run {
            self.wake_cronjob(&id, run.cronjob.clone(), None);
        }

        match self.fleet.workloads.remove(&id) {
            Some(state)
                if state.workload.uid == workload.uid
                    || state.workload.status.orphans_pods
                    || state.writes.is_successor(&workload) =>
            {
                self.observe(state, workload, arrival);
            }
            replaced => {
                if let Some(state) = &replaced {
                    self.fleet.canaries.outlive(&id);
                    self.untrack(state);
                }
                let is_reply_due = replaced.is_some_and(|old| old.writes.is_sending());
                if workload.is_opted_in() || workload.record.is_some() || is_reply_due {
                    self.track(workload, arrival, is_reply_due);
                } else {
                    self.keep_as_unmanaged(&workload, self.cluster.arrival);
                }
            }
        }
        if id.kind.is_described_by_pods() {
            self.describe_by_pods(&id, arrival);
        }
    }

    fn track(&mut self, workload: Workload, arrival: Arrival, is_reply_due: bool) {
        let id = workload.id.clone();
        let uid = Digest::of([&*workload.uid]);
        let is_known = self
            .cluster
            .unmanaged
            .get(&id)
            .is_some_and(|unmanaged| unmanaged.uid == uid);
        self.cluster.unmanaged.remove(&id);

        let mut state = Box::new(WorkloadState::new(workload, self.cluster.key, arrival));
        if !state.workload.is_opted_in() {
            state.told.notices.clear();
        }
        if is_known && arrival.event().is_some() {
            // An opt-in restarts nothing, even if an undo brought an old record back with it.
            state.forget_history();
        }
        if is_reply_due {
            state.writes.await_predecessors_reply();
        }
        self.index(&state.workload);
        if !is_known && state.record.is_blank() {
            // It has just been created, if a watch event brought it.
            state.templates.replaced = arrival.event();
        }
        self.store(state, true, arrival);
    }

    fn observe(&mut self, mut state: Box<WorkloadState>, workload: Workload, arrival: Arrival) {
        let old = state.workload.clone();
        state.observe(workload, self.cluster.key, arrival);
        if !old.is_opted_in() && state.workload.is_opted_in() {
            state.forget_history();
        }
        self.reindex(state, &old, arrival);
    }

    pub(super) fn reindex(&mut self, state: Box<WorkloadState>, old: &Workload, arrival: Arrival) {
        let new = &state.workload;
        let has_same_entries = Arc::ptr_eq(&old.policy, &new.policy)
            && old.template_of == new.template_of
            && old.template.references == new.template.references;
        if !has_same_entries {
            self.unindex(old);
            self.index(new);
        }
        let is_same = has_same_entries && Arc::ptr_eq(&old.template, &new.template);
        self.store(state, !is_same, arrival);
    }

    /// Fixes the baseline of whatever has begun to count before any other input can move it.
    fn store(&mut self, mut state: Box<WorkloadState>, has_new_uses: bool, arrival: Arrival) {
        if has_new_uses {
            state.note_new_uses(&self.cluster, arrival);
        }
        let id = state.workload.id.clone();
        self.queue.mark(&id);
        self.fleet.workloads.insert(id, state);
    }

    /// `version` is that of the deletion, if a watch event told of it.
    pub(in crate::engine) fn on_workload_deleted(
        &mut self,
        id: &WorkloadId,
        version: Option<u64>,
        now: Timestamp,
    ) {
        self.unreported.remove(id);
        self.forget_borrower(id);
        let end = self.cluster.unmanaged.end_of_run(id).cloned();
        if let Some(cronjob) = self.cluster.unmanaged.remove(id) {
            self.wake_cronjob(id, cronjob, end);
        }
        self.queue.wake(&Until::Workload(id.clone()));
        let list_began = self.cluster.watch_of(&id.kind, &id.namespace).list_began;
        self.update(id, |state| {
            state.seen.deletion.get_or_insert(now);
            state.writes.catch_up(
                version.unwrap_or(0),
                version.is_none().then_some(list_began),
            );
        });
    }

    pub(in crate::engine) fn drop_unlisted_workloads(
        &mut self,
        kind: &Kind,
        watch: &Watch,
        began: u64,
        now: Timestamp,
    ) {
        let tracked = self
            .fleet
            .workloads
            .iter()
            .filter(|(id, _)| id.kind == *kind);
        let unlisted: Vec<WorkloadId> = tracked
            .map(|(id, state)| (id, state.seen.view))
            .chain(self.cluster.unmanaged.of_kind(kind))
            .filter(|(id, arrival)| *arrival < began && watch.covers(&id.namespace))
            .map(|(id, _)| id.clone())
            .collect();
        for id in unlisted {
            self.on_workload_deleted(&id, None, now);
        }
    }

    pub(in crate::engine) fn untrack(&mut self, state: &WorkloadState) {
        let id = &state.workload.id;
        self.unindex(&state.workload);
        if state.is_going() {
            self.fleet.canaries.outlive(id);
        }
        self.withdraw(id);
        if let Some(pods) = self.cluster.pods.existing(id) {
            pods.forget_traces();
        }
        self.counts.recount(state.told.is_counted, false);
        self.queue.wake(&Until::Workload(id.clone()));
        if state.delivering.watches_pods {
            self.effects.push(Effect::WatchPods(id.clone(), None));
        }
        if state.delivering.has_asked_pods.is_some() {
            self.effects.push(Effect::AnnotatePods(id.clone(), None));
        }
        if state.delivering.eviction.is_some() {
            self.effects.push(Effect::Evict(id.clone(), None));
        }
    }

    pub(in crate::engine) fn keep_as_unmanaged(&mut self, workload: &Workload, arrival: u64) {
        let lends_template = self.cluster.settings.is_argo_rollouts
            && workload.id.kind == self.cluster.kinds.deployment;
        self.cluster
            .unmanaged
            .insert(workload, arrival, lends_template);
    }

    fn index(&mut self, workload: &Workload) {
        self.users.insert(workload);
        if let Some(lender) = self.cluster.lender(workload) {
            self.borrowers
                .entry(lender)
                .or_default()
                .insert(workload.id.clone());
        }
    }

    fn unindex(&mut self, workload: &Workload) {
        self.users.remove(workload);
        if let Some(lender) = self.cluster.lender(workload)
            && let Some(borrowers) = self.borrowers.get_mut(&lender)
        {
            borrowers.remove(&workload.id);
            if borrowers.is_empty() {
                self.borrowers.remove(&lender);
            }
        }
    }

    /// `end` is given for a finished run that is deleted, since its CronJob may not have looked in between.
    fn wake_cronjob(&mut self, run: &WorkloadId, cronjob: Name, end: Option<Progress>) {
        let cronjob = WorkloadId::new(
            self.cluster.kinds.cronjob.clone(),
            run.namespace.clone(),
            cronjob,
        );
        self.update(&cronjob, |state| {
            state.writes.stop_resting();
            if state
                .notes
                .last
                .iter()
                .any(|it| it.marker.as_ref() == Some(&run.name))
            {
                state.delivering.end_of_deleted_run = end.map(Box::new);
            }
        });
    }
}
