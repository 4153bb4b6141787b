//! Kinds of namespaced objects, and their paths.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");
pub const SECRET: Kind = Kind::new("v1", "Secret", "secrets");
pub const POD: Kind = Kind::new("v1", "Pod", "pods");
pub const SERVICE_ACCOUNT: Kind = Kind::new("v1", "ServiceAccount", "serviceaccounts");
pub const QUOTA: Kind = Kind::new("v1", "ResourceQuota", "resourcequotas");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet", "replicasets");
pub const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet", "statefulsets");
pub const DAEMON_SET: Kind = Kind::new("apps/v1", "DaemonSet", "daemonsets");
pub const JOB: Kind = Kind::new("batch/v1", "Job", "jobs");
pub const CRON_JOB: Kind = Kind::new("batch/v1", "CronJob", "cronjobs");
pub const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");
pub const EVENT: Kind = Kind::new("events.k8s.io/v1", "Event", "events");

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self {
            api_version,
            name,
            plural,
        }
    }

    pub fn group(self) -> &'static str {
        let split = self.api_version.split_once('/');
        split.map_or("", |(group, _)| group)
    }

    pub fn collection(self, namespace: &str) -> String {
        let root = if self.group() == "" { "api" } else { "apis" };
        let (version, plural) = (self.api_version, self.plural);
        format!("/{root}/{version}/namespaces/{namespace}/{plural}")
    }

    /// Where the pod template is, as a JSON pointer.
    pub fn template(self) -> &'static str {
        match self {
            CRON_JOB => "/spec/jobTemplate/spec/template",
            _ => "/spec/template",
        }
    }
}
