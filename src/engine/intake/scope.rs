//! Which namespaces the namespace selector picks. Workloads in the others are known, and left alone.

use crate::engine::Engine;
use crate::fingerprint::Name;

impl Engine {
    pub(in crate::engine) fn select_namespace(&mut self, name: Name) {
        let Some(selected) = &mut self.cluster.namespaces else {
            return;
        };
        if selected
            .insert(name.clone(), self.cluster.arrival)
            .is_some()
        {
            return;
        }
        for (id, state) in self
            .fleet
            .workloads
            .iter_mut()
            .filter(|(id, _)| id.namespace == name)
        {
            // What happened before a workload was ever in scope is none of our business.
            if state.record.is_blank() {
                state.forget_history();
            }
            self.queue.mark(id);
        }
        let unreported = self.unreported.extract_if(.., |id, _| id.namespace == name);
        for (_, workload) in unreported.collect::<Vec<_>>() {
            self.warn_of_problems(&workload);
        }
    }

    pub(in crate::engine) fn deselect_namespaces(&mut self, is_gone: impl Fn(&Name, u64) -> bool) {
        let Some(selected) = &mut self.cluster.namespaces else {
            return;
        };
        let gone: Vec<Name> = selected
            .extract_if(.., |name, arrival| is_gone(name, *arrival))
            .map(|(name, _)| name)
            .collect();
        self.mark_all(|state| gone.contains(&state.workload.id.namespace));
    }
}
