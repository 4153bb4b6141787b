//! What has happened to a workload's sources since its pods started.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::decide::{Baseline, Change, ChangeKind, Seen, Use};
use crate::engine::PodSummary;
use crate::fingerprint::{Author, Name, SourceId};
use crate::index::{Lookup, Stamp};
use crate::pace::later;
use crate::pace::rules::debounce_ends;

/// The latest change to one source.
#[derive(Clone, Debug)]
pub struct PendingChange {
    pub stamp: Stamp,
    pub since: Timestamp,
    pub keys: Vec<Name>,
    pub author: Option<Arc<Author>>,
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
    /// Sorted by source. Most hold one, for which a map would take ten times the room.
    pending: Vec<(SourceId, PendingChange)>,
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

    pub fn pending(&self) -> impl Iterator<Item = (&SourceId, &PendingChange)> {
        self.pending.iter().map(|(source, change)| (source, change))
    }

    pub fn is_pending(&self, source: &SourceId) -> bool {
        position(&self.pending, source).is_ok()
    }

    /// When the first change that is still pending was seen.
    pub fn since(&self) -> Option<Timestamp> {
        self.pending().map(|(_, pending)| pending.since).min()
    }

    /// When the last of them happened; `None` if some may have happened while we did not watch.
    pub fn last_change(&self) -> Option<Timestamp> {
        let is_dated = self.pending().all(|(_, pending)| pending.trusted);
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
        match position(&self.pending, source) {
            Ok(found) => {
                let earlier = &mut self.pending[found].1;
                pending.since = pending.since.min(earlier.since);
                pending.witnessed |= earlier.witnessed;
                *earlier = pending;
            }
            Err(place) => {
                self.pending.reserve_exact(1);
                self.pending.insert(place, (source.clone(), pending));
            }
        }
    }

    /// Notes who made the step of `source` that has just been added.
    pub fn attribute(
        &mut self,
        source: &SourceId,
        author_of: impl FnOnce(&[Name]) -> Option<Arc<Author>>,
    ) {
        if let Ok(found) = position(&self.pending, source) {
            let pending = &mut self.pending[found].1;
            pending.author = author_of(&pending.keys);
        }
    }

    /// The same, for a change that we did not see being made. Returns whether there is such a one.
    pub fn attribute_unseen(
        &mut self,
        source: &SourceId,
        author_of: impl FnOnce(&[Name]) -> Option<Arc<Author>>,
    ) -> bool {
        let change = self.changes.iter().find(|it| it.source == *source);
        let (Ok(found), Some(change)) = (position(&self.pending, source), change) else {
            return false;
        };
        let pending = &mut self.pending[found].1;
        let is_unseen = !pending.trusted && pending.author.is_none();
        if is_unseen {
            pending.author = author_of(&change.keys);
        }
        is_unseen
    }

    /// Drops or reclassifies the pending changes that are not among the `differences`. Each
    /// difference must be pending already.
    pub fn reconcile(&mut self, mut differences: Vec<Change>, uses: &[Use], baseline: &Baseline) {
        differences.sort_by(|a, b| a.source.cmp(&b.source));
        let mut vanished = Vec::new();
        self.pending.retain(|(source, pending)| {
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
        differences.shrink_to_fit();
        for change in &mut differences {
            let found = position(&self.pending, &change.source).ok();
            change.author = found.and_then(|it| self.pending.get(it)?.1.author.clone());
        }
        self.changes = differences;
        self.release_if_empty();
    }

    /// For a source whose passing content cannot have reached the pods.
    pub fn forget_if_returned(&mut self, source: &SourceId) {
        let is_returned = |it: &Change| it.source == *source && it.kind == ChangeKind::Returned;
        if let Some(found) = self.changes.iter().position(is_returned) {
            self.changes.remove(found);
            self.pending.retain(|(other, _)| other != source);
            self.release_if_empty();
        }
    }

    /// Forgets what a restart that was decided at `arrival` and `time` has dealt with.
    pub fn clear_through(&mut self, arrival: u64, time: Timestamp) {
        self.pending
            .retain(|(_, pending)| pending.stamp.arrival > arrival);
        for (_, pending) in &mut self.pending {
            pending.since = pending.since.max(time);
        }
        self.changes
            .retain(|change| position(&self.pending, &change.source).is_ok());
        self.burst_began = self.burst_began.max(time);
        self.pods = PodCheck::NotAsked;
        self.release_if_empty();
    }

    /// An empty vector keeps its room, and most workloads are current most of the time.
    fn release_if_empty(&mut self) {
        if self.pending.is_empty() {
            *self = Self::default();
        }
    }
}

fn position(pending: &[(SourceId, PendingChange)], source: &SourceId) -> Result<usize, usize> {
    pending.binary_search_by(|(other, _)| other.cmp(source))
}
