//! The manifests of a round's sources, workloads and rights.

use serde_json::{Value, json};

use super::plan::{Content, Form, Kind, Reference, Workload};

/// Holds a workload's place in the plan. A recreated Job and a CronJob's runs carry it too.
pub const LIFE_LABEL: &str = "life";

/// Begins every value of a Secret, so that a leak can be searched for.
pub const SECRET_PREFIX: &str = "hush-hush-";

/// Group and plural of what a controller may touch.
pub const RESOURCES: [(&str, &str); 16] = [
    ("", "configmaps"),
    ("", "secrets"),
    ("apps", "deployments"),
    ("apps", "statefulsets"),
    ("batch", "jobs"),
    ("batch", "cronjobs"),
    ("apps", "daemonsets"),
    ("apps", "replicasets"),
    ("apps", "controllerrevisions"),
    ("example.com", "databases"),
    ("example.com", "profiles"),
    ("", "pods"),
    ("", "pods/eviction"),
    ("", "events"),
    ("events.k8s.io", "events"),
    ("coordination.k8s.io", "leases"),
];

impl Kind {
    pub const ALL: [Self; 4] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::Job,
        Self::CronJob,
    ];

    fn api_version(self) -> &'static str {
        match self {
            Self::Deployment | Self::StatefulSet => "apps/v1",
            Self::Job | Self::CronJob => "batch/v1",
        }
    }

    pub fn collection(self, namespace: &str) -> String {
        let plural = format!("{self:?}s").to_lowercase();
        let version = self.api_version();
        format!("/apis/{version}/namespaces/{namespace}/{plural}")
    }
}

pub fn is_secret(source: usize) -> bool {
    source % 3 == 2
}

pub fn source_name(source: usize) -> String {
    let kind = if is_secret(source) {
        "secret"
    } else {
        "config"
    };
    format!("{kind}-{source}")
}

pub fn source_collection(source: usize, namespace: &str) -> String {
    let (_, plural) = RESOURCES[usize::from(is_secret(source))];
    format!("/api/v1/namespaces/{namespace}/{plural}")
}

/// Serves to create and as a merge patch. `stamp` makes a write of unchanged content an event.
pub fn source(source: usize, [first, second]: Content, stamp: u64) -> Value {
    let (field, prefix) = if is_secret(source) {
        ("stringData", SECRET_PREFIX)
    } else {
        ("data", "value-")
    };
    json!({
        "metadata": {"name": source_name(source), "labels": {"stamp": stamp.to_string()}},
        field: {"first": format!("{prefix}{first}"), "second": format!("{prefix}{second}")},
    })
}

pub fn pod_spec(references: &[Reference]) -> Value {
    let (mut env, mut env_from, mut volumes, mut mounts) = (vec![], vec![], vec![], vec![]);
    for reference in references {
        let name = source_name(reference.source);
        let (stem, name_in_volume) = if is_secret(reference.source) {
            ("secret", "secretName")
        } else {
            ("configMap", "name")
        };
        match reference.form {
            Form::Volume => {
                volumes.push(json!({"name": name, stem: {name_in_volume: name}}));
                mounts.push(json!({"name": name, "mountPath": format!("/{name}")}));
            }
            Form::EnvFrom => env_from.push(json!({format!("{stem}Ref"): {"name": name}})),
            Form::FirstKeyOnly => env.push(json!({
                "name": format!("FROM_{}", reference.source),
                "valueFrom": {format!("{stem}KeyRef"): {"name": name, "key": "first"}},
            })),
        }
    }
    json!({
        "volumes": volumes,
        "containers": [{
            "name": "app", "image": "app", "env": env, "envFrom": env_from, "volumeMounts": mounts,
        }],
    })
}

pub fn workload(life: usize, workload: &Workload) -> Value {
    let labels = json!({LIFE_LABEL: life.to_string()});
    let mut template =
        json!({"metadata": {"labels": labels}, "spec": pod_spec(&workload.references)});
    if matches!(workload.kind, Kind::Job | Kind::CronJob) {
        template["spec"]["restartPolicy"] = "Never".into();
    }
    let selector = json!({"matchLabels": labels});
    let spec = match workload.kind {
        Kind::Deployment => json!({"selector": selector, "template": template}),
        Kind::StatefulSet => {
            json!({"selector": selector, "template": template, "serviceName": "app"})
        }
        Kind::Job => json!({"template": template}),
        Kind::CronJob => json!({
            "schedule": "@yearly",
            "jobTemplate": {"metadata": {"labels": labels}, "spec": {"template": template}},
        }),
    };
    json!({
        "apiVersion": workload.kind.api_version(),
        "kind": format!("{:?}", workload.kind),
        "metadata": {
            "name": workload.name,
            "labels": labels,
            "annotations": {"reloader.stakater.com/auto": "true"},
        },
        "spec": spec,
    })
}

/// A merge patch that changes the pod template. No controller sets a host name, so the observer
/// can tell a deploy from a restart.
pub fn deploy(kind: Kind, stamp: u64, strips_record: bool) -> Value {
    let spec = json!({"template": {"spec": {"hostname": format!("release-{stamp}")}}});
    let mut patch = match kind {
        Kind::CronJob => json!({"spec": {"jobTemplate": {"spec": spec}}}),
        _ => json!({"spec": spec}),
    };
    if strips_record {
        patch["metadata"] = json!({"annotations": {"reroll/state": null}});
    }
    patch
}

/// A merge patch for the status of a Deployment or StatefulSet whose one pod is new and ready.
pub fn rolled_out(generation: &Value) -> Value {
    json!({"status": {
        "observedGeneration": generation,
        "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
    }})
}

/// Full rights over `RESOURCES`, but only the verbs of `narrowed` for the plural that it names.
pub fn role(narrowed: Option<(&str, &[&str])>) -> Value {
    let rules = RESOURCES.map(|(group, plural)| {
        let verbs = match narrowed {
            Some((which, verbs)) if which == plural => verbs,
            _ => &["*"],
        };
        json!({"apiGroups": [group], "resources": [plural], "verbs": verbs})
    });
    json!({"metadata": {"name": "controller"}, "rules": rules})
}

pub fn role_binding(user: &str) -> Value {
    json!({
        "metadata": {"name": "controller"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "controller"},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}],
    })
}
