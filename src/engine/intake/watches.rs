//! Takes in the course of each watch: its lists, its events and its refusals.

use jiff::Timestamp;
use kube::runtime::watcher::Event;

use crate::engine::state::Evidence;
use crate::engine::{Effect, Engine, Object};
use crate::index::{Resource, Watch};

impl Engine {
    pub(in crate::engine) fn on_watch_event(
        &mut self,
        watch: &Watch,
        event: Event<Object>,
        now: Timestamp,
    ) {
        let began = self.cluster.watches().state(watch).list_began;
        match event {
            Event::Init => {
                self.lists.began(watch, now);
                self.cluster.list_began(watch);
            }
            Event::InitApply(object) => {
                self.lists.advanced(watch, now);
                self.on_object(object, Evidence::Listed { began }, now);
            }
            Event::Apply(object) => self.on_object(object, Evidence::Watched, now),
            Event::InitDone => {
                self.lists.ended(watch, false);
                self.drop_unlisted(watch, now);
                self.end_list(watch, true, now);
            }
            Event::Delete(Object::Source(id, source)) => {
                self.on_source_deleted(&id, source.version, now)
            }
            Event::Delete(Object::Pod(pod)) => self.on_pod(*pod, false, Evidence::Watched, now),
            Event::Delete(Object::Pinning(object)) => self.on_pin_event(object, false),
            Event::Delete(Object::Rotation(status)) => self.rotations.remove_status(&status),
            Event::Delete(Object::Workload(workload)) => {
                self.on_workload_deleted(&workload.id, Some(workload.version), now)
            }
            Event::Delete(Object::Namespace(name)) => {
                self.deselect_namespaces(|other, _| *other == name)
            }
        }
    }

    /// A write is conditional only on its own workload. So a new leader whose watches lag could miss
    /// the rollout that should hold that write back.
    pub(in crate::engine) fn catch_up_with_last_leader(&mut self, now: Timestamp) {
        if self.cluster.is_paced_globally() {
            for watch in self.cluster.watches().listed_workloads() {
                self.on_watch_event(&watch, Event::Init, now);
                self.effects.push(Effect::Relist(watch));
            }
        }
    }

    fn on_object(&mut self, object: Object, evidence: Evidence, now: Timestamp) {
        match object {
            Object::Source(id, source) => self.on_source_seen(&id, source, evidence, now),
            Object::Rotation(status) => self.on_rotation(status, evidence, now),
            Object::Workload(workload) => self.on_workload(*workload, evidence, now),
            Object::Pod(pod) => self.on_pod(*pod, true, evidence, now),
            Object::Namespace(name) => self.select_namespace(name),
            Object::Pinning(object) => match evidence {
                Evidence::Watched => self.on_pin_event(object, true),
                Evidence::Listed { .. } => {
                    drop(self.cluster.pins.insert(object, self.cluster.arrival))
                }
            },
        }
    }

    /// Objects deleted while no watch was open get no event.
    fn drop_unlisted(&mut self, watch: &Watch, now: Timestamp) {
        let began = self.cluster.watches().state(watch).list_began;
        match &watch.resource {
            Resource::Source(_) | Resource::CustomSource(..) => {
                self.drop_unlisted_sources(watch, now)
            }
            Resource::Pods(kind) => self.cluster.pods.drop_unlisted(kind, watch, began, now),
            Resource::Pinning(resource) => self.finish_pin_list(*resource, watch, began),
            Resource::Rotations => self.finish_rotations_list(watch, began, now),
            Resource::Workload(kind) => {
                self.drop_unlisted_workloads(kind, watch, began, now);
                self.users.pack();
            }
            Resource::Namespaces => self.deselect_namespaces(|_, arrival| arrival < began),
        }
    }

    pub(in crate::engine) fn on_refused(&mut self, watch: &Watch, absent: bool, now: Timestamp) {
        let hid_workloads = self.lists.has_failed(watch);
        self.lists.ended(watch, !absent);
        if self.cluster.watches().state(watch).refused {
            if absent && hid_workloads {
                self.mark_waiters_of(watch);
            }
            return;
        }
        if absent && matches!(watch.resource, Resource::Workload(_)) {
            self.cluster.list_began(watch);
            self.drop_unlisted(watch, now);
        }
        self.end_list(watch, false, now);
    }

    pub(in crate::engine) fn give_up_on_stalled_lists(&mut self, now: Timestamp) {
        let stalled = self
            .lists
            .deadlines()
            .filter(|(_, deadline)| *deadline <= now);
        for watch in stalled.map(|(watch, _)| watch.clone()).collect::<Vec<_>>() {
            self.on_refused(&watch, false, now);
        }
    }

    pub(in crate::engine) fn on_retired(&mut self, watch: &Watch) {
        self.lists.ended(watch, false);
        self.cluster.watches_mut().retire(watch);
        self.mark_waiters_of(watch);
    }

    fn end_list(&mut self, watch: &Watch, complete: bool, now: Timestamp) {
        self.cluster.watches_mut().list_ended(watch, complete);
        if let Resource::Pods(kind) = &watch.resource {
            self.describe_all(kind, watch, now);
        }
        self.mark_waiters_of(watch);
    }

    fn mark_waiters_of(&mut self, watch: &Watch) {
        let is_paced_globally =
            self.cluster.is_paced_globally() && !self.cluster.is_listing_for_all();
        self.mark_all(|state| {
            let workload = &state.workload;
            is_paced_globally
                || watch.covers(&workload.id.namespace)
                || !workload.policy.extras.is_empty()
        });
    }
}
