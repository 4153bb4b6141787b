//! The pods of the kinds that have no template, and what they say about their workloads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Stamp, Watch};
use crate::accessor::Kind;
use crate::fingerprint::{
    Digest, Name, OperatedPod, Owner, Reference, Template, Workload, WorkloadId,
};
use crate::pace::later;

/// Between an old pod's end and its replacement's creation, every pod is new and ready. So fewer
/// pods than before count as all only after this long, when the workload must have been scaled down.
pub(crate) const SCALE_DOWN_PATIENCE: Duration = Duration::from_mins(1);

/// Where a pod's owner leads. `Err` says why that cannot be read.
///
/// `Ok` has the digests of the UIDs on the way up to the workload, or none if it leads elsewhere.
pub(crate) type Traced = Result<Box<[Digest]>, String>;

/// The question whether a pod's owner leads to a workload. It is wanted for as long as a group holds it.
#[derive(Debug)]
pub struct OwnerTrace {
    pub(crate) workload: WorkloadId,
    pub(crate) workload_uid: Name,
    pub(crate) owner: Arc<Owner>,
}

const NONE_OWNED: &str =
    "pods have its labels, but the owners of none lead to it; check podLabels and ownerKinds";

#[cfg_attr(test, derive(Clone, Debug))]
struct KnownPod {
    pod: OperatedPod,
    /// When we last heard of it.
    arrival: u64,
    first_sight: FirstSight,
    /// The version at which we first saw it. Its creation was no later.
    first_version: u64,
}

/// How we came to know of a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FirstSight {
    /// The watch event of its creation.
    Creation(Stamp),
    /// A list that has yet to end. It may be the replacement of a pod that the list will lack.
    OpenList,
    Other,
}

impl KnownPod {
    fn creation(&self) -> Option<Stamp> {
        match self.first_sight {
            FirstSight::Creation(stamp) => Some(stamp),
            FirstSight::OpenList | FirstSight::Other => None,
        }
    }
}

/// When an operator was asked, in each of the terms that a pod can be compared in. Times are Unix times.
#[derive(Clone, Copy)]
pub(crate) struct RequestMoment {
    /// The creation of the newest pod that we knew of then.
    pub newest_known: i64,
    /// Zero if we do not know it.
    pub version: u64,
    /// It relies on our clock, so it counts only for a pod whose creation we did not watch.
    pub surely_before: i64,
}

/// The pods whose labels name one workload. Anyone can set a label, so only those count whose
/// owners lead to it.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub(crate) struct PodGroup {
    pods: Vec<KnownPod>,
    /// By the UID of a pod's owner; `None` while we wait for the answer.
    traces: BTreeMap<Name, (Arc<OwnerTrace>, Option<Traced>)>,
    /// The UID of the workload that `traces` are about.
    traced_for: Name,
    /// When a pod last came or went.
    pub changed: Timestamp,
}

