//! Manifests, built by chaining.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::kind::*;

pub const AUTO: &str = "reloader.stakater.com/auto";
pub const AFTER: &str = "reroll/after";
pub const DEBOUNCE: &str = "reroll/debounce";
pub const HOLD: &str = "reroll/hold";
pub const MIN_INTERVAL: &str = "reroll/min-interval";
pub const STRATEGY: &str = "reroll/strategy";
pub const WINDOW: &str = "reroll/window";

#[derive(Clone, Debug)]
pub struct Manifest {
    pub kind: Kind,
    pub json: Value,
}

/// A ConfigMap or Secret to refer to: a [`super::Object`], or the manifest of one that need not exist.
pub trait Source {
    fn kind_and_name(&self) -> (Kind, &str);
}

impl Source for Manifest {
    fn kind_and_name(&self) -> (Kind, &str) {
        (self.kind, self.name())
    }
}

/// An object of any kind, with nothing but its name.
pub fn manifest(kind: Kind, name: &str) -> Manifest {
    let json =
        json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}});
    Manifest { kind, json }
}

pub fn config_map(name: &str) -> Manifest {
    manifest(CONFIG_MAP, name)
}

pub fn secret(name: &str) -> Manifest {
    manifest(SECRET, name)
}

/// A workload of any kind that is shaped like a Deployment. Its pods are labelled `app=<name>`.
pub fn workload(kind: Kind, name: &str) -> Manifest {
    let selector = json!({"matchLabels": {"app": name}});
    manifest(kind, name).spec(json!({"selector": selector, "template": pod_template(name)}))
}

/// With one replica.
pub fn deployment(name: &str) -> Manifest {
    workload(DEPLOYMENT, name)
}

/// With one replica.
pub fn stateful_set(name: &str) -> Manifest {
    workload(STATEFUL_SET, name).spec(json!({"serviceName": name}))
}

/// It has no pods, as the cluster has no nodes.
pub fn daemon_set(name: &str) -> Manifest {
    workload(DAEMON_SET, name)
}

pub fn job(name: &str) -> Manifest {
    manifest(JOB, name)
        .spec(json!({"template": pod_template(name)}))
        .pod(json!({"restartPolicy": "Never"}))
}

/// The cluster never runs it by its schedule.
pub fn cron_job(name: &str) -> Manifest {
    let template = json!({"spec": {"template": pod_template("scheduled")}});
    manifest(CRON_JOB, name)
        .spec(json!({"schedule": "0 0 1 1 *", "jobTemplate": template}))
        .pod(json!({"restartPolicy": "Never"}))
}

fn pod_template(app: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "app", "image": "app:1"}]},
    })
}

/// A value as the `data` of `kind` holds it.
pub(super) fn encode(kind: Kind, value: &str) -> String {
    match kind {
        SECRET => BASE64_STANDARD.encode(value),
        _ => value.to_owned(),
    }
}

impl Manifest {
    pub fn name(&self) -> &str {
        self.json["metadata"]["name"].as_str().unwrap()
    }

    /// Applies a JSON merge patch.
    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.json, &patch);
        self
    }

    pub fn annotate(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Adds a key to a ConfigMap or Secret.
    pub fn data(self, key: &str, value: &str) -> Self {
        let value = encode(self.kind, value);
        self.with(json!({"data": {key: value}}))
    }

    /// Opts in for every source that is referenced.
    pub fn auto(self) -> Self {
        self.annotate(AUTO, "true")
    }

    /// Merges into `spec`.
    pub fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    pub fn replicas(self, count: u32) -> Self {
        self.spec(json!({"replicas": count}))
    }

    pub fn annotate_template(mut self, key: &str, value: &str) -> Self {
        self.template()["metadata"]["annotations"][key] = value.into();
        self
    }

    /// Merges into the pod's spec.
    pub fn pod(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.template()["spec"], &patch);
        self
    }

    /// Merges into the first container.
    pub fn container(mut self, patch: Value) -> Self {
        json_patch::merge(self.first_container(), &patch);
        self
    }

    pub fn image(self, image: &str) -> Self {
        self.container(json!({"image": image}))
    }

    /// Refers to all of `source` by `envFrom`.
    pub fn env_from(self, source: &impl Source) -> Self {
        self.env_from_with(source, false)
    }

    pub fn env_from_optional(self, source: &impl Source) -> Self {
        self.env_from_with(source, true)
    }

    /// Refers to one key of `source` by `valueFrom`.
    pub fn env_key(mut self, source: &impl Source, key: &str) -> Self {
        let (field, name) = field_for(source, "configMapKeyRef", "secretKeyRef");
        let from = json!({field: {"name": name, "key": key}});
        let variable = json!({"name": format!("{name}_{key}"), "valueFrom": from});
        push(&mut self.first_container()["env"], variable);
        self
    }

    /// Mounts all of `source`.
    pub fn mount(self, source: &impl Source) -> Self {
        let volume = match source.kind_and_name() {
            (SECRET, name) => json!({"secret": {"secretName": name}}),
            (_, name) => json!({"configMap": {"name": name}}),
        };
        self.volume(volume, json!({}))
    }

    /// Adds a volume and mounts it in the first container. Names and the path are filled in.
    pub fn volume(mut self, mut volume: Value, mut mount: Value) -> Self {
        let volumes = &mut self.template()["spec"]["volumes"];
        let name = format!("volume-{}", volumes.as_array().map_or(0, Vec::len));
        mount["mountPath"] = format!("/mnt/{name}").into();
        mount["name"] = name.clone().into();
        volume["name"] = name.into();
        push(volumes, volume);
        push(&mut self.first_container()["volumeMounts"], mount);
        self
    }

    fn env_from_with(mut self, source: &impl Source, optional: bool) -> Self {
        let (field, name) = field_for(source, "configMapRef", "secretRef");
        let reference = json!({field: {"name": name, "optional": optional}});
        push(&mut self.first_container()["envFrom"], reference);
        self
    }

    fn template(&mut self) -> &mut Value {
        self.json.pointer_mut(self.kind.template()).unwrap()
    }

    fn first_container(&mut self) -> &mut Value {
        &mut self.template()["spec"]["containers"][0]
    }
}

fn field_for<'a>(
    source: &'a impl Source,
    config_map: &'a str,
    secret: &'a str,
) -> (&'a str, &'a str) {
    match source.kind_and_name() {
        (SECRET, name) => (secret, name),
        (_, name) => (config_map, name),
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
