//! What the pods of a pinned workload have is in the snapshots of its present revision. Those are
//! taken after a restart is decided, and a rollback returns to old ones, so they outrank the record.

use jiff::Timestamp;

use super::WorkloadState;
use crate::decide::record::{Causes, Outcome, Pinned};
use crate::decide::{Change, ChangeKind, Seen, Use};
use crate::engine::Notice;
use crate::engine::cluster::Cluster;
use crate::fingerprint::{Digest, Revision, Selection, SourceId, SourceSnapshot};
use crate::index::Stamp;

/// One source, as the present revision and the later ones have it.
struct PinnedUse<'a> {
    used: Use<'a>,
    snapshot: &'a SourceSnapshot,
    /// There are some if the workload has been rolled back.
    later: Vec<&'a SourceSnapshot>,
}

impl PinnedUse<'_> {
    fn seen(&self) -> Seen {
        Seen::Keys {
            selection: self.used.selection.clone(),
            content: self.snapshot.content.clone(),
        }
    }

    /// Whether the source holds what the workload has been rolled back from.
    fn is_undone(&self) -> bool {
        let selection = &self.used.selection;
        let present = self
            .used
            .lookup
            .source()
            .map(|it| it.content.digest(selection));
        self.later
            .iter()
            .any(|it| Some(it.content.digest(selection)) == present)
    }
}

impl WorkloadState {
    /// Sets the baseline to the snapshots. Returns false while they, or their revision, are missing.
    pub fn follow_snapshots(&mut self, cluster: &Cluster, now: Timestamp) -> bool {
        let (workload, pins) = (self.workload.clone(), &cluster.pins);
        if workload.template.pin.is_none() {
            self.annex.pinned = None;
            return true;
        }
        if pins
            .revisions_of(&workload)
            .any(|it| pins.has_unpinned_pod(it))
        {
            self.annex.pinned = Some(Box::default());
            return true;
        }
        let Some((current, uses)) = pins
            .current(&workload)
            .and_then(|it| Some((it, self.pinned_uses(it, cluster)?)))
        else {
            return false;
        };
        let snapshots = current.snapshots().filter_map(|(_, id)| pins.snapshot(&id));
        let content = Digest::of(snapshots.map(|it| it.content.digest(&Selection::all())));
        let before = self
            .annex
            .pinned
            .take()
            .filter(|it| it.revision.as_ref() == Some(&current.id.name));
        let (is_same_revision, is_remade) = (
            before.is_some(),
            before.is_some_and(|it| it.content != content),
        );

        let were_pending = self.staleness.changes.clone();
        let mut moved = Vec::new();
        for it in &uses {
            let seen = self.baseline.get(&it.used.id);
            let is_mixed = is_same_revision && seen == Some(&Seen::UNKNOWN_CONTENT);
            if is_mixed || seen.and_then(Seen::digest) == it.seen().digest() {
                continue;
            }
            if is_remade {
                // Some pods have the content of the snapshot that was deleted, and some will not.
                self.baseline.set(&it.used, Seen::UNKNOWN_CONTENT);
                self.notify(Notice::SnapshotChanged(it.used.id.clone()));
            } else {
                self.baseline.set(&it.used, it.seen());
                self.take_out_of_rollouts(&it.used.id, !it.later.is_empty());
                moved.push(it);
            }
        }
        if !moved.is_empty() {
            // The snapshot was read afresh, so our view of its source may be the older of the two.
            self.seen.foreign_record = Some(Stamp {
                arrival: cluster.arrival,
                version: 0,
            });
        }
        if is_remade || !moved.is_empty() {
            self.assess(cluster, now);
        }
        for it in &uses {
            let id = &it.used.id;
            if workload.template.pins_wholly(id) || moved.iter().any(|it| it.used.id == *id) {
                self.staleness.forget_if_returned(id);
            }
        }
        self.note_delivered(were_pending, &moved, now);
        if uses.iter().any(|it| self.staleness.is_pending(&it.used.id)) {
            // New pods do not help: they get the snapshots.
            self.templates.replaced = None;
        }

        let is_undone = |change: &&Change| {
            uses.iter()
                .any(|it| it.used.id == change.source && it.is_undone())
        };
        let undone: Vec<Change> = self
            .staleness
            .changes
            .iter()
            .filter(is_undone)
            .cloned()
            .collect();
        if !undone.is_empty() && !self.seen.is_request_fresh && self.is_released() {
            // A rollback restores the annotations of its revision, and with them the release that ended it.
            self.answer_request();
        }
        self.annex.pinned = Some(Box::new(Pinned {
            revision: Some(current.id.name.clone()),
            content,
            undone: (!undone.is_empty()).then(|| Causes::new(&undone, &workload.id.namespace)),
        }));
        true
    }

