//! The API server, the workloads' controllers and the pods, small enough to copy at every step.

use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::bound::{BAD, FIRST, Means, READS, SOURCES, WORKLOADS};
use super::objects::{self, StoredObject};
use crate::act::patch;
use crate::decide::record::Record;
use crate::engine::simulation::kinds::{RolloutStage, status};
use crate::engine::simulation::model::patched;
use crate::engine::{Action, Marker, Write};
use crate::fingerprint::{Digest, Fingerprinter};

/// A set of edits, with one bit for each.
pub type EditSet = u16;

/// An edit's version is a multiple of this. Another object's version is that of the latest edit which
/// its workload reads, plus the count of the workload's writes since.
///
/// So versions order the edits, and all that concerns one workload. They order nothing else, which
/// would keep apart histories that the engine cannot tell apart.
const EPOCH: u64 = 1000;

/// Each keeps its own order, and may lag behind the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Sources,
    Workloads,
    /// An operator's pods, a CronJob's runs, or a pinned workload's revisions.
    Dependents,
    Snapshots,
}

#[derive(Clone, Copy, Debug)]
pub struct SourceValue {
    pub value: &'static str,
    /// The edits that led here, and the last of them.
    pub edits: EditSet,
    pub latest: EditSet,
}

impl SourceValue {
    const FIRST: Self = Self {
        value: FIRST,
        edits: 0,
        latest: 0,
    };
}

/// A watch event.
#[derive(Clone, Debug)]
pub struct News {
    pub object: Rc<StoredObject>,
    pub is_deletion: bool,
    pub source: Option<(usize, SourceValue)>,
}

/// The pods that one restart or deploy has started.
#[derive(Clone, Debug)]
pub struct PodSet {
    pub read: [SourceValue; 2],
    pub created: i64,
    /// An operator's pod, or a CronJob's run.
    object: Option<Rc<StoredObject>>,
}

/// One template that a workload has had.
#[derive(Clone, Debug)]
struct Generation {
    template: Digest,
    /// Argo's `restartAt`, when the workload last had this template.
    restart_at: Value,
    pods: Vec<PodSet>,
    /// The ReplicaSet, if the workload is pinned.
    revision: Option<Rc<StoredObject>>,
    snapshots: [Option<(SourceValue, Rc<StoredObject>)>; 2],
}

impl Generation {
    fn new(workload: &Value) -> Self {
        Self {
            template: template_of(workload),
            restart_at: Value::Null,
            pods: Vec::new(),
            revision: None,
            snapshots: [None, None],
        }
    }
}

fn template_of(workload: &Value) -> Digest {
    Digest::of([workload["spec"]["template"].to_string()])
}

#[derive(Clone, Debug)]
pub struct Application {
    pub object: Rc<StoredObject>,
    /// The version of its latest write, or of a later edit that it reads.
    version: u64,
    revision_number: u64,
    /// Its owner has an undo left.
    pub may_be_undone: bool,
    /// What that undo would bring back.
    earlier: Option<Rc<StoredObject>>,
    /// Oldest first; the last is current.
    generations: Vec<Generation>,
    pub stage: RolloutStage,
    /// Its pods are being evicted, which its status does not show.
    is_evicting: bool,
    /// Set while the Job is deleted, and has yet to be created from this copy.
    pub saved: Option<Rc<StoredObject>>,
}

impl Application {
    pub fn pods(&self) -> impl Iterator<Item = &PodSet> {
        self.generations.iter().flat_map(|it| &it.pods)
    }

    pub fn newest(&self) -> &PodSet {
        self.pods().last().unwrap()
    }

    /// What the pods of the present template have read, or would read from its snapshots.
    pub fn content(&self) -> [SourceValue; 2] {
        let (snapshots, read) = (
            &self.generations.last().unwrap().snapshots,
            self.newest().read,
        );
        std::array::from_fn(|it| snapshots[it].as_ref().map_or(read[it], |it| it.0))
    }

    pub fn has_unrecorded_run(&self) -> bool {
        let record = self.object.json["metadata"]["annotations"]["reroll/state"].as_str();
        let mut runs = self
            .newest()
            .object
            .iter()
            .filter(|it| it.json["kind"] == "Job");
        runs.any(|run| record.is_some_and(|it| !it.contains(run.name())))
    }

