//! Takes in the pods of the kinds that have no template, and describes their workloads by them.

use std::sync::Arc;

use jiff::Timestamp;

use crate::accessor::Kind;
use crate::engine::state::{Arrival, Evidence};
use crate::engine::{Effect, Engine, Notice, OwnerTrace};
use crate::fingerprint::{OperatedPod, Workload, WorkloadId};
use crate::index::{PodGroup, Resource, Stamp, Traced, Watch};
use crate::pace::Until;

const CANNOT_LIST: &str = "reroll may not list and watch pods";

impl Engine {
    pub(in crate::engine) fn on_pod(
        &mut self,
        pod: OperatedPod,
        exists: bool,
        evidence: Evidence,
        now: Timestamp,
    ) {
        let stamp = Stamp {
            arrival: self.cluster.arrival,
            version: pod.version,
        };
        let arrival = Arrival {
            evidence,
            stamp,
            now,
        };
        let counts = exists && !pod.is_finished && !pod.workload.name.is_empty();
        let joined = counts.then(|| pod.workload.clone());
        let left = self.cluster.pods.remove(&pod, joined.as_ref(), now);
        if let Some(id) = &joined {
            // A pod that turns up ready has not just been created, but has just got its labels.
            let creation = arrival
                .event()
                .filter(|_| !pod.is_serving && left.is_empty());
            self.cluster
                .pods
                .entry(id)
                .insert(pod, stamp.arrival, creation, now);
        }
        for id in left.iter().chain(&joined) {
            self.describe_by_pods(id, arrival);
        }
    }

    pub(in crate::engine) fn on_traced(
        &mut self,
        trace: &OwnerTrace,
        traced: Traced,
        now: Timestamp,
    ) {
        let (id, failure) = (&trace.workload, traced.as_ref().err().cloned());
        let group = self.cluster.pods.existing(id);
        if group.is_some_and(|it| it.learn(&trace.workload_uid, &trace.owner.uid, traced)) {
            let notice = failure.map(Notice::CannotSeePods);
            self.update(id, |state| state.told.notices.extend(notice));
            self.describe_anew(id, now);
        }
    }

    /// For a list of pods that has ended or been refused.
    pub(super) fn describe_all(&mut self, kind: &Kind, watch: &Watch, now: Timestamp) {
        let tracked = self.fleet.workloads.keys();
        let covered = tracked.filter(|id| id.kind == *kind && watch.covers(&id.namespace));
        for id in covered.cloned().collect::<Vec<_>>() {
            self.describe_anew(&id, now);
            self.report_refused_pods(&id);
        }
    }

    /// Whatever has changed since the workload and its pods last did, the pods have not seen.
    fn describe_anew(&mut self, id: &WorkloadId, now: Timestamp) {
        let pods = self.cluster.pods.of(id).into_iter().flat_map(PodGroup::own);
        let own = self.fleet.workloads.get(id).map(|it| it.workload.version);
        let version = pods
            .map(|pod| pod.version)
            .chain(own)
            .max()
            .unwrap_or_default();
        let (evidence, arrival) = (Evidence::Watched, self.cluster.arrival);
        let stamp = Stamp { arrival, version };
        self.describe_by_pods(
            id,
            Arrival {
                evidence,
                stamp,
                now,
            },
        );
    }

    pub(super) fn report_refused_pods(&mut self, id: &WorkloadId) {
        let pods = Resource::Pods(id.kind.clone());
        if id.kind.is_described_by_pods()
            && self.cluster.watches().covering(pods, &id.namespace).refused
        {
            self.update(id, |state| {
                state.notify(Notice::CannotSeePods(CANNOT_LIST.into()))
            });
        }
    }

    /// A new view of the workload says nothing of its pods, so what we know of them stands.
    pub(super) fn keep_description(&self, mut workload: Workload) -> Workload {
        if workload.id.kind.is_described_by_pods() && workload.is_opted_in() {
            let known = self
                .fleet
                .workloads
                .get(&workload.id)
                .map(|it| &it.workload);
            let known = known.filter(|it| it.uid == workload.uid && it.has_template());
            workload.status.has_unready_pod = known.is_none_or(|it| it.status.has_unready_pod);
            if let Some(known) = known {
                workload.template = known.template.clone();
                workload.status.replicas = known.status.replicas;
            }
        }
        workload
    }

    pub(super) fn describe_by_pods(&mut self, id: &WorkloadId, arrival: Arrival) {
        let is_described = |it: &Workload| it.id.kind.is_described_by_pods() && it.is_opted_in();
        let tracked = self.fleet.workloads.get(id).map(|it| it.workload.clone());
        let Some(workload) = tracked.filter(|it| is_described(it)) else {
            return;
        };
        let group = self.cluster.pods.existing(id);
        for owner in group
            .map(|it| it.take_untraced(&workload))
            .unwrap_or_default()
        {
            self.effects.push(Effect::Trace(Arc::new(OwnerTrace {
                workload: id.clone(),
                workload_uid: workload.uid.clone(),
                owner,
            })));
        }
        self.queue.mark(id);
        if self.cluster.sees_pods_of(id)
            && let Some(mut state) = self.fleet.workloads.remove(id)
        {
            let (mut view, none) = (Workload::clone(&workload), PodGroup::default());
            let group = self.cluster.pods.of(id).unwrap_or(&none);
            group.describe(&mut view, || match workload.has_template() {
                true => workload.template.references.clone(),
                false => state.baseline.references(),
            });
            let old = state.replace_view(view, arrival);
            self.reindex(state, &old, arrival);
            self.queue.wake(&Until::Workload(id.clone()));
        }
    }
}