    /// A pending change that only a new revision can deliver.
    pub fn first_pinned_change(&self) -> Option<&Change> {
        let is_live = self
            .annex
            .pinned
            .as_ref()
            .is_some_and(|it| it.revision.is_none());
        let mut changes = self.staleness.changes.iter();
        changes.find(|it| !is_live && self.workload.template.pins(&it.source))
    }

    /// The changes that the workload has been rolled back from, and that its sources still hold.
    pub fn undone(&self) -> Vec<Change> {
        let undone = self.annex.pinned.as_ref().and_then(|it| it.undone.as_ref());
        undone.map_or_else(Vec::new, |it| it.known(&self.workload.id.namespace))
    }

    /// `None` if one of their snapshots is missing.
    fn pinned_uses<'a>(
        &self,
        current: &Revision,
        cluster: &'a Cluster,
    ) -> Option<Vec<PinnedUse<'a>>> {
        let pins = &cluster.pins;
        let mut uses = self.uses(&cluster.sources);
        uses.retain(|used| current.snapshot_of(&used.id).is_some());
        let pinned = |used: Use<'a>| {
            let snapshot = pins.snapshot_in(current, &used.id)?;
            // Creation times are whole seconds. A snapshot never changes, so its version breaks a tie.
            let later = pins.revisions_of(&self.workload).filter_map(|other| {
                let others = pins.snapshot_in(other, &used.id)?;
                ((other.created, others.version) > (current.created, snapshot.version))
                    .then_some(others)
            });
            Some(PinnedUse {
                later: later.collect(),
                snapshot,
                used,
            })
        };
        uses.into_iter().map(pinned).collect()
    }

    /// The pods get other content of `source` than the rollouts set out to test.
    fn take_out_of_rollouts(&mut self, source: &SourceId, is_rollback: bool) {
        let (workload, home) = (&self.workload, &self.workload.id.namespace);
        self.annex.deploy.take_if(|_| is_rollback);
        if let Some(last) = self.notes.last.as_mut().filter(|_| is_rollback)
            && last.outcome != Outcome::Reverted
            && !last.marker.iter().any(|it| workload.has_marker(it))
            && last.causes(home).iter().any(|it| it.source == *source)
        {
            (last.outcome, last.detail) = (Outcome::Reverted, "someone rolled it back".into());
            self.told.notices.push(Notice::RolledBack { failure: None });
        }
        for rollout in self.notes.last.iter_mut().chain(&mut self.annex.deploy) {
            rollout.causes.strike_out(source, home);
        }
    }

    /// A new revision that has taken pending changes along is now what tests them.
    fn note_delivered(&mut self, mut changes: Vec<Change>, moved: &[&PinnedUse], now: Timestamp) {
        changes.retain(|change| {
            change.kind != ChangeKind::Returned
                && !self.staleness.is_pending(&change.source)
                && moved
                    .iter()
                    .any(|it| it.used.id == change.source && it.later.is_empty())
        });
        if !changes.is_empty() {
            self.note_absorbing_deploy(&changes, now);
            self.notify(Notice::Absorbed(changes));
        }
    }
}
