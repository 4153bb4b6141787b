//! Joins an Argo Rollout with the Deployment that its `workloadRef` names. The Deployment has the
//! template and the Rollout has the pods, so whichever has opted in needs a part of the other.

use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::state::Arrival;
use crate::fingerprint::{Template, Workload, WorkloadId};

impl Engine {
    pub(super) fn join_with_workload_ref(&self, mut workload: Workload) -> Workload {
        let lender = self.cluster.lender(&workload);
        if let Some(template) = lender.and_then(|lender| self.template_of(&lender)) {
            workload.template = template;
        }
        let borrowed = self.borrowed_statuses.get(&workload.id);
        if let Some((_, status)) = borrowed.filter(|_| workload.status.has_no_pods_of_its_own()) {
            workload.status = status.for_lender(&workload.status);
        }
        workload
    }

    fn template_of(&self, id: &WorkloadId) -> Option<Arc<Template>> {
        match self.fleet.workloads.get(id) {
            Some(state) => Some(state.workload.template.clone()),
            None => self.cluster.unmanaged.get(id)?.template.clone(),
        }
    }

    pub(super) fn lend_template(&mut self, lender: &Workload, arrival: Arrival) {
        for id in self.borrowers.get(&lender.id).cloned().unwrap_or_default() {
            if let Some(mut state) = self.fleet.workloads.remove(&id) {
                let is_recreated = lender.generation < state.templates.lender_generation;
                if is_recreated || lender.template.digest != state.workload.template.digest {
                    state.templates.lender_generation = lender.generation;
                }
                let view = Workload::clone(&state.workload).with_template(lender.template.clone());
                let old = state.replace_view(view, arrival);
                self.reindex(state, &old, arrival);
            }
        }
    }

    pub(super) fn lend_status(&mut self, rollout: &Workload, arrival: Arrival) {
        let Some(id) = self.cluster.lender(rollout) else {
            return self.forget_borrower(&rollout.id);
        };
        let borrowed = (rollout.id.clone(), rollout.status.clone());
        self.borrowed_statuses.insert(id.clone(), borrowed);
        if let Some(mut state) = self.fleet.workloads.remove(&id) {
            let view = self.join_with_workload_ref(Workload::clone(&state.workload));
            let old = state.replace_view(view, arrival);
            self.reindex(state, &old, arrival);
        }
    }

    /// Its Deployment has its own status again from its next event on.
    pub(super) fn forget_borrower(&mut self, id: &WorkloadId) {
        if id.kind.may_borrow_template {
            self.borrowed_statuses
                .retain(|_, (rollout, _)| rollout != id);
        }
    }
}
