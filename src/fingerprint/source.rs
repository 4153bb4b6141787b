//! ConfigMaps, Secrets and CSI rotations, reduced to one digest per key.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::Simd;
use base64::engine::general_purpose::PAD;
use serde::Deserialize;

use super::metadata::{Metadata, Text};
use super::policy::{IGNORE_KEYS, list_items};
use super::{
    DecodeError, Digest, Fingerprinter, ManagedFields, Name, Selection, SourceId, SourceKind,
};
use crate::settings::{CanaryScope, parse_bool};

static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));

/// A source's keys, sorted, each with the digest of its value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content(Arc<[(Name, Digest)]>);

impl FromIterator<(Name, Digest)> for Content {
    fn from_iter<I: IntoIterator<Item = (Name, Digest)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_unstable();
        entries.dedup_by(|a, b| a.0 == b.0);
        Self(entries.into())
    }
}

impl Content {
    pub fn entries(&self) -> &[(Name, Digest)] {
        &self.0
    }

    pub fn get(&self, key: &str) -> Option<Digest> {
        let found = self.0.binary_search_by(|(name, _)| (**name).cmp(key));
        Some(self.0.get(found.ok()?)?.1)
    }

    pub fn selected<'a>(
        &'a self,
        selection: &'a Selection,
    ) -> impl Iterator<Item = &'a (Name, Digest)> {
        self.0.iter().filter(|(key, _)| selection.includes(key))
    }

    /// One digest for the selected entries. Each entry's digest already covers its key.
    pub fn digest(&self, selection: &Selection) -> Digest {
        Digest::of(self.selected(selection).map(|(_, digest)| digest))
    }

    /// The keys that were added, changed or removed on the way to `newer`, sorted.
    pub fn changed_keys(&self, newer: &Self) -> Vec<Name> {
        if self == newer {
            return Vec::new();
        }
        let written = newer
            .0
            .iter()
            .filter(|(key, digest)| self.get(key) != Some(*digest));
        let removed = self.0.iter().filter(|(key, _)| newer.get(key).is_none());
        let mut keys: Vec<Name> = written.chain(removed).map(|(key, _)| key.clone()).collect();
        keys.sort_unstable();
        keys
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// The resourceVersion.
    pub version: u64,
    /// In Unix seconds.
    pub created: i64,
    /// Carries Reloader's `ignore`, or is a snapshot.
    pub ignored: bool,
    /// Carries Reloader's `match`.
    pub matched: bool,
    /// The content is what one pod was given when it started, and has not been seen to rotate. It
    /// can serve as a baseline but is never a change.
    pub provisional: bool,
    pub immutable: bool,
    /// It is a hook that Helm or Argo CD applies before the workloads.
    pub precedes_deploy: bool,
    /// The Secrets Store CSI driver made it for a pod, and deletes it with the last such pod.
    pub synced_by_csi: bool,
    pub ignored_keys: Box<[Name]>,
    pub content: Content,
    /// Under `--canary-scope=cluster`, a digest that leaves the namespace out. It is never stored or shown.
    pub copy_digest: Digest,
    /// A digest of its owner's UID, if some kind is described by its pods.
    pub owner: Digest,
    /// Only on its way to the engine, which takes it out before the source is indexed.
    pub managed_fields: Option<Box<ManagedFields>>,
}

/// A SecretProviderClassPodStatus: the versions of a class's objects that one pod has mounted.
#[derive(Clone, Debug)]
pub struct Rotation {
    pub name: Name,
    pub class: SourceId,
    pub version: u64,
    /// It has changed since the pod started.
    pub updated: bool,
    pub content: Content,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SourceObject<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(borrow)]
    data: Option<BTreeMap<Text<'a>, Unchecked<'a>>>,
    #[serde(borrow)]
    binary_data: Option<BTreeMap<Text<'a>, Unchecked<'a>>>,
    immutable: Option<bool>,
}

/// A string read as bytes, which spares checking all of it for UTF-8 only to hash it.
#[derive(Deserialize)]
struct Unchecked<'a>(#[serde(borrow)] Cow<'a, [u8]>);

#[derive(Deserialize)]
struct RotationObject<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(default)]
    status: RotationStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RotationStatus {
    secret_provider_class_name: Name,
    objects: Option<Vec<MountedObject>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MountedObject {
    id: Name,
    version: String,
}

impl Fingerprinter {
    /// Decodes a source as the API server sends it: `stringData` is not read.
    pub fn source(&self, kind: SourceKind, json: &[u8]) -> Result<(SourceId, Source), DecodeError> {
        self.source_named(kind, json, None)
    }

    /// As if it had this `name`.
    pub(super) fn source_named(
        &self,
        kind: SourceKind,
        json: &[u8],
        name: Option<&str>,
    ) -> Result<(SourceId, Source), DecodeError> {
        let SourceObject {
            metadata,
            data,
            binary_data,
            immutable,
        } = serde_json::from_slice(json)?;
        let namespace = self.sharing.name(&metadata.namespace);
        let id = SourceId::new(kind, namespace, name.unwrap_or(&metadata.name));
        let (plain, encoded) = match kind {
            SourceKind::Secret => (None, data),
            _ => (data, binary_data),
        };

        let mut digester = Digester::new(self, &id);
        for (key, value) in plain.iter().flatten() {
            digester.add(&key.0, &value.0);
        }
        for (key, value) in encoded.iter().flatten() {
            let value = BASE64.decode(&value.0);
            digester.add(
                &key.0,
                &value.map_err(|_| DecodeError::Base64(key.0.to_string()))?,
            );
        }

        let source = Source {
            immutable: immutable == Some(true),
            ..digester.finish(&metadata)?
        };
        Ok((id, source))
    }

    pub fn rotation(&self, json: &[u8]) -> Result<Rotation, DecodeError> {
        let RotationObject { metadata, status } = serde_json::from_slice(json)?;
        let class = SourceId::new(
            SourceKind::SecretProviderClass,
            &*metadata.namespace,
            status.secret_provider_class_name,
        );
        let entry = |object: MountedObject| {
            let digest = self
                .key
                .entry(&class, &object.id, object.version.as_bytes());
            (object.id, digest)
        };
        Ok(Rotation {
            name: (*metadata.name).into(),
            version: metadata.version()?,
            updated: metadata.generation > 1,
            content: status.objects.into_iter().flatten().map(entry).collect(),
            class,
        })
    }
}

/// Takes a source's values one by one, and keeps only their digests.
pub(super) struct Digester<'a> {
    context: &'a Fingerprinter,
    id: &'a SourceId,
    /// The source without its namespace, if copies share a canary.
    anywhere: Option<SourceId>,
    entries: Vec<(Name, Digest)>,
    copy_digests: Vec<Digest>,
}

