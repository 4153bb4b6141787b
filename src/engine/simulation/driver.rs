//! Connects an engine to the model, and lets a test choose what arrives when.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use kube::runtime::watcher::Event;
use serde_json::Value;

use super::model::Model;
use crate::act::patch;
use crate::engine::LivePods;
use crate::engine::{
    Action, Capacity, Effect, Engine, Eviction, Input, Notice, Object, PodSummary, Reply, Snapshot,
    Write,
};
use crate::fingerprint::Pod;
use crate::fingerprint::{Fingerprinter, Key, SourceKind, Workload, WorkloadId};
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
    evictions: BTreeMap<WorkloadId, i64>,
    /// Whether those reach the model's pods.
    pub evicts_pods: bool,
    /// An admission policy lets nothing through but the record.
    pub refuses_restarts: bool,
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
            evictions: BTreeMap::new(),
            evicts_pods: true,
            refuses_restarts: false,
            notices: Vec::new(),
            history: Vec::new(),
        }
    }

    /// Starts the controller, as after a `kill -9` of the last one.
    pub fn start(&mut self) {
        self.engine = Engine::new(&self.fingerprinter);
        self.requests.clear();
        self.evictions.clear();
        self.lead();
        for watch in Watch::all(&self.fingerprinter.settings, &self.fingerprinter.kinds) {
            self.list(watch.resource);
        }
    }

    pub fn lead(&mut self) {
        self.handle(Input::Leading(true));
        self.handle(Input::Recovering(Vec::new()));
    }

    pub fn workloads(&self) -> Vec<Workload> {
        let decode = |object| match self.decode(&self.deployments(), object) {
            Object::Workload(workload) => *workload,
            other => panic!("{other:?} is no workload"),
        };
        let mut workloads: Vec<Workload> = self.model.objects().map(decode).collect();
        workloads.sort_by(|a, b| a.id.cmp(&b.id));
        workloads
    }

    /// What the command line would see now.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(&self.fingerprinter, &self.workloads(), true, self.model.now)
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
        } else if let Resource::Workload(kind) = &resource {
            self.model
                .workload_events
                .retain(|it| it["kind"] != kind.name);
            objects.extend(
                self.model
                    .objects()
                    .filter(|it| it["kind"] == kind.name)
                    .cloned(),
            );
        }
        self.send_event(&resource, Event::Init);
        for object in objects {
            self.send_event(&resource, Event::InitApply(self.decode(&resource, &object)));
        }
        self.send_event(&resource, Event::InitDone);
    }

    /// Delivers the next event of one watch. Returns whether there was one.
    pub fn deliver(&mut self, resource: &Resource) -> bool {
        let events = match resource {
            Resource::Source(_) => &mut self.model.configmap_events,
            _ => &mut self.model.workload_events,
        };
        let Some(object) = events.pop_front() else {
            return false;
        };
        self.send_event(resource, Event::Apply(self.decode(resource, &object)));
        true
    }

    /// Lets the oldest request reach the model. Returns whether there was one.
    pub fn serve(&mut self, fate: Fate) -> bool {
        let input = match self.requests.pop_front() {
            None => return false,
            Some(Effect::Write(write)) => {
                let name = full_name(&write.workload.id);
                let is_refused = self.refuses_restarts && write.action.restarts();
                let mut apply = || self.apply(&name, &write);
                let reply = match fate {
                    _ if is_refused => Reply::Refused("denied".into()),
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
                let last_start = self.model.workloads[&full_name(&workload)]
                    .pod_starts()
                    .max();
                let newest = last_start.map_or(0, |start| start.as_second());
                let pods = Ok(PodSummary { last_start, newest });
                Input::Pods {
                    workload,
                    asked,
                    pods,
                }
            }
            Some(Effect::CheckPods(workload, _)) => {
                let starts = self.model.workloads[&full_name(&workload)].pod_starts();
                let pod = |start: jiff::Timestamp| Pod {
                    created: start.as_second(),
                    ready: true,
                    ..Pod::default()
                };
                Input::LivePods(workload, LivePods::of(starts.map(pod)))
            }
            // Stands for an order to evict that finds no old pod.
            Some(Effect::Evict(workload, _)) => match self.evictions.remove(&workload) {
                Some(until) => Input::Evicted { workload, until },
                None => return true,
            },
            Some(other) => panic!("{other:?} is no request"),
        };
        self.handle(input);
        true
    }

    /// Returns the workload's new version, or `None` if the precondition fails.
    fn apply(&mut self, name: &str, write: &Write) -> Option<u64> {
        let mut object = self.model.workloads[name].object.clone();
        let version = write.workload.version;
        let stored = object["metadata"]["resourceVersion"].as_str();
        let is_unchanged = stored == Some(&version.to_string());
        match &write.action {
            Action::Record | Action::Resume | Action::Restart { .. } | Action::Undo { .. } => {
                let paused_at = &self.fingerprinter.settings.pause_deployment_time_annotation;
                self.model.patch(name, &patch::for_write(write, paused_at))
            }
            _ if !is_unchanged => None,
            Action::Recreate { marker } => {
                patch::mark(&mut object, &write.workload, marker).unwrap();
                object["metadata"]["annotations"]["reroll/state"] = write.record.clone().into();
                Some(self.model.recreate(name, object))
            }
            Action::Trigger {
                name: run, content, ..
            } => {
                self.model.trigger(name, run, &content.to_string());
                Some(version)
            }
        }
    }

    /// Ends a rollout well, whether the workload's controller or the evictor carries it out.
    pub fn finish(&mut self, name: &str) {
        self.model.finish(name);
        let done: Vec<_> = self
            .evictions
            .extract_if(.., |id, _| full_name(id) == name)
            .collect();
        for (workload, until) in done {
            self.handle(Input::Evicted { workload, until });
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
                version(&self.model.configmap_events) < version(&self.model.workload_events);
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
        self.model.workloads[name].restarts.len()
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
            Resource::Workload(_) => {
                let kind = self
                    .fingerprinter
                    .kinds
                    .find(object["kind"].as_str().unwrap())
                    .unwrap();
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

    fn send_event(&mut self, resource: &Resource, event: Event<Object>) {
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
                    let name = full_name(&workload);
                    if self.evicts_pods {
                        self.model.evict(&name, until);
                    }
                    if self.evicts_pods && !self.model.workloads[&name].is_rolling() {
                        self.requests
                            .push_back(Effect::Evict(workload.clone(), None));
                    }
                    self.evictions.insert(workload, until);
                }
                Effect::Evict(workload, None) => drop(self.evictions.remove(&workload)),
                Effect::Watch(_) | Effect::Observed(_) => {}
                Effect::Relist(watch) => self.list(watch.resource),
                request => {
                    self.request_count += 1;
                    self.requests.push_back(request);
                }
            }
        }
    }
}
