//! Takes in the pods of the kinds that have no template, and describes their workloads by them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::accessor::Kind;
use crate::engine::state::{Arrival, Evidence};
use crate::engine::{Effect, Engine, Notice};
use crate::fingerprint::{Digest, OperatedPod, Workload, WorkloadId};
use crate::index::{FirstSight, OwnerTrace, PodGroup, Resource, Stamp, Traced, Watch};
use crate::pace::{Until, later};

const CANNOT_LIST: &str = "reroll cannot list and watch pods; check its rights";
/// How long the choice of a canary waits for a workload whose pods are being traced.
const TRACE_PATIENCE: Duration = Duration::from_secs(10);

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
            let first_sight = match arrival.event() {
                None => FirstSight::OpenList,
                // A pod that turns up ready has not just been created, but has just got its labels.
                Some(_) if pod.is_serving || !left.is_empty() => FirstSight::Other,
                Some(event) => FirstSight::Creation(event),
            };
            self.cluster
                .pods
                .entry(id)
                .insert(pod, stamp.arrival, first_sight, now);
        }
        for id in left.iter().chain(&joined) {
            self.describe_by_pods(id, arrival);
        }
    }

    pub(in crate::engine) fn on_traced(
        &mut self,
        trace: &Arc<OwnerTrace>,
        traced: Traced,
        now: Timestamp,
    ) {
        if let Some(group) = self.cluster.pods.existing(&trace.workload) {
            group.learn(trace, traced);
            self.describe_anew(&trace.workload, now);
        }
    }

    /// Ends the wait of all workloads for those whose pods are being traced for the first time.
    pub(in crate::engine) fn stop_awaiting_pods(
        &mut self,
        is_over: impl Fn(&WorkloadId, Timestamp) -> bool,
    ) {
        let awaited = &mut self.cluster.undescribed;
        if !awaited.is_empty() {
            awaited.retain(|id, deadline| !is_over(id, *deadline));
            if awaited.is_empty() {
                self.mark_all(|_| true);
            }
        }
    }

    /// For a list of pods that has ended or been refused.
    pub(super) fn describe_all(&mut self, kind: &Kind, watch: &Watch, now: Timestamp) {
        let tracked = self.fleet.workloads.keys();
        let covered = tracked.filter(|id| id.kind == *kind && watch.covers(&id.namespace));
        for id in covered.cloned().collect::<Vec<_>>() {
            self.describe_anew(&id, now);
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

    /// Tells each new reason why we cannot see the workload's pods.
    fn report_doubt(&mut self, id: &WorkloadId) {
        let pods = Resource::Pods(id.kind.clone());
        let watch = self.cluster.watches().covering(pods, &id.namespace);
        let doubt = match watch.refused {
            true => Some(CANNOT_LIST),
            false => self.cluster.pods.of(id).and_then(PodGroup::doubt),
        };
        let digest = doubt.map(|it| Digest::of([it])).unwrap_or_default();
        if let Some(state) = self.fleet.workloads.get_mut(id).filter(|_| !watch.listing)
            && std::mem::replace(&mut state.told.doubt, digest) != digest
        {
            state
                .told
                .notices
                .extend(doubt.map(|it| Notice::CannotSeePods(it.into())));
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
        let untraced = group
            .map(|it| it.take_untraced(&workload))
            .unwrap_or_default();
        if !untraced.is_empty() && !workload.has_template() && self.cluster.settings.halt_on_failure
        {
            // It may be the best canary, and cannot offer itself yet.
            let deadline = later(arrival.now, TRACE_PATIENCE);
            self.cluster
                .undescribed
                .entry(id.clone())
                .or_insert(deadline);
        } else if !self
            .cluster
            .pods
            .of(id)
            .is_some_and(PodGroup::awaits_answer)
        {
            self.stop_awaiting_pods(|awaited, _| awaited == id);
        }
        self.effects.extend(untraced.into_iter().map(Effect::Trace));
        self.report_doubt(id);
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
            if state.seen.recorded_refs.take() == Some(view.template.references_digest()) {
                state.seen.unrecorded_deploy = None;
            }
            let old = state.replace_view(view, arrival);
            self.reindex(state, &old, arrival);
            self.queue.wake(&Until::Workload(id.clone()));
        }
    }
}
