//! Counts stale and failed workloads as they come and go, so that reporting them scans nothing.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::fingerprint::WorkloadId;
use crate::pace::Reason;

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Counts {
    /// Those that have opted in and are in scope.
    workloads: usize,
    stale: BTreeMap<WorkloadId, (Reason, Timestamp)>,
    by_reason: BTreeMap<Reason, usize>,
    by_age: BTreeSet<(Timestamp, WorkloadId)>,
    failed: BTreeSet<WorkloadId>,
}

impl Counts {
    pub(super) fn recount(&mut self, was_counted: bool, counts: bool) {
        self.workloads = (self.workloads + usize::from(counts)).saturating_sub(was_counted.into());
    }

    pub fn workloads(&self) -> usize {
        self.workloads
    }

    pub(super) fn update(&mut self, id: &WorkloadId, stale: Option<(Reason, Timestamp)>) {
        if let Some((reason, since)) = self.stale.remove(id) {
            self.by_reason.entry(reason).and_modify(|count| *count -= 1);
            self.by_age.remove(&(since, id.clone()));
        }
        if let Some((reason, since)) = stale {
            self.stale.insert(id.clone(), (reason, since));
            *self.by_reason.entry(reason).or_default() += 1;
            self.by_age.insert((since, id.clone()));
        }
    }

    pub(super) fn set_failed(&mut self, id: &WorkloadId, has_failed: bool) {
        if has_failed {
            self.failed.insert(id.clone());
        } else {
            self.failed.remove(id);
        }
    }

    pub(crate) fn failed(&self) -> impl ExactSizeIterator<Item = &WorkloadId> {
        self.failed.iter()
    }

    pub(super) fn stale(&self) -> impl Iterator<Item = &WorkloadId> {
        self.stale.keys()
    }

    /// A reason that has been seen stays in the list, at zero.
    pub fn by_reason(&self) -> impl Iterator<Item = (Reason, usize)> {
        self.by_reason
            .iter()
            .map(|(reason, count)| (*reason, *count))
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        self.by_age.first().map(|(since, _)| *since)
    }
}
