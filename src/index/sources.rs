//! The fingerprint of every source, and when each of its keys last changed.
//!
//! Watches, lists and single reads all write here, in any order; an older view never replaces a
//! newer one.

use std::collections::{BTreeMap, VecDeque};

use super::{Packing, Stamp, Watch, Watches};
use crate::fingerprint::{Name, Source, SourceId, SourceKind};

/// How many deleted sources are remembered, so that a lagging watch cannot bring them back.
const MAX_TOMBSTONES: usize = 1024;
/// How many removed keys a source remembers.
const MAX_REMOVED_KEYS: usize = 64;
const HELM_RELEASE_PREFIX: &str = "sh.helm.release.v1.";

#[derive(Clone, Copy, Debug)]
pub enum Lookup<'a> {
    Present(&'a Source),
    Missing,
    /// A filter, a missing right or an unfinished list could be hiding it.
    Unknown,
}

impl<'a> Lookup<'a> {
    pub fn source(self) -> Option<&'a Source> {
        match self {
            Self::Present(source) => Some(source),
            Self::Missing | Self::Unknown => None,
        }
    }
}

/// What one event, list item or read says about a source.
#[derive(Clone, Debug)]
pub enum WatchEvent {
    Present(Source),
    Deleted {
        version: u64,
    },
    /// It no longer passes the label selector, or was deleted; we cannot tell which.
    Hidden {
        version: u64,
    },
}

impl WatchEvent {
    pub fn version(&self) -> u64 {
        match self {
            Self::Present(source) => source.version,
            Self::Deleted { version } | Self::Hidden { version } => *version,
        }
    }
}

/// What a source was before an event replaced it.
#[derive(Debug)]
pub enum Transition {
    From(Source),
    FromMissing,
    FromUnknown,
}

impl Transition {
    pub fn before(&self) -> Lookup<'_> {
        match self {
            Self::From(source) => Lookup::Present(source),
            Self::FromMissing => Lookup::Missing,
            Self::FromUnknown => Lookup::Unknown,
        }
    }
}

#[cfg_attr(test, derive(Clone, Debug))]
struct Slot {
    event: WatchEvent,
    arrival: u64,
    /// The latest request that confirmed this view began at this arrival.
    confirmed: u64,
    history: Option<Box<History>>,
}

/// The versions at which we saw a source change.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
struct History {
    appeared: u64,
    /// Its present content took the place of an immutable source's.
    follows_immutable: bool,
    /// Sorted. Most hold one key, for which a map would take ten times the room.
    keys: Box<[(Name, u64)]>,
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Sources {
    /// It was released under this name.
    pub feeds: Watches,
    /// A label selector is in force, so a source that is not listed may exist all the same.
    pub filtered: bool,
    /// Boxed, because the tree is half empty during a list, and is then copied.
    slots: BTreeMap<SourceId, Box<Slot>>,
    packing: Packing,
    tombstones: VecDeque<(SourceId, u64)>,
}

impl Sources {
    pub fn lookup(&self, id: &SourceId) -> Lookup<'_> {
        match self.slots.get(id).map(|slot| &slot.event) {
            Some(WatchEvent::Present(source)) => Lookup::Present(source),
            Some(WatchEvent::Hidden { .. }) => Lookup::Unknown,
            _ if !self.is_readable(id) => Lookup::Unknown,
            None if self.filtered => Lookup::Unknown,
            Some(WatchEvent::Deleted { .. }) | None => Lookup::Missing,
        }
    }

    /// Whether the API server would show us this source if we asked. A class has no content of its
    /// own to read.
    pub fn is_readable(&self, id: &SourceId) -> bool {
        let is_helm_release =
            id.kind == SourceKind::Secret && id.name.starts_with(HELM_RELEASE_PREFIX);
        id.kind != SourceKind::SecretProviderClass
            && !is_helm_release
            && self.feeds.showing(id).complete
    }

    /// The sources of one kind that exist in a namespace.
    pub fn in_namespace(
        &self,
        kind: SourceKind,
        namespace: &Name,
    ) -> impl Iterator<Item = &SourceId> {
        self.slots
            .range(SourceId::new(kind, namespace.clone(), Name::default())..)
            .take_while(move |(id, _)| id.kind == kind && id.namespace == *namespace)
            .filter(|(_, slot)| matches!(slot.event, WatchEvent::Present(_)))
            .map(|(id, _)| id)
    }

    pub(crate) fn pack(&mut self) {
        self.packing.pack(self.slots.len(), &mut self.slots);
    }

    /// No change to the source that we know of is later than this.
    pub fn stamp(&self, id: &SourceId) -> Stamp {
        let stamp = |slot: &Slot| Stamp {
            arrival: slot.arrival,
            version: slot.event.version(),
        };
        self.slots
            .get(id)
            .map(Box::as_ref)
            .map(stamp)
            .unwrap_or_default()
    }

    /// Whether a list or read that began after `arrival` has confirmed our view.
    pub fn is_confirmed_since(&self, id: &SourceId, arrival: u64) -> bool {
        !self.is_readable(id)
            || self
                .slots
                .get(id)
                .is_some_and(|slot| slot.confirmed > arrival)
    }