impl<'a> Digester<'a> {
    pub(super) fn new(context: &'a Fingerprinter, id: &'a SourceId) -> Self {
        let is_shared = context.settings.canary_scope == CanaryScope::Cluster;
        Self {
            context,
            id,
            anywhere: is_shared.then(|| SourceId::new(id.kind, Name::default(), id.name.clone())),
            entries: Vec::new(),
            copy_digests: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, key: &str, value: &[u8]) {
        let digest = |id| self.context.key.entry(id, key, value);
        self.copy_digests.extend(self.anywhere.as_ref().map(digest));
        self.entries
            .push((self.context.sharing.name(key), digest(self.id)));
    }

    pub(super) fn finish(self, metadata: &Metadata) -> Result<Source, DecodeError> {
        let (id, settings) = (self.id, &self.context.settings);
        let is_of_use = |_: &_| self.context.kinds.described_by_pods().next().is_some();
        let owner = metadata.main_owner().filter(is_of_use);
        let is_set = |annotation: &str| {
            let value = metadata.annotation(annotation)?;
            let flag = parse_bool(value);
            if flag.is_none() {
                let (namespace, source) = (&*id.namespace, id.to_string());
                tracing::warn!(
                    namespace,
                    source,
                    annotation,
                    "annotation is neither true nor false"
                );
            }
            flag
        };
        let ignored_keys = metadata.annotation(IGNORE_KEYS).unwrap_or_default();
        Ok(Source {
            version: metadata.version()?,
            created: metadata.created(),
            ignored: is_set(&settings.ignore_annotation) == Some(true)
                || metadata.labels.iter().any(|it| it.snapshot.is_some()),
            matched: is_set(&settings.search_match_annotation) == Some(true),
            owner: owner.map(|it| Digest::of([&it.uid])).unwrap_or_default(),
            // A class has no content of its own that its managers could have written.
            managed_fields: metadata
                .managed_fields
                .filter(|_| id.kind != SourceKind::SecretProviderClass)
                .map(|json| Box::new(ManagedFields(json.get().into()))),
            provisional: false,
            immutable: false,
            precedes_deploy: metadata.hook_phases().any(is_before_deploy),
            synced_by_csi: metadata.labels.iter().any(|it| it.synced_by_csi.is_some()),
            ignored_keys: list_items(ignored_keys).map(Name::from).collect(),
            content: self.entries.into_iter().collect(),
            copy_digest: self
                .anywhere
                .map(|_| Digest::of(self.copy_digests))
                .unwrap_or_default(),
        })
    }
}

/// `pre-install` does not count, since no workload runs yet when that is applied.
fn is_before_deploy(phase: &str) -> bool {
    let phases = ["pre-upgrade", "pre-rollback", "PreSync"];
    phases.iter().any(|it| it.eq_ignore_ascii_case(phase))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fingerprint::Key;
    use crate::fixtures::Shop;

    #[test]
    fn one_value_has_another_digest_in_each_place_and_under_each_key() {
        let digest = |key: u8, kind, namespace: &str, name: &str, entry: &str| {
            Key::new(&[key; Key::LENGTH]).entry(
                &SourceId::new(kind, namespace, name),
                entry,
                b"hunter2",
            )
        };
        let digests = std::collections::BTreeSet::from([
            digest(1, SourceKind::Secret, "a", "bc", "d"),
            digest(2, SourceKind::Secret, "a", "bc", "d"),
            digest(1, SourceKind::ConfigMap, "a", "bc", "d"),
            digest(1, SourceKind::Secret, "ab", "c", "d"),
            digest(1, SourceKind::Secret, "a", "b", "cd"),
        ]);
        assert_eq!(digests.len(), 5);
    }

    #[test]
    fn neither_a_fingerprint_nor_an_error_shows_a_value() {
        let last_applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2"});
        for data in [
            json!({"k": "aHVudGVyMg=="}),
            json!({"k": "hunter2!"}),
            json!("hunter2"),
            json!({"k": ["hunter2"]}),
        ] {
            let secret =
                json!({"metadata": {"name": "db", "annotations": last_applied}, "data": data});
            let decoded = Shop::default()
                .fingerprinter
                .source(SourceKind::Secret, secret.to_string().as_bytes());
            assert_eq!(decoded.is_ok(), data["k"] == "aHVudGVyMg==");
            let shown = format!("{decoded:?}");
            assert!(
                !shown.contains("hunter2") && !shown.contains("aHVudGVyMg"),
                "{shown}"
            );
        }
    }
}
