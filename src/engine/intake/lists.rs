//! Notices a kind of workload that cannot be listed, so that the other kinds need not wait for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::accessor::Kind;
use crate::fingerprint::WorkloadId;
use crate::index::{Resource, Watch};
use crate::pace::later;

/// How long a list may take to bring more objects than any earlier try did.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
struct ListProgress {
    /// When it began, or last got further.
    advanced: Timestamp,
    objects: usize,
    most_objects: usize,
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct WorkloadLists {
    under_way: BTreeMap<Watch, ListProgress>,
    /// The watches that the others go on without, and whether a Warning has said so.
    failed: BTreeMap<Watch, bool>,
}

impl WorkloadLists {
    pub fn began(&mut self, watch: &Watch, now: Timestamp) {
        if may_stall(watch) && !self.failed.contains_key(watch) {
            let first = ListProgress {
                advanced: now,
                ..ListProgress::default()
            };
            self.under_way.entry(watch.clone()).or_insert(first).objects = 0;
        }
    }

    pub fn advanced(&mut self, watch: &Watch, now: Timestamp) {
        if let Some(list) = self.under_way.get_mut(watch) {
            list.objects += 1;
            if list.objects > list.most_objects {
                (list.most_objects, list.advanced) = (list.objects, now);
            }
        }
    }

    /// A list that has `failed` may hide workloads. That of a kind which is not served hides none.
    pub fn ended(&mut self, watch: &Watch, failed: bool) {
        self.under_way.remove(watch);
        if failed && may_stall(watch) {
            self.failed.entry(watch.clone()).or_default();
        } else {
            self.failed.remove(watch);
        }
    }

    pub fn deadlines(&self) -> impl Iterator<Item = (&Watch, Timestamp)> {
        let lists = self.under_way.iter();
        lists.map(|(watch, list)| (watch, later(list.advanced, PATIENCE)))
    }

    pub fn unlisted_kinds(&self) -> BTreeSet<Kind> {
        self.failed.keys().filter_map(kind_of).collect()
    }

    pub fn has_failed(&self, watch: &Watch) -> bool {
        self.failed.contains_key(watch)
    }

    /// Whether the workload may exist though no list has shown it.
    pub fn may_hide(&self, id: &WorkloadId) -> bool {
        let mut failed = self.failed.keys();
        failed.any(|it| kind_of(it).as_ref() == Some(&id.kind) && it.covers(&id.namespace))
    }

    pub fn take_unreported(&mut self) -> BTreeSet<Kind> {
        let failed = self.failed.iter_mut();
        let unreported =
            failed.filter_map(|(watch, told)| (!std::mem::replace(told, true)).then_some(watch));
        unreported.filter_map(kind_of).collect()
    }
}

/// The lists that other kinds wait for, or that a conversion webhook can hold up.
fn may_stall(watch: &Watch) -> bool {
    matches!(
        watch.resource,
        Resource::Workload(_) | Resource::Pods(_) | Resource::CustomSource(..)
    )
}

fn kind_of(watch: &Watch) -> Option<Kind> {
    match &watch.resource {
        Resource::Workload(kind) => Some(kind.clone()),
        _ => None,
    }
}
