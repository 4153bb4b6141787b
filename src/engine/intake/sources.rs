//! Takes in news of sources, and passes it to their users.

use jiff::Timestamp;

use crate::decide::{Change, authors};
use crate::engine::state::Evidence;
use crate::engine::{Effect, Engine, Observation, SourceEvent};
use crate::fingerprint::{Rotation, Selection, Source, SourceId, SourceKind};
use crate::index::{Lookup, Resource, Stamp, Transition, Watch, WatchEvent};
use crate::pace::Until;

/// Under a label selector, a source that turns up this soon after its creation was created with the
/// label; a later one has gained it.
const JUST_CREATED_SECONDS: i64 = 10;

impl Engine {
    pub(in crate::engine) fn on_source_seen(
        &mut self,
        id: &SourceId,
        source: Source,
        evidence: Evidence,
        now: Timestamp,
    ) {
        if id.kind == SourceKind::SecretProviderClass {
            self.rotations.set_class(id, source);
            return self.refresh_class(id, now);
        }
        self.on_source(id, WatchEvent::Present(source), evidence.list_began(), now);
    }

    pub(in crate::engine) fn on_source_deleted(
        &mut self,
        id: &SourceId,
        version: u64,
        now: Timestamp,
    ) {
        let event = if id.kind == SourceKind::SecretProviderClass {
            self.rotations.remove_class(id);
            WatchEvent::Hidden { version }
        } else {
            WatchEvent::Deleted { version }
        };
        self.on_source(id, event, None, now);
    }

    pub(in crate::engine) fn drop_unlisted_sources(&mut self, watch: &Watch, now: Timestamp) {
        let began = self.cluster.watches().state(watch).list_began;
        let unlisted = self.cluster.sources.unlisted(watch).into_iter();
        for id in unlisted.filter(|id| id.kind != SourceKind::SecretProviderClass) {
            let version = self.cluster.sources.stamp(&id).version;
            let event = if self.cluster.sources.filtered {
                WatchEvent::Hidden { version }
            } else {
                WatchEvent::Deleted { version }
            };
            self.on_source(&id, event, Some(began), now);
        }
        self.cluster.sources.pack();
    }

    pub(in crate::engine) fn on_rotation(
        &mut self,
        status: Rotation,
        evidence: Evidence,
        now: Timestamp,
    ) {
        let class = status.class.clone();
        let is_listed = matches!(evidence, Evidence::Listed { .. });
        self.rotations
            .set_status(status, self.cluster.arrival, is_listed);
        // Which status speaks for a class is not known before the list ends.
        if !is_listed {
            self.refresh_class(&class, now);
        }
    }

    pub(in crate::engine) fn finish_rotations_list(
        &mut self,
        watch: &Watch,
        began: u64,
        now: Timestamp,
    ) {
        self.rotations.drop_unlisted(watch, began);
        self.cluster.watches_mut().list_ended(watch, true);
        for class in self
            .rotations
            .classes()
            .iter()
            .filter(|class| watch.covers(&class.namespace))
        {
            self.refresh_class(class, now);
        }
    }

    fn refresh_class(&mut self, id: &SourceId, now: Timestamp) {
        let statuses = self
            .cluster
            .watches()
            .covering(Resource::Rotations, &id.namespace);
        if let Some(source) = self.rotations.source(id).filter(|_| !statuses.listing) {
            // It is put together from two watches, so its versions need not rise.
            let asked = self.cluster.next_arrival();
            self.on_source(id, WatchEvent::Present(source), Some(asked), now);
        }
    }

    /// A change that was made while we did not watch is confirmed by a read, which names its author too.
    pub(in crate::engine) fn attribute_unseen_changes(&mut self, id: &SourceId, read: &Source) {
        let (fields, kinds) = (read.managed_fields.as_deref(), &self.cluster.kinds);
        let mut author_of = authors(id, Some(&read.content), fields, kinds);
        for user in self.users.of(id) {
            if let Some(state) = self.fleet.workloads.get_mut(&user)
                && state.staleness.attribute_unseen(id, &mut author_of)
            {
                self.queue.mark(&user);
            }
        }
    }

