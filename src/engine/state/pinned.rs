//! What the pods of a pinned workload have is in the snapshots of its present revision. Those are
//! taken after a restart is decided, and a rollback returns to old ones, so they outrank the record.

use jiff::Timestamp;

use super::WorkloadState;
use crate::decide::record::{Causes, Outcome, Pinned};
use crate::decide::{Change, Seen, Use};
use crate::engine::Notice;
use crate::engine::cluster::Cluster;
use crate::fingerprint::{Content, Revision, Selection, SourceId, SourceSnapshot};
use crate::index::{Pins, Stamp};

/// One source that counts, and the present revision's snapshot of it.
struct PinnedUse<'a> {
    used: Use<'a>,
    snapshot: &'a SourceSnapshot,
}

impl PinnedUse<'_> {
    fn seen(&self) -> Seen {
        Seen::Keys {
            selection: self.used.selection.clone(),
            content: self.snapshot.content.clone(),
        }
    }

    fn is_alike(&self, content: &Content, other: &Content) -> bool {
        content.digest(&self.used.selection) == other.digest(&self.used.selection)
    }

    /// What `other` has of the source, if it was created after `current` and has other content.
    /// Creation times are whole seconds. A snapshot never changes, so its version breaks a tie.
    fn left_in<'a>(
        &self,
        other: &Revision,
        current: &Revision,
        pins: &'a Pins,
    ) -> Option<&'a Content> {
        let theirs = pins.snapshot_in(other, &self.used.id)?;
        let is_later = (other.created, theirs.version) > (current.created, self.snapshot.version);
        (is_later && !self.is_alike(&theirs.content, &self.snapshot.content))
            .then_some(&theirs.content)
    }

    /// As [`Self::left_in`], but a later revision's snapshot that we have not seen counts too.
    fn may_differ_in(&self, other: &Revision, current: &Revision, pins: &Pins) -> bool {
        let is_unseen = other.snapshot_of(&self.used.id).is_some()
            && pins.snapshot_in(other, &self.used.id).is_none();
        (is_unseen && other.created > current.created)
            || self.left_in(other, current, pins).is_some()
    }

    /// The step to what a later revision had, if the source still has all of that step's keys so.
    fn suspect_in(&self, other: &Revision, current: &Revision, pins: &Pins) -> Option<Change> {
        let theirs = self.left_in(other, current, pins)?;
        let mut keys = self.snapshot.content.changed_keys(theirs);
        keys.retain(|key| self.used.selection.includes(key));
        let present = &self.used.lookup.source()?.content;
        let corrected = theirs.changed_keys(present);
        let stands = keys.iter().all(|key| corrected.binary_search(key).is_err());
        stands.then(|| Change {
            keys,
            content: present.digest(&Selection::all()),
            ..Change::of_unknown_keys(self.used.id.clone())
        })
    }

    /// The step from what the pods had `before` to the snapshot.
    fn change_from(&self, before: Option<&Seen>) -> Change {
        let mut keys = match before {
            Some(Seen::Keys { content, .. }) => content.changed_keys(&self.snapshot.content),
            _ => Vec::new(),
        };
        keys.retain(|key| self.used.selection.includes(key));
        let content = self.snapshot.content.digest(&Selection::all());
        Change {
            keys,
            content,
            ..Change::of_unknown_keys(self.used.id.clone())
        }
    }
}

/// How a workload's present revision relates to the one in its record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RevisionStep {
    /// The record names none.
    First,
    Same,
    Other,
}

