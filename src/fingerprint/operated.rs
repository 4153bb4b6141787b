//! A pod that stands in for the template which its workload lacks.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::metadata::Text;
use super::references::{ADDED_TO_EVERY_POD, CountedVolumes, references};
use super::workload::WorkloadObject;
use super::{DecodeError, Fingerprinter, Name, Owner, Reference, WorkloadId};
use crate::accessor::Kind;
use crate::accessor::json::{condition, text};
use crate::settings::CustomWorkload;

#[derive(Clone, Debug)]
pub struct OperatedPod {
    /// The workload that its labels name. The name is empty if they name none.
    pub(crate) workload: WorkloadId,
    pub(crate) name: Name,
    pub(crate) uid: Name,
    pub(crate) version: u64,
    /// In Unix seconds, by the API server's clock.
    pub(crate) created: i64,
    /// It is ready, and is not being deleted.
    pub(crate) is_serving: bool,
    pub(crate) is_finished: bool,
    pub(crate) owner: Option<Arc<Owner>>,
    pub(crate) references: Arc<[Reference]>,
    /// The value of its kind's restart annotation.
    pub(crate) request: Option<Name>,
}

impl OperatedPod {
    /// Keeps one copy of what it has in common with `other`.
    pub(crate) fn share_with(&mut self, other: &Self) {
        self.workload = other.workload.clone();
        if self.owner == other.owner {
            self.owner.clone_from(&other.owner);
        }
        if self.references == other.references {
            self.references = other.references.clone();
        }
    }
}

/// The one part of the metadata that no other object needs whole.
#[derive(Deserialize)]
struct LabelledObject<'a> {
    #[serde(borrow)]
    metadata: PodLabels<'a>,
}

#[derive(Deserialize)]
struct PodLabels<'a> {
    #[serde(borrow, default)]
    labels: BTreeMap<Cow<'a, str>, Text<'a>>,
}

impl Fingerprinter {
    pub(crate) fn operated_pod(
        &self,
        kind: &Kind,
        json: &[u8],
    ) -> Result<OperatedPod, DecodeError> {
        let WorkloadObject { metadata, rest } = serde_json::from_slice(json)?;
        let labels = serde_json::from_slice::<LabelledObject>(json)?
            .metadata
            .labels;
        let name_in = |entry: &CustomWorkload| entry.name_in(|key| Some(&*labels.get(key)?.0));
        let name = kind.entry.as_ref().and_then(name_in).unwrap_or_default();
        let namespace = self.sharing.name(&metadata.namespace);
        let mut references =
            references(&rest["spec"], &namespace, CountedVolumes::Mounted).into_vec();
        // No template names these, so they restart no Deployment either.
        references.retain(|it| !ADDED_TO_EVERY_POD.contains(&&*it.source.name));
        let request = kind
            .restart_annotation()
            .and_then(|it| metadata.annotation(&it.key));
        let status = &rest["status"];
        Ok(OperatedPod {
            workload: WorkloadId::new(kind.clone(), namespace, name),
            name: (*metadata.name).into(),
            uid: (*metadata.uid).into(),
            version: metadata.version()?,
            created: metadata.created(),
            is_serving: condition(status, "Ready")["status"] == "True" && !metadata.is_deleting(),
            is_finished: matches!(text(&status["phase"]), "Succeeded" | "Failed"),
            owner: metadata.main_owner().cloned().map(Arc::new),
            references: references.into(),
            request: request.map(Name::from),
        })
    }
}
