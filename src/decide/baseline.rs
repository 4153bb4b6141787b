//! What a workload's pods were given when they started, source by source.

use super::{Change, ChangeKind, Triggers, Use, compare};
use crate::fingerprint::{Content, Digest, Reference, Selection, SourceId};
use crate::index::Lookup;

/// How many deleted sources that only a pattern matched are remembered, in case they come back.
const MAX_DELETED_MATCHES: usize = 64;

/// What the pods have seen of one source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen {
    Absent,
    Keys {
        selection: Selection,
        content: Content,
    },
    /// From a record that had no room for the keys: a digest of the whole source and, if only some
    /// keys counted, of the selection and of what it selected.
    Summary {
        whole: Digest,
        part: Option<(Digest, Digest)>,
    },
}

impl Seen {
    /// Differs from whatever the source holds.
    pub(crate) const UNKNOWN_CONTENT: Self = Self::Summary {
        whole: Digest::ONES,
        part: None,
    };

    /// What a pod that started now would see; `None` if we cannot tell.
    pub fn of(used: &Use) -> Option<Self> {
        match used.lookup {
            Lookup::Present(source) => Some(Self::Keys {
                selection: used.selection.clone(),
                content: source.content.clone(),
            }),
            Lookup::Missing => Some(Self::Absent),
            Lookup::Unknown => None,
        }
    }

