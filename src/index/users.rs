//! From a source to the workloads that may use it, so that a change costs in proportion to them.

use std::collections::BTreeSet;

use super::Packing;
use crate::fingerprint::{Name, Pattern, SourceId, SourceKind, Workload, WorkloadId};

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Users {
    /// `None` sorts first, which gives a lookup the start of its range.
    entries: BTreeSet<(SourceId, Option<WorkloadId>)>,
    packing: Packing,
}

impl Users {
    pub fn insert(&mut self, workload: &Workload) {
        self.entries.extend(entries(workload));
    }

    pub fn remove(&mut self, workload: &Workload) {
        for entry in entries(workload) {
            self.entries.remove(&entry);
        }
    }

    pub(crate) fn pack(&mut self) {
        self.packing.pack(self.entries.len(), &mut self.entries);
    }

    /// Whether some workload references the source or spells out its name.
    pub fn is_named(&self, source: &SourceId) -> bool {
        let next = self.entries.range((source.clone(), None)..).next();
        next.is_some_and(|(id, _)| id == source)
    }

    /// Those that reference or name the source, and those with a pattern that might match it.
    pub fn of(&self, source: &SourceId) -> Vec<WorkloadId> {
        let mut users = Vec::new();
        for key in [source.clone(), any_name(source.kind, &source.namespace)] {
            let entries = self
                .entries
                .range((key.clone(), None)..)
                .take_while(|(id, _)| *id == key);
            users.extend(entries.filter_map(|(_, user)| user.clone()));
        }
        users.sort_unstable();
        users.dedup();
        users
    }
}

/// Stands for every source of a kind in a namespace. No object has an empty name.
fn any_name(kind: SourceKind, namespace: &Name) -> SourceId {
    SourceId::new(kind, namespace.clone(), Name::default())
}

/// References that do not count are indexed too: a missing one holds a restart back.
fn entries(workload: &Workload) -> impl Iterator<Item = (SourceId, Option<WorkloadId>)> {
    let namespace = &workload.id.namespace;
    let named = SourceKind::ALL.into_iter().flat_map(move |kind| {
        let sources = move |pattern: &Pattern| {
            let named = pattern
                .name()
                .map(|name| SourceId::new(kind, namespace.clone(), name.clone()));
            named
                .into_iter()
                .chain(pattern.is_expression().then(|| any_name(kind, namespace)))
        };
        workload.policy.rules(kind).named.iter().flat_map(sources)
    });
    let referenced = workload
        .template
        .references
        .iter()
        .map(|reference| reference.source.clone());
    referenced
        .chain(workload.policy.extras.iter().cloned())
        .chain(named)
        .map(|source| (source, Some(workload.id.clone())))
}
