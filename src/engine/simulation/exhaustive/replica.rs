//! One controller: the product's engine, and what it has been told.

use std::sync::Arc;

use jiff::Timestamp;
use kube::runtime::watcher::Event;

use super::bound::Means;
use super::identity::FIRST_ARRIVAL;
use super::world::{News, SourceValue, Stream, World};
use crate::accessor::RevisionKind;
use crate::engine::{Capacity, Effect, Engine, Input};
use crate::fingerprint::SourceKind;
use crate::index::{PinResource, Resource, Watch};

pub const STREAMS: [Stream; 4] = [
    Stream::Sources,
    Stream::Workloads,
    Stream::Dependents,
    Stream::Snapshots,
];

#[derive(Clone, Debug)]
pub struct ModelReplica {
    pub engine: Engine,
    /// The newest value of each source that it has been told.
    pub heard: [SourceValue; 2],
}

impl ModelReplica {
    /// One that has just listed everything.
    pub fn start(world: &World, leads: bool) -> Self {
        let reader = &world.fixed.fingerprinter;
        let mut replica = Self {
            engine: Engine::new(reader),
            heard: world.values,
        };
        replica.engine.cluster.arrival = FIRST_ARRIVAL;
        if leads {
            replica.engine.handle(Input::Leading(true), world.now);
        }
        for watch in Watch::all(&reader.settings, &reader.kinds) {
            replica.list(watch, world);
        }
        if !leads {
            replica.poll(world.now);
        }
        replica
    }

    pub fn list(&mut self, watch: Watch, world: &World) {
        let objects = streams_of(&watch, world).flat_map(|it| world.list(it));
        let items = Vec::from_iter(objects.map(|it| Event::InitApply(it.decoded.clone())));
        let watch = Arc::new(watch);
        for event in [vec![Event::Init], items, vec![Event::InitDone]].concat() {
            self.engine
                .handle(Input::Feed(watch.clone(), event), world.now);
        }
    }

    pub fn hear(&mut self, source: Option<(usize, SourceValue)>) {
        // A watch may be behind a read.
        if let Some((source, value)) = source
            && self.heard[source].edits & !value.edits == 0
        {
            self.heard[source] = value;
        }
    }

    pub fn see(&mut self, stream: Stream, news: &News, world: &World) {
        let watch = Arc::new(Watch {
            resource: resource(stream, world),
            namespace: None,
        });
        let event = match news.is_deletion {
            true => Event::Delete(news.object.decoded.clone()),
            false => Event::Apply(news.object.decoded.clone()),
        };
        self.hear(news.source);
        self.engine.handle(Input::Feed(watch, event), world.now);
    }

    pub fn poll(&mut self, now: Timestamp) -> Vec<Effect> {
        let capacity = Capacity {
            restarts: usize::MAX,
            records: usize::MAX,
        };
        self.engine.poll(now, capacity)
    }
}

pub fn streams_of(watch: &Watch, world: &World) -> impl Iterator<Item = Stream> {
    let streams = STREAMS.into_iter();
    streams.filter(|it| resource(*it, world) == watch.resource)
}

fn resource(stream: Stream, world: &World) -> Resource {
    let (kinds, means) = (&world.fixed.fingerprinter.kinds, world.fixed.means);
    let kind = || kinds.find(means.kind()).unwrap().clone();
    match stream {
        Stream::Sources => Resource::Source(SourceKind::ConfigMap),
        Stream::Workloads => Resource::Workload(kind()),
        Stream::Dependents if means == Means::Request => Resource::Pods(kind()),
        Stream::Dependents if means == Means::Trigger => Resource::Workload(kinds.job.clone()),
        Stream::Dependents => Resource::Pinning(PinResource::Revisions(RevisionKind::ReplicaSet)),
        Stream::Snapshots => Resource::Pinning(PinResource::Snapshots(SourceKind::ConfigMap)),
    }
}
