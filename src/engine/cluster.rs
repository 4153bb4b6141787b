//! What the watches show, and whether that is enough to decide on a workload.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::outages::WatchOutages;
use super::rivals::Rivals;
use super::state::WorkloadState;
use super::unmanaged::UnmanagedWorkloads;
use crate::accessor::{Kind, Kinds, Restart};
use crate::decide::{Change, ChangeKind, Triggers};
use crate::fingerprint::{Digest, Fingerprinter, Name, SourceId, SourceKind, Workload, WorkloadId};
use crate::index::{OperatedPods, Pins, Resource, Sources, Stamp, Watch, WatchState, Watches};
use crate::pace::later;
use crate::settings::{CanaryScope, Settings};

/// However busy a workload's controller is, no write of ours waits longer for it.
const LONGEST_YIELD: Duration = Duration::from_mins(2);

#[cfg_attr(test, derive(Clone, Debug))]
pub struct Cluster {
    pub settings: Arc<Settings>,
    pub kinds: Kinds,
    pub key: Digest,
    pub triggers: Triggers,
    /// Counts inputs, and so orders them.
    pub arrival: u64,
    /// Whether a source's resourceVersion may be compared with a workload's.
    pub has_one_etcd: bool,
    pub is_leading: bool,
    pub sources: Sources,
    pub pins: Pins,
    pub pods: OperatedPods,
    /// The workloads whose pods are being traced for the first time, and until when the others wait for that.
    pub undescribed: BTreeMap<WorkloadId, Timestamp>,
    pub unmanaged: UnmanagedWorkloads,
    pub rivals: Rivals,
    pub outages: WatchOutages,
    /// Under a namespace selector, the namespaces that it picks, each with its arrival.
    pub namespaces: Option<BTreeMap<Name, u64>>,
    /// The Jobs whose saved copies are being finished; `None` until we know.
    pub recovering: Option<BTreeSet<WorkloadId>>,
    /// When each kind's controller last wrote a status.
    pub last_reports: BTreeMap<Kind, Timestamp>,
}

impl Cluster {
    pub fn new(context: &Fingerprinter) -> Self {
        let mut sources = Sources::default();
        sources.filtered = context.settings.resource_label_selector.is_some();
        Self {
            settings: context.settings.clone(),
            kinds: context.kinds.clone(),
            key: context.key.id(),
            triggers: Triggers::from(&*context.settings),
            arrival: 0,
            has_one_etcd: true,
            is_leading: false,
            sources,
            pins: Pins::default(),
            pods: OperatedPods::default(),
            undescribed: BTreeMap::new(),
            unmanaged: UnmanagedWorkloads::default(),
            rivals: Rivals::default(),
            outages: WatchOutages::default(),
            namespaces: None,
            recovering: None,
            last_reports: BTreeMap::new(),
        }
    }

    pub fn watches(&self) -> &Watches {
        &self.sources.feeds
    }

    pub fn watches_mut(&mut self) -> &mut Watches {
        &mut self.sources.feeds
    }

    pub fn list_began(&mut self, watch: &Watch) {
        self.sources.feeds.list_began(watch, self.arrival);
    }

    pub fn next_arrival(&mut self) -> u64 {
        self.arrival += 1;
        self.arrival
    }

    /// Orders two facts of different kinds.
    pub fn precedes(&self, fact: Stamp, other: Stamp) -> bool {
        match self.has_one_etcd {
            true => fact.precedes(other),
            false => fact.arrival < other.arrival,
        }
    }

    /// Whether the source is known to have been last written before the workload's `version`.
    pub fn was_written_before(&self, source: &SourceId, version: u64) -> bool {
        self.has_one_etcd && self.sources.stamp(source).version < version
    }

    pub fn is_in_scope(&self, namespace: &str) -> bool {
        let selected = self.namespaces.as_ref();
        selected.is_none_or(|selected| selected.contains_key(namespace))
    }

    pub fn is_paced_globally(&self) -> bool {
        self.settings.halt_on_failure || self.settings.max_concurrent_rollouts > 0
    }

    pub fn is_recovering(&self, id: &WorkloadId) -> bool {
        self.recovering.iter().any(|jobs| jobs.contains(id))
    }

    /// When to stop waiting, since `since`, for the controller of `kind`. One that reports on other
    /// workloads is only busy; one that has been silent for `patience` may not be running.
    pub fn yield_ends(&self, kind: &Kind, since: Timestamp, patience: Duration) -> Timestamp {
        let heard = self
            .last_reports
            .get(kind)
            .map_or(since, |at| since.max(*at));
        later(heard, patience).min(later(since, LONGEST_YIELD))
    }

    /// The Deployment whose template a Rollout borrows.
    pub fn lender(&self, workload: &Workload) -> Option<WorkloadId> {
        let (kind, namespace) = (&self.kinds.deployment, &workload.id.namespace);
        let name = workload.template_of.clone()?;
        Some(WorkloadId::new(kind.clone(), namespace.clone(), name))
    }