impl PodGroup {
    /// `first_sight` is kept only for a pod that is new to us.
    pub fn insert(
        &mut self,
        mut pod: OperatedPod,
        arrival: u64,
        first_sight: FirstSight,
        now: Timestamp,
    ) {
        for KnownPod { pod: other, .. } in self.pods.iter().take(2) {
            pod.share_with(other);
        }
        if let Some(known) = self.pods.iter_mut().find(|it| it.pod.uid == pod.uid) {
            // A StatefulSet that is made anew, as for a larger volume, leaves its pods without an owner
            // for a moment. Their sources must not cease to count.
            pod.owner = pod.owner.or(known.pod.owner.take());
            (known.pod, known.arrival) = (pod, arrival);
        } else {
            self.pods.reserve_exact(1);
            self.pods.push(KnownPod {
                first_version: pod.version,
                pod,
                arrival,
                first_sight,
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

    /// A Deployment makes a new pod before the old one goes, so to lose that one leaves none missing.
    fn without_surge(&self) -> impl Iterator<Item = &KnownPod> {
        let may_surge = |pod: &OperatedPod| pod.owner.iter().any(|it| it.is_replica_set());
        self.known_own().filter(move |it| !may_surge(&it.pod))
    }

    /// The questions that have yet to be asked. They then count as asked.
    pub fn take_untraced(&mut self, workload: &Workload) -> Vec<Arc<OwnerTrace>> {
        let is_same = std::mem::replace(&mut self.traced_for, workload.uid.clone()) == workload.uid;
        let owners = self.pods.iter().filter_map(|it| it.pod.owner.as_ref());
        let uids: BTreeSet<&str> = owners.clone().map(|it| it.uid.as_str()).collect();
        self.traces
            .retain(|uid, _| is_same && uids.contains(&**uid));
        let mut untraced = Vec::new();
        for owner in owners.filter(|it| it.uid != *workload.uid && !it.is_job()) {
            if !self.traces.contains_key(&*owner.uid) {
                let trace = Arc::new(OwnerTrace {
                    workload: workload.id.clone(),
                    workload_uid: workload.uid.clone(),
                    owner: owner.clone(),
                });
                self.traces
                    .insert(owner.uid.as_str().into(), (trace.clone(), None));
                untraced.push(trace);
            }
        }
        untraced
    }

    /// Ends the questions about a workload that is no longer ours.
    pub fn forget_traces(&mut self) {
        self.traces.clear();
    }

    pub fn learn(&mut self, trace: &Arc<OwnerTrace>, traced: Traced) {
        let asked = self.traces.get_mut(&*trace.owner.uid);
        if let Some((_, answer)) = asked.filter(|(asked, _)| Arc::ptr_eq(asked, trace)) {
            *answer = Some(traced);
        }
    }

    pub fn awaits_answer(&self) -> bool {
        self.traces.values().any(|(_, answer)| answer.is_none())
    }

    /// Why we cannot tell which pods are the workload's. To go on as if it had none would lose changes.
    pub fn doubt(&self) -> Option<&str> {
        let mut answers = self.traces.values().filter_map(|(_, it)| it.as_ref());
        let is_job = |it: &KnownPod| it.pod.owner.iter().any(|owner| owner.is_job());
        let may_hide_own = || {
            !self.awaits_answer() && self.own().next().is_none() && !self.pods.iter().all(is_job)
        };
        let unreadable = answers.find_map(|it| it.as_ref().err().map(String::as_str));
        unreadable.or_else(|| may_hide_own().then_some(NONE_OWNED))
    }

    /// The workload's own pods.
    pub fn own(&self) -> impl Iterator<Item = &OperatedPod> + Clone {
        self.known_own().map(|it| &it.pod)
    }

    /// When the newest pod with the workload's labels was created, whoever owns it.
    pub fn newest_labelled(&self) -> Option<i64> {
        self.pods.iter().map(|it| it.pod.created).max()
    }

    /// Those that existed before a request.
    pub fn own_from_before(&self, request: RequestMoment) -> impl Iterator<Item = &OperatedPod> {
        let is_old = move |it: &&KnownPod| {
            it.pod.created <= request.newest_known
                || it.first_version < request.version
                || (it.creation().is_none() && it.pod.created <= request.surely_before)
        };
        self.known_own().filter(is_old).map(|it| &it.pod)
    }

    fn known_own(&self) -> impl Iterator<Item = &KnownPod> + Clone {
        let leads_here = |owner: &Arc<Owner>| {
            owner.uid == *self.traced_for
                || matches!(self.traces.get(&*owner.uid), Some((_, Some(Ok(chain)))) if !chain.is_empty())
        };
        self.pods
            .iter()
            .filter(move |it| it.pod.owner.iter().any(leads_here))
    }

    /// The event since which every pod is new, if we saw them all being created.
    pub fn replaced(&self) -> Option<Stamp> {
        let creations = self.known_own().map(KnownPod::creation);
        creations.min_by_key(|it| it.map(|stamp| stamp.arrival))?
    }

    /// Fills in what a template would say. With no pod, `last_known` references stand.
    pub fn describe(&self, workload: &mut Workload, last_known: impl FnOnce() -> Box<[Reference]>) {
        let pods = self.own();
        let answers = self.traces.values().filter_map(|(_, it)| it.as_ref());
        let (references, mut owners) = match pods.clone().next() {
            Some(_) => (
                Reference::joined(pods.clone().flat_map(|pod| pod.references.iter())),
                answers.flatten().flatten().copied().collect(),
            ),
            None => (last_known(), workload.template.owners.to_vec()),
        };
        owners.push(Digest::of([&*workload.uid]));
        owners.sort_unstable();
        owners.dedup();
        workload.template = Arc::new(Template::of_pods(&workload.id, references, owners.into()));
        workload.status.has_unready_pod = pods.clone().any(|pod| !pod.is_serving);
        workload.status.replicas = pods.count().try_into().ok();
    }
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub(crate) struct OperatedPods {
    groups: BTreeMap<WorkloadId, PodGroup>,
    /// How many pods a workload had before it began to lose some, and until when it may get them back.
    before_loss: BTreeMap<WorkloadId, (usize, Timestamp)>,
}

impl OperatedPods {
    pub fn of(&self, workload: &WorkloadId) -> Option<&PodGroup> {
        self.groups.get(workload)
    }

    /// How many of its pods have just gone, and have no replacement yet.
    pub fn missing(&self, workload: &WorkloadId, now: Timestamp) -> usize {
        let left = self.of(workload).map_or(0, |it| it.without_surge().count());
        self.count_before_loss(workload, now).saturating_sub(left)
    }

    fn count_before_loss(&self, workload: &WorkloadId, now: Timestamp) -> usize {
        let before = self.before_loss.get(workload).filter(|it| now < it.1);
        before.map_or(0, |(count, _)| *count)
    }

    pub fn entry(&mut self, workload: &WorkloadId) -> &mut PodGroup {
        self.groups.entry(workload.clone()).or_default()
    }

    pub fn existing(&mut self, workload: &WorkloadId) -> Option<&mut PodGroup> {
        self.groups.get_mut(workload)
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
        let left: Vec<WorkloadId> = match self.groups.get(named).is_some_and(holds) {
            true => Vec::from_iter((kept != Some(named)).then(|| named.clone())),
            false => {
                let first = WorkloadId::new(named.kind.clone(), named.namespace.clone(), "");
                let near = self.groups.range(first..);
                near.take_while(|(id, _)| id.kind == named.kind && id.namespace == named.namespace)
                    .filter(|(_, group)| holds(group))
                    .map(|(id, _)| id.clone())
                    .collect()
            }
        };
        for id in &left {
            self.retain(id, |it| it.pod.uid != pod.uid, now);
        }
        left
    }

    /// Drops the pods that a list, now complete, did not hold.
    pub fn drop_unlisted(&mut self, kind: &Kind, watch: &Watch, began: u64, now: Timestamp) {
        let is_listed = |id: &&WorkloadId| id.kind == *kind && watch.covers(&id.namespace);
        for id in Vec::from_iter(self.groups.keys().filter(is_listed).cloned()) {
            self.retain(&id, |it| it.arrival >= began, now);
            let pods = self.existing(&id).into_iter().flat_map(|it| &mut it.pods);
            for pod in pods.filter(|it| it.first_sight == FirstSight::OpenList) {
                pod.first_sight = FirstSight::Other;
            }
        }
    }

    fn retain(&mut self, id: &WorkloadId, stays: impl Fn(&KnownPod) -> bool, now: Timestamp) {
        let wanted = self.count_before_loss(id, now);
        let Some(group) = self.groups.get_mut(id) else {
            return;
        };
        let was_known = |it: &&KnownPod| it.first_sight != FirstSight::OpenList;
        let before = group.without_surge().filter(was_known).count();
        group.retain(stays, now);
        if group.without_surge().count() < before {
            self.before_loss.retain(|_, (_, until)| now < *until);
            let until = later(now, SCALE_DOWN_PATIENCE);
            self.before_loss
                .insert(id.clone(), (before.max(wanted), until));
        }
        if group.pods.is_empty() {
            self.groups.remove(id);
        }
    }
}
