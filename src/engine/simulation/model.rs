//! ConfigMaps, Deployments and the content that their pods started with.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::Patch;

/// Values by ConfigMap and key.
pub type Values = BTreeMap<(String, String), Value>;

pub const KEYS: [&str; 2] = ["a", "b"];

/// One ReplicaSet.
#[derive(Clone)]
pub struct Revision {
    template: Value,
    annotations: Value,
    /// What its pods started with and when, while it has pods.
    pub pods: Option<(Values, Timestamp)>,
}

pub struct Deployment {
    pub object: Value,
    /// Oldest first; the last is current.
    pub revisions: Vec<Revision>,
    pub restarts: Vec<Timestamp>,
}

impl Deployment {
    pub fn pods(&self) -> &Values {
        &self.revisions.last().unwrap().pods.as_ref().unwrap().0
    }

    pub fn is_rolling(&self) -> bool {
        self.object["status"]["replicas"] == 2
    }

    pub fn has_failed(&self) -> bool {
        !self.object["status"]["conditions"].is_null()
    }

    pub fn has_record(&self) -> bool {
        self.object["metadata"]["annotations"]["reroll/state"].is_string()
    }
}

/// Names are `namespace/name`. A Deployment reads single keys of ConfigMaps in its namespace.
#[derive(Default)]
pub struct Model {
    pub now: Timestamp,
    version: u64,
    pub configmaps: BTreeMap<String, Value>,
    pub deployments: BTreeMap<String, Deployment>,
    /// What each watch has yet to deliver.
    pub configmap_events: VecDeque<Value>,
    pub deployment_events: VecDeque<Value>,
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

    /// `reads` are pairs of a ConfigMap's short name and a key.
    pub fn create(&mut self, name: &str, reads: &[(&str, &str)], annotations: &Value) {
        let variable = |(name, key): &(&str, &str)| json!({"valueFrom": {"configMapKeyRef": {"name": name, "key": key}}});
        let env: Vec<Value> = reads.iter().map(variable).collect();
        let pod = json!({"containers": [{"name": "app", "image": "first", "env": env}]});
        let mut object = json!({
            "metadata": Self::metadata(name),
            "spec": {"selector": {"matchLabels": {"app": "a"}}, "template": {"spec": pod}},
        });
        object["metadata"]["annotations"] = json!({"reloader.stakater.com/auto": "true"});
        json_patch::merge(&mut object["metadata"]["annotations"], annotations);
        self.deployments.insert(
            name.into(),
            Deployment {
                object,
                revisions: Vec::new(),
                restarts: Vec::new(),
            },
        );
        self.edit(name, |_| {});
        self.finish(name);
    }

    /// What a pod of this Deployment would read if it started now.
    pub fn visible(&self, name: &str) -> Values {
        let object = &self.deployments[name].object;
        let env = object["spec"]["template"]["spec"]["containers"][0]["env"]
            .as_array()
            .unwrap();
        let read = |variable: &Value| {
            let reference = &variable["valueFrom"]["configMapKeyRef"];
            let (short, key) = (reference["name"].as_str()?, reference["key"].as_str()?);
            let configmap = format!("{}/{short}", object["metadata"]["namespace"].as_str()?);
            let value = self.configmaps.get(&configmap)?["data"][key].clone();
            Some(((configmap, key.to_owned()), value))
        };
        env.iter().filter_map(read).collect()
    }

    /// Any write to a Deployment, and what its controller does about it.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        change(&mut self.deployments.get_mut(name).unwrap().object);
        let started = (self.visible(name), self.now);
        let Deployment {
            object, revisions, ..
        } = self.deployments.get_mut(name).unwrap();
        object["metadata"]["generation"] =
            (object["metadata"]["generation"].as_i64().unwrap() + 1).into();
        let template = object["spec"]["template"].clone();
        let is_new = revisions
            .last()
            .is_none_or(|current| current.template != template);
        let earlier = revisions
            .iter()
            .position(|revision| revision.template == template);
        let pods = earlier
            .and_then(|position| revisions.remove(position).pods)
            .or(Some(started));
        revisions.push(Revision {
            template,
            annotations: object["metadata"]["annotations"].clone(),
            pods,
        });

        self.publish(name);
        self.report(name, |status| {
            if is_new {
                *status = json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1});
            }
        });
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
        let earlier = self.deployments[name]
            .revisions
            .iter()
            .rev()
            .nth(1)?
            .clone();
        self.edit(name, |object| {
            object["spec"]["template"] = earlier.template;
            object["metadata"]["annotations"] = earlier.annotations;
        });
        Some(earlier.pods.is_some())
    }

    pub fn finish(&mut self, name: &str) {
        for old in self
            .deployments
            .get_mut(name)
            .unwrap()
            .revisions
            .iter_mut()
            .rev()
            .skip(1)
        {
            old.pods = None;
        }
        self.report(name, |status| {
            *status = json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1})
        });
    }

    pub fn fail(&mut self, name: &str) {
        let conditions = json!([{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]);
        self.report(name, |status| status["conditions"] = conditions);
    }

    /// Returns the new version, or `None` if the precondition fails.
    pub fn patch(&mut self, name: &str, patch: &Patch) -> Option<u64> {
        let before = &self.deployments[name].object;
        let mut after = before.clone();
        match patch {
            Patch::Merge(patch) => json_patch::merge(&mut after, patch),
            Patch::Json(patch) => {
                json_patch::patch(
                    &mut after,
                    &serde_json::from_value::<json_patch::Patch>(patch.clone()).unwrap(),
                )
                .ok()?;
            }
        }
        if after["metadata"]["resourceVersion"] != before["metadata"]["resourceVersion"] {
            return None;
        }
        if after["spec"]["template"] != before["spec"]["template"] {
            self.deployments
                .get_mut(name)
                .unwrap()
                .restarts
                .push(self.now);
        }
        let written = self.version + 1;
        self.edit(name, |object| *object = after);
        Some(written)
    }

    fn report(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        let object = &mut self.deployments.get_mut(name).unwrap().object;
        change(&mut object["status"]);
        object["status"]["observedGeneration"] = object["metadata"]["generation"].clone();
        self.publish(name);
    }

    fn publish(&mut self, name: &str) {
        self.version += 1;
        let object = &mut self.deployments.get_mut(name).unwrap().object;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.deployment_events.push_back(object.clone());
    }
}