    /// The first of the changed sources of which a kubelet may go on serving the old content.
    pub fn first_cached<'a>(&self, changes: &'a [Change]) -> Option<&'a SourceId> {
        let changed = changes.iter().filter(|it| it.kind == ChangeKind::Changed);
        changed
            .map(|it| &it.source)
            .find(|id| self.sources.was_immutable(id))
    }

    /// Whether its record is, or may be, kept by another installation.
    fn is_anothers(&self, state: &WorkloadState) -> bool {
        let is_refused = |key| !self.rivals.permit(key, &state.workload.id);
        state.record.is_foreign_format || state.record.other_key().is_some_and(is_refused)
    }

    /// Whether its rollouts are our business. Those of any other must hold up nobody.
    pub fn follows(&self, state: &WorkloadState) -> bool {
        let workload = &state.workload;
        workload.is_opted_in()
            && !state.is_going()
            && !self.is_anothers(state)
            && !workload.lacks_lender()
            && self.is_in_scope(&workload.id.namespace)
    }

    pub fn may_decide(&self, state: &WorkloadState) -> bool {
        let is_ours = self.is_in_scope(&state.workload.id.namespace) && !self.is_anothers(state);
        is_ours && self.has_lists_for(state)
    }

    /// Whether the workload exists, and every list that a decision on it needs is complete.
    pub fn has_lists_for(&self, state: &WorkloadState) -> bool {
        let (workload, id) = (&state.workload, &state.workload.id);
        let own = self.watch_of(&id.kind, &id.namespace);
        if workload.deleting || state.is_deleted() || !own.complete || own.listing {
            return false;
        }
        let is_kind_ready = match id.kind.restart {
            Restart::Patch => !id.kind.is_described_by_pods() || self.sees_pods_of(id),
            Restart::Recreate => self.recovering.is_some() && !self.is_recovering(id),
            Restart::Trigger => !self.watch_of(&self.kinds.job, &id.namespace).listing,
        };
        !workload.is_opted_in()
            || (is_kind_ready
                && workload.has_template()
                && !self.source_watches(workload).any(|watch| watch.listing)
                && !self.is_listing_for_others(workload))
    }

    /// For a kind that is described by its pods: whether we know which are this workload's.
    pub fn sees_pods_of(&self, id: &WorkloadId) -> bool {
        let watch = self
            .watches()
            .covering(Resource::Pods(id.kind.clone()), &id.namespace);
        watch.complete
            && !watch.listing
            && self
                .pods
                .of(id)
                .is_none_or(|it| !it.awaits_answer() && it.doubt().is_none())
    }

    /// Whether every source that might count for the workload can be listed.
    pub fn sees_all_sources(&self, workload: &Workload) -> bool {
        let mut watches = self.source_watches(workload);
        watches.all(|watch| !watch.listing && !watch.refused)
    }

    /// Whether a list is under way without which we cannot tell how other workloads stand.
    fn is_listing_for_others(&self, workload: &Workload) -> bool {
        let watches = self.watches();
        let is_ordered = !workload.policy.pacing.after.is_empty();
        let may_lend = self.settings.is_argo_rollouts && workload.status.has_no_pods_of_its_own();
        let is_pinned = workload.template.pin.is_some();
        (self.is_paced_globally() && self.is_listing_for_all())
            || ((is_ordered || may_lend || is_pinned)
                && watches.is_listing_in(&workload.id.namespace))
    }

    /// Whether a list is under way that may show a rollout, or which copy a canary is trying.
    pub fn is_listing_for_all(&self) -> bool {
        let is_listing = match self.settings.canary_scope {
            CanaryScope::Namespace => self.watches().is_listing_workloads(),
            CanaryScope::Cluster => self.watches().is_listing(),
        };
        is_listing || !self.undescribed.is_empty()
    }

    pub fn watch_of(&self, kind: &Kind, namespace: &Name) -> WatchState {
        let resource = Resource::Workload(kind.clone());
        self.watches().covering(resource, namespace)
    }

    fn source_watches(&self, workload: &Workload) -> impl Iterator<Item = WatchState> {
        let (policy, namespace) = (&workload.policy, &workload.id.namespace);
        let is_used = |kind: &SourceKind| {
            let mut references = workload.template.references.iter();
            !policy.rules(*kind).named.is_empty()
                || references.any(|reference| reference.source.kind == *kind)
        };
        let rotations =
            is_used(&SourceKind::SecretProviderClass).then_some((Resource::Rotations, namespace));
        let extras = policy.extras.iter();
        let kinds = SourceKind::ALL.into_iter().filter(is_used);
        kinds
            .map(move |kind| (Resource::Source(kind), namespace))
            .chain(rotations)
            .map(|(resource, namespace)| self.watches().covering(resource, namespace))
            .chain(extras.map(|extra| self.watches().showing(extra)))
    }
}
