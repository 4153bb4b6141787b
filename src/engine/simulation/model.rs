//! ConfigMaps, workloads and the content that their pods started with.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::kinds::{self, RolloutStage, template_pointer};
use crate::api::Patch;
use crate::decide::record::Record;

/// Values by ConfigMap and key.
pub type Values = BTreeMap<(String, String), Value>;

pub const KEYS: [&str; 2] = ["a", "b"];

/// One ReplicaSet.
#[derive(Clone)]
pub struct ModelRevision {
    template: Value,
    annotations: Value,
    /// What its pods started with and when, while it has pods.
    pub pods: Option<(Values, Timestamp)>,
}

pub struct ModelWorkload {
    pub object: Value,
    /// Oldest first; the last is current.
    pub revisions: Vec<ModelRevision>,
    pub restarts: Vec<Timestamp>,
    pub stage: RolloutStage,
    /// Its latest rollout is a restart, and no deploy.
    pub is_ours: bool,
    /// Its pods are being evicted, which its status does not show.
    is_evicting: bool,
    /// A CronJob's Jobs, oldest first.
    runs: Vec<Value>,
}

impl ModelWorkload {
    pub fn pods(&self) -> &Values {
        &self.revisions.last().unwrap().pods.as_ref().unwrap().0
    }

    pub fn pod_starts(&self) -> impl Iterator<Item = Timestamp> {
        self.revisions
            .iter()
            .filter_map(|it| Some(it.pods.as_ref()?.1))
    }

    pub fn is_rolling(&self) -> bool {
        self.stage != RolloutStage::Done
    }

    pub fn has_failed(&self) -> bool {
        self.stage == RolloutStage::Failed
    }

    pub fn runs_to_completion(&self) -> bool {
        self.object["kind"] == "Job" || self.object["kind"] == "CronJob"
    }

    pub fn record(&self) -> &str {
        let record = &self.object["metadata"]["annotations"]["reroll/state"];
        record.as_str().unwrap_or_default()
    }

    pub fn has_record(&self) -> bool {
        !self.record().is_empty()
    }
}

/// Names are `namespace/name`. A workload reads single keys of ConfigMaps in its namespace.
#[derive(Default)]
pub struct Model {
    pub now: Timestamp,
    version: u64,
    pub configmaps: BTreeMap<String, Value>,
    pub workloads: BTreeMap<String, ModelWorkload>,
    /// What each watch has yet to deliver.
    pub configmap_events: VecDeque<Value>,
    pub workload_events: VecDeque<Value>,
}

impl Model {
    fn metadata(name: &str) -> Value {
        let (namespace, short) = name.split_once('/').unwrap();
        json!({"namespace": namespace, "name": short, "uid": name, "generation": 0})
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn set(&mut self, configmap: &str, key: &str, value: &str) {
        let blank = || json!({"metadata": Self::metadata(configmap), "data": {"a": "0", "b": "0"}});
        let object = self
            .configmaps
            .entry(configmap.into())
            .or_insert_with(blank);
        self.version += 1;
        object["data"][key] = value.into();
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.configmap_events.push_back(object.clone());
    }

    /// It takes effect with the next edit.
    pub fn make_hook(&mut self, configmap: &str) {
        let metadata = &mut self.configmaps.get_mut(configmap).unwrap()["metadata"];
        metadata["annotations"] = json!({"helm.sh/hook": "pre-upgrade"});
    }

    pub fn remove_key(&mut self, configmap: &str, key: &str) {
        let data = &mut self.configmaps.get_mut(configmap).unwrap()["data"];
        data.as_object_mut().unwrap().remove(key);
        self.set(configmap, "unused", "");
    }

    /// Every object of a workload kind.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.workloads
            .values()
            .flat_map(|it| it.runs.iter().chain([&it.object]))
    }

    pub fn create(&mut self, name: &str, reads: &[(&str, &str)], annotations: &Value) {
        self.create_kind("Deployment", name, reads, annotations);
    }

