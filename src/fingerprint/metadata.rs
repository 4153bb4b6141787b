//! An object's metadata, borrowed from the reply. `managedFields` is left unparsed.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Name;

/// Says where decoding failed but not what stood there, which may be a Secret's value.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("unexpected JSON at byte {0}")]
    Json(usize),
    #[error("the value of key {0:?} is not base64")]
    Base64(String),
    #[error("its resourceVersion is not a number")]
    Version,
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error.column())
    }
}

/// A string that is copied only if it holds an escape. serde borrows a `Cow` in a field, but not
/// in a map.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

type TextMap<'a> = BTreeMap<Text<'a>, Text<'a>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    pub generation: i64,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    #[serde(borrow)]
    pub annotations: Option<TextMap<'a>>,
    owner_references: Option<Vec<Owner>>,
    finalizers: Option<Vec<String>>,
    pub labels: Option<KnownLabels>,
    #[serde(borrow)]
    pub managed_fields: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub(super) struct KnownLabels {
    #[serde(rename = "secrets-store.csi.k8s.io/managed")]
    pub synced_by_csi: Option<IgnoredAny>,
    #[serde(rename = "kueue.x-k8s.io/queue-name")]
    pub kueue_queue: Option<IgnoredAny>,
    #[serde(rename = "reroll/snapshot")]
    pub snapshot: Option<IgnoredAny>,
    #[serde(rename = "reroll/pinned")]
    pub pinned: Option<IgnoredAny>,
    #[serde(rename = "controller-revision-hash")]
    pub revision_hash: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    controller: bool,
}

impl Owner {
    pub(crate) fn is_job(&self) -> bool {
        self.api_version == "batch/v1" && self.kind == "Job"
    }

    pub(crate) fn is_replica_set(&self) -> bool {
        self.api_version == "apps/v1" && self.kind == "ReplicaSet"
    }
}

impl Metadata<'_> {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        Some(&self.annotations.as_ref()?.get(key)?.0)
    }

    /// The phases of a deploy in which Helm or Argo CD applies this object as a hook.
    pub fn hook_phases(&self) -> impl Iterator<Item = &str> {
        let hooks = ["helm.sh/hook", "argocd.argoproj.io/hook"].into_iter();
        let lists = hooks.filter_map(|hook| self.annotation(hook));
        lists.flat_map(|list| list.split(',').map(str::trim))
    }

    /// Zero for a manifest that has not been stored.
    pub fn version(&self) -> Result<u64, DecodeError> {
        if self.resource_version.is_empty() {
            return Ok(0);
        }
        self.resource_version
            .parse()
            .map_err(|_| DecodeError::Version)
    }

    /// In Unix seconds.
    pub fn created(&self) -> i64 {
        self.creation_timestamp.map_or(0, Timestamp::as_second)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether it is being deleted in a way that leaves its dependents.
    pub fn orphans_dependents(&self) -> bool {
        self.is_deleting()
            && self
                .finalizers
                .iter()
                .flatten()
                .any(|name| name == "orphan")
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references
            .iter()
            .flatten()
            .find(|owner| owner.controller)
    }

    pub fn main_owner(&self) -> Option<&Owner> {
        main_owner(self.owner_references.as_deref())
    }
}

/// The controller or else the first owner, since some operators mark none of them as the controller.
fn main_owner(owners: Option<&[Owner]>) -> Option<&Owner> {
    let owners = owners?;
    owners.iter().find(|it| it.controller).or(owners.first())
}

/// Any object, reduced to its place in a chain of owners.
#[derive(Deserialize)]
pub(crate) struct OwnedObject {
    metadata: OwnerLinks,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerLinks {
    uid: String,
    owner_references: Option<Vec<Owner>>,
}

impl OwnedObject {
    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    pub fn main_owner(&self) -> Option<&Owner> {
        main_owner(self.metadata.owner_references.as_deref())
    }

    pub fn into_controller(self) -> Option<Owner> {
        let mut owners = self.metadata.owner_references.into_iter().flatten();
        owners.find(|owner| owner.controller)
    }
}

/// The namespace and name of any object, even one whose other fields do not decode.
pub fn object_name(json: &[u8]) -> Result<(Name, Name), DecodeError> {
    #[derive(Deserialize)]
    struct NamedObject {
        metadata: Names,
    }
    #[derive(Deserialize)]
    struct Names {
        #[serde(default)]
        namespace: Name,
        name: Name,
    }
    let NamedObject { metadata } = serde_json::from_slice(json)?;
    Ok((metadata.namespace, metadata.name))
}
