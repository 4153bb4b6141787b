//! Reports what is wrong with a workload's annotations, whether or not it has managed to opt in.

use std::sync::Arc;

use crate::engine::unmanaged::problems_digest;
use crate::engine::{Effect, Engine, Notice};
use crate::fingerprint::{Digest, Workload, WorkloadId};

impl Engine {
    /// Reports each problem when it first appears.
    pub(super) fn report_problems(&mut self, workload: &Workload) {
        let (id, problems) = (&workload.id, problems_digest(workload));
        self.unreported.remove(id);
        if problems == Digest::default() {
            self.left_to_owners.remove(id);
            return;
        }
        let reported = match self.fleet.workloads.get(id) {
            Some(state) => Some(problems_digest(&state.workload)),
            None => self.cluster.unmanaged.get(id).map(|it| it.problems),
        };
        if !self.cluster.is_in_scope(&id.namespace) {
            self.unreported
                .insert(id.clone(), Arc::new(workload.clone()));
        } else if reported != Some(problems) {
            self.warn_of_problems(&Arc::new(workload.clone()));
        }
    }

    pub(super) fn warn_of_problems(&mut self, workload: &Arc<Workload>) {
        let problems = workload.problems().iter().cloned();
        let mut notices: Vec<Notice> = problems.map(Notice::InvalidAnnotation).collect();
        match workload.misplaced_under() {
            Some(operator) if operator.watched.is_none() => {
                notices.push(Notice::OwnedByOperator(operator.advice()));
            }
            Some(_) => drop(
                self.left_to_owners
                    .insert(workload.id.clone(), workload.clone()),
            ),
            None => {}
        }
        let effect = |notice| Effect::Notice(workload.clone(), notice);
        self.effects.extend(notices.into_iter().map(effect));
    }

    /// Many operators copy their resource's annotations. A copied opt-in is worth no Warning, so this
    /// waits until the owner has been listed.
    pub(in crate::engine) fn report_owners_without_opt_in(&mut self) {
        let (cluster, fleet, effects) = (&self.cluster, &self.fleet, &mut self.effects);
        self.left_to_owners.retain(|id, workload| {
            let operator = workload.misplaced_under();
            let named = operator.and_then(|it| Some((it, it.watched.clone()?, it.name.clone()?)));
            let Some((operator, kind, name)) = named else {
                return false;
            };
            let owner = WorkloadId::new(kind, id.namespace.clone(), name);
            let is_opted_in = match fleet.get(&owner) {
                Some(state) => state.workload.is_opted_in(),
                None if cluster.unmanaged.get(&owner).is_some() => false,
                None => return cluster.watch_of(&owner.kind, &owner.namespace).listing,
            };
            let notice = (!is_opted_in).then(|| Notice::OwnedByOperator(operator.advice()));
            effects.extend(notice.map(|it| Effect::Notice(workload.clone(), it)));
            false
        });
    }
}
