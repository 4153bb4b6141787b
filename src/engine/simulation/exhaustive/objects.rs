//! The objects of the world as JSON, and what the product's decoders make of them.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::bound::{API, Means, READS, SOURCES, WORKLOADS};
use crate::accessor::RevisionKind;
use crate::engine::Object;
use crate::engine::simulation::kinds::template_pointer;
use crate::fingerprint::{Digest, Fingerprinter, SourceKind};
use crate::index::PinObject;

/// One version of an object.
pub struct StoredObject {
    pub json: Value,
    pub decoded: Object,
    digest: Digest,
}

impl fmt::Debug for StoredObject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.digest.fmt(f)
    }
}

impl StoredObject {
    pub fn new(reader: &Fingerprinter, means: Means, json: Value) -> Rc<Self> {
        let text = json.to_string().into_bytes();
        let kind = |name| reader.kinds.find(name).unwrap();
        let decoded = match json["kind"].as_str().unwrap() {
            "ConfigMap" if json["immutable"] == true => {
                let snapshot = reader.snapshot(SourceKind::ConfigMap, &text).unwrap();
                Object::Pinning(PinObject::Snapshot(snapshot))
            }
            "ConfigMap" => {
                let (id, source) = reader.source(SourceKind::ConfigMap, &text).unwrap();
                Object::Source(id, source)
            }
            "ReplicaSet" => {
                let revision = reader.revision(RevisionKind::ReplicaSet, &text).unwrap();
                Object::Pinning(PinObject::Revision(Arc::new(revision)))
            }
            "Pod" => {
                let pod = reader.operated_pod(kind(means.kind()), &text).unwrap();
                Object::Pod(Box::new(pod))
            }
            name => Object::Workload(Box::new(reader.workload(kind(name), &text).unwrap())),
        };
        Rc::new(Self {
            digest: Digest::of([&text]),
            json,
            decoded,
        })
    }

    pub fn name(&self) -> &str {
        self.json["metadata"]["name"].as_str().unwrap()
    }
}

fn object(kind: &str, name: &str) -> Value {
    json!({"kind": kind, "metadata": {"namespace": "shop", "name": name, "uid": name}})
}

fn dependent(kind: &str, name: &str, owner: &Value, created: i64) -> Value {
    let mut json = object(kind, name);
    json["metadata"]["creationTimestamp"] = json!(Timestamp::from_second(created).unwrap());
    json["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    }]);
    json
}

fn pod_spec(workload: usize) -> Value {
    let variable = |source: &usize| {
        let name = SOURCES[*source];
        json!({"name": name, "valueFrom": {"configMapKeyRef": {"name": name, "key": "read"}}})
    };
    let env = Vec::from_iter(READS[workload].iter().map(variable));
    json!({"containers": [{"name": "app", "image": "first", "env": env}]})
}

pub fn source(source: usize, value: &str) -> Value {
    let mut json = object("ConfigMap", SOURCES[source]);
    json["data"]["read"] = value.into();
    json
}

pub fn workload(workload: usize, means: Means) -> Value {
    let (name, kind) = (WORKLOADS[workload], means.kind());
    let mut json = object(kind, name);
    json["metadata"]["generation"] = 1.into();
    let annotations = &mut json["metadata"]["annotations"];
    annotations["reloader.stakater.com/auto"] = "true".into();
    if workload == API {
        annotations["reroll/after"] = format!("{}/db", kind.to_lowercase()).into();
    }
    if means == Means::Field {
        annotations["reloader.stakater.com/rollout-strategy"] = "restart".into();
    }
    json["apiVersion"] = match means {
        Means::Request => "postgresql.cnpg.io/v1",
        Means::Field => "argoproj.io/v1alpha1",
        Means::Recreate | Means::Trigger => "batch/v1",
        _ => "apps/v1",
    }
    .into();
    json["spec"] = match means {
        Means::Request => return json,
        Means::Trigger => json!({"jobTemplate": {"spec": {"template": {}}}}),
        _ => json!({"selector": {"matchLabels": {"app": name}}, "template": {}}),
    };
    let pointer = template_pointer(&json);
    let template = json.pointer_mut(pointer).unwrap();
    template["spec"] = pod_spec(workload);
    if means.is_pinned() {
        template["metadata"]["labels"]["reroll/pin"] = "all".into();
    }
    json
}

/// An operator's pod, which is not ready yet.
pub fn pod(workload: usize, owner: &Value, name: &str, created: i64) -> Value {
    let mut json = dependent("Pod", name, owner, created);
    json["metadata"]["labels"] =
        json!({"cnpg.io/cluster": WORKLOADS[workload], "cnpg.io/podRole": "instance"});
    json["spec"] = pod_spec(workload);
    json
}

pub fn run(cronjob: &Value, name: &str, content: Digest, created: i64) -> Value {
    let mut json = dependent("Job", name, cronjob, created);
    json["metadata"]["annotations"]["reroll/content"] = json!(content);
    json
}

/// The ReplicaSet of a Deployment's present template.
pub fn revision(deployment: &Value, hash: &str, created: i64) -> Value {
    let mut json = dependent("ReplicaSet", hash, deployment, created);
    json["spec"]["template"] = deployment["spec"]["template"].clone();
    json["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = hash.into();
    json
}

pub fn snapshot(source: usize, hash: &str, value: &str) -> Value {
    let mut json = object("ConfigMap", &format!("{}.{hash}", SOURCES[source]));
    json["metadata"]["annotations"]["reroll/source"] = SOURCES[source].into();
    json["immutable"] = true.into();
    json["data"]["read"] = value.into();
    json
}