impl WorkloadState {
    /// Sets the baseline to the snapshots. Returns false while they, or their revision, are missing.
    pub fn follow_snapshots(&mut self, cluster: &Cluster, now: Timestamp) -> bool {
        let (workload, pins) = (self.workload.clone(), &cluster.pins);
        if workload.template.pin.is_none() {
            self.annex.pinned = None;
            return true;
        }
        // The revision that would show what was undone may have been deleted.
        let reverted = self.reverted_causes();
        let mut known_undone = [reverted.clone(), self.undone()].concat();
        let mut suspects = self.suspects();
        if pins
            .revisions_of(&workload)
            .any(|it| pins.has_unpinned_pod(it))
        {
            let undone = self.still_undone(&known_undone, &[]);
            self.annex.pinned = Some(Box::new(Pinned {
                suspects: self.still_suspect(
                    [known_undone, suspects].concat(),
                    [],
                    undone.as_ref(),
                ),
                undone,
                ..Pinned::default()
            }));
            return true;
        }
        // The pods of an aborted Rollout are not of its present revision.
        if workload.status.abort.is_some() {
            return true;
        }
        let Some(current) = pins.current(&workload) else {
            return false;
        };
        let Some(uses) = self.pinned_uses(current, cluster) else {
            return false;
        };
        let content = pins.content_of(current);
        let before = self.annex.pinned.take();
        let recorded = before.as_ref().and_then(|it| it.revision.as_ref());
        let step = match recorded.map(|name| *name == current.id.name) {
            None => RevisionStep::First,
            Some(true) => RevisionStep::Same,
            Some(false) => RevisionStep::Other,
        };
        let before = before.filter(|_| step == RevisionStep::Same);
        // Once a rollback has been taken in, a further revision is a new try and no rollback.
        let fallback = self.notes.last.as_ref().and_then(|it| it.fallback.as_ref());
        let is_at_fallback = fallback.is_some_and(|it| it.revision == current.id.name);
        let is_rollback = |it: &PinnedUse| {
            is_at_fallback
                || reverted.iter().any(|change| change.source == it.used.id)
                || pins
                    .revisions_of(&workload)
                    .any(|other| it.may_differ_in(other, current, pins))
        };
        match before.as_ref().map(|it| it.content) {
            Some(earlier) if earlier != content => self.note_remade_snapshots(&uses, cluster, now),
            _ => known_undone.extend(self.take_snapshots(&uses, step, is_rollback, cluster, now)),
        }
        for it in uses
            .iter()
            .filter(|it| workload.template.pins_wholly(&it.used.id))
        {
            self.staleness.forget_if_returned(&it.used.id);
        }
        if uses.iter().any(|it| self.staleness.is_pending(&it.used.id)) {
            // New pods do not help: they get the snapshots.
            self.templates.replaced = None;
        }

        let left = pins
            .revisions_of(&workload)
            .flat_map(|other| held_by_sources(other, current, &uses, pins));
        let undone = self.still_undone(&known_undone, &left.collect::<Vec<_>>());
        // A rollback renumbers its revision, and restores that one's annotations. Among them may be
        // the release that once ended it.
        let is_renumbered = before.is_none_or(|it| it.number != current.number);
        if undone.is_some() && is_renumbered && self.is_released() && !self.seen.is_request_fresh {
            self.answer_request();
        }
        suspects.extend(known_undone);
        let revisions = pins.revisions_of(&workload);
        let shown = revisions.flat_map(|other| {
            let suspect = move |it: &PinnedUse| it.suspect_in(other, current, pins);
            uses.iter().filter_map(suspect)
        });
        let suspects = self.still_suspect(suspects, shown, undone.as_ref());
        let (revision, number) = (Some(current.id.name.clone()), current.number);
        self.annex.pinned = Some(Box::new(Pinned {
            revision,
            number,
            content,
            suspects,
            undone,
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

    /// The changes that halt the others: those that are undone, and those whose own keys have not been
    /// corrected since they were.
    pub fn suspects(&self) -> Vec<Change> {
        let left = self.annex.pinned.iter().flat_map(|it| &it.suspects);
        let left = left.flat_map(|it| it.known(&self.workload.id.namespace));
        let mut suspects = self.undone();
        suspects.extend(left.filter(|it| self.staleness.is_pending(&it.source)));
        suspects
    }

    /// Takes in an edit of keys that count. The canaries hear of the workload before its snapshots
    /// are looked at again, and must not take the correction for the content that was undone.
    pub(super) fn note_correction(&mut self, edit: &Change) {
        let is_edited = |it: &Change| it.source == edit.source;
        let mut suspects = self.suspects();
        if !suspects.iter().any(is_edited) {
            return;
        }
        let mut undone = self.undone();
        if undone.iter().any(is_edited) {
            undone.clear();
        }
        suspects.retain(|it| !(holds(&undone, it) || (is_edited(it) && it.overlaps(edit))));
        for suspect in suspects.iter_mut().filter(|it| is_edited(it)) {
            suspect.content = edit.content;
        }
        let (undone, suspects) = (self.causes_of(&undone), self.causes_of(&suspects));
        if let Some(pinned) = &mut self.annex.pinned {
            (pinned.undone, pinned.suspects) = (undone, suspects);
        }
    }

    /// The pinned changes of a reverted restart that the baseline has yet to give up.
    fn reverted_causes(&self) -> Vec<Change> {
        let reverted = self
            .notes
            .last
            .iter()
            .filter(|it| it.outcome == Outcome::Reverted);
        let causes = reverted.flat_map(|it| it.causes.known(&self.workload.id.namespace));
        causes
            .filter(|it| self.workload.template.pins(&it.source))
            .collect()
    }

    /// The pending changes to the sources in `left`, and those `known` unless one of them has moved
    /// on: any of them may have been the bad one.
    fn still_undone(&self, known: &[Change], left: &[&SourceId]) -> Option<Causes> {
        let pending = &self.staleness.changes;
        let stands = known.iter().all(|it| holds(pending, it));
        let is_undone = |it: &&Change| left.contains(&&it.source) || (stands && holds(known, it));
        self.causes_of(&Vec::from_iter(pending.iter().filter(is_undone).cloned()))
    }

    /// What later revisions have `shown` to stand, key by key. Of a revision that has been deleted,
    /// we can tell only whether a `known` change stands as a whole.
    fn still_suspect(
        &self,
        mut known: Vec<Change>,
        shown: impl IntoIterator<Item = Change>,
        undone: Option<&Causes>,
    ) -> Option<Causes> {
        known.retain(|it| holds(&self.staleness.changes, it));
        let mut suspects = Vec::new();
        for change in known.into_iter().chain(shown) {
            change.carry_into(&mut suspects);
        }
        let undone = undone.map_or_else(Vec::new, |it| it.known(&self.workload.id.namespace));
        suspects.retain(|it| {
            self.staleness.is_pending(&it.source)
                && undone.iter().all(|other| other.source != it.source)
        });
        self.causes_of(&suspects)
    }

    fn causes_of(&self, changes: &[Change]) -> Option<Causes> {
        (!changes.is_empty()).then(|| Causes::new(changes, &self.workload.id.namespace))
    }

    /// `None` if one of their snapshots is missing.
    fn pinned_uses<'a>(
        &self,
        current: &Revision,
        cluster: &'a Cluster,
    ) -> Option<Vec<PinnedUse<'a>>> {
        let mut uses = self.uses(&cluster.sources);
        uses.retain(|used| current.snapshot_of(&used.id).is_some());
        let pinned = |used: Use<'a>| {
            Some(PinnedUse {
                snapshot: cluster.pins.snapshot_in(current, &used.id)?,
                used,
            })
        };
        uses.into_iter().map(pinned).collect()
    }

    fn lacks(&self, it: &PinnedUse) -> bool {
        self.baseline.get(&it.used.id).and_then(Seen::digest) != it.seen().digest()
    }

    /// Some pods have the content of a snapshot that was deleted, and later ones will not.
    fn note_remade_snapshots(&mut self, uses: &[PinnedUse], cluster: &Cluster, now: Timestamp) {
        for it in uses {
            if self.lacks(it) {
                self.baseline.set(&it.used, Seen::UNKNOWN_CONTENT);
                self.notify(Notice::SnapshotChanged(it.used.id.clone()));
            }
        }
        self.assess(cluster, now);
    }

    /// Returns the changes that a rollback has taken from the pods.
    fn take_snapshots(
        &mut self,
        uses: &[PinnedUse],
        step: RevisionStep,
        is_rollback: impl Fn(&PinnedUse) -> bool,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Vec<Change> {
        let is_mixed = |it: &PinnedUse| {
            step == RevisionStep::Same
                && self.baseline.get(&it.used.id) == Some(&Seen::UNKNOWN_CONTENT)
        };
        let moved: Vec<_> = uses
            .iter()
            .filter(|it| self.lacks(it) && !is_mixed(it))
            .collect();
        if moved.is_empty() {
            return Vec::new();
        }
        let is_rolling = self.notes.last.as_ref().is_some_and(|it| it.is_open());
        let (mut delivered, mut given_up) = (Vec::new(), Vec::new());
        for it in &moved {
            let (id, is_rollback) = (&it.used.id, is_rollback(it));
            // The snapshot of a new revision can show a change before the source's watch does.
            let is_ahead = step == RevisionStep::Other && self.baseline.get(id).is_some();
            if !is_rollback && (is_rolling || is_ahead || self.staleness.is_pending(id)) {
                delivered.push(it.change_from(self.baseline.get(id)));
            }
            self.baseline.set(&it.used, it.seen());
            given_up.extend(self.take_out_of_rollouts(id, is_rollback));
        }
        // A snapshot is read afresh, so our view of its source may be the older of the two.
        self.seen.foreign_record = Some(Stamp {
            arrival: cluster.arrival,
            version: 0,
        });
        self.assess(cluster, now);
        for it in moved {
            self.staleness.forget_if_returned(&it.used.id);
        }
        if !delivered.is_empty() {
            // From here on, the new revision is what tests this content.
            self.note_absorbing_deploy(&delivered, now);
            self.notify(Notice::Absorbed(delivered));
        }
        given_up
    }

    /// The pods get other content of `source` than the rollouts set out to test. Returns the change
    /// that they were testing, if this is a rollback from it.
    fn take_out_of_rollouts(&mut self, source: &SourceId, is_rollback: bool) -> Option<Change> {
        let (workload, home) = (&self.workload, &self.workload.id.namespace);
        let deploy = self.annex.deploy.take_if(|_| is_rollback);
        if let Some(last) = self.notes.last.as_mut().filter(|_| is_rollback)
            && last.outcome != Outcome::Reverted
            && !last.marker.iter().any(|it| workload.has_marker(it))
            && last.causes(home).iter().any(|it| it.source == *source)
        {
            (last.outcome, last.detail) = (Outcome::Reverted, "someone rolled it back".into());
            self.told.notices.push(Notice::RolledBack { failure: None });
        }
        let reverted = self
            .notes
            .last
            .iter()
            .filter(|it| is_rollback && it.outcome == Outcome::Reverted);
        let given_up = deploy
            .iter()
            .chain(reverted)
            .flat_map(|it| it.causes.known(home))
            .find(|it| it.source == *source);
        for rollout in self.notes.last.iter_mut().chain(&mut self.annex.deploy) {
            rollout.causes.strike_out(source, home);
        }
        given_up
    }
}

/// Whether one of `changes` leads to the same content of the same source.
fn holds(changes: &[Change], change: &Change) -> bool {
    let is_same = |it: &Change| (&it.source, it.content) == (&change.source, change.content);
    changes.iter().any(is_same)
}

/// The sources in which a later revision, `other`, differs from the present one, provided that all
/// of them still hold what it has.
fn held_by_sources<'a>(
    other: &Revision,
    current: &Revision,
    uses: &'a [PinnedUse],
    pins: &Pins,
) -> Vec<&'a SourceId> {
    let left = uses
        .iter()
        .filter_map(|it| Some((it, it.left_in(other, current, pins)?)));
    let held = left.map(|(it, theirs)| {
        it.is_alike(theirs, &it.used.lookup.source()?.content)
            .then_some(&it.used.id)
    });
    held.collect::<Option<_>>().unwrap_or_default()
}
