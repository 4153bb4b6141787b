//! `--max-concurrent-rollouts`: who holds a slot, and who gets the next one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::fingerprint::{Name, WorkloadId};

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
struct Tenant {
    holders: usize,
    /// Longest stale first.
    line: BTreeSet<(Timestamp, WorkloadId)>,
    last_served: u64,
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Slots {
    /// Zero for no limit.
    limit: usize,
    holders: BTreeSet<WorkloadId>,
    waiting: BTreeMap<WorkloadId, Timestamp>,
    tenants: BTreeMap<Name, Tenant>,
    served: u64,
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    pub fn in_use(&self) -> usize {
        self.holders.len()
    }

    /// Whether `id` must be handed a slot by [`Self::next_in_line`] before it restarts. A workload
    /// keeps the slot that it has, so a fix never waits for the rollout that it fixes.
    pub fn must_wait(&self, id: &WorkloadId) -> bool {
        self.limit > 0 && !self.holders.contains(id)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.limit > 0 && self.holders.len() >= self.limit
    }

    /// A rollout that comes back into view, or a released one, holds a slot that was never free.
    pub(crate) fn is_over_limit(&self) -> bool {
        self.limit > 0 && self.holders.len() > self.limit
    }

    pub(crate) fn has_waiter_besides(&self, id: &WorkloadId) -> bool {
        self.waiting.keys().any(|other| other != id)
    }

    /// States whether `id` holds a slot and, if it waits for one, since when it has been stale.
    pub fn update(&mut self, id: &WorkloadId, holds: bool, waits_since: Option<Timestamp>) {
        if self.holders.contains(id) == holds && self.waiting.get(id).copied() == waits_since {
            return;
        }
        let tenant = self.tenants.entry(id.namespace.clone()).or_default();
        if holds && self.holders.insert(id.clone()) {
            tenant.holders += 1;
        } else if !holds && self.holders.remove(id) {
            tenant.holders -= 1;
        }
        if let Some(since) = self.waiting.remove(id) {
            tenant.line.remove(&(since, id.clone()));
        }
        if let Some(since) = waits_since {
            self.waiting.insert(id.clone(), since);
            tenant.line.insert((since, id.clone()));
        }
        if tenant.holders == 0 && tenant.line.is_empty() {
            self.tenants.remove(&id.namespace);
        }
    }

    /// If a slot is free, takes the next workload out of the line. It is from the namespace that
    /// holds the fewest slots, and among equals from the one served longest ago.
    pub fn next_in_line(&mut self) -> Option<WorkloadId> {
        if self.waiting.is_empty() || self.holders.len() >= self.limit {
            return None;
        }
        let waiting = self
            .tenants
            .values_mut()
            .filter(|tenant| !tenant.line.is_empty());
        let tenant = waiting.min_by_key(|tenant| {
            (
                tenant.holders,
                tenant.last_served,
                tenant.line.first().map(|(since, _)| *since),
            )
        })?;
        let (_, id) = tenant.line.pop_first()?;
        self.served += 1;
        tenant.last_served = self.served;
        self.waiting.remove(&id);
        Some(id)
    }
}
