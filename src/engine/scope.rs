//! Which namespaces the namespace selector picks. Workloads in the others are known, and left alone.

use super::{Engine, Notice};
use crate::fingerprint::Name;

impl Engine {
    pub(super) fn is_in_scope(&self, namespace: &str) -> bool {
        self.namespaces
            .as_ref()
            .is_none_or(|selected| selected.contains_key(namespace))
    }

    pub(super) fn select_namespace(&mut self, name: Name) {
        let Some(selected) = &mut self.namespaces else {
            return;
        };
        if selected.insert(name.clone(), self.arrival).is_some() {
            return;
        }
        for (id, tracked) in self
            .tracked
            .iter_mut()
            .filter(|(id, _)| id.namespace == name)
        {
            // What happened before a workload was ever in scope is none of our business.
            if tracked.ledger.is_blank() {
                tracked.forget_history();
            }
            let problems = tracked.workload.policy.problems.iter().cloned();
            tracked
                .notices
                .extend(problems.map(Notice::InvalidAnnotation));
            self.agenda.mark(id);
        }
    }

    pub(super) fn deselect_namespaces(&mut self, is_gone: impl Fn(&Name, u64) -> bool) {
        let Some(selected) = &mut self.namespaces else {
            return;
        };
        let gone: Vec<Name> = selected
            .extract_if(.., |name, arrival| is_gone(name, *arrival))
            .map(|(name, _)| name)
            .collect();
        self.mark_all(|tracked| gone.contains(&tracked.workload.id.namespace));
    }
}
