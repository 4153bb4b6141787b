//! The pods of the kinds that have no template, and what they say about their workloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Stamp, Watch};
use crate::accessor::Kind;
use crate::fingerprint::{
    Digest, Name, OperatedPod, Owner, Reference, Template, Workload, WorkloadId,
};

/// Where a pod's owner leads. `Err` says why that cannot be read.
///
/// `Ok` has the digests of the UIDs on the way up to the workload, or none if it leads elsewhere.
pub(crate) type Traced = Result<Box<[Digest]>, String>;

struct KnownPod {
    pod: OperatedPod,
    /// When we last heard of it.
    arrival: u64,
    /// The watch event of its creation, if we saw that.
    creation: Option<Stamp>,
}

/// The pods whose labels name one workload. Anyone can set a label, so only those count whose
/// owners lead to it.
#[derive(Default)]
pub(crate) struct PodGroup {
    pods: Vec<KnownPod>,
    /// By the UID of a pod's owner; `None` while we wait for the answer.
    traces: Vec<(Name, Option<Traced>)>,
    /// The UID of the workload that `traces` are about.
    traced_for: Name,
    /// When a pod last came or went.
    pub changed: Timestamp,
}

impl PodGroup {
    /// `creation` is kept only for a pod that is new to us.
    pub fn insert(
        &mut self,
        mut pod: OperatedPod,
        arrival: u64,
        creation: Option<Stamp>,
        now: Timestamp,
    ) {
        for KnownPod { pod: other, .. } in self.pods.iter().take(2) {
            pod.share_with(other);
        }
        if let Some(known) = self.pods.iter_mut().find(|it| it.pod.uid == pod.uid) {
            (known.pod, known.arrival) = (pod, arrival);
        } else {
            self.pods.reserve_exact(1);
            self.pods.push(KnownPod {
                pod,
                arrival,
                creation,
            });
            self.changed = now;
        }
    }

    fn retain(&mut self, stays: impl Fn(&KnownPod) -> bool, now: Timestamp) {
        let before = self.pods.len();
        self.pods.retain(stays);
        if self.pods.len() < before {
            self.changed = now;
        }
    }

    /// The owners that have yet to be traced. They then count as asked for.
    pub fn take_untraced(&mut self, workload: &Workload) -> Vec<Arc<Owner>> {
        let is_same = std::mem::replace(&mut self.traced_for, workload.uid.clone()) == workload.uid;
        let owners = || self.pods.iter().filter_map(|it| it.pod.owner.as_ref());
        self.traces
            .retain(|(uid, _)| is_same && owners().any(|it| it.uid == **uid));
        let mut untraced = Vec::new();
        for owner in owners().filter(|owner| owner.uid != *workload.uid) {
            if self.traces.iter().all(|(uid, _)| owner.uid != **uid) {
                self.traces.reserve_exact(1);
                self.traces.push((owner.uid.as_str().into(), None));
                untraced.push(owner.clone());
            }
        }
        untraced
    }

    /// An owner that could not be read is not asked about any more once its workload has gone.
    pub fn forget_traces(&mut self) {
        self.traces = Vec::new();
    }

    /// Returns whether the answer is still wanted.
    pub fn learn(&mut self, workload_uid: &str, owner_uid: &str, traced: Traced) -> bool {
        let asked = self.traces.iter_mut().find(|(uid, _)| **uid == *owner_uid);
        let asked = asked.filter(|_| *self.traced_for == *workload_uid);
        asked.map(|(_, answer)| *answer = Some(traced)).is_some()
    }

    /// Whether we can tell of every pod whose it is.
    pub fn is_traced(&self) -> bool {
        self.traces.iter().all(|(_, it)| matches!(it, Some(Ok(_))))
    }

    /// The workload's own pods.
    pub fn own(&self) -> impl Iterator<Item = &OperatedPod> + Clone {
        self.known_own().map(|it| &it.pod)
    }