    pub fn image(&self) -> &Value {
        &self.object.json["spec"]["template"]["spec"]["containers"][0]["image"]
    }

    pub fn can_be_undone(&self) -> bool {
        self.earlier.is_some()
    }

    pub fn awaits_snapshots(&self) -> bool {
        self.generations.last().unwrap().pods.is_empty()
    }

    pub fn can_conclude(&self) -> bool {
        self.stage == RolloutStage::Rolling && self.saved.is_none() && !self.awaits_snapshots()
    }

    fn current(&mut self) -> &mut Generation {
        self.generations.last_mut().unwrap()
    }
}

/// What stays the same throughout a search.
pub struct Scenery {
    pub fingerprinter: Fingerprinter,
    pub means: Means,
}

impl fmt::Debug for Scenery {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.means.fmt(f)
    }
}

#[derive(Clone, Debug)]
pub struct World {
    pub fixed: Rc<Scenery>,
    pub now: Timestamp,
    epoch: u64,
    pub values: [SourceValue; 2],
    /// The latest event of each source.
    pub sources: Vec<News>,
    pub workloads: Vec<Application>,
    /// What each [`Stream`] has yet to deliver.
    pub news: [VecDeque<News>; 4],
}

impl World {
    pub fn new(fixed: Scenery) -> Self {
        let mut world = Self {
            fixed: Rc::new(fixed),
            now: "2026-01-05T12:00:00Z".parse().unwrap(),
            epoch: 0,
            values: [SourceValue::FIRST; 2],
            sources: Vec::new(),
            workloads: Vec::new(),
            news: Default::default(),
        };
        for source in 0..SOURCES.len() {
            let news = world.source_news(source, objects::source(source, FIRST));
            world.sources.push(news);
        }
        (0..WORKLOADS.len()).for_each(|workload| world.create(workload));
        world.news = Default::default();
        world
    }

    /// What a list brings.
    pub fn list(&self, stream: Stream) -> Vec<&Rc<StoredObject>> {
        let existing = self.workloads.iter().filter(|it| it.saved.is_none());
        let generations = self.workloads.iter().flat_map(|it| &it.generations);
        match stream {
            Stream::Sources => self.sources.iter().map(|it| &it.object).collect(),
            Stream::Workloads => existing.map(|it| &it.object).collect(),
            Stream::Dependents => generations
                .flat_map(|it| it.pods.iter().flat_map(|it| &it.object).chain(&it.revision))
                .collect(),
            Stream::Snapshots => generations
                .flat_map(|it| it.snapshots.iter().flatten().map(|it| &it.1))
                .collect(),
        }
    }

    fn create(&mut self, workload: usize) {
        let object = self.store(objects::workload(workload, self.fixed.means), 1);
        self.workloads.push(Application {
            generations: vec![Generation::new(&object.json)],
            object,
            version: self.epoch,
            revision_number: 0,
            may_be_undone: false,
            earlier: None,
            stage: RolloutStage::Rolling,
            is_evicting: false,
            saved: None,
        });
        self.publish_revision(workload);
        self.start_pods(workload, 0);
        if let Some(revision) = self.workloads[workload].current().revision.clone() {
            for source in READS[workload] {
                self.make_snapshot(workload, revision.name(), *source);
            }
        }
        self.conclude(workload);
    }

    fn store(&self, mut json: Value, version: u64) -> Rc<StoredObject> {
        json["metadata"]["resourceVersion"] = version.to_string().into();
        StoredObject::new(&self.fixed.fingerprinter, self.fixed.means, json)
    }

    fn source_news(&mut self, source: usize, json: Value) -> News {
        self.epoch += EPOCH;
        News {
            object: self.store(json, self.epoch),
            is_deletion: false,
            source: Some((source, self.values[source])),
        }
    }

    fn write_source(&mut self, source: usize, key: &str, value: &str) {
        let mut json = self.sources[source].object.json.clone();
        json["data"][key] = value.into();
        self.sources[source] = self.source_news(source, json);
        self.news[Stream::Sources as usize].push_back(self.sources[source].clone());
        for (it, reads) in self.workloads.iter_mut().zip(READS) {
            if reads.contains(&source) {
                it.version = self.epoch;
            }
        }
    }

