//! What pinning watches: revisions, their snapshots, and pods that the policy has missed.

use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use super::pin::{Pin, PinnedSource, SOURCE_ANNOTATION, snapshot_id};
use super::references::CountedVolumes;
use super::template::Marks;
use super::workload::WorkloadObject;
use super::{
    Content, DecodeError, Digest, Fingerprinter, Name, Owner, SourceId, SourceKind, Template,
};
use crate::accessor::RevisionKind;
use crate::accessor::json::text;

/// The labels whose value a ReplicaSet's pods get as their revision, in the policy's order.
const HASH_LABELS: [&str; 2] = ["pod-template-hash", "rollouts-pod-template-hash"];

/// Sorts by name within a namespace, so that the revisions of one workload lie together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RevisionId {
    pub namespace: Name,
    pub name: Name,
    pub kind: RevisionKind,
}

/// A ReplicaSet or ControllerRevision whose pod template has the label `reroll/pin`.
#[derive(Debug, PartialEq)]
pub struct Revision {
    pub(crate) id: RevisionId,
    pub(crate) uid: Name,
    pub(crate) owner: Option<Owner>,
    /// In Unix seconds.
    pub(crate) created: i64,
    /// As `kubectl rollout history` counts.
    pub(crate) number: i64,
    /// What the names of its snapshots end in.
    pub(crate) suffix: Name,
    /// The digest of its pod template as its workload had it.
    pub(crate) template: Digest,
    pub(crate) marks: Marks,
    /// `None` if the policy leaves its pods alone, or it is being deleted.
    pub(crate) pin: Option<Pin>,
}

/// The copy of a source that one revision keeps.
#[derive(Clone, Debug)]
pub struct SourceSnapshot {
    pub(crate) id: SourceId,
    pub(crate) version: u64,
    /// Digested under the source's name, so that the two compare.
    pub(crate) content: Content,
}

/// A pod with the label that the policy has not dealt with.
#[derive(Clone, Debug)]
pub struct UnpinnedPod {
    pub(crate) namespace: Name,
    pub(crate) name: Name,
    /// The UID of its controller; `None` if it has none, or has ended.
    pub(crate) controller: Option<Name>,
}

impl Revision {
    /// Each source that it pins, with the name of the snapshot.
    pub(crate) fn snapshots(&self) -> impl Iterator<Item = (&PinnedSource, SourceId)> {
        let sources = self.pin.iter().flat_map(Pin::sources);
        sources.filter_map(|source| Some((source, snapshot_id(&source.id, &self.suffix)?)))
    }

    /// The UID that its pods name as their controller's.
    pub(crate) fn controller_of_pods(&self) -> &str {
        match (self.id.kind, &self.owner) {
            (RevisionKind::ControllerRevision, Some(owner)) => &owner.uid,
            _ => &self.uid,
        }
    }

    pub(crate) fn controls(&self, pod: &UnpinnedPod) -> bool {
        pod.controller.as_deref() == Some(self.controller_of_pods())
    }

    pub(crate) fn snapshot_of(&self, source: &SourceId) -> Option<SourceId> {
        snapshot_id(&self.pin.as_ref()?.get(source)?.id, &self.suffix)
    }
}

#[derive(Deserialize)]
struct Described<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

impl Fingerprinter {
    pub(crate) fn revision(
        &self,
        kind: RevisionKind,
        json: &[u8],
    ) -> Result<Revision, DecodeError> {
        let WorkloadObject {
            metadata,
            rest: mut object,
        } = serde_json::from_slice(json)?;
        let namespace = self.sharing.name(&metadata.namespace);
        let owner = metadata.controller().cloned();
        let (mut pod_template, suffix, number) = match kind {
            RevisionKind::ReplicaSet => of_replica_set(&mut object, &metadata),
            RevisionKind::ControllerRevision => of_controller_revision(&mut object, &metadata),
        };
        let template = Template::new(
            &pod_template,
            &Value::Null,
            &namespace,
            CountedVolumes::Mounted,
        );
        let pin = Pin::read(&pod_template, &template, &namespace, self.settings.pinning);
        Ok(Revision {
            id: RevisionId {
                namespace,
                name: (*metadata.name).into(),
                kind,
            },
            uid: (*metadata.uid).into(),
            owner,
            created: metadata.created(),
            number,
            pin: pin.filter(|_| !suffix.is_empty() && !metadata.is_deleting()),
            suffix,
            template: template.digest,
            marks: Marks::take_from(&mut pod_template),
        })
    }

    pub(crate) fn snapshot(
        &self,
        kind: SourceKind,
        json: &[u8],
    ) -> Result<SourceSnapshot, DecodeError> {
        let Described { metadata } = serde_json::from_slice(json)?;
        let origin = metadata.annotation(SOURCE_ANNOTATION).unwrap_or_default();
        let (origin, source) = self.source_named(kind, json, Some(origin))?;
        Ok(SourceSnapshot {
            id: SourceId::new(kind, origin.namespace, &*metadata.name),
            version: source.version,
            content: source.content,
        })
    }

    pub(crate) fn unpinned_pod(&self, json: &[u8]) -> Result<UnpinnedPod, DecodeError> {
        let Described { metadata } = serde_json::from_slice(json)?;
        let pod = super::Pod::decode(json)?;
        let controller = metadata
            .controller()
            .filter(|_| !pod.finished && !pod.terminating);
        Ok(UnpinnedPod {
            namespace: self.sharing.name(&metadata.namespace),
            name: pod.name,
            controller: controller.map(|owner| self.sharing.name(&owner.uid)),
        })
    }
}

/// The pod template, the suffix and the number.
type RevisionParts = (Value, Name, i64);

fn of_replica_set(object: &mut Value, metadata: &Metadata) -> RevisionParts {
    let mut template = object
        .pointer_mut("/spec/template")
        .map(Value::take)
        .unwrap_or_default();
    let labels = template
        .pointer_mut("/metadata/labels")
        .and_then(Value::as_object_mut);
    let hash = labels.and_then(|labels| HASH_LABELS.iter().find_map(|label| labels.remove(*label)));
    let number = [
        "deployment.kubernetes.io/revision",
        "rollout.argoproj.io/revision",
    ]
    .iter()
    .find_map(|key| metadata.annotation(key)?.parse().ok());
    (
        template,
        text(&hash.unwrap_or_default()).into(),
        number.unwrap_or(0),
    )
}

/// A StatefulSet labels its pods with the revision's name, and a DaemonSet with its hash.
fn of_controller_revision(object: &mut Value, metadata: &Metadata) -> RevisionParts {
    let mut template = object
        .pointer_mut("/data/spec/template")
        .map(Value::take)
        .unwrap_or_default();
    if let Some(fields) = template.as_object_mut() {
        fields.remove("$patch");
    }
    let suffix = match metadata
        .controller()
        .map(|it| (&*it.api_version, &*it.kind))
    {
        Some(("apps/v1", "StatefulSet")) => &metadata.name,
        Some(("apps/v1", "DaemonSet")) => metadata
            .labels
            .as_ref()
            .and_then(|it| it.revision_hash.as_deref())
            .unwrap_or_default(),
        _ => "",
    };
    (
        template,
        suffix.into(),
        object["revision"].as_i64().unwrap_or(0),
    )
}
