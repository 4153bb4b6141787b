//! Takes in news of workloads.

use std::sync::Arc;

use jiff::Timestamp;

use super::bystanders::problems_digest;
use super::tracked::{Arrival, Evidence, Tracked};
use super::{Effect, Engine, Notice};
use crate::accessor::Kind;
use crate::fingerprint::{Digest, Name, Template, Workload, WorkloadId};
use crate::index::{Stamp, Watch};
use crate::pace::Until;

impl Engine {
    pub(super) fn on_workload(
        &mut self,
        mut workload: Workload,
        evidence: Evidence,
        now: Timestamp,
    ) {
        let id = workload.id.clone();
        let arrival = Arrival {
            evidence,
            stamp: Stamp {
                arrival: self.arrival,
                version: workload.version,
            },
            now,
        };
        if !self.kinds.is_enabled(&id.kind) {
            workload.exempt = Some("its kind is switched off");
            workload.record = None;
        }
        if let Some(template) = self
            .lender(&workload)
            .and_then(|lender| self.template_of(&lender))
        {
            workload = workload.with_template(template);
        }
        self.report_problems(&workload);
        self.lend_template(&workload, arrival);
        self.agenda.wake(&Until::Workload(id.clone()));
        if let Some(run) = &workload.run {
            self.wake_cronjob(&id, run.cronjob.clone());
        }

        match self.tracked.remove(&id) {
            Some(tracked)
                if tracked.workload.uid == workload.uid
                    || tracked.writes.is_successor(&workload) =>
            {
                self.observe(tracked, workload, arrival);
            }
            replaced => {
                if let Some(tracked) = &replaced {
                    self.untrack(tracked);
                }
                let is_reply_due = replaced.is_some_and(|old| old.writes.is_sending());
                if workload.is_opted_in() || workload.record.is_some() || is_reply_due {
                    self.track(workload, arrival, is_reply_due);
                } else {
                    self.keep_as_bystander(&workload, self.arrival);
                }
            }
        }
    }

    fn track(&mut self, workload: Workload, arrival: Arrival, is_reply_due: bool) {
        let id = workload.id.clone();
        let uid = Digest::of([&*workload.uid]);
        let is_known = self
            .bystanders
            .get(&id)
            .is_some_and(|bystander| bystander.uid == uid);
        self.bystanders.remove(&id);

        let mut tracked = Box::new(Tracked::new(workload, self.key, arrival));
        if !tracked.workload.is_opted_in() {
            tracked.notices.clear();
        }
        if is_known && arrival.event().is_some() {
            // An opt-in restarts nothing, even if an undo brought an old record back with it.
            tracked.forget_history();
        }
        if is_reply_due {
            tracked.writes.await_predecessors_reply();
        }
        self.index(&tracked.workload);
        self.settle(tracked, true, arrival);
    }

    fn observe(&mut self, mut tracked: Box<Tracked>, workload: Workload, arrival: Arrival) {
        let old = tracked.workload.clone();
        tracked.observe(workload, self.key, arrival);
        if !old.is_opted_in() && tracked.workload.is_opted_in() {
            tracked.forget_history();
        }
        self.reindex(tracked, &old, arrival);
    }

    fn reindex(&mut self, tracked: Box<Tracked>, old: &Workload, arrival: Arrival) {
        let new = &tracked.workload;
        let is_same = Arc::ptr_eq(&old.policy, &new.policy)
            && Arc::ptr_eq(&old.template, &new.template)
            && old.template_of == new.template_of;
        if !is_same {
            self.unindex(old);
            self.index(new);
        }
        self.settle(tracked, !is_same, arrival);
    }

    /// Fixes the baseline of whatever has begun to count before any other input can move it.
    fn settle(&mut self, mut tracked: Box<Tracked>, has_new_uses: bool, arrival: Arrival) {
        if has_new_uses {
            if let Some(event) = arrival.event() {
                tracked.note_overtaken_changes(&self.sources, event.version);
            }
            self.assess(&mut tracked, arrival.now);
        }
        let id = tracked.workload.id.clone();
        self.agenda.mark(&id);
        self.tracked.insert(id, tracked);
    }

