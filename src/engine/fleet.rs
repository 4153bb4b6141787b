//! What workloads share: the slots, the canaries, and each other's state for `reroll/after`.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::cluster::Cluster;
use super::reconcile::gates::Applicant;
use super::state::WorkloadState;
use crate::decide::Change;
use crate::decide::record::CanaryRef;
use crate::fingerprint::{SourceId, WorkloadId};
use crate::pace::Slots;
use crate::pace::canary::{Canaries, CanaryPart};
use crate::pace::copies::CopyCanaries;
use crate::pace::order::Readiness;
use crate::settings::CanaryScope;

#[cfg_attr(test, derive(Clone, Debug))]
pub struct Fleet {
    /// Those that have opted in, or carry our record. One is taken out while it is reconciled.
    pub workloads: BTreeMap<WorkloadId, Box<WorkloadState>>,
    pub slots: Slots,
    pub canaries: Canaries,
    pub copies: CopyCanaries,
}

impl Fleet {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            workloads: BTreeMap::new(),
            slots: Slots::new(cluster.settings.max_concurrent_rollouts),
            canaries: Canaries::default(),
            copies: CopyCanaries::default(),
        }
    }

    /// The state of a workload that exists.
    pub fn get(&self, id: &WorkloadId) -> Option<&WorkloadState> {
        let state = self.workloads.get(id)?;
        (!state.is_deleted() || state.writes.is_recreating()).then_some(state)
    }

    pub fn readiness(&self, id: &WorkloadId, cluster: &Cluster) -> Readiness<'_> {
        match (self.get(id), cluster.unmanaged.get(id)) {
            (Some(state), _) => state.readiness(),
            (None, Some(unmanaged)) if unmanaged.is_settled => Readiness::Settled,
            (None, Some(_)) => Readiness::Rolling,
            (None, None) if cluster.is_recovering(id) => Readiness::Rolling,
            (None, None) => Readiness::Unknown,
        }
    }

    /// Tells the canaries how a workload stands. Returns the sources for which that is news.
    pub fn post_canary_part(
        &mut self,
        state: &WorkloadState,
        can_restart: bool,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Vec<SourceId> {
        if !cluster.settings.halt_on_failure {
            return Vec::new();
        }
        let id = &state.workload.id;
        if state.is_going() {
            self.canaries.outlive(id);
        }
        if !cluster.follows(state) {
            return self.set_canary_part(id, CanaryPart::default(), cluster);
        }
        // Only a leader writes, and it walks the gates again first. If a clearance alone ended a verdict,
        // that could close them, which would bring the verdict back, and so on for ever.
        let mut runs = if cluster.is_leading {
            state.outgoing_runs()
        } else {
            Vec::new()
        };
        runs.extend(state.canary_runs());
        let part = CanaryPart {
            runs,
            undone: state.suspects().into_iter().map(|it| it.source).collect(),
            offer: Applicant::new(state, cluster, self, now)
                .canary_offer()
                .filter(|_| can_restart),
        };
        self.set_canary_part(id, part, cluster)
    }

    /// Returns the sources for which that is news.
    pub fn set_canary_part(
        &mut self,
        id: &WorkloadId,
        part: CanaryPart,
        cluster: &Cluster,
    ) -> Vec<SourceId> {
        let mut news = match cluster.settings.canary_scope {
            CanaryScope::Namespace => Vec::new(),
            CanaryScope::Cluster => self.copies.set(id, &part, &cluster.sources),
        };
        news.extend(self.canaries.set(id, part));
        news
    }

    /// Restores the halt of a deleted canary from the record of a workload that was `behind` it.
    /// Unless the record says that the canary failed, it went unseen, and we must assume so.
    pub fn restore_halt(&mut self, waiter: &WorkloadId, behind: &CanaryRef, cluster: &Cluster) {
        let restored = || {
            let canary = canary_of(behind, cluster)?;
            let change = self.change_behind(waiter, behind)?;
            let went_unseen = cluster.watch_of(&canary.kind, &canary.namespace).complete
                && self.readiness(&canary, cluster) == Readiness::Unknown
                && !self.canaries.has_run_of(change);
            (behind.deleted || went_unseen).then(|| (canary, change.clone()))
        };
        if let Some((canary, change)) = restored() {
            self.canaries.note_deleted(canary, change);
        }
    }

    /// Counts a canary that no list can show as running. The waiter keeps `behind`, so that it is
    /// looked at again once the kind has been listed.
    pub fn await_unlisted(
        &mut self,
        canary: WorkloadId,
        waiter: &WorkloadId,
        behind: Box<CanaryRef>,
    ) {
        if let Some(change) = self.change_behind(waiter, &behind).cloned() {
            self.canaries.assume_running(&canary, change);
        }
        if let Some(state) = self.workloads.get_mut(waiter) {
            state.seen.behind = Some(behind);
        }
    }

    /// The change for which `waiter` was `behind` a canary, if it still waits for that content.
    fn change_behind(&self, waiter: &WorkloadId, behind: &CanaryRef) -> Option<&Change> {
        let source = SourceId::parse_any(&behind.source, &waiter.namespace)?;
        let mut changes = self.workloads.get(waiter)?.staleness.changes.iter();
        changes.find(|it| it.source == source && it.content == behind.content)
    }
}

pub fn canary_of(behind: &CanaryRef, cluster: &Cluster) -> Option<WorkloadId> {
    let (kind, name) = behind.workload.split_once('/')?;
    let kind = cluster.kinds.find(kind)?.clone();
    Some(WorkloadId::new(kind, behind.namespace.clone(), name))
}
