//! The revisions of pinned workloads, their snapshots, and the pods that are not pinned after all.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Packing, Watch};
use crate::accessor::RevisionKind;
use crate::fingerprint::{
    Digest, Name, Revision, RevisionId, Selection, SourceId, SourceKind, SourceSnapshot,
    UnpinnedPod, Workload,
};
use crate::settings::Pinning;

/// A revision is named after its workload, of whose name Kubernetes keeps at least this much.
const KEPT_NAME_BYTES: usize = 200;

/// What is watched for pinning. Each watch selects by a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PinResource {
    Revisions(RevisionKind),
    Snapshots(SourceKind),
    UnpinnedPods,
}

impl PinResource {
    pub(crate) fn all(pinning: Pinning) -> impl Iterator<Item = Self> {
        let snapshots = SourceKind::ALL
            .into_iter()
            .filter(move |kind| pinning.covers(*kind));
        let others = RevisionKind::ALL
            .map(Self::Revisions)
            .into_iter()
            .chain([Self::UnpinnedPods]);
        snapshots
            .map(Self::Snapshots)
            .chain(others.filter(move |_| pinning != Pinning::None))
    }

    pub(crate) fn plural(self) -> &'static str {
        match self {
            Self::Revisions(kind) => kind.plural(),
            Self::Snapshots(kind) => kind.plural(),
            Self::UnpinnedPods => "pods",
        }
    }
}

#[derive(Clone, Debug)]
pub enum PinObject {
    Revision(Arc<Revision>),
    Snapshot(SourceSnapshot),
    UnpinnedPod(UnpinnedPod),
}

impl PinObject {
    pub(crate) fn namespace(&self) -> &Name {
        match self {
            Self::Revision(revision) => &revision.id.namespace,
            Self::Snapshot(snapshot) => &snapshot.id.namespace,
            Self::UnpinnedPod(pod) => &pod.namespace,
        }
    }
}

impl UnpinnedPod {
    fn key(&self) -> (Name, Name) {
        (self.namespace.clone(), self.name.clone())
    }
}

/// Each entry has its arrival, by which a list shows what has gone.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub(crate) struct Pins {
    revisions: BTreeMap<RevisionId, (Arc<Revision>, u64)>,
    snapshots: BTreeMap<SourceId, (SourceSnapshot, u64)>,
    /// By namespace and name.
    unpinned: BTreeMap<(Name, Name), (UnpinnedPod, u64)>,
    packings: (Packing, Packing),
}

impl Pins {
    /// Returns what it replaces.
    pub fn insert(&mut self, object: PinObject, arrival: u64) -> Option<PinObject> {
        let before = self.remove(&object);
        match object {
            PinObject::Revision(it) => self.revisions.extend([(it.id.clone(), (it, arrival))]),
            PinObject::Snapshot(it) => self.snapshots.extend([(it.id.clone(), (it, arrival))]),
            PinObject::UnpinnedPod(it) => self.unpinned.extend([(it.key(), (it, arrival))]),
        }
        before
    }

    pub fn remove(&mut self, object: &PinObject) -> Option<PinObject> {
        Some(match object {
            PinObject::Revision(it) => PinObject::Revision(self.revisions.remove(&it.id)?.0),
            PinObject::Snapshot(it) => PinObject::Snapshot(self.snapshots.remove(&it.id)?.0),
            PinObject::UnpinnedPod(it) => {
                PinObject::UnpinnedPod(self.unpinned.remove(&it.key())?.0)
            }
        })
    }

    /// Drops what a list of `resource` that `began` at this arrival did not hold.
    pub fn drop_unlisted(&mut self, resource: PinResource, watch: &Watch, began: u64) {
        let stays = |namespace: &str, arrival: u64| arrival > began || !watch.covers(namespace);
        match resource {
            PinResource::Revisions(kind) => self
                .revisions
                .retain(|id, it| id.kind != kind || stays(&id.namespace, it.1)),
            PinResource::Snapshots(kind) => self
                .snapshots
                .retain(|id, it| id.kind != kind || stays(&id.namespace, it.1)),
            PinResource::UnpinnedPods => self.unpinned.retain(|key, it| stays(&key.0, it.1)),
        }
    }

    pub fn pack(&mut self) {
        self.packings
            .0
            .pack(self.revisions.len(), &mut self.revisions);
        self.packings
            .1
            .pack(self.snapshots.len(), &mut self.snapshots);
    }

    pub fn snapshot(&self, id: &SourceId) -> Option<&SourceSnapshot> {
        self.snapshots.get(id).map(|(snapshot, _)| snapshot)
    }

    pub fn snapshot_in(&self, revision: &Revision, source: &SourceId) -> Option<&SourceSnapshot> {
        self.snapshot(&revision.snapshot_of(source)?)
    }

    /// One digest for those of the revision's snapshots that exist.
    pub fn content_of(&self, revision: &Revision) -> Digest {
        let snapshots = revision
            .snapshots()
            .filter_map(|(_, id)| self.snapshot(&id));
        Digest::of(snapshots.map(|it| it.content.digest(&Selection::all())))
    }

    pub fn revision(&self, id: &RevisionId) -> Option<&Arc<Revision>> {
        self.revisions.get(id).map(|(revision, _)| revision)
    }

    /// Those of one namespace, or of all.
    pub fn revisions(&self, namespace: Option<&Name>) -> Vec<Arc<Revision>> {
        match namespace {
            Some(namespace) => self.named(namespace, "").cloned().collect(),
            None => self.revisions.values().map(|it| it.0.clone()).collect(),
        }
    }

    pub fn revisions_of<'a>(
        &'a self,
        workload: &'a Workload,
    ) -> impl Iterator<Item = &'a Arc<Revision>> {
        let (id, uid) = (&workload.id, &*workload.uid);
        let prefix = id.name.get(..KEPT_NAME_BYTES).unwrap_or(&id.name);
        let named = self.named(&id.namespace, prefix);
        named.filter(move |it| it.owner.as_ref().is_some_and(|owner| owner.uid == uid))
    }

    /// The revision of the workload's present template, if its controller has made one yet.
    pub fn current<'a>(&'a self, workload: &'a Workload) -> Option<&'a Arc<Revision>> {
        // Argo's ReplicaSets have defaults that the Rollout lacks, and so may an upgraded
        // StatefulSet's template have. The status names the revision for those.
        let named = workload
            .status
            .revision
            .as_ref()
            .filter(|_| workload.status.covers(workload.generation));
        let is_current = |it: &&Arc<Revision>| match named {
            Some(suffix) => *it.suffix == **suffix,
            None => it.template == workload.template.digest,
        };
        self.revisions_of(workload)
            .filter(is_current)
            .max_by_key(|it| it.number)
    }

    /// Whether a pod of the revision, or of its owner directly, reads live sources.
    pub fn has_unpinned_pod(&self, revision: &Revision) -> bool {
        let namespace = &revision.id.namespace;
        let pods = self.unpinned.range((namespace.clone(), Name::default())..);
        let mut pods = pods.take_while(|(key, _)| key.0 == *namespace);
        revision.pin.is_some() && pods.any(|(_, (pod, _))| revision.controls(pod))
    }

    pub fn named<'a>(
        &'a self,
        namespace: &'a Name,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Revision>> {
        let first = RevisionId {
            namespace: namespace.clone(),
            name: prefix.into(),
            kind: RevisionKind::ReplicaSet,
        };
        let following = self.revisions.range(first..);
        following
            .take_while(move |(id, _)| id.namespace == *namespace && id.name.starts_with(prefix))
            .map(|(_, (revision, _))| revision)
    }
}
