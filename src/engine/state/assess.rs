//! Keeps a workload's staleness in step with its sources.

use std::time::Duration;

use jiff::Timestamp;

use super::{Arrival, PendingChange, Staleness, WorkloadState};
use crate::accessor::Restart;
use crate::decide::record::LastRestart;
use crate::decide::{
    Baseline, Change, ChangeKind, Seen, Use, compare, is_pattern_match, missing, pattern_matches,
    usage, uses_among,
};
use crate::engine::Notice;
use crate::engine::cluster::Cluster;
use crate::fingerprint::{Digest, Name, SourceId, SourceKind};
use crate::index::{Lookup, Sources, Stamp};
use crate::pace::later;

/// How long after the debounce a standby assumes that the leader has dealt with returned content.
const LEADER_GRACE: Duration = Duration::from_mins(1);

impl WorkloadState {
    pub(super) fn uses<'a>(&self, sources: &'a Sources) -> Vec<Use<'a>> {
        uses_among(
            &self.workload,
            sources,
            self.baseline.ids().chain(&self.seen.matches),
        )
    }

    /// The baseline of pods that start now.
    pub fn renewed_baseline(&self, cluster: &Cluster) -> Baseline {
        self.baseline
            .renewed(&self.uses(&cluster.sources), cluster.triggers)
    }

    /// Whether a source is missing that new pods would need, or that a pending change concerns.
    pub fn awaits_source(&self, cluster: &Cluster) -> bool {
        let is_stale = self.staleness.is_stale();
        let uses = self.uses(&cluster.sources);
        uses.iter()
            .any(|used| used.lookup.source().is_none() && (is_stale || !used.optional))
    }

    /// Tries the name of a source that has come, changed or gone against the patterns. Returns
    /// whether the workload has anything to do with it.
    pub fn note_source(&mut self, id: &SourceId, lookup: Lookup) -> bool {
        let (workload, matches) = (&self.workload, &mut self.seen.matches);
        match (matches.binary_search(id), lookup.source()) {
            (Ok(_), Some(_)) => {}
            (Ok(position), None) => drop(matches.remove(position)),
            (Err(position), Some(_)) if is_pattern_match(workload, id) => {
                matches.insert(position, id.clone())
            }
            (Err(_), _) => {
                let mut named = workload.policy.rules(id.kind).named.iter();
                return workload.template.reference(id).is_some()
                    || workload.policy.extras.contains(id)
                    || self.baseline.get(id).is_some()
                    || named.any(|pattern| pattern.name() == Some(&id.name));
            }
        }
        true
    }

    /// Takes in the step of one source from `before` to what `sources` now hold. Each step is seen
    /// here, so a value that lasted a moment is not missed. Returns whether it concerns the pods.
    pub fn source_changed(
        &mut self,
        id: &SourceId,
        before: Lookup,
        cluster: &Cluster,
        stamp: Stamp,
        now: Timestamp,
    ) -> bool {
        let (sources, triggers) = (&cluster.sources, cluster.triggers);
        let Ok(used) = usage(&self.workload, id, sources.lookup(id)) else {
            return false;
        };
        let used_before = match usage(&self.workload, id, before) {
            Ok(used_before) => used_before,
            // The same edit made it count.
            Err(_) if used.lookup.source().is_some() => Use {
                lookup: before,
                ..used.clone()
            },
            Err(_) => return false,
        };
        if self.comes_or_goes_with_own_pod(before, &used, cluster) {
            return false;
        }
        let seen_before = Seen::of(&used_before);
        if self.baseline.get(id).is_none()
            && self.baseline.overflow.is_none()
            && let Some(seen) = seen_before.clone()
        {
            self.baseline.set(&used, seen);
        }

        // A source that is created again is a change only if it differs from what it was.
        let seen = if before.source().is_some() {
            seen_before.as_ref()
        } else {
            self.baseline.get(id)
        };
        let Some(change) = seen.and_then(|seen| compare(seen, &used, triggers)) else {
            return false;
        };
        // Otherwise our watch may only be catching up with what the record's writer knew.
        let is_news = self
            .seen
            .foreign_record
            .is_none_or(|it| cluster.precedes(it, stamp));
        if !self.staleness.is_stale() {
            self.writes.retry_record_now();
        }
        if is_news && before.source().is_some() {
            self.note_correction(&change);
        }
        self.let_waiting_pods_start(&change, before, sources, stamp);
        let pending = PendingChange {
            stamp,
            since: now,
            keys: change.keys,
            author: None,
            witnessed: is_news,
            trusted: is_news,
        };
        self.staleness
            .add(id, pending, self.workload.policy.pacing.debounce);
        true
    }

    /// A Secret that the CSI driver syncs is made when a pod starts, and deleted with the last one.
    /// Neither is a change, so the baseline follows.
    fn comes_or_goes_with_own_pod(
        &mut self,
        before: Lookup,
        used: &Use,
        cluster: &Cluster,
    ) -> bool {
        let (source, follows) = match (before.source(), used.lookup.source()) {
            (None, Some(made)) if matches!(before, Lookup::Missing) => (made, true),
            (Some(deleted), None) => (deleted, cluster.triggers.on_delete),
            _ => return false,
        };
        let is_own = source.synced_by_csi
            && self.workload.mounts_a_class()
            && self.workload.id.kind.restart != Restart::Patch;
        if let Some(seen) = Seen::of(used).filter(|_| is_own && follows) {
            self.baseline.set(used, seen);
        }
        is_own
    }

    /// Pods that lack a required key start only when it arrives, and so with the content of that
    /// moment. In a pod of several containers the others may have started on older content.
    fn let_waiting_pods_start(
        &mut self,
        change: &Change,
        before: Lookup,
        sources: &Sources,
        stamp: Stamp,
    ) {
        let template = &self.workload.template;
        let required = template
            .reference(&change.source)
            .map_or(&[][..], |it| &it.required_keys);
        let was_missing = |key: &Name| {
            required.contains(key)
                && before
                    .source()
                    .is_some_and(|it| it.content.get(key).is_none())
        };
        let were_waiting = self.templates.awaits_key
            && (self.lacks_key(sources) || change.keys.iter().any(was_missing));
        let has_none_started = were_waiting
            && (self.workload.status.has_sole_container || change.keys.iter().all(was_missing));
        if has_none_started {
            self.templates.replaced = Some(Stamp {
                arrival: stamp.arrival.saturating_add(1),
                version: stamp.version.saturating_add(1),
            });
        }
        self.templates.awaits_key = has_none_started && self.lacks_key(sources);
    }

    fn lacks_key(&self, sources: &Sources) -> bool {
        missing(&self.workload, sources)
            .iter()
            .any(|lack| lack.key.is_some())
    }

    /// Fixes the baseline of whatever a new policy or template makes count.
    pub fn note_new_uses(&mut self, cluster: &Cluster, arrival: Arrival) {
        self.seen.matches = pattern_matches(&self.workload, &cluster.sources);
        if let Some(event) = arrival.event() {
            if cluster.has_one_etcd {
                self.note_overtaken_changes(&cluster.sources, event.version);
            }
            let has_pods = self.workload.id.kind.restart != Restart::Trigger;
            self.templates.awaits_key |= self.templates.replaced == Some(event)
                && has_pods
                && self.lacks_key(&cluster.sources);
        }
        self.assess(cluster, arrival.now);
    }

    /// For a workload that was created or edited at `version`: content that it has begun to use, and
    /// that changed later, makes it stale even though the source's event reached us first.
    fn note_overtaken_changes(&mut self, sources: &Sources, version: u64) {
        if self.baseline.overflow.is_some() {
            return;
        }
        for used in self.uses(sources) {
            let (Some(source), seen) = (used.lookup.source(), self.baseline.get(&used.id)) else {
                continue;
            };
            let is_new = |key: &&Name| match seen {
                None => true,
                Some(Seen::Keys { selection, .. }) => !selection.includes(key),
                Some(Seen::Absent | Seen::Summary { .. }) => false,
            };
            let changed = sources.keys_changed_after(&used.id, version);
            // The old value is gone; a digest of zero stands for it, and matches no content.
            let unknown: Vec<(Name, Digest)> = changed
                .filter(|key| is_new(key) && used.selection.includes(key))
                .map(|key| (key.clone(), Digest::default()))
                .collect();
            if !unknown.is_empty() {
                let known = match seen {
                    Some(Seen::Keys { selection, content }) => {
                        let mut known: Vec<_> = content.selected(selection).cloned().collect();
                        known.extend(
                            source
                                .content
                                .entries()
                                .iter()
                                .filter(|(key, _)| is_new(&key))
                                .cloned(),
                        );
                        known
                    }
                    _ => source.content.entries().to_vec(),
                };
                // Of two entries for a key, the lower digest is kept.
                let content = unknown.into_iter().chain(known).collect();
                self.baseline.set(
                    &used,
                    Seen::Keys {
                        selection: used.selection.clone(),
                        content,
                    },
                );
            } else if seen.is_none() && sources.appeared_after(&used.id, version) {
                self.baseline.set(&used, Seen::Absent);
            }
        }
    }

    /// A deploy that never reached the record has given the pods sources that it does not name. One
    /// that may have been written later than the workload counts as changed since they started.
    fn note_changes_after_unrecorded_deploy(
        &mut self,
        uses: &[Use],
        cluster: &Cluster,
        version: u64,
    ) {
        for used in uses {
            let is_new = self.baseline.get(&used.id).is_none()
                && self.baseline.overflow.is_none()
                && used.id.kind != SourceKind::SecretProviderClass
                && self.workload.template.reference(&used.id).is_some();
            let exists = used.lookup.source().is_some();
            if is_new && exists && !cluster.was_written_before(&used.id, version) {
                self.baseline.set(used, Seen::UNKNOWN_CONTENT);
            }
        }
    }

    /// Compares the baseline with the sources as they stand.
    pub fn assess(&mut self, cluster: &Cluster, now: Timestamp) {
        if !self.workload.has_template() {
            return;
        }
        let (sources, sees_everything) =
            (&cluster.sources, cluster.sees_all_sources(&self.workload));
        // The key may have come with a change that does not count.
        self.templates.awaits_key = self.templates.awaits_key && self.lacks_key(sources);
        let uses = self.uses(sources);
        if let Some(version) = self.seen.unrecorded_deploy {
            self.note_changes_after_unrecorded_deploy(&uses, cluster, version);
            self.seen.unrecorded_deploy.take_if(|_| sees_everything);
        }
        let differences = self
            .baseline
            .assess(&uses, cluster.triggers, sees_everything);
        for change in &differences {
            if !self.staleness.is_pending(&change.source) {
                let pending = PendingChange {
                    stamp: sources.stamp(&change.source),
                    since: now,
                    keys: change.keys.clone(),
                    author: None,
                    witnessed: false,
                    trusted: self.seen.foreign_record.is_none(),
                };
                self.staleness.add(
                    &change.source,
                    pending,
                    self.workload.policy.pacing.debounce,
                );
            }
        }
        self.staleness.reconcile(differences, &uses, &self.baseline);
    }

    /// The changed sources of which our view may be older than the record.
    pub fn needs_fresh_read(&self, cluster: &Cluster) -> Vec<SourceId> {
        let Some(record) = self.seen.foreign_record else {
            return Vec::new();
        };
        let is_confirmed = |id| cluster.sources.is_confirmed_since(id, record.arrival);
        let pending = self.staleness.pending();
        let unread = pending.filter(|(id, pending)| !pending.trusted && !is_confirmed(id));
        unread.map(|(id, _)| id.clone()).collect()
    }

    /// If every pod has been replaced since the last change, the new ones hold the new content.
    pub fn absorb(&mut self, cluster: &Cluster, now: Timestamp) {
        let Some(replaced) = self.templates.replaced.take() else {
            return;
        };
        let is_another_leaders_restart =
            self.seen.foreign_record == Some(replaced) && !self.staleness.is_stale();
        // A change that was read from a record does not say how late the source last changed.
        let is_earlier = |(source, pending): (&SourceId, &PendingChange)| {
            cluster.precedes(pending.stamp, replaced)
                && (pending.trusted || cluster.was_written_before(source, replaced.version))
        };
        if !is_another_leaders_restart && self.staleness.pending().all(is_earlier) {
            let absorbed = self.adopt_present_content(cluster);
            self.note_absorbing_deploy(&absorbed, now);
        }
    }

    /// Takes the pods to have what the sources hold now. Returns the changes that this settles.
    pub fn adopt_present_content(&mut self, cluster: &Cluster) -> Vec<Change> {
        self.baseline = self.renewed_baseline(cluster);
        let absorbed = std::mem::take(&mut self.staleness).changes;
        if !absorbed.is_empty() {
            self.notify(Notice::Absorbed(absorbed.clone()));
        }
        if let Some(source) = cluster.first_cached(&absorbed) {
            let source = source.relative_to(&self.workload.id.namespace);
            self.notify(Notice::WasImmutable(source));
        }
        absorbed
    }

    /// From here on the deploy is what tests this content, and our last restart no longer does.
    pub fn note_absorbing_deploy(&mut self, absorbed: &[Change], now: Timestamp) {
        let (status, home) = (&self.workload.status, &self.workload.id.namespace);
        let mut taken_over = Vec::new();
        if let Some(last) = self.notes.last.as_mut().filter(|_| !absorbed.is_empty()) {
            if last.telling && last.is_open() {
                taken_over = last.causes.known(home);
                taken_over.retain(|old| absorbed.iter().any(|new| new.source == old.source));
            }
            absorbed
                .iter()
                .for_each(|it| last.causes.strike_out(&it.source, home));
            last.telling &= !last.causes.known(home).is_empty() || last.causes.is_incomplete();
        }
        let mut causes = absorbed.to_vec();
        causes.retain(|change| change.kind != ChangeKind::Returned);
        if causes.is_empty() || self.workload.id.kind.restart != Restart::Patch {
            return;
        }
        let earlier = self.annex.deploy.iter().filter(|deploy| deploy.is_open());
        for change in earlier
            .flat_map(|deploy| deploy.causes.known(home))
            .chain(taken_over)
        {
            let is_void =
                |it: &Change| it.source == change.source && it.kind == ChangeKind::Returned;
            if !absorbed.iter().any(is_void) {
                change.carry_into(&mut causes);
            }
        }
        let mut deploy = LastRestart::new(now, &causes, home);
        deploy.telling = status.replaces_a_pod() && !status.opaque;
        // A return to an earlier template would otherwise count as its own undo.
        let is_left = |it: &Digest| !self.templates.is_back_at(*it, &self.workload);
        deploy.replaces = self.templates.previous.filter(is_left);
        self.annex.deploy = Some(Box::new(deploy));
    }

    /// Takes `change` to be pending, for a snapshot that has no sources to compare with.
    pub fn suppose(&mut self, mut change: Change, now: Timestamp) {
        let pending = PendingChange {
            stamp: Stamp::default(),
            since: now,
            keys: Vec::new(),
            author: None,
            witnessed: true,
            trusted: true,
        };
        self.staleness.add(&change.source, pending, Duration::ZERO);
        self.note_correction(&change);
        let source = change.source.clone();
        for earlier in self
            .staleness
            .changes
            .extract_if(.., |it| it.source == source)
        {
            change.keys.extend(earlier.keys);
        }
        self.staleness.changes.push(change);
    }

    /// A leader that spares a workload writes nothing, so a standby can only let time pass.
    pub fn expire_returned(&mut self, now: Timestamp) {
        let decided = later(
            self.staleness
                .quiet_at(self.workload.policy.pacing.debounce),
            LEADER_GRACE,
        );
        if self.notes.wait.is_none() && self.staleness.has_only_returned() && now > decided {
            self.staleness = Staleness::default();
        }
    }
}