    pub fn edit(&mut self, source: usize, value: &'static str, edit: EditSet) {
        self.values[source] = SourceValue {
            value,
            edits: self.values[source].edits | edit,
            latest: edit,
        };
        self.write_source(source, "read", value);
    }

    pub fn touch(&mut self, source: usize) {
        self.write_source(source, "unread", "set");
    }

    /// Gives an object of this workload its next version, and sends that to its watch.
    fn announce(
        &mut self,
        workload: usize,
        stream: Stream,
        json: Value,
        is_deletion: bool,
    ) -> Rc<StoredObject> {
        self.workloads[workload].version += 1;
        let object = self.store(json, self.version(workload));
        self.news[stream as usize].push_back(News {
            object: object.clone(),
            is_deletion,
            source: None,
        });
        object
    }

    fn version(&self, workload: usize) -> u64 {
        self.workloads[workload].version
    }

    fn publish(&mut self, workload: usize, json: Value) -> u64 {
        let object = self.announce(workload, Stream::Workloads, json, false);
        let it = &mut self.workloads[workload];
        it.current().restart_at = object.json["spec"]["restartAt"].clone();
        it.object = object;
        self.version(workload)
    }

    /// Creates the ReplicaSet of a pinned workload's present template, or numbers it anew.
    fn publish_revision(&mut self, workload: usize) {
        if !self.fixed.means.is_pinned() {
            return;
        }
        let (now, it) = (self.now.as_second(), &mut self.workloads[workload]);
        it.revision_number += 1;
        let (deployment, number) = (it.object.clone(), it.revision_number);
        let hash = format!("{}-{}", WORKLOADS[workload], it.current().template);
        let mut json = match &it.current().revision {
            Some(revision) => revision.json.clone(),
            None => objects::revision(&deployment.json, &hash, now),
        };
        json["metadata"]["annotations"]["deployment.kubernetes.io/revision"] =
            number.to_string().into();
        let revision = self.announce(workload, Stream::Dependents, json, false);
        self.workloads[workload].current().revision = Some(revision);
    }

    /// Copies the source as it stands, unless the snapshot exists. Pods may have been waiting for it.
    /// Returns whether it has made one for a revision that the workload has left.
    pub fn make_snapshot(&mut self, workload: usize, revision: &str, source: usize) -> bool {
        let generations = &self.workloads[workload].generations;
        let has_revision = |it: &Generation| it.revision.as_ref().unwrap().name() == revision;
        let found = generations.iter().position(has_revision).unwrap();
        let is_missing = generations[found].snapshots[source].is_none();
        let is_left = found + 1 < generations.len();
        if is_missing {
            let value = self.values[source];
            let json = objects::snapshot(source, revision, value.value);
            let snapshot = self.announce(workload, Stream::Snapshots, json, false);
            self.workloads[workload].generations[found].snapshots[source] = Some((value, snapshot));
            if self.workloads[workload].awaits_snapshots() {
                self.start_pods(workload, 0);
            }
        }
        is_missing && is_left
    }

    /// The workload's controller writes the status, if that has changed.
    fn report(&mut self, workload: usize) {
        let it = &self.workloads[workload];
        let is_shown =
            !it.is_evicting && !matches!(self.fixed.means, Means::Request | Means::Trigger);
        let stage = if is_shown {
            it.stage
        } else {
            RolloutStage::Done
        };
        let status = status(&it.object.json, stage);
        if status != it.object.json["status"] {
            let mut json = it.object.json.clone();
            json["status"] = status;
            self.publish(workload, json);
        }
    }

    /// Gives the present template new pods. They read the sources as they stand, or wait for snapshots.
    fn start_pods(&mut self, workload: usize, not_before: i64) {
        let (created, it) = (
            self.now.as_second().max(not_before),
            &mut self.workloads[workload],
        );
        let mut read = [SourceValue::FIRST; 2];
        it.stage = RolloutStage::Rolling;
        for &source in READS[workload] {
            read[source] = match it.current().snapshots[source] {
                Some((value, _)) => value,
                None if self.fixed.means.is_pinned() => return,
                None => self.values[source],
            };
        }
        let name = format!("{}-{}", WORKLOADS[workload], it.version);
        let pod = (self.fixed.means == Means::Request)
            .then(|| objects::pod(workload, &it.object.json, &name, created));
        let object = pod.map(|pod| self.announce(workload, Stream::Dependents, pod, false));
        self.workloads[workload].current().pods.push(PodSet {
            read,
            created,
            object,
        });
    }

