//! Connects an engine to the model, and lets a test choose what arrives when.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use kube::runtime::watcher::Event;
use serde_json::Value;

use super::model::Model;
use crate::act::patch;
use crate::engine::{Capacity, Effect, Engine, Eviction, Input, Notice, Object, PodSummary, Reply};
use crate::fingerprint::{Fingerprinter, Key, SourceKind, WorkloadId};
use crate::index::{Resource, Watch, WatchEvent};
use crate::pace::later;
use crate::settings::Settings;

/// What becomes of a write.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Answered,
    RequestLost,
    ReplyLost,
    Refused,
}

pub struct Driver {
    pub model: Model,
    fingerprinter: Fingerprinter,
    pub engine: Engine,
    /// Requests that have not reached the model yet.
    requests: VecDeque<Effect>,
    pub request_count: usize,
    /// The evictions that have been ordered and not yet reported as done.
    evictions: Vec<Input>,
    pub notices: Vec<(String, Notice)>,
    pub history: Vec<String>,
}

fn full_name(id: &WorkloadId) -> String {
    format!("{}/{}", id.namespace, id.name)
}

impl Driver {
    /// The controller is not running yet.
    pub fn new(settings: Settings) -> Self {
        let fingerprinter = Fingerprinter::new(Key::new(&[7; Key::LENGTH]), Arc::new(settings));
        let mut model = Model::default();
        model.now = "2026-01-05T12:00:00Z".parse().unwrap();
        Self {
            model,
            engine: Engine::new(&fingerprinter),
            fingerprinter,
            requests: VecDeque::new(),
            request_count: 0,
            evictions: Vec::new(),
            notices: Vec::new(),
            history: Vec::new(),
        }
    }

    /// Starts the controller, as after a `kill -9` of the last one.
    pub fn start(&mut self) {
        self.engine = Engine::new(&self.fingerprinter);
        self.requests.clear();
        self.handle(Input::Leading(true));
        for feed in Watch::all(&self.fingerprinter.settings, &self.fingerprinter.kinds) {
            self.list(feed.resource);
        }
    }

    pub fn configmaps(&self) -> Resource {
        Resource::Source(SourceKind::ConfigMap)
    }

    pub fn deployments(&self) -> Resource {
        Resource::Workload(self.fingerprinter.kinds.deployment.clone())
    }

    /// Lists anew; what the watch had yet to deliver is lost.
    pub fn list(&mut self, resource: Resource) {
        let mut objects = Vec::new();
        if resource == self.configmaps() {
            self.model.configmap_events.clear();
            objects.extend(self.model.configmaps.values().cloned());
        } else if resource == self.deployments() {
            self.model.deployment_events.clear();
            objects.extend(
                self.model
                    .deployments
                    .values()
                    .map(|deployment| deployment.object.clone()),
            );
        }
        self.feed(&resource, Event::Init);
        for object in objects {
            self.feed(&resource, Event::InitApply(self.decode(&resource, &object)));
        }
        self.feed(&resource, Event::InitDone);
    }

    /// Delivers the next event of one watch. Returns whether there was one.
    pub fn deliver(&mut self, resource: &Resource) -> bool {
        let events = match resource {
            Resource::Source(_) => &mut self.model.configmap_events,
            _ => &mut self.model.deployment_events,
        };
        let Some(object) = events.pop_front() else {
            return false;
        };
        self.feed(resource, Event::Apply(self.decode(resource, &object)));
        true
    }

    /// Lets the oldest request reach the model. Returns whether there was one.
    pub fn serve(&mut self, fate: Fate) -> bool {
        let input = match self.requests.pop_front() {
            None => return false,
            Some(Effect::Write(write)) => {
                let name = full_name(&write.workload.id);
                let mut apply = || {
                    self.model
                        .patch(&name, &patch::for_write(&write, "paused-at"))
                };
                let reply = match fate {
                    Fate::Answered => apply().map_or(Reply::Conflict, Reply::Applied),
                    Fate::ReplyLost => Reply::Unknown(format!("lost {:?}", apply())),
                    Fate::RequestLost => Reply::Unknown("lost".into()),
                    Fate::Refused => Reply::Refused("denied".into()),
                };
                self.log(format!(
                    "write {name} (restart: {}): {reply:?}",
                    write.action.restarts()
                ));
                Input::Written(write.workload.id.clone(), reply)
            }
            Some(Effect::Read { source, asked }) => {
                let found = self
                    .model
                    .configmaps
                    .get(&format!("{}/{}", source.namespace, source.name));
                let sighting = match found.map(|object| self.decode(&self.configmaps(), object)) {
                    Some(Object::Source(_, found)) => WatchEvent::Present(found),
                    _ => WatchEvent::Deleted {
                        version: self.model.version(),
                    },
                };
                Input::Read {
                    source,
                    asked,
                    sighting,
                }
            }
            Some(Effect::ListPods {
                workload, asked, ..
            }) => {
                let revisions = self.model.deployments[&full_name(&workload)]
                    .revisions
                    .iter();
                let last_start = revisions
                    .filter_map(|revision| Some(revision.pods.as_ref()?.1))
                    .max();
                Input::Pods {
                    workload,
                    asked,
                    pods: Ok(PodSummary {
                        last_start,
                        newest: 0,
                    }),
                }
            }
            Some(Effect::FindOldestPod(workload, _)) => Input::OldestPod(workload, None),
            Some(other) => panic!("{other:?} is no request"),
        };
        self.handle(input);
        true
    }