    /// `asked` is when the list or read that brought `event` began; `None` if a watch brought it.
    pub(in crate::engine) fn on_source(
        &mut self,
        id: &SourceId,
        mut event: WatchEvent,
        asked: Option<u64>,
        now: Timestamp,
    ) {
        let managed_fields = match &mut event {
            WatchEvent::Present(source) => source.managed_fields.take(),
            WatchEvent::Deleted { .. } | WatchEvent::Hidden { .. } => None,
        };
        // A deletion that a list reveals has no date, so no deploy counts as later.
        let is_undated = asked.is_some() && !matches!(event, WatchEvent::Present(_));
        let stamp = Stamp {
            arrival: self.cluster.arrival,
            version: if is_undated {
                u64::MAX
            } else {
                event.version()
            },
        };
        self.cluster
            .sources
            .prune(|absent| self.users.is_named(absent));
        let Some(transition) = self
            .cluster
            .sources
            .apply(id, event, self.cluster.arrival, asked)
        else {
            return;
        };
        let (before, after) = (transition.before(), self.cluster.sources.lookup(id));
        let just_created = after
            .source()
            .map(|source| source.created)
            .filter(|created| {
                let is_new_to_filter = self.cluster.sources.filtered
                    && asked.is_none()
                    && matches!(transition, Transition::FromUnknown);
                is_new_to_filter && now.as_second() - created <= JUST_CREATED_SECONDS
            });

        let (mut matched, mut unmatched) = (Vec::new(), Vec::new());
        let users = if is_same(before, after) {
            Vec::new()
        } else {
            self.users.of(id)
        };
        let content = after.source().map(|source| &source.content);
        let mut author_of = authors(id, content, managed_fields.as_deref(), &self.cluster.kinds);
        for user in users {
            let Some(state) = self.fleet.workloads.get_mut(&user) else {
                continue;
            };
            if !state.note_source(id, after) {
                unmatched.push(user.kind.clone());
                continue;
            }
            let has_appeared = just_created >= Some(state.seen.first.as_second());
            let before = if has_appeared {
                Lookup::Missing
            } else {
                before
            };
            if state.source_changed(id, before, &self.cluster, stamp, now) {
                state.staleness.attribute(id, &mut author_of);
                matched.push(state.workload.clone());
            } else {
                unmatched.push(user.kind.clone());
            }
            self.queue.mark(&user);
        }
        if let Some(old) = before
            .source()
            .filter(|_| self.cluster.settings.halt_on_failure)
            && after.source().is_none_or(|new| new.content != old.content)
        {
            let keys = after
                .source()
                .map(|new| old.content.changed_keys(&new.content));
            let keys = keys.unwrap_or_default();
            self.fleet.canaries.note_edit(&Change {
                keys,
                ..Change::of_unknown_keys(id.clone())
            });
            self.queue.wake(&Until::Canary(id.clone()));
        }

        let (event, triggers) = match (before, after) {
            (Lookup::Present(old), Lookup::Present(new)) => (
                SourceEvent::Update,
                old.content != new.content && !new.provisional,
            ),
            (Lookup::Present(_), after) => (
                SourceEvent::Delete,
                self.cluster.triggers.on_delete && matches!(after, Lookup::Missing),
            ),
            (before, Lookup::Present(_)) => {
                let is_created = matches!(before, Lookup::Missing) || just_created.is_some();
                (
                    SourceEvent::Add,
                    self.cluster.triggers.on_create && is_created,
                )
            }
            _ => return,
        };
        let is_event = asked.is_none() || triggers;
        if is_event && (id.namespace.is_empty() || self.cluster.is_in_scope(&id.namespace)) {
            let content = || {
                after
                    .source()
                    .map(|source| source.content.digest(&Selection::all()))
                    .unwrap_or_default()
            };
            let trigger = triggers.then(content);
            self.effects.push(Effect::Observed(Observation {
                source: id.clone(),
                event,
                trigger,
                matched,
                unmatched,
            }));
        }
    }
}

/// Whether nothing that any decision reads differs, as after an edit of labels.
fn is_same(before: Lookup, after: Lookup) -> bool {
    match (before, after) {
        (Lookup::Present(old), Lookup::Present(new)) => {
            let version = new.version;
            Source {
                version,
                ..old.clone()
            } == *new
        }
        (Lookup::Missing, Lookup::Missing) | (Lookup::Unknown, Lookup::Unknown) => true,
        _ => false,
    }
}
