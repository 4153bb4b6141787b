//! The rights that a controller needs under its settings. Pure.
//!
//! The chart's `_rules.tpl` grants them, and a few more that the controller can do without;
//! `tests/integration/cli/doctor/rights.rs` compares the two.

use std::collections::{BTreeMap, BTreeSet};

use crate::accessor::{Kinds, Restart, group_of};
use crate::controller::{KEY_SECRET, SETTINGS_CONFIGMAP};
use crate::fingerprint::SourceKind;
use crate::index::{PinResource, Resource, Watch};
use crate::settings::Settings;
use crate::watch::Query;

/// What a right is on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Protected {
    pub group: String,
    /// A plural, with its subresource after a slash.
    pub resource: String,
    /// Empty for any object.
    pub name: String,
}

/// For each verb on each thing, the namespaces in which it is needed. The empty one stands for all.
#[derive(Default)]
pub(super) struct Needs(pub BTreeMap<(Protected, &'static str), BTreeSet<String>>);

/// What the needs depend on besides the settings.
pub(super) struct Circumstances<'a> {
    pub home: &'a str,
    pub lease: Option<&'a (String, String)>,
    /// The watches whose resource the cluster serves.
    pub watches: &'a [Watch],
    /// The group and plural of each served kind that may own the pods of a custom workload.
    pub owners: &'a [(String, String)],
    /// The namespaces in which some workload is restarted by eviction.
    pub evictions: BTreeSet<&'a str>,
}

impl Needs {
    pub fn of(settings: &Settings, kinds: &Kinds, circumstances: &Circumstances) -> Self {
        let mut needs = Self::default();
        let writes = settings.webhook_url.is_none();
        let mut watched = BTreeSet::new();
        for Watch {
            resource,
            namespace,
        } in circumstances.watches
        {
            let namespace = namespace.as_deref().unwrap_or_default();
            watched.extend(resource.is_namespaced().then_some(namespace));
            needs.add_for_watch(resource, namespace, writes);
        }
        for namespace in watched {
            needs.add(namespace, "", "pods", "", &["list", "watch"]);
            for (group, plural) in circumstances.owners {
                needs.add(namespace, group, plural, "", &["get"]);
            }
            if writes {
                needs.add(namespace, "events.k8s.io", "events", "", &["create"]);
            }
        }
        for namespace in circumstances.evictions.iter().filter(|_| writes) {
            needs.add(namespace, "", "pods/eviction", "", &["create"]);
        }

        let home = circumstances.home;
        needs.add(home, "", "secrets", KEY_SECRET, &["get", "list", "watch"]);
        needs.add(home, "", "secrets", "", &["create"]);
        needs.add(home, "", "configmaps", "", &["create"]);
        needs.add(home, "", "configmaps", SETTINGS_CONFIGMAP, &["patch"]);
        if kinds.is_enabled(&kinds.job) {
            needs.add(home, "", "secrets", "", &["get", "list", "delete"]);
        }
        if let Some((namespace, name)) = circumstances.lease {
            needs.add(namespace, "coordination.k8s.io", "leases", "", &["create"]);
            needs.add(
                namespace,
                "coordination.k8s.io",
                "leases",
                name,
                &["get", "update"],
            );
        }
        needs
    }

    fn add_for_watch(&mut self, resource: &Resource, namespace: &str, writes: bool) {
        let group = match resource {
            Resource::Workload(kind) => kind.group(),
            Resource::CustomSource(kind, _) => &kind.entry.group,
            other => group_of(Query::api_version(other)),
        };
        let mut add = |verbs| self.add(namespace, group, resource.plural(), "", verbs);
        add(&["list", "watch"]);
        match resource {
            Resource::Source(SourceKind::ConfigMap | SourceKind::Secret)
            | Resource::CustomSource(..) => add(&["get"]),
            Resource::Workload(kind) => {
                add(if writes { &["get", "patch"] } else { &["get"] });
                if kind.restart != Restart::Patch {
                    self.add(namespace, "batch", "jobs", "", &["get", "list", "watch"]);
                }
                if kind.restart != Restart::Patch && writes {
                    self.add(namespace, "batch", "jobs", "", &["create", "delete"]);
                }
            }
            Resource::Pods(kind)
                if writes
                    && kind
                        .restart_annotation()
                        .is_some_and(|it| it.map().is_none()) =>
            {
                add(&["patch"])
            }
            Resource::Pinning(PinResource::Snapshots(_)) if writes => add(&["create"]),
            _ => {}
        }
    }

    fn add(
        &mut self,
        namespace: &str,
        group: &str,
        resource: &str,
        name: &str,
        verbs: &[&'static str],
    ) {
        let protected = Protected {
            group: group.into(),
            resource: resource.into(),
            name: name.into(),
        };
        for verb in verbs {
            self.0
                .entry((protected.clone(), verb))
                .or_default()
                .insert(namespace.into());
        }
    }
}
