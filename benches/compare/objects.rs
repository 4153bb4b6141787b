//! The Deployments, ConfigMaps and Secrets that the benchmark makes, as manifests.

use std::iter::repeat_with;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

const KEYS: usize = 4;
const VALUE_BYTES: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    ConfigMap,
    Secret,
}

impl Kind {
    /// Each kind in turn.
    pub fn alternating(turn: usize) -> Self {
        [Self::ConfigMap, Self::Secret][turn % 2]
    }

    /// New random content: lines of text in a ConfigMap, bytes in a Secret.
    fn value(self, bytes: usize) -> Value {
        match self {
            Self::ConfigMap => {
                let letters = repeat_with(fastrand::alphanumeric).zip(1..=bytes);
                let text = letters.map(|(letter, at)| if at % 64 == 0 { '\n' } else { letter });
                text.collect::<String>().into()
            }
            Self::Secret => {
                let mut content = vec![0; bytes];
                fastrand::fill(&mut content);
                STANDARD.encode(content).into()
            }
        }
    }
}

#[derive(Clone)]
pub struct Source {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Source {
    pub fn collection(&self) -> String {
        let plural = match self.kind {
            Kind::ConfigMap => "configmaps",
            Kind::Secret => "secrets",
        };
        format!("/api/v1/namespaces/{}/{plural}", self.namespace)
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }

    /// 8 KiB in four keys.
    pub fn manifest(&self) -> Value {
        let entry = |key| (format!("KEY_{key}"), self.kind.value(VALUE_BYTES));
        let data: Map<_, _> = (0..KEYS).map(entry).collect();
        json!({"metadata": {"name": self.name}, "data": data})
    }

    /// A Secret of the given type and size, in one key.
    pub fn blob(&self, secret_type: &str, bytes: usize) -> Value {
        let data = json!({"blob": self.kind.value(bytes)});
        json!({"metadata": {"name": self.name}, "type": secret_type, "data": data})
    }

    /// A merge patch that gives one key new content of the same size.
    pub fn edit(&self) -> Value {
        json!({"data": {"KEY_0": self.kind.value(VALUE_BYTES)}})
    }
}

#[derive(Clone)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    /// The ConfigMap that it mounts.
    pub config: String,
    /// Whether it also takes its environment from a Secret of its own name.
    pub has_secret: bool,
    pub opted_in: bool,
}

impl Workload {
    /// Its only source is the ConfigMap that the sharers of its namespace have in common.
    pub fn sharer(namespace: String, name: String) -> Self {
        Self {
            config: "shared".into(),
            has_secret: false,
            ..Self::app(namespace, name)
        }
    }

    /// A Deployment with a ConfigMap and a Secret of its own.
    pub fn app(namespace: String, name: String) -> Self {
        Self {
            namespace,
            config: name.clone(),
            name,
            has_secret: true,
            opted_in: true,
        }
    }

    pub fn collection(&self) -> String {
        format!("/apis/apps/v1/namespaces/{}/deployments", self.namespace)
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }

    pub fn source(&self, kind: Kind) -> Source {
        let name = match kind {
            Kind::ConfigMap => &self.config,
            Kind::Secret => &self.name,
        };
        Source {
            kind,
            namespace: self.namespace.clone(),
            name: name.clone(),
        }
    }

    /// Opts in to every controller at once, so that all of them see the same objects.
    pub fn manifest(&self) -> Value {
        let annotations = self.opted_in.then(|| {
            json!({
                "reloader.stakater.com/auto": "true",
                "wave.pusher.com/update-on-config-change": "true",
            })
        });
        let secret = json!([{"secretRef": {"name": self.name}}]);
        let labels = json!({"app": self.name});
        json!({
            "metadata": {"name": self.name, "labels": labels, "annotations": annotations},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels},
                    "spec": {
                        "containers": [{
                            "name": "app",
                            "image": "example.invalid/app:1",
                            "envFrom": self.has_secret.then_some(secret),
                            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
                        }],
                        "volumes": [{"name": "config", "configMap": {"name": self.config}}],
                    },
                },
            },
        })
    }
}

/// The least that restarts a Deployment: a merge patch with a new annotation on its template.
pub fn restart_patch() -> Value {
    let annotations = json!({"benchmark/restart": format!("{:032x}", fastrand::u128(..))});
    json!({"spec": {"template": {"metadata": {"annotations": annotations}}}})
}

/// What the Deployment controller would write once the one pod of `generation` is ready.
pub fn rolled_out_patch(generation: i64) -> Value {
    json!({"status": {
        "observedGeneration": generation,
        "replicas": 1,
        "updatedReplicas": 1,
        "readyReplicas": 1,
        "availableReplicas": 1,
    }})
}