    /// A digest of what counts, if the source was there.
    pub(crate) fn digest(&self) -> Option<Digest> {
        match self {
            Self::Absent => None,
            Self::Keys { selection, content } => Some(content.digest(selection)),
            Self::Summary { whole, part } => Some(part.map_or(*whole, |(_, selected)| selected)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: SourceId,
    pub seen: Seen,
    /// When the source was created, if it exists.
    pub created: Option<i64>,
}

impl Entry {
    fn new(used: &Use, seen: Seen) -> Self {
        Self {
            id: used.id.clone(),
            seen,
            created: used.lookup.source().map(|source| source.created),
        }
    }

    fn of(used: &Use) -> Option<Self> {
        Some(Self::new(used, Seen::of(used)?))
    }
}

/// Stands for the sources that a record had no room to name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Overflow {
    pub digest: Digest,
    /// When the youngest of them was created. Younger sources are not among them.
    pub newest: i64,
}

impl Overflow {
    /// Deleted sources are left out: after a restart we could not name them again.
    pub fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let existing = |entry: &Entry| Some((entry.seen.digest()?, entry.created?));
        let mut members: Vec<(Digest, i64)> = entries.into_iter().filter_map(existing).collect();
        members.sort_unstable();
        Self {
            digest: Digest::of(members.iter().map(|(digest, _)| digest)),
            newest: members
                .iter()
                .map(|(_, created)| *created)
                .max()
                .unwrap_or(0),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    /// Sorted by source.
    entries: Vec<Entry>,
    /// Set from a record until the sources turn out to agree with it, or the pods are replaced.
    pub overflow: Option<Overflow>,
    /// Set from a record until first assessed: a pattern's match created later than this has
    /// appeared since, and is not merely new to the policy.
    pub matched_until: Option<i64>,
}

impl FromIterator<Entry> for Baseline {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut entries: Vec<Entry> = entries.into_iter().collect();
        entries.sort_by(|a, b| a.id.cmp(&b.id));
        entries.dedup_by(|a, b| a.id == b.id);
        entries.shrink_to_fit();
        Self {
            entries,
            ..Self::default()
        }
    }
}

impl Baseline {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn ids(&self) -> impl Iterator<Item = &SourceId> {
        self.entries.iter().map(|entry| &entry.id)
    }

    pub fn get(&self, id: &SourceId) -> Option<&Seen> {
        self.entry(id).map(|entry| &entry.seen)
    }

    fn entry(&self, id: &SourceId) -> Option<&Entry> {
        self.entries.get(
            self.entries
                .binary_search_by(|entry| entry.id.cmp(id))
                .ok()?,
        )
    }

    pub fn set(&mut self, used: &Use, seen: Seen) {
        let entry = Entry::new(used, seen);
        match self
            .entries
            .binary_search_by(|entry| entry.id.cmp(&used.id))
        {
            Ok(position) => self.entries[position] = entry,
            Err(position) => self.entries.insert(position, entry),
        }
    }

    /// Notes that the pods lack `change` after all. What they have in its place is no longer known;
    /// a digest of zero stands for that, and matches no content.
    pub(crate) fn take_back(&mut self, change: &Change) {
        let mut entries = self.entries.iter_mut();
        let Some(entry) = entries.find(|entry| entry.id == change.source) else {
            return;
        };
        let lost = change
            .keys
            .iter()
            .map(|key| (key.clone(), Digest::default()));
        entry.seen = match &entry.seen {
            _ if change.kind == ChangeKind::Created => Seen::Absent,
            Seen::Keys { selection, content } if !change.keys.is_empty() => Seen::Keys {
                selection: selection.clone(),
                // Of two entries for a key, the lower digest is kept.
                content: lost.chain(content.entries().iter().cloned()).collect(),
            },
            _ => Seen::UNKNOWN_CONTENT,
        };
    }

    /// What its pods referenced, as far as that counted.
    pub(crate) fn references(&self) -> Box<[Reference]> {
        let reference = |entry: &Entry| {
            let visible = match &entry.seen {
                Seen::Keys { selection, .. } => selection.clone(),
                Seen::Absent | Seen::Summary { .. } => Selection::all(),
            };
            Reference::remembered(entry.id.clone(), visible)
        };
        self.entries.iter().map(reference).collect()
    }

    /// One digest for all of it.
    pub fn digest(&self) -> Digest {
        Digest::of(self.entries.iter().filter_map(|entry| entry.seen.digest()))
    }

    /// Returns what has changed, and follows changes of policy: a source or key that has begun to
    /// count is adopted as it stands, and one that no longer counts is forgotten.
    ///
    /// `sees_everything` is false while some source that might count cannot be listed.
    pub fn assess(
        &mut self,
        uses: &[Use],
        triggers: Triggers,
        sees_everything: bool,
    ) -> Vec<Change> {
        let mut changes = Vec::new();
        if sees_everything {
            changes.extend(self.resolve_overflow(uses));
        }
        let mut entries = Vec::with_capacity(uses.len());
        let mut deleted_matches = 0;
        for used in uses {
            let Some(seen) = self
                .get(&used.id)
                .cloned()
                .or_else(|| self.first_sight(used))
            else {
                continue;
            };
            let change = compare(&seen, used, triggers);
            let seen = match (used.lookup, &seen) {
                _ if change.is_some() => seen,
                (Lookup::Present(_), Seen::Keys { selection, .. })
                    if *selection == used.selection =>
                {
                    seen
                }
                (Lookup::Present(source), _) if !source.provisional || seen == Seen::Absent => {
                    Seen::of(used).unwrap_or(seen)
                }
                (Lookup::Missing, _) if used.by_pattern => {
                    deleted_matches += 1;
                    if seen == Seen::Absent || deleted_matches > MAX_DELETED_MATCHES {
                        continue;
                    }
                    seen
                }
                _ => seen,
            };
            entries.push(Entry::new(used, seen));
            changes.extend(change);
        }
        self.entries = entries;
        if sees_everything {
            self.matched_until = None;
        }
        changes
    }

    /// What to assume of a source that has no entry.
    fn first_sight(&self, used: &Use) -> Option<Seen> {
        if self.overflow.is_some() {
            return None;
        }
        let created = used.lookup.source().map(|source| source.created);
        let has_appeared = used.by_pattern
            && self
                .matched_until
                .is_some_and(|until| created > Some(until));
        if has_appeared {
            Some(Seen::Absent)
        } else {
            Seen::of(used)
        }
    }

    /// Gives the sources behind the overflow their own entries if they agree with it. If not, one
    /// of them has changed, most likely the one written last.
    fn resolve_overflow(&mut self, uses: &[Use]) -> Option<Change> {
        let overflow = self.overflow?;
        let unnamed = |used: &&Use| used.lookup.source().is_some() && self.get(&used.id).is_none();
        let members: Vec<&Use> = uses.iter().filter(unnamed).collect();
        let mut entries: Vec<Entry> = members.iter().filter_map(|used| Entry::of(used)).collect();
        if Overflow::of(&entries).digest != overflow.digest {
            for entry in entries
                .iter_mut()
                .filter(|entry| entry.created > Some(overflow.newest))
            {
                entry.seen = Seen::Absent;
            }
        }
        let newest = members
            .iter()
            .max_by_key(|used| used.lookup.source().map(|source| source.version));
        match newest {
            Some(newest) if Overflow::of(&entries).digest != overflow.digest => {
                Some(Change::new(newest, ChangeKind::Changed, Vec::new()))
            }
            _ => {
                *self = self.entries.drain(..).chain(entries).collect();
                None
            }
        }
    }

    /// The baseline of pods that start now.
    #[must_use]
    pub fn renewed(&self, uses: &[Use], triggers: Triggers) -> Self {
        let entry = |used: &Use| match used.lookup {
            Lookup::Missing if used.by_pattern => None,
            // Pods that wait for a required source, or only name it, are not known to lack it. If
            // it comes back with other content, that is still a change.
            Lookup::Missing if !used.optional && !triggers.on_delete => {
                self.entry(&used.id).cloned().or_else(|| Entry::of(used))
            }
            Lookup::Unknown => self.entry(&used.id).cloned(),
            Lookup::Present(_) | Lookup::Missing => Entry::of(used),
        };
        uses.iter().filter_map(entry).collect()
    }
}