    /// `reads` are pairs of a ConfigMap's short name and a key.
    pub fn create_kind(
        &mut self,
        kind: &str,
        name: &str,
        reads: &[(&str, &str)],
        annotations: &Value,
    ) {
        let variable = |(name, key): &(&str, &str)| json!({"valueFrom": {"configMapKeyRef": {"name": name, "key": key}}});
        let env: Vec<Value> = reads.iter().map(variable).collect();
        let pod = json!({"containers": [{"name": "app", "image": "first", "env": env}]});
        let mut spec =
            json!({"selector": {"matchLabels": {"app": "a"}}, "template": {"spec": pod}});
        if kind == "CronJob" {
            spec = json!({"jobTemplate": {"spec": spec}});
        }
        let mut object = json!({"kind": kind, "metadata": Self::metadata(name), "spec": spec});
        object["metadata"]["annotations"] = json!({"reloader.stakater.com/auto": "true"});
        json_patch::merge(&mut object["metadata"]["annotations"], annotations);
        self.workloads.insert(
            name.into(),
            ModelWorkload {
                object,
                revisions: Vec::new(),
                restarts: Vec::new(),
                stage: RolloutStage::Done,
                is_ours: false,
                is_evicting: false,
                runs: Vec::new(),
            },
        );
        self.edit(name, |_| {});
        self.finish(name);
    }

    /// What a pod of this workload would read if it started now.
    pub fn visible(&self, name: &str) -> Values {
        let object = &self.workloads[name].object;
        let template = object.pointer(template_pointer(object)).unwrap();
        let env = template["spec"]["containers"][0]["env"].as_array().unwrap();
        let read = |variable: &Value| {
            let reference = &variable["valueFrom"]["configMapKeyRef"];
            let (short, key) = (reference["name"].as_str()?, reference["key"].as_str()?);
            let configmap = format!("{}/{short}", object["metadata"]["namespace"].as_str()?);
            let value = self.configmaps.get(&configmap)?["data"][key].clone();
            Some(((configmap, key.to_owned()), value))
        };
        env.iter().filter_map(read).collect()
    }

    /// Any write to a workload, and what its controller does about it.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        change(&mut self.workloads.get_mut(name).unwrap().object);
        let started = (self.visible(name), self.now);
        let ModelWorkload {
            object,
            revisions,
            stage,
            is_ours,
            is_evicting,
            ..
        } = self.workloads.get_mut(name).unwrap();
        object["metadata"]["generation"] =
            (object["metadata"]["generation"].as_i64().unwrap() + 1).into();
        let template = object.pointer(template_pointer(object)).unwrap().clone();
        let is_new = revisions
            .last()
            .is_none_or(|current| current.template != template);
        let earlier = revisions
            .iter()
            .position(|revision| revision.template == template);
        let pods = earlier
            .and_then(|position| revisions.remove(position).pods)
            .or(Some(started));
        revisions.push(ModelRevision {
            template,
            annotations: object["metadata"]["annotations"].clone(),
            pods,
        });

