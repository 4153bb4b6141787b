//! The controller's rights: those that it is documented to need, and no more.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Namespace, eventually};

const RBAC: &str = "rbac.authorization.k8s.io";

/// API group, resources, verbs.
type Rule = (&'static str, &'static str, &'static str);

const AT_HOME: &[Rule] = &[
    ("", "secrets", "get list watch create delete"),
    ("", "configmaps", "create patch"),
    ("coordination.k8s.io", "leases", "get create update"),
];

const WORKLOAD: &str = "get list watch patch";
const AMONG_USERS: &[Rule] = &[
    ("", "configmaps secrets", "get list watch"),
    ("", "pods namespaces", "list watch"),
    ("", "pods/eviction", "create"),
    ("", "replicationcontrollers", "get"),
    ("apps", "replicasets", "get"),
    ("apps", "deployments statefulsets daemonsets", WORKLOAD),
    ("batch", "jobs cronjobs", WORKLOAD),
    ("batch", "jobs", "create delete"),
    ("events.k8s.io", "events", "create"),
    ("kueue.x-k8s.io", "workloads", "list"),
    ("argoproj.io", "rollouts", WORKLOAD),
    ("apps.openshift.io", "deploymentconfigs", WORKLOAD),
    (
        "secrets-store.csi.x-k8s.io",
        "secretproviderclasses secretproviderclasspodstatuses",
        "list watch",
    ),
];

/// Triples of API group, resource and verb.
#[derive(Clone, Default)]
pub struct Rights {
    all: BTreeSet<[&'static str; 3]>,
    withheld: BTreeSet<[&'static str; 3]>,
}

impl Rights {
    pub fn at_home() -> Self {
        Self::of(AT_HOME)
    }

    pub fn among_users() -> Self {
        Self::of(AMONG_USERS)
    }

    /// What only a ClusterRole can give. With these, a controller that keeps to one namespace still
    /// makes the requests of a cluster-wide one.
    pub fn cluster_scoped() -> Self {
        let mutators = "mutatingwebhookconfigurations mutatingadmissionpolicies";
        Self::of(&[("admissionregistration.k8s.io", mutators, "list watch")])
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.all.extend(other.all.difference(&other.withheld));
        self
    }

    fn of(rules: &[Rule]) -> Self {
        let mut rights = Self::default();
        rules.iter().for_each(|rule| rights.add(*rule));
        rights
    }

    pub fn add_workload(&mut self, kind: super::Kind) {
        self.add((kind.group(), kind.plural, WORKLOAD));
    }

    pub fn add(&mut self, (group, resources, verbs): Rule) {
        for resource in resources.split(' ') {
            let triples = verbs.split(' ').map(|verb| [group, resource, verb]);
            self.all.extend(triples);
        }
    }

    /// `verbs` is separated by spaces.
    pub fn remove(&mut self, verbs: &str, resource: &str) {
        let removed = |verb: &str| verbs.split(' ').any(|it| it == verb);
        let matching = self
            .all
            .iter()
            .filter(|it| it[1] == resource && removed(it[2]));
        self.withheld.extend(matching);
    }

    pub fn restore(&mut self) {
        self.withheld.clear();
    }

    /// Gives exactly these rights to the service accounts of `home`, in `scope` or else everywhere,
    /// and returns once they are in force.
    #[track_caller]
    pub fn grant(&self, home: &Namespace, scope: Option<&Namespace>) {
        let (kind, root) = match scope {
            Some(ns) => ("Role", format!("namespaces/{}/role", ns.name())),
            None => ("ClusterRole", "clusterrole".to_owned()),
        };
        let name = home.name();
        let group = format!("system:serviceaccounts:{name}");
        // A made-up right that only this version of the role holds shows when it is in force.
        let version = format!("version-{}", super::namespace::unique());
        let granted = self.all.difference(&self.withheld);
        let rules = granted.copied().chain([["", &version, "get"]]);
        let rule =
            |it: [&str; 3]| json!({"apiGroups": [it[0]], "resources": [it[1]], "verbs": [it[2]]});
        let metadata = json!({"name": name});
        let role = json!({"metadata": metadata, "rules": rules.map(rule).collect::<Value>()});
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": group}],
        });
        let (api, root) = (home.api(), format!("/apis/{RBAC}/v1/{root}"));
        api.put(&format!("{root}s/{name}"), &role).ok();
        api.put(&format!("{root}bindings/{name}"), &binding).ok();

        let namespace = scope.map(Namespace::name);
        let attributes = json!({"namespace": namespace, "resource": version, "verb": "get"});
        let review = json!({"spec": {"groups": [group], "resourceAttributes": attributes}});
        eventually("the rights to be in force", || {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            api.post(path, &review).ok()["status"]["allowed"] == true
        });
    }
}
