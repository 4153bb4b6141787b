//! What differs between kinds of workload, as data: where the pod template is, how to restart it
//! and how to read its progress.

mod argo;
mod custom_source;
pub mod json;
mod served;
mod status;

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

pub use custom_source::{CustomSourceKind, Scope};
pub(crate) use served::{GroupVersion, Served, group_of};
pub use status::{Concurrency, Progress, Status};

use crate::api::escape;
use crate::settings::{CustomWorkload, Detect, RestartAnnotation, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// Change the object in place.
    Patch,
    /// Delete it and create it again.
    Recreate,
    /// Start a Job from its template.
    Trigger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Every cluster serves it.
    BuiltIn,
    /// Switched on by a setting; its API may come and go.
    Extension,
    /// Used if the cluster turns out to serve it.
    Detected,
    /// Listed under `customWorkloads`, or in a preset.
    Custom,
}

/// The objects in which a kind keeps its earlier pod templates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RevisionKind {
    ReplicaSet,
    ControllerRevision,
}

impl RevisionKind {
    pub(crate) const ALL: [Self; 2] = [Self::ReplicaSet, Self::ControllerRevision];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ReplicaSet => "ReplicaSet",
            Self::ControllerRevision => "ControllerRevision",
        }
    }

    pub(crate) fn plural(self) -> &'static str {
        match self {
            Self::ReplicaSet => "replicasets",
            Self::ControllerRevision => "controllerrevisions",
        }
    }
}

pub struct Accessor {
    /// The object's `kind`.
    pub name: String,
    pub singular: String,
    /// As configured, which for a custom kind may be no more than `group/`.
    pub api_version: String,
    pub(crate) version: GroupVersion,
    /// A JSON pointer; empty for a kind that is described by its pods.
    pub pod_template: String,
    pub restart: Restart,
    /// A JSON pointer to a time which, when set, restarts the pods and leaves the template alone.
    pub restart_field: Option<&'static str>,
    /// Its `workloadRef` may name a Deployment, whose pod template it then uses.
    pub(crate) may_borrow_template: bool,
    /// Honours Reloader's `pause-period`.
    pub pausable: bool,
    /// A change to its annotations raises its generation, and so makes work for its controller.
    pub(crate) annotations_raise_generation: bool,
    /// Only a kind that has them can be pinned.
    pub(crate) revisions: Option<RevisionKind>,
    pub origin: Origin,
    /// For a custom kind, discovery may have to supply it.
    pub plural: OnceLock<String>,
    short_name: Option<&'static str>,
    /// What describes a custom kind.
    pub(crate) entry: Option<CustomWorkload>,
    read_status: fn(&Accessor, &Value) -> Status,
}

impl Accessor {
    fn new(api_version: &str, name: &str, read_status: fn(&Self, &Value) -> Status) -> Self {
        let singular = name.to_ascii_lowercase();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            version: GroupVersion::new(group, version),
            name: name.into(),
            plural: format!("{singular}s").into(),
            singular,
            api_version: api_version.into(),
            pod_template: "/spec/template".into(),
            restart: Restart::Patch,
            restart_field: None,
            may_borrow_template: false,
            pausable: false,
            annotations_raise_generation: false,
            revisions: None,
            origin: Origin::BuiltIn,
            short_name: None,
            entry: None,
            read_status,
        }
    }

    fn custom(entry: &CustomWorkload) -> Self {
        let api_version = format!("{}/{}", entry.group, entry.version);
        Self {
            pod_template: entry.pod_template.clone(),
            origin: Origin::Custom,
            plural: entry
                .plural
                .clone()
                .map_or_else(OnceLock::new, OnceLock::from),
            entry: Some(entry.clone()),
            ..Self::new(&api_version, &entry.kind, status::custom)
        }
    }

    pub fn status(&self, object: &Value) -> Status {
        (self.read_status)(self, object)
    }

    pub fn is_custom(&self) -> bool {
        self.origin == Origin::Custom
    }

    pub fn group(&self) -> &str {
        &self.version.group
    }

    /// How its operator is asked for a restart, if the kind is described by its pods.
    pub(crate) fn restart_annotation(&self) -> Option<&RestartAnnotation> {
        self.entry.as_ref()?.restart_annotation.as_ref()
    }

    pub(crate) fn is_described_by_pods(&self) -> bool {
        self.restart_annotation().is_some()
    }

    /// Null if the object, or its kind, has none.
    pub(crate) fn template_in<'a>(&self, object: &'a Value) -> &'a Value {
        let template = object.pointer(&self.pod_template);
        template
            .filter(|_| !self.is_described_by_pods())
            .unwrap_or(&Value::Null)
    }

    /// Whether a manifest with this `apiVersion` and `kind` is one of this kind.
    pub(crate) fn is_in(&self, api_version: &str, kind: &str) -> bool {
        let wanted = self.version.wanted.as_deref();
        self.name == kind
            && group_of(api_version) == self.group()
            && wanted.is_none_or(|wanted| wanted == api_version)
    }

    /// The plural, or the singular until discovery has found it.
    pub fn resource(&self) -> &str {
        self.plural.get().unwrap_or(&self.singular)
    }

    /// The path that lists this kind in one namespace, or in all.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        collection(&self.version.api_version(), self.resource(), namespace)
    }

    /// Takes kubectl's spellings: `deploy`, `Deployment`, `deployments`, `deployments.apps`.
    fn is_called(&self, word: &str) -> bool {
        let word = word.to_ascii_lowercase();
        let (name, group) = word.split_once('.').unwrap_or((&word, self.group()));
        // As for kubectl, the version may stand before the group.
        let api_version = self.version.api_version();
        let versioned = api_version
            .split_once('/')
            .map(|(group, version)| format!("{version}.{group}"));
        (group == self.group() || Some(group) == versioned.as_deref())
            && (name == self.singular || name == self.resource() || Some(name) == self.short_name)
    }
}

