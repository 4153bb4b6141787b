//! Reads and writes the Lease. Every update carries the resourceVersion that it is based on.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use super::rules::{Claim, LeaseView};
use crate::api::{Api, ApiError, Objects};
use crate::clock;
use crate::controller::PROCESS_ANNOTATION;
use crate::settings::Settings;

/// The holder is the pod's name, for people to read. An annotation tells apart two processes of one name.
pub struct LeaseLock {
    leases: Objects<Lease>,
    name: String,
    holder: String,
    process: String,
    duration: Duration,
}

impl LeaseLock {
    pub fn new(api: &Api, settings: &Settings, own_namespace: &str) -> Self {
        let namespace = settings.leader_election_namespace.as_deref();
        let process = format!("{:016x}", fastrand::u64(..));
        let pod = settings.pod_name.clone();
        Self {
            leases: api.objects(namespace.unwrap_or(own_namespace)),
            name: settings.leader_election_id.clone(),
            holder: pod.unwrap_or_else(|| format!("reroll-{process}")),
            process,
            duration: settings.leader_election_lease_duration,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub async fn read(&self) -> Result<Option<Lease>, ApiError> {
        self.leases.get(&self.name).await
    }

    pub fn seen(&self, lease: Option<&Lease>) -> LeaseView {
        let Some(lease) = lease else {
            return LeaseView::Absent;
        };
        let spec = lease.spec.clone().unwrap_or_default();
        let Some(holder) = spec.holder_identity.filter(|holder| !holder.is_empty()) else {
            return LeaseView::Released;
        };
        let process = lease.annotations().get(PROCESS_ANNOTATION);
        let seconds = spec
            .lease_duration_seconds
            .and_then(|it| it.try_into().ok());
        LeaseView::Held(Claim {
            ours: holder == self.holder && process == Some(&self.process),
            holder,
            renewed: spec.renew_time.map(|time| time.0),
            duration: seconds.map_or(self.duration, Duration::from_secs),
        })
    }

    fn is_ours(&self, lease: &Lease) -> bool {
        matches!(self.seen(Some(lease)), LeaseView::Held(claim) if claim.ours)
    }

    /// Takes or renews the Lease, unless it has changed since it read `current`.
    pub async fn claim(&self, current: Option<Lease>) -> Result<Lease, ApiError> {
        let (now, exists) = (clock::now(), current.is_some());
        let mut lease = current.unwrap_or_default();
        let is_renewal = self.is_ours(&lease);
        lease.metadata.name = Some(self.name.clone());
        let annotations = lease.annotations_mut();
        annotations.insert(PROCESS_ANNOTATION.into(), self.process.clone());
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(self.holder.clone());
        // Rounded up: rivals may wait longer than we count on, never shorter.
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        spec.renew_time = Some(now.into());
        if !is_renewal {
            let transitions = spec.lease_transitions.and_then(|it| it.checked_add(1));
            spec.lease_transitions = Some(transitions.unwrap_or(0));
            spec.acquire_time = Some(now.into());
        }
        if exists {
            self.leases.replace(&self.name, &lease).await
        } else {
            self.leases.create(&lease).await
        }
    }

    /// Lets a standby take over without waiting for the Lease to expire.
    pub async fn release(&self) -> Result<(), ApiError> {
        while let Some(mut lease) = self.read().await?.filter(|lease| self.is_ours(lease)) {
            lease.spec.get_or_insert_default().holder_identity = Some(String::new());
            match self.leases.replace(&self.name, &lease).await {
                // The renewal that was on its way when we stopped has arrived in between.
                Err(error) if error.is_conflict() => {}
                released => return released.map(drop),
            }
        }
        Ok(())
    }
}