    /// Ends a rollout as its content deserves.
    pub fn conclude(&mut self, workload: usize) {
        let it = &mut self.workloads[workload];
        let mut newest = it.current().pods.pop().unwrap();
        let is_bad = READS[workload]
            .iter()
            .any(|it| newest.read[*it].value == BAD);
        let stage = if is_bad {
            RolloutStage::Failed
        } else {
            RolloutStage::Done
        };
        let old = it.generations.iter_mut().filter(|_| !is_bad);
        let old = Vec::from_iter(old.flat_map(|it| it.pods.drain(..)));
        (it.stage, it.is_evicting) = (stage, it.is_evicting && is_bad);
        if let Some(object) = &mut newest.object {
            let mut json = object.json.clone();
            json["status"] = match self.fixed.means {
                Means::Trigger => status(&json, stage),
                _ => {
                    json!({"conditions": [{"type": "Ready", "status": if is_bad { "False" } else { "True" }}]})
                }
            };
            *object = self.announce(workload, Stream::Dependents, json, false);
        }
        for pod in old.into_iter().filter_map(|it| it.object) {
            self.announce(workload, Stream::Dependents, pod.json.clone(), true);
        }
        let it = &mut self.workloads[workload];
        it.current().pods.push(newest);
        it.generations
            .retain(|it| it.revision.is_some() || !it.pods.is_empty());
        self.report(workload);
    }

    /// Stores someone's write, and does what the workload's controller would. Returns its version.
    fn write(&mut self, workload: usize, mut json: Value) -> u64 {
        let (means, it) = (self.fixed.means, &mut self.workloads[workload]);
        // The server does not store an empty map.
        if let Some(Value::Object(metadata)) = json.pointer_mut("/spec/template/metadata") {
            metadata.retain(|_, it| *it != json!({}));
        }
        let before = it.object.clone();
        let differs = |pointer| json.pointer(pointer) != before.json.pointer(pointer);
        let mut needs_pods = differs("/spec/restartAt")
            || differs("/metadata/annotations/kubectl.kubernetes.io~1restartedAt");
        let has_new_template = differs("/spec/template");
        if has_new_template {
            let template = template_of(&json);
            let is_same = |it: &Generation| it.template == template;
            let generation = match it.generations.iter().position(is_same) {
                Some(earlier) => it.generations.remove(earlier),
                None => Generation::new(&json),
            };
            // Argo replaces every pod that is older than `restartAt`, whatever its template.
            let is_asked = generation.restart_at != json["spec"]["restartAt"];
            needs_pods = generation.pods.is_empty() || is_asked;
            it.generations.push(generation);
            (it.stage, it.is_evicting) = (RolloutStage::Rolling, false);
        }
        if differs("/spec") || means.kind() == "Deployment" {
            let generation = before.json["metadata"]["generation"].as_i64().unwrap();
            json["metadata"]["generation"] = (generation + 1).into();
        }
        let version = self.publish(workload, json);
        if has_new_template {
            self.publish_revision(workload);
            self.keep_for_undo(workload, &before.json);
        }
        if needs_pods {
            self.start_pods(workload, 0);
        }
        self.report(workload);
        version
    }

    fn keep_for_undo(&mut self, workload: usize, json: &Value) {
        if self.workloads[workload].may_be_undone {
            let mut json = json.clone();
            (json["status"], json["metadata"]["generation"]) = (json!({}), 1.into());
            self.workloads[workload].earlier = Some(self.store(json, 0));
        }
    }

    pub fn deploy(&mut self, workload: usize) {
        let mut json = self.workloads[workload].object.json.clone();
        json["spec"]["template"]["spec"]["containers"][0]["image"] = "second".into();
        self.write(workload, json);
    }