/// The path of an API version, which is also where discovery lists its resources.
pub fn api_root(api_version: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{root}/{api_version}")
}

/// The path of a resource's objects in one namespace, or in all.
pub fn collection(api_version: &str, plural: &str, namespace: Option<&str>) -> String {
    let root = api_root(api_version);
    match namespace {
        Some(namespace) => format!("{root}/namespaces/{}/{plural}", escape(namespace)),
        None => format!("{root}/{plural}"),
    }
}

/// A handle on an [`Accessor`], which also serves as the kind's identity.
#[derive(Clone)]
pub struct Kind(Arc<Accessor>);

impl Deref for Kind {
    type Target = Accessor;

    fn deref(&self) -> &Accessor {
        &self.0
    }
}

impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Ordering::Equal;
        }
        (&self.name, &self.api_version).cmp(&(&other.name, &other.api_version))
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Kind {}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The kinds that the settings switch on.
#[derive(Clone)]
#[cfg_attr(test, derive(Debug))]
pub struct Kinds {
    enabled: Vec<Kind>,
    /// Known even when switched off: a Rollout may borrow its template.
    pub deployment: Kind,
    /// Known even when switched off: a CronJob's runs are Jobs.
    pub job: Kind,
    pub cronjob: Kind,
    custom_sources: Vec<Arc<CustomSourceKind>>,
}

impl Kinds {
    pub fn new(settings: &Settings) -> Self {
        let kind = |accessor| Kind(Arc::new(accessor));
        let deployment = kind(Accessor {
            short_name: Some("deploy"),
            revisions: Some(RevisionKind::ReplicaSet),
            pausable: true,
            annotations_raise_generation: true,
            ..Accessor::new("apps/v1", "Deployment", status::deployment)
        });
        let job = kind(Accessor {
            restart: Restart::Recreate,
            ..Accessor::new("batch/v1", "Job", status::job)
        });
        let cronjob = kind(Accessor {
            short_name: Some("cj"),
            pod_template: "/spec/jobTemplate/spec/template".into(),
            restart: Restart::Trigger,
            ..Accessor::new("batch/v1", "CronJob", status::cronjob)
        });
        let mut enabled = vec![
            deployment.clone(),
            kind(Accessor {
                short_name: Some("sts"),
                revisions: Some(RevisionKind::ControllerRevision),
                ..Accessor::new("apps/v1", "StatefulSet", status::stateful_set)
            }),
            kind(Accessor {
                short_name: Some("ds"),
                revisions: Some(RevisionKind::ControllerRevision),
                ..Accessor::new("apps/v1", "DaemonSet", status::daemon_set)
            }),
            job.clone(),
            cronjob.clone(),
        ];
        if settings.is_argo_rollouts {
            enabled.push(kind(Accessor {
                short_name: Some("ro"),
                revisions: Some(RevisionKind::ReplicaSet),
                restart_field: Some("/spec/restartAt"),
                may_borrow_template: true,
                origin: Origin::Extension,
                ..Accessor::new("argoproj.io/v1alpha1", "Rollout", argo::rollout)
            }));
        }
        if settings.is_openshift != Detect::No {
            let is_certain = settings.is_openshift == Detect::Yes;
            enabled.push(kind(Accessor {
                short_name: Some("dc"),
                origin: if is_certain {
                    Origin::Extension
                } else {
                    Origin::Detected
                },
                ..Accessor::new(
                    "apps.openshift.io/v1",
                    "DeploymentConfig",
                    status::deployment_config,
                )
            }));
        }
        let ignored = &settings.ignored_workload_types;
        enabled.retain(|kind| !ignored.iter().any(|plural| plural == kind.resource()));
        for custom in settings.custom_kinds().map(Accessor::custom) {
            // One object under two accessors would be restarted twice.
            enabled.retain(|kind| (&kind.name, kind.group()) != (&custom.name, custom.group()));
            enabled.push(kind(custom));
        }
        let custom_sources = settings.custom_sources.iter().map(CustomSourceKind::new);
        Self {
            custom_sources: custom_sources.map(Arc::new).collect(),
            enabled,
            deployment,
            job,
            cronjob,
        }
    }

    pub fn enabled(&self) -> &[Kind] {
        &self.enabled
    }

    pub fn is_enabled(&self, kind: &Kind) -> bool {
        self.enabled.contains(kind)
    }

    pub(crate) fn described_by_pods(&self) -> impl Iterator<Item = &Kind> {
        self.enabled.iter().filter(|it| it.is_described_by_pods())
    }

    pub(crate) fn custom_sources(&self) -> &[Arc<CustomSourceKind>] {
        &self.custom_sources
    }

    pub(crate) fn find_custom_source(&self, word: &str) -> Option<&Arc<CustomSourceKind>> {
        self.custom_sources.iter().find(|kind| kind.is_called(word))
    }

    /// The enabled kind that kubectl would take `word` for.
    pub fn find(&self, word: &str) -> Option<&Kind> {
        self.enabled.iter().find(|kind| kind.is_called(word))
    }
}