        if is_new {
            (*stage, *is_ours, *is_evicting) = (RolloutStage::Rolling, false, false);
        }
        self.publish(name);
        self.report(name);
    }

    pub fn deploy(&mut self, name: &str) {
        let image = self.version.to_string();
        self.edit(name, |object| {
            object["spec"]["template"]["spec"]["containers"][0]["image"] = image.into()
        });
    }

    /// As `kubectl rollout undo`, which copies the old annotations back too. Returns whether the
    /// pods of the earlier revision were still running.
    pub fn undo(&mut self, name: &str) -> Option<bool> {
        let earlier = self.workloads[name].revisions.iter().rev().nth(1)?.clone();
        self.edit(name, |object| {
            object["spec"]["template"] = earlier.template;
            object["metadata"]["annotations"] = earlier.annotations;
        });
        Some(earlier.pods.is_some())
    }

    pub fn finish(&mut self, name: &str) {
        for old in self
            .workloads
            .get_mut(name)
            .unwrap()
            .revisions
            .iter_mut()
            .rev()
            .skip(1)
        {
            old.pods = None;
        }
        self.workloads.get_mut(name).unwrap().stage = RolloutStage::Done;
        self.report(name);
    }

    pub fn fail(&mut self, name: &str) {
        self.workloads.get_mut(name).unwrap().stage = RolloutStage::Failed;
        self.report(name);
    }

    /// A restart that gives the present template new pods.
    fn renew_pods(&mut self, name: &str) -> &mut ModelWorkload {
        let (pods, now) = (self.visible(name), self.now);
        let workload = self.workloads.get_mut(name).unwrap();
        let earlier = workload
            .revisions
            .iter_mut()
            .filter_map(|it| it.pods.as_mut());
        earlier.for_each(|it| *it = (pods.clone(), now));
        workload.restarts.push(now);
        (workload.stage, workload.is_ours) = (RolloutStage::Rolling, true);
        workload
    }

    /// Replaces the pods that were created up to `until`, a second from now.
    pub fn evict(&mut self, name: &str, until: i64) {
        let newest = self.workloads[name].pod_starts().last().unwrap();
        if newest.as_second() <= until {
            let is_current = self.workloads[name].stage == RolloutStage::Done
                || self.workloads[name].is_evicting;
            let workload = self.renew_pods(name);
            workload.is_evicting = is_current;
            let pods = workload
                .revisions
                .last_mut()
                .unwrap()
                .pods
                .as_mut()
                .unwrap();
            pods.1 = pods.1.max(Timestamp::from_second(until + 1).unwrap());
        }
    }

    /// Deletes a Job, and creates `copy` in its place.
    pub fn recreate(&mut self, name: &str, mut copy: Value) -> u64 {
        let uid = format!("{name}@{}", self.version);
        let text = &mut copy["metadata"]["annotations"]["reroll/state"];
        let mut record = Record::parse(text.as_str().unwrap()).unwrap();
        record.uid = uid.as_str().into();
        *text = record.to_text().into();
        copy["metadata"]["uid"] = uid.into();
        copy["status"] = json!({});
        let written = self.version + 1;
        self.edit(name, |object| *object = copy);
        self.renew_pods(name).revisions.drain(..1);
        written
    }

    /// Starts a run of a CronJob, unless its name is taken.
    pub fn trigger(&mut self, name: &str, run: &str, content: &str) {
        if self.workloads[name]
            .runs
            .iter()
            .all(|it| it["metadata"]["name"] != run)
        {
            let cronjob = self.renew_pods(name);
            let owner = &cronjob.object["metadata"];
            cronjob.runs.push(json!({"kind": "Job", "metadata": {
                "namespace": owner["namespace"], "name": run, "uid": run,
                "annotations": {"reroll/content": content},
                "ownerReferences": [{"kind": "CronJob", "name": owner["name"], "uid": owner["uid"], "controller": true}],
            }}));
            self.report(name);
        }
    }

    /// Returns the new version, or `None` if the precondition fails.
    pub fn patch(&mut self, name: &str, patch: &Patch) -> Option<u64> {
        let before = &self.workloads[name].object;
        let after = patched(before, patch)?;
        let restarts = ["template", "restartAt"]
            .iter()
            .any(|it| after["spec"][it] != before["spec"][it]);
        let written = self.version + 1;
        if restarts {
            self.workloads.get_mut(name).unwrap().stage = RolloutStage::Rolling;
        }
        self.edit(name, |object| *object = after);
        if restarts {
            self.renew_pods(name).is_evicting = false;
        }
        Some(written)
    }

    fn report(&mut self, name: &str) {
        let workload = self.workloads.get_mut(name).unwrap();
        let stage = if workload.is_evicting {
            RolloutStage::Done
        } else {
            workload.stage
        };
        workload.object["status"] = kinds::status(&workload.object, stage);
        if let Some(run) = workload.runs.last_mut() {
            self.version += 1;
            run["status"] = kinds::status(run, stage);
            run["metadata"]["resourceVersion"] = self.version.to_string().into();
            self.workload_events.push_back(run.clone());
        }
        self.publish(name);
    }

    fn publish(&mut self, name: &str) {
        self.version += 1;
        let object = &mut self.workloads.get_mut(name).unwrap().object;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.workload_events.push_back(object.clone());
    }
}

/// The object as the API server would store it, or `None` if the precondition fails.
pub fn patched(before: &Value, patch: &Patch) -> Option<Value> {
    let mut after = before.clone();
    match patch {
        Patch::Merge(patch) => json_patch::merge(&mut after, patch),
        Patch::Json(patch) => {
            let patch = serde_json::from_value::<json_patch::Patch>(patch.clone()).unwrap();
            json_patch::patch(&mut after, &patch).ok()?;
        }
    }
    (after["metadata"]["resourceVersion"] == before["metadata"]["resourceVersion"]).then_some(after)
}