    pub fn appeared_after(&self, id: &SourceId, version: u64) -> bool {
        self.history(id)
            .is_some_and(|history| history.appeared > version)
    }

    pub fn keys_changed_after(&self, id: &SourceId, version: u64) -> impl Iterator<Item = &Name> {
        let keys = self
            .history(id)
            .into_iter()
            .flat_map(|history| &history.keys);
        keys.filter(move |(_, changed)| *changed > version)
            .map(|(key, _)| key)
    }

    /// For a source that has changed: whether it was immutable before. A kubelet stops watching
    /// such a source. If we did not see the change, we go by what the source is now.
    pub(crate) fn was_immutable(&self, id: &SourceId) -> bool {
        self.lookup(id).source().is_some_and(|source| {
            self.history(id)
                .map_or(source.immutable, |it| it.follows_immutable)
        })
    }

    fn history(&self, id: &SourceId) -> Option<&History> {
        self.slots.get(id)?.history.as_deref()
    }

    /// Takes in an event, unless we hold a newer one. `asked` is the arrival at which the list or
    /// read that brought it began; a watch event has none.
    pub fn apply(
        &mut self,
        id: &SourceId,
        event: WatchEvent,
        arrival: u64,
        asked: Option<u64>,
    ) -> Option<Transition> {
        if let Some(slot) = self.slots.get_mut(id) {
            slot.confirmed = slot.confirmed.max(asked.unwrap_or(0));
            // What was asked for after we got our view is newer whatever its version says: etcd
            // may have been restored from a backup.
            let is_authoritative = asked.is_some_and(|asked| asked > slot.arrival);
            if !is_authoritative && event.version() < slot.event.version() {
                return None;
            }
        }
        let was_missing = matches!(self.lookup(id), Lookup::Missing);
        let (before, confirmed, mut history) = match self.slots.remove(id).map(|slot| *slot) {
            Some(Slot {
                event: WatchEvent::Present(source),
                confirmed,
                history,
                ..
            }) => (Transition::From(source), confirmed, history),
            slot => (
                if was_missing {
                    Transition::FromMissing
                } else {
                    Transition::FromUnknown
                },
                slot.as_ref()
                    .map_or(asked.unwrap_or(0), |slot| slot.confirmed),
                slot.and_then(|slot| slot.history)
                    .filter(|it| it.follows_immutable),
            ),
        };
        match (&before, &event) {
            (Transition::From(old), WatchEvent::Present(new)) if old.content != new.content => {
                history.get_or_insert_default().note_change(old, new);
            }
            (Transition::FromMissing, WatchEvent::Present(new)) => {
                history.get_or_insert_default().appeared = new.version;
            }
            (_, WatchEvent::Present(_)) => {}
            (before, _) => {
                if let Transition::From(old) = before {
                    history = old.immutable.then(History::of_deleted_immutable);
                }
                self.tombstones.push_back((id.clone(), arrival));
            }
        }
        self.slots.insert(
            id.clone(),
            Box::new(Slot {
                event,
                arrival,
                confirmed,
                history,
            }),
        );
        Some(before)
    }

    /// The sources of a watch that its latest list, now complete, did not hold.
    pub fn unlisted(&self, watch: &Watch) -> Vec<SourceId> {
        let began = self.feeds.state(watch).list_began;
        let is_unlisted = |(id, slot): &(&SourceId, &Slot)| {
            self.feeds.resource_of(id).as_ref() == Some(&watch.resource)
                && watch.covers(&id.namespace)
                && slot.arrival < began
                && matches!(slot.event, WatchEvent::Present(_))
        };
        self.slots
            .iter()
            .map(|(id, slot)| (id, &**slot))
            .filter(is_unlisted)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Forgets the oldest absence once there are too many. One that `is_needed` stays, or a workload
    /// that names many absent sources could never have them all confirmed at once.
    pub fn prune(&mut self, is_needed: impl Fn(&SourceId) -> bool) {
        if self.tombstones.len() > MAX_TOMBSTONES
            && let Some((oldest, arrival)) = self.tombstones.pop_front()
            && self
                .slots
                .get(&oldest)
                .is_some_and(|slot| slot.arrival == arrival)
            && !is_needed(&oldest)
        {
            self.slots.remove(&oldest);
        }
    }
}

impl History {
    fn of_deleted_immutable() -> Box<Self> {
        Box::new(Self {
            follows_immutable: true,
            ..Self::default()
        })
    }

    fn note_change(&mut self, old: &Source, new: &Source) {
        self.follows_immutable = old.immutable;
        let mut keys = BTreeMap::from_iter(std::mem::take(&mut self.keys));
        if keys.len() > new.content.entries().len() + MAX_REMOVED_KEYS {
            keys.retain(|key, _| new.content.get(key).is_some());
        }
        let changed = old.content.changed_keys(&new.content);
        keys.extend(changed.into_iter().map(|key| (key, new.version)));
        self.keys = keys.into_iter().collect();
    }
}