    /// As `kubectl rollout undo`, which copies a Deployment's old annotations back too. Returns whether
    /// the pods of the earlier template were still running.
    pub fn undo(&mut self, workload: usize) -> bool {
        // Nobody undoes a restart within its second, which is all that a pod's times resolve.
        self.now += SignedDuration::from_secs(1);
        let it = &mut self.workloads[workload];
        it.may_be_undone = false;
        let (mut json, old) = (it.object.json.clone(), &it.earlier.take().unwrap().json);
        json["spec"]["template"] = old["spec"]["template"].clone();
        if json["kind"] == "Deployment" {
            json["metadata"]["annotations"] = old["metadata"]["annotations"].clone();
        }
        let has_pods = |it: &Generation| it.template == template_of(old) && !it.pods.is_empty();
        let were_running = it.generations.iter().any(has_pods)
            && old["spec"]["restartAt"] == json["spec"]["restartAt"];
        self.write(workload, json);
        were_running
    }

    pub fn release(&mut self, workload: usize) {
        let mut json = self.workloads[workload].object.json.clone();
        json["metadata"]["annotations"]["reroll/request"] = "release:1".into();
        self.write(workload, json);
    }

    /// Replaces the pods, unless some were created after `until`.
    pub fn evict(&mut self, workload: usize, until: i64) {
        let it = &mut self.workloads[workload];
        if it.newest().created <= until {
            it.is_evicting |= it.stage == RolloutStage::Done;
            self.start_pods(workload, until + 1);
            self.report(workload);
        }
    }

    /// Returns the version for the reply, or `None` if the precondition fails. Of a Job's recreation
    /// this is the first half.
    pub fn apply(&mut self, workload: usize, write: &Write) -> Option<u64> {
        let it = &self.workloads[workload];
        let (before, version) = (it.object.clone(), write.workload.version);
        let is_unchanged = before.json["metadata"]["resourceVersion"] == *version.to_string();
        match &write.action {
            _ if it.saved.is_some() => None,
            Action::Recreate { marker } => {
                is_unchanged.then(|| self.delete(workload, write, marker))
            }
            Action::Trigger { name, content, .. } => {
                (is_unchanged && self.trigger(workload, name, *content)).then_some(version)
            }
            _ => {
                let settings = &self.fixed.fingerprinter.settings;
                let patch = patch::for_write(write, &settings.pause_deployment_time_annotation);
                Some(self.write(workload, patched(&before.json, &patch)?))
            }
        }
    }

    /// Starts a run, unless its name is taken.
    fn trigger(&mut self, workload: usize, name: &str, content: Digest) -> bool {
        let it = &self.workloads[workload];
        if it
            .pods()
            .flat_map(|it| &it.object)
            .any(|it| it.name() == name)
        {
            return false;
        }
        let run = objects::run(&it.object.json, name, content, self.now.as_second());
        let run = self.announce(workload, Stream::Dependents, run, false);
        self.start_pods(workload, 0);
        self.workloads[workload]
            .current()
            .pods
            .last_mut()
            .unwrap()
            .object = Some(run);
        true
    }

    fn delete(&mut self, workload: usize, write: &Write, marker: &Marker) -> u64 {
        let mut json = self.workloads[workload].object.json.clone();
        self.announce(workload, Stream::Workloads, json.clone(), true);
        patch::mark(&mut json, &write.workload, marker).unwrap();
        let mut record = Record::parse(write.record.as_ref().unwrap()).unwrap();
        record.uid = format!("{}@{}", WORKLOADS[workload], write.workload.version).into();
        json["metadata"]["uid"] = (*record.uid).into();
        json["metadata"]["annotations"]["reroll/state"] = record.to_text().into();
        json["status"] = json!({});
        self.workloads[workload].saved = Some(self.store(json, 0));
        self.workloads[workload].stage = RolloutStage::Rolling;
        self.version(workload)
    }

    /// The second half of a Job's recreation. Returns the new Job's version.
    pub fn create_from_copy(&mut self, workload: usize) -> u64 {
        let it = &mut self.workloads[workload];
        let copy = it.saved.take().unwrap();
        it.generations.clear();
        self.write(workload, copy.json.clone())
    }
}
