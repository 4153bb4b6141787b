//! All that the engine hears, and all that it asks for.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::runtime::watcher;

use super::{Notice, RevisionProblem};
use crate::accessor::Kind;
use crate::decide::Change;
use crate::fingerprint::pin::PinnedSource;
use crate::fingerprint::{
    Digest, Name, OperatedPod, Pod, Revision, Rotation, Source, SourceId, Workload, WorkloadId,
};
use crate::index::{OwnerTrace, PinObject, Watch, WatchEvent};

#[derive(Clone, Debug)]
pub enum Object {
    Source(SourceId, Source),
    Rotation(Rotation),
    Workload(Box<Workload>),
    Namespace(Name),
    Pinning(PinObject),
    Pod(Box<OperatedPod>),
}

#[derive(Clone, Debug)]
pub enum Input {
    Feed(Arc<Watch>, watcher::Event<Object>),
    /// A source left its watch, and may only have lost a label.
    Hidden(SourceId, u64),
    /// A watch is forbidden or, if `absent`, its kind is not served.
    Refused {
        feed: Arc<Watch>,
        absent: bool,
    },
    /// Not all kinds are kept in one etcd, so their resourceVersions have no common order.
    SeparateEtcds,
    /// We have become the one that writes, or ceased to be.
    Leading(bool),
    /// The Jobs with a saved copy. No Job is touched in a term before this arrives.
    Recovering(Vec<WorkloadId>),
    Recovered(WorkloadId),
    Written(WorkloadId, Reply),
    /// A write in progress has met a refusal, and keeps trying.
    Obstructed(WorkloadId, String),
    Read {
        source: SourceId,
        asked: u64,
        sighting: WatchEvent,
    },
    Pods {
        workload: WorkloadId,
        asked: u64,
        pods: Result<PodSummary, String>,
    },
    /// No pod created up to `until` is left, and their replacements are ready.
    Evicted {
        workload: WorkloadId,
        until: i64,
    },
    /// `None` if there are none, or we may not list them.
    LivePods(WorkloadId, Option<LivePods>),
    /// What a write in progress has found, and the user should know.
    Warn(WorkloadId, Notice),
    /// `None` while their watch is down, and empty if we may not see them.
    BakingPods(WorkloadId, Option<Box<[Pod]>>),
    /// Why this snapshot cannot be made yet.
    SnapshotObstructed(SourceId, String),
    /// The digests of the UIDs from the owner up to the workload, or none if it leads elsewhere.
    /// Only a chain is final.
    Traced(Arc<OwnerTrace>, Result<Box<[Digest]>, String>),
    /// This watch is for a scope that its kind does not have.
    Retired(Arc<Watch>),
    /// In place of [`Input::LivePods`], if the API server has failed to list them.
    PodsUnread(WorkloadId),
    /// A watch of workloads has broken off.
    Interrupted(Arc<Watch>),
    /// That watch is running again.
    Resumed(Arc<Watch>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// With the workload's new resourceVersion.
    Applied(u64),
    /// Our view of the workload is out of date. Nothing was written.
    Conflict,
    /// Nothing was written.
    Refused(String),
    /// It may or may not have been written.
    Unknown(String),
    /// The record was not written, because admission would have changed the pod template with it.
    WouldRestart,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodSummary {
    /// The latest start of any container.
    pub last_start: Option<Timestamp>,
    /// When the youngest pod was created, in Unix seconds by the API server's clock.
    pub newest: i64,
}

/// A workload's pods that have neither ended nor been deleted.
#[derive(Clone, Debug, Default)]
pub struct LivePods {
    /// When the oldest was created, in Unix seconds.
    pub(crate) oldest: i64,
    pub(crate) newest: i64,
    pub(crate) ready: i64,
    /// The oldest that is not ready, with its time of creation.
    pub(crate) unready: Option<(i64, Name)>,
}

impl LivePods {
    pub(crate) fn of(pods: impl Iterator<Item = Pod>) -> Option<Self> {
        let pods: Vec<Pod> = pods.filter(|it| !it.terminating && !it.finished).collect();
        let unready = pods.iter().filter(|pod| !pod.ready);
        Some(Self {
            oldest: pods.iter().map(|pod| pod.created).min()?,
            newest: pods.iter().map(|pod| pod.created).max()?,
            ready: pods.iter().map(|pod| i64::from(pod.ready)).sum(),
            unready: unready.map(|pod| (pod.created, pod.name.clone())).min(),
        })
    }
}

#[derive(Debug)]
#[cfg_attr(test, derive(Clone))]
pub enum Effect {
    /// Answered by [`Input::Written`].
    Write(Write),
    /// Answered by [`Input::Read`].
    Read {
        source: SourceId,
        asked: u64,
    },
    /// Answered by [`Input::Pods`].
    ListPods {
        workload: WorkloadId,
        selector: Box<str>,
        asked: u64,
    },
    /// Replaces any earlier order for this workload. Answered by [`Input::Evicted`].
    Evict(WorkloadId, Option<Eviction>),
    /// Start this watch too.
    Watch(Watch),
    Notice(Arc<Workload>, Notice),
    Observed(Observation),
    /// With the selector of its pods. Answered by [`Input::LivePods`].
    CheckPods(WorkloadId, Box<str>),
    /// Starts the watch with this selector, or ends it. Answered by [`Input::BakingPods`].
    WatchPods(WorkloadId, Option<Box<str>>),
    /// Starts or ends the making of this snapshot.
    Snapshot(SourceId, Option<Arc<SnapshotOrder>>),
    RevisionWarning(Arc<Revision>, RevisionProblem),
    /// Answered by [`Input::Traced`].
    Trace(Arc<OwnerTrace>),
    /// Replaces any earlier order for this workload.
    AnnotatePods(WorkloadId, Option<PodRequest>),
    /// Make this watch list again.
    Relist(Watch),
}

/// Asks an operator to replace some pods, through an annotation on each.
#[derive(Debug)]
#[cfg_attr(test, derive(Clone))]
pub struct PodRequest {
    pub(crate) key: String,
    pub(crate) value: String,
    /// By name and UID.
    pub(crate) pods: Vec<(Name, Name)>,
}

#[derive(Debug)]
pub struct SnapshotOrder {
    pub(crate) revision: Arc<Revision>,
    pub(crate) source: PinnedSource,
}

/// A stale workload that waits for a canary, or is halted.
pub(crate) struct HeldWorkload {
    pub workload: Arc<Workload>,
    pub changes: Vec<Change>,
    pub since: Timestamp,
}

/// Every write is conditional on the resourceVersion of `workload`.
#[derive(Clone, Debug)]
pub struct Write {
    pub workload: Arc<Workload>,
    /// The new record; `None` removes it.
    pub record: Option<String>,
    pub action: Action,
    /// When it began to wait for capacity.
    pub queued: Timestamp,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Write the record alone.
    Record,
    /// End a `pause-period` too.
    Resume,
    /// Set the marker too, if any, and begin a `pause-period` at the given time.
    Restart {
        marker: Option<Marker>,
        pause: Option<Timestamp>,
    },
    Recreate {
        marker: Marker,
    },
    /// Delete the runs in `replaces`, by name and UID, and start one. Writes no record.
    Trigger {
        marker: Marker,
        name: Name,
        content: Digest,
        replaces: Vec<(Name, Option<Name>)>,
    },
    /// Put the markers of `fallback` in place of those of `failed` too.
    Undo {
        failed: Arc<Revision>,
        fallback: Arc<Revision>,
    },
}

impl Action {
    pub fn restarts(&self) -> bool {
        !matches!(self, Self::Record | Self::Resume | Self::Undo { .. })
    }

    /// The marker that it leaves on the workload itself.
    pub(crate) fn marker(&self) -> Option<&Name> {
        match self {
            Self::Restart { marker, .. } => marker.as_ref().map(Marker::value),
            Self::Recreate { marker } => Some(marker.value()),
            Self::Record | Self::Resume | Self::Trigger { .. } | Self::Undo { .. } => None,
        }
    }
}

/// The edit that makes Kubernetes replace the pods.
#[derive(Clone, Debug)]
pub enum Marker {
    Annotation {
        source: SourceId,
        hash: Name,
        at: Timestamp,
    },
    /// Variables for sources other than `in_use` are removed.
    Variable {
        source: SourceId,
        hash: Name,
        in_use: Vec<SourceId>,
    },
    Field {
        pointer: &'static str,
        time: Name,
    },
    /// An entry of the annotations at the JSON pointer `map`.
    Entry {
        map: String,
        key: String,
        value: Name,
    },
}

impl Marker {
    pub fn value(&self) -> &Name {
        match self {
            Self::Annotation { hash, .. } | Self::Variable { hash, .. } => hash,
            Self::Field { time, .. } => time,
            Self::Entry { value, .. } => value,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Eviction {
    pub selector: Box<str>,
    /// Pods created up to this Unix time are old.
    pub until: i64,
    /// How many pods the workload should have, where its kind says.
    pub replicas: Option<i64>,
    pub min_ready: Duration,
}

/// A source's event, for the metrics and the webhook.
#[derive(Clone, Debug)]
pub struct Observation {
    pub source: SourceId,
    pub event: SourceEvent,
    /// Set if the event would trigger Reloader: a digest of what the source now holds.
    pub trigger: Option<Digest>,
    pub matched: Vec<Arc<Workload>>,
    /// The kinds of the workloads that were considered and are not affected.
    pub unmatched: Vec<Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceEvent {
    Add,
    Update,
    Delete,
}

/// How many more writes may begin.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub restarts: usize,
    pub records: usize,
}
