//! Reads and writes the Lease. Every update carries the resourceVersion that it is based on.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::rules::{Claim, LeaseView};
use crate::api::{self, Api, ApiError};
use crate::settings::Settings;

/// The holder is the pod's name, for people to read. This tells apart two processes of one name.
const PROCESS_ANNOTATION: &str = "reroll/process";

pub struct Lease {
    api: Api,
    collection: String,
    name: String,
    holder: String,
    process: String,
    duration: Duration,
}

impl Lease {
    pub fn new(api: Api, settings: &Settings, own_namespace: &str) -> Self {
        let namespace = settings.leader_election_namespace.as_deref();
        let namespace = api::escape(namespace.unwrap_or(own_namespace));
        let process = format!("{:016x}", fastrand::u64(..));
        let pod = settings.pod_name.clone();
        Self {
            api,
            collection: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            name: settings.leader_election_id.clone(),
            holder: pod.unwrap_or_else(|| format!("reroll-{process}")),
            process,
            duration: settings.leader_election_lease_duration,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub async fn read(&self) -> Result<Option<Value>, ApiError> {
        match self.api.get(&self.path()).await {
            Err(error) if error.is_not_found() => Ok(None),
            read => read.map(Some),
        }
    }

    pub fn seen(&self, lease: Option<&Value>) -> LeaseView {
        let Some(lease) = lease else {
            return LeaseView::Absent;
        };
        let spec = &lease["spec"];
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        if holder.is_empty() {
            return LeaseView::Released;
        }
        let process = &lease["metadata"]["annotations"][PROCESS_ANNOTATION];
        let seconds = spec["leaseDurationSeconds"].as_u64();
        LeaseView::Held(Claim {
            holder: holder.to_owned(),
            ours: holder == self.holder && *process == *self.process,
            renewed: spec["renewTime"].to_string(),
            duration: seconds.map_or(self.duration, Duration::from_secs),
        })
    }

    pub fn is_ours(&self, lease: &Value) -> bool {
        matches!(self.seen(Some(lease)), LeaseView::Held(claim) if claim.ours)
    }

    /// Takes or renews the Lease, unless it has changed since it read `current`.
    pub async fn claim(&self, current: Option<&Value>) -> Result<Value, ApiError> {
        let now = format!("{:.6}", Timestamp::now());
        let before = |field| current.and_then(|lease| lease["spec"].get(field));
        let transitions = before("leaseTransitions").and_then(Value::as_i64);
        let (acquired, transitions) = match current {
            Some(lease) if self.is_ours(lease) => (json!(before("acquireTime")), transitions),
            _ => (json!(now), transitions.map(|it| it.saturating_add(1))),
        };
        let claim = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self.name, "annotations": {PROCESS_ANNOTATION: self.process}},
            "spec": {
                "holderIdentity": self.holder,
                // Rounded up: rivals may wait longer than we count on, never shorter.
                "leaseDurationSeconds": self.duration.as_secs_f64().ceil() as i32,
                "acquireTime": acquired,
                "renewTime": now,
                "leaseTransitions": i32::try_from(transitions.unwrap_or(0)).unwrap_or(0),
            },
        });
        match current {
            Some(lease) => self.update(lease, &claim).await,
            None => self.api.create(&self.collection, &claim).await,
        }
    }

    /// Lets a standby take over without waiting for the Lease to expire.
    pub async fn release(&self) -> Result<(), ApiError> {
        let vacant = json!({"spec": {"holderIdentity": ""}});
        while let Some(lease) = self.read().await?.filter(|lease| self.is_ours(lease)) {
            match self.update(&lease, &vacant).await {
                // The renewal that was on its way when we stopped has arrived in between.
                Err(error) if error.is_conflict() => {}
                released => return released.map(drop),
            }
        }
        Ok(())
    }

    async fn update(&self, lease: &Value, change: &Value) -> Result<Value, ApiError> {
        let mut lease = lease.clone();
        json_patch::merge(&mut lease, change);
        self.api.replace(&self.path(), &lease).await
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, api::escape(&self.name))
    }
}