    fn known_own(&self) -> impl Iterator<Item = &KnownPod> + Clone {
        let leads_here = |owner: &Arc<Owner>| {
            let mut traces = self.traces.iter().filter(|(uid, _)| owner.uid == **uid);
            owner.uid == *self.traced_for
                || traces.any(|(_, it)| matches!(it, Some(Ok(chain)) if !chain.is_empty()))
        };
        self.pods
            .iter()
            .filter(move |it| it.pod.owner.iter().any(leads_here))
    }

    /// The event since which every pod is new, if we saw them all being created.
    pub fn replaced(&self) -> Option<Stamp> {
        let creations = self.known_own().map(|it| it.creation);
        creations.min_by_key(|it| it.map(|stamp| stamp.arrival))?
    }

    /// Fills in what a template would say. With no pod, `last_known` references stand.
    pub fn describe(&self, workload: &mut Workload, last_known: impl FnOnce() -> Box<[Reference]>) {
        let pods = self.own();
        let references = match pods.clone().next() {
            Some(_) => Reference::joined(pods.clone().flat_map(|pod| pod.references.iter())),
            None => last_known(),
        };
        let chains = self
            .traces
            .iter()
            .filter_map(|(_, it)| it.as_ref()?.as_ref().ok());
        let mut owners: Vec<Digest> = chains.flatten().copied().collect();
        owners.push(Digest::of([&*workload.uid]));
        owners.sort_unstable();
        owners.dedup();
        workload.template = Arc::new(Template::of_pods(&workload.id, references, owners.into()));
        workload.status.has_unready_pod = pods.clone().any(|pod| !pod.is_serving);
        workload.status.replicas = pods.count().try_into().ok();
    }
}

#[derive(Default)]
pub(crate) struct OperatedPods(BTreeMap<WorkloadId, PodGroup>);

impl OperatedPods {
    pub fn of(&self, workload: &WorkloadId) -> Option<&PodGroup> {
        self.0.get(workload)
    }

    pub fn entry(&mut self, workload: &WorkloadId) -> &mut PodGroup {
        self.0.entry(workload.clone()).or_default()
    }

    pub fn existing(&mut self, workload: &WorkloadId) -> Option<&mut PodGroup> {
        self.0.get_mut(workload)
    }

    /// Removes a pod from every group of its kind and namespace but `kept`. A pod whose label is
    /// edited moves to another group without leaving the watch.
    pub fn remove(
        &mut self,
        pod: &OperatedPod,
        kept: Option<&WorkloadId>,
        now: Timestamp,
    ) -> Vec<WorkloadId> {
        let named = &pod.workload;
        let holds = |group: &PodGroup| group.pods.iter().any(|it| it.pod.uid == pod.uid);
        let left: Vec<WorkloadId> = match self.0.get(named).is_some_and(holds) {
            true => Vec::from_iter((kept != Some(named)).then(|| named.clone())),
            false => {
                let first = WorkloadId::new(named.kind.clone(), named.namespace.clone(), "");
                let near = self.0.range(first..);
                near.take_while(|(id, _)| id.kind == named.kind && id.namespace == named.namespace)
                    .filter(|(_, group)| holds(group))
                    .map(|(id, _)| id.clone())
                    .collect()
            }
        };
        for id in &left {
            self.edit(id, |group| group.retain(|it| it.pod.uid != pod.uid, now));
        }
        left
    }

    /// Drops the pods that a list, now complete, did not hold.
    pub fn drop_unlisted(&mut self, kind: &Kind, watch: &Watch, began: u64, now: Timestamp) {
        self.0.retain(|id, group| {
            if id.kind == *kind && watch.covers(&id.namespace) {
                group.retain(|it| it.arrival >= began, now);
            }
            !group.pods.is_empty()
        });
    }

    fn edit(&mut self, id: &WorkloadId, change: impl FnOnce(&mut PodGroup)) {
        if let Some(group) = self.0.get_mut(id) {
            change(group);
            if group.pods.is_empty() {
                self.0.remove(id);
            }
        }
    }
}