    /// `version` is that of the deletion, if a watch event told of it.
    pub(super) fn on_workload_deleted(&mut self, id: &WorkloadId, version: Option<u64>) {
        if let Some(cronjob) = self.bystanders.remove(id) {
            self.wake_cronjob(id, cronjob);
        }
        self.agenda.wake(&Until::Workload(id.clone()));
        let list_began = version.is_none().then(|| self.feed_of(id).list_began);
        self.update(id, |tracked| {
            tracked.is_gone = true;
            tracked.writes.catch_up(version.unwrap_or(0), list_began);
        });
    }

    pub(super) fn drop_unlisted_workloads(&mut self, kind: &Kind, feed: &Watch, began: u64) {
        let tracked = self.tracked.iter().filter(|(id, _)| id.kind == *kind);
        let unlisted: Vec<WorkloadId> = tracked
            .map(|(id, tracked)| (id, tracked.arrival))
            .chain(self.bystanders.of_kind(kind))
            .filter(|(id, arrival)| *arrival < began && feed.covers(&id.namespace))
            .map(|(id, _)| id.clone())
            .collect();
        for id in unlisted {
            self.on_workload_deleted(&id, None);
        }
    }

    pub(super) fn untrack(&mut self, tracked: &Tracked) {
        let id = &tracked.workload.id;
        self.unindex(&tracked.workload);
        self.withdraw(id);
        self.census.recount(tracked.is_counted, false);
        self.agenda.wake(&Until::Workload(id.clone()));
        if tracked.eviction.is_some() {
            self.effects.push(Effect::Evict(id.clone(), None));
        }
    }

    pub(super) fn keep_as_bystander(&mut self, workload: &Workload, arrival: u64) {
        let lends_template =
            self.settings.is_argo_rollouts && workload.id.kind == self.kinds.deployment;
        self.bystanders.insert(workload, arrival, lends_template);
    }

    fn index(&mut self, workload: &Workload) {
        self.users.insert(workload);
        if let Some(lender) = self.lender(workload) {
            self.borrowers
                .entry(lender)
                .or_default()
                .insert(workload.id.clone());
        }
    }

    fn unindex(&mut self, workload: &Workload) {
        self.users.remove(workload);
        if let Some(lender) = self.lender(workload)
            && let Some(borrowers) = self.borrowers.get_mut(&lender)
        {
            borrowers.remove(&workload.id);
            if borrowers.is_empty() {
                self.borrowers.remove(&lender);
            }
        }
    }

    fn lender(&self, workload: &Workload) -> Option<WorkloadId> {
        let name = workload.template_of.clone()?;
        Some(WorkloadId::new(
            self.kinds.deployment.clone(),
            workload.id.namespace.clone(),
            name,
        ))
    }

    fn template_of(&self, id: &WorkloadId) -> Option<Arc<Template>> {
        match self.tracked.get(id) {
            Some(tracked) => Some(tracked.workload.template.clone()),
            None => self.bystanders.get(id)?.template.clone(),
        }
    }

    fn lend_template(&mut self, lender: &Workload, arrival: Arrival) {
        for id in self.borrowers.get(&lender.id).cloned().unwrap_or_default() {
            if let Some(mut tracked) = self.tracked.remove(&id) {
                let view =
                    Workload::clone(&tracked.workload).with_template(lender.template.clone());
                let old = tracked.replace_view(view, arrival);
                self.reindex(tracked, &old, arrival);
            }
        }
    }

    fn wake_cronjob(&mut self, run: &WorkloadId, cronjob: Name) {
        let cronjob = WorkloadId::new(self.kinds.cronjob.clone(), run.namespace.clone(), cronjob);
        self.update(&cronjob, |tracked| tracked.writes.stop_resting());
    }

    /// Reports unreadable annotations when they first appear, whether or not the workload has
    /// managed to opt in. A CronJob's runs would only repeat their CronJob's.
    fn report_problems(&mut self, workload: &Workload) {
        if workload.policy.problems.is_empty()
            || workload.exempt.is_some()
            || !self.is_in_scope(&workload.id.namespace)
        {
            return;
        }
        let reported = match self.tracked.get(&workload.id) {
            Some(tracked) => Some(problems_digest(&tracked.workload)),
            None => self
                .bystanders
                .get(&workload.id)
                .map(|bystander| bystander.problems),
        };
        if reported != Some(problems_digest(workload)) {
            let subject = Arc::new(workload.clone());
            let notice =
                |problem| Effect::Notice(subject.clone(), Notice::InvalidAnnotation(problem));
            self.effects
                .extend(workload.policy.problems.iter().cloned().map(notice));
        }
    }
}
