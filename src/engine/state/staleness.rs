//! What has happened to a workload's sources since its pods started.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::decide::{Baseline, Change, ChangeKind, Seen, Use};
use crate::engine::PodSummary;
use crate::fingerprint::{Name, SourceId};
use crate::index::{Lookup, Stamp};
use crate::pace::later;
use crate::pace::rules::debounce_ends;

/// The latest change to one source.
#[derive(Clone, Debug)]
pub struct PendingChange {
    pub stamp: Stamp,
    pub since: Timestamp,
    pub keys: Vec<Name>,
    /// We know that the content changed, even if it now equals the baseline again.
    pub witnessed: bool,
    /// Our view of the source is known not to be older than the record.
    pub trusted: bool,
}

#[derive(Clone, Debug, Default)]
pub enum PodCheck {
    #[default]
    NotAsked,
    Asked(u64),
    Known(Result<PodSummary, String>),
}

#[derive(Clone, Debug, Default)]
pub struct Staleness {
    pending: BTreeMap<SourceId, PendingChange>,
    /// One for each pending source, as of the last [`Self::reconcile`].
    pub changes: Vec<Change>,
    burst_began: Timestamp,
    last_changed: Timestamp,
    /// The pods, as listed after the last change.
    pub pods: PodCheck,
}

impl Staleness {
    pub fn is_stale(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn pending(&self) -> &BTreeMap<SourceId, PendingChange> {
        &self.pending
    }

    /// When the first change that is still pending was seen.
    pub fn since(&self) -> Option<Timestamp> {
        self.pending.values().map(|pending| pending.since).min()
    }

    /// When the last of them happened; `None` if some may have happened while we did not watch.
    pub fn last_change(&self) -> Option<Timestamp> {
        let is_dated = self.pending.values().all(|pending| pending.trusted);
        is_dated.then_some(self.last_changed)
    }

    pub fn quiet_at(&self, debounce: Duration) -> Timestamp {
        debounce_ends(debounce, self.burst_began, self.last_changed)
    }

    pub fn has_only_returned(&self) -> bool {
        self.changes
            .iter()
            .all(|change| change.kind == ChangeKind::Returned)
    }

    pub fn add(&mut self, source: &SourceId, mut pending: PendingChange, debounce: Duration) {
        if !self.is_stale() || pending.since > later(self.last_changed, debounce) {
            self.burst_began = pending.since;
        }
        self.last_changed = pending.since;
        self.pods = PodCheck::NotAsked;
        if let Some(earlier) = self.pending.remove(source) {
            pending.since = pending.since.min(earlier.since);
            pending.witnessed |= earlier.witnessed;
        }
        self.pending.insert(source.clone(), pending);
    }

    /// Drops or reclassifies the pending changes that are not among the `differences`. Each
    /// difference must be pending already.
    pub fn reconcile(&mut self, mut differences: Vec<Change>, uses: &[Use], baseline: &Baseline) {
        differences.sort_by(|a, b| a.source.cmp(&b.source));
        let mut vanished = Vec::new();
        self.pending.retain(|source, pending| {
            if differences
                .binary_search_by(|change| change.source.cmp(source))
                .is_ok()
            {
                return true;
            }
            let used = uses
                .binary_search_by(|used| used.id.cmp(source))
                .ok()
                .and_then(|found| uses.get(found));
            let Some(used) = used.filter(|_| pending.witnessed) else {
                return false;
            };
            let kind = match (used.lookup, baseline.get(source)) {
                (Lookup::Present(_), _) | (Lookup::Missing, None | Some(Seen::Absent)) => {
                    ChangeKind::Returned
                }
                // It changed and then went out of sight. The change still stands.
                (Lookup::Missing | Lookup::Unknown, _) => ChangeKind::Changed,
            };
            vanished.push(Change::new(used, kind, pending.keys.clone()));
            true
        });
        differences.append(&mut vanished);
        self.changes = differences;
        self.release_if_empty();
    }

    /// Forgets what a restart that was decided at `arrival` and `time` has dealt with.
    pub fn clear_through(&mut self, arrival: u64, time: Timestamp) {
        self.pending
            .retain(|_, pending| pending.stamp.arrival > arrival);
        for pending in self.pending.values_mut() {
            pending.since = pending.since.max(time);
        }
        self.changes
            .retain(|change| self.pending.contains_key(&change.source));
        self.burst_began = self.burst_began.max(time);
        self.pods = PodCheck::NotAsked;
        self.release_if_empty();
    }

    /// An empty map keeps its node, and most workloads are current most of the time.
    fn release_if_empty(&mut self) {
        if self.pending.is_empty() {
            *self = Self::default();
        }
    }
}
