//! Takes in the course of each feed: its lists, its events and its refusals.

use jiff::Timestamp;
use kube::runtime::watcher::Event;

use super::tracked::Evidence;
use super::{Engine, Object};
use crate::index::{Resource, Watch};

impl Engine {
    pub(super) fn on_feed(&mut self, feed: &Watch, event: Event<Object>, now: Timestamp) {
        let began = self.sources.feeds.state(feed).list_began;
        match event {
            Event::Init => self.sources.feeds.list_began(feed, self.arrival),
            Event::InitApply(object) => self.on_object(object, Evidence::Listed { began }, now),
            Event::Apply(object) => self.on_object(object, Evidence::Watched, now),
            Event::InitDone => {
                self.drop_unlisted(feed, now);
                self.end_list(feed, true);
            }
            Event::Delete(Object::Source(id, source)) => {
                self.on_source_deleted(&id, source.version, now)
            }
            Event::Delete(Object::Rotation(status)) => self.rotations.remove_status(&status),
            Event::Delete(Object::Workload(workload)) => {
                self.on_workload_deleted(&workload.id, Some(workload.version))
            }
            Event::Delete(Object::Namespace(name)) => {
                self.deselect_namespaces(|other, _| *other == name)
            }
        }
    }

    fn on_object(&mut self, object: Object, evidence: Evidence, now: Timestamp) {
        match object {
            Object::Source(id, source) => self.on_source_seen(&id, source, evidence, now),
            Object::Rotation(status) => self.on_rotation(status, evidence, now),
            Object::Workload(workload) => self.on_workload(*workload, evidence, now),
            Object::Namespace(name) => self.select_namespace(name),
        }
    }

    /// Objects deleted while no watch was open get no event.
    fn drop_unlisted(&mut self, feed: &Watch, now: Timestamp) {
        let began = self.sources.feeds.state(feed).list_began;
        match &feed.resource {
            Resource::Source(_) => self.drop_unlisted_sources(feed, now),
            Resource::Rotations => self.finish_rotations_list(feed, began, now),
            Resource::Workload(kind) => self.drop_unlisted_workloads(kind, feed, began),
            Resource::Namespaces => self.deselect_namespaces(|_, arrival| arrival < began),
        }
    }

    pub(super) fn on_refused(&mut self, feed: &Watch, absent: bool, now: Timestamp) {
        if self.sources.feeds.state(feed).refused {
            return;
        }
        if absent && matches!(feed.resource, Resource::Workload(_)) {
            self.sources.feeds.list_began(feed, self.arrival);
            self.drop_unlisted(feed, now);
        }
        self.end_list(feed, false);
    }

    fn end_list(&mut self, feed: &Watch, complete: bool) {
        self.sources.feeds.list_ended(feed, complete);
        let is_paced_globally =
            self.is_paced_globally() && !self.sources.feeds.is_listing_workloads();
        self.mark_all(|tracked| {
            let workload = &tracked.workload;
            is_paced_globally
                || feed.covers(&workload.id.namespace)
                || !workload.policy.extras.is_empty()
        });
    }
}
