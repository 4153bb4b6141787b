//! The other workloads on which a wait depends. They are listed only once something waits.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;

use super::{Follower, Session};
use crate::clock;
use crate::engine::{Snapshot, record_of};
use crate::fingerprint::{Name, Workload, WorkloadId};

/// Past this many namespaces, one list of all is cheaper than a list of each.
const MAX_NAMESPACES: usize = 4;

pub struct Neighbours<'a> {
    session: &'a Session,
    follower: Follower<'a>,
    workloads: BTreeMap<WorkloadId, Workload>,
    /// The namespaces that have been listed; `None` stands for all.
    listed: BTreeSet<Option<Name>>,
}

impl<'a> Neighbours<'a> {
    /// `known` is a scope of which the caller has every workload already.
    pub fn new(session: &'a Session, known: Option<Option<&str>>) -> Self {
        let is_enough =
            |scope: &Option<&str>| scope.is_none() || !session.settings().allow_cross_namespace;
        Self {
            session,
            follower: Follower::new(session),
            workloads: BTreeMap::new(),
            listed: known
                .filter(is_enough)
                .map(|it| it.map(Name::from))
                .into_iter()
                .collect(),
        }
    }

    /// Lists the neighbours of those `subjects` that wait, and returns the engine's view of all.
    pub async fn snapshot<'w>(
        &mut self,
        subjects: impl Iterator<Item = &'w Workload> + Clone,
    ) -> Snapshot {
        let waits = |it: &&Workload| record_of(it).is_some_and(|it| it.body.notes.wait.is_some());
        let mut wanted: BTreeSet<Option<Name>> = (subjects.clone())
            .filter(|it| !self.has_listed(&it.id.namespace))
            .filter(waits)
            .map(|it| Some(it.id.namespace.clone()))
            .collect();
        let crosses = self.session.settings().allow_cross_namespace && !wanted.is_empty();
        if (crosses || wanted.len() > MAX_NAMESPACES) && self.list(None).await {
            wanted.clear();
        }
        for namespace in wanted {
            self.list(namespace).await;
        }
        self.known_snapshot(subjects)
    }

    /// As [`Self::snapshot`], with no more than has been listed so far.
    pub fn known_snapshot<'w>(&self, subjects: impl Iterator<Item = &'w Workload>) -> Snapshot {
        let mut all: BTreeMap<&WorkloadId, &Workload> = self.workloads.iter().collect();
        for subject in subjects {
            all.insert(&subject.id, subject);
        }
        self.session
            .snapshot(all.into_values(), clock::now())
            .publish_all()
    }

    /// Waits until a neighbour changes. Cancelling it loses nothing.
    pub async fn changed(&mut self) {
        let Some(first) = self.follower.next().await else {
            return std::future::pending().await;
        };
        let mut next = Some(first);
        while let Some(update) = next {
            update.apply_to(&mut self.workloads);
            next = self.follower.next().now_or_never().flatten();
        }
    }

    fn has_listed(&self, namespace: &Name) -> bool {
        self.listed.contains(&None) || self.listed.contains(&Some(namespace.clone()))
    }

    /// Returns whether it could. If not, the records' own reasons are shown.
    async fn list(&mut self, scope: Option<Name>) -> bool {
        let kinds = self.session.fingerprinter.kinds.enabled();
        let listed = self.follower.add(kinds, scope.as_deref(), None).await;
        let has_listed = listed.is_ok();
        self.session
            .lacks_workloads
            .update(|lacks| lacks || !has_listed);
        let by_id = |workload: Workload| (workload.id.clone(), workload);
        self.workloads
            .extend(listed.into_iter().flatten().map(by_id));
        self.listed
            .extend((has_listed || scope.is_some()).then_some(scope));
        has_listed
    }
}