    /// Reports every eviction as done. The model has no pods to evict.
    pub fn finish_evictions(&mut self) {
        for done in std::mem::take(&mut self.evictions) {
            self.handle(done);
        }
    }

    pub fn is_about_to_restart(&self) -> bool {
        matches!(self.requests.front(), Some(Effect::Write(write)) if write.action.restarts())
    }

    pub fn let_oldest_request_hang(&mut self) {
        self.requests.pop_front().unwrap();
    }

    /// Delivers and serves everything, in the order in which it happened; no time passes.
    pub fn catch_up(&mut self) {
        self.catch_up_with(|| Fate::Answered);
    }

    pub fn catch_up_with(&mut self, mut fate: impl FnMut() -> Fate) {
        let version = |events: &VecDeque<Value>| {
            let next = events
                .front()
                .and_then(|object| object["metadata"]["resourceVersion"].as_str());
            next.map_or(u64::MAX, |version| version.parse().unwrap())
        };
        for _ in 0..10_000 {
            let is_configmap_next =
                version(&self.model.configmap_events) < version(&self.model.deployment_events);
            let resource = if is_configmap_next {
                self.configmaps()
            } else {
                self.deployments()
            };
            if !self.deliver(&resource) && !self.serve(fate()) {
                return;
            }
        }
        panic!(
            "the engine never comes to rest:\n{}",
            self.history.join("\n")
        );
    }

    pub fn pass(&mut self, time: Duration) {
        self.model.now = later(self.model.now, time);
        self.poll();
    }

    /// Runs without faults for `seconds`, waking only when the engine asks to.
    pub fn run_for(&mut self, seconds: u64) {
        let end = later(self.model.now, Duration::from_secs(seconds));
        self.catch_up();
        while let Some(deadline) = self
            .engine
            .next_deadline()
            .filter(|deadline| *deadline <= end)
        {
            self.model.now = self.model.now.max(deadline);
            self.poll();
            self.catch_up();
        }
        self.model.now = end;
    }

    pub fn restarts(&self, name: &str) -> usize {
        self.model.deployments[name].restarts.len()
    }

    pub fn log(&mut self, line: String) {
        self.history.push(format!(
            "{} v{} {line}",
            self.model.now,
            self.model.version()
        ));
    }

    /// `Err`, with the history, unless `holds`.
    pub fn require(&self, holds: bool, violation: impl FnOnce() -> String) -> Result<(), String> {
        if holds {
            Ok(())
        } else {
            Err(format!("{}\n{}", violation(), self.history.join("\n")))
        }
    }

    fn decode(&self, resource: &Resource, object: &Value) -> Object {
        let json = object.to_string().into_bytes();
        match resource {
            Resource::Workload(kind) => {
                Object::Workload(Box::new(self.fingerprinter.workload(kind, &json).unwrap()))
            }
            _ => {
                let (id, source) = self
                    .fingerprinter
                    .source(SourceKind::ConfigMap, &json)
                    .unwrap();
                Object::Source(id, source)
            }
        }
    }

    fn feed(&mut self, resource: &Resource, event: Event<Object>) {
        match &event {
            Event::Apply(Object::Source(id, source)) => {
                self.log(format!("event {id} v{}", source.version))
            }
            Event::Apply(Object::Workload(workload)) => {
                self.log(format!("event {} v{}", workload.id, workload.version))
            }
            _ => {}
        }
        self.handle(Input::Feed(
            Arc::new(Watch {
                resource: resource.clone(),
                namespace: None,
            }),
            event,
        ));
    }

    pub fn handle(&mut self, input: Input) {
        self.engine.handle(input, self.model.now);
        self.poll();
    }

    fn poll(&mut self) {
        for effect in self.engine.poll(
            self.model.now,
            Capacity {
                restarts: usize::MAX,
                records: usize::MAX,
            },
        ) {
            match effect {
                Effect::Notice(workload, notice) => {
                    self.log(format!("{}: {}", workload.id, notice.text(&workload.id)));
                    self.notices.push((full_name(&workload.id), notice));
                }
                Effect::Evict(workload, Some(Eviction { until, .. })) => {
                    self.evictions.push(Input::Evicted { workload, until });
                }
                Effect::Watch(_) | Effect::Observed(_) | Effect::Evict(_, None) => {}
                request => {
                    self.request_count += 1;
                    self.requests.push_back(request);
                }
            }
        }
    }
}
