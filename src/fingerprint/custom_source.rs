//! Any object that `customSources` describes, reduced to one digest per key.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use super::source::Digester;
use super::{DecodeError, Fingerprinter, Source, SourceId};
use crate::accessor::CustomSourceKind;
use crate::text::printable;

/// kubectl's copy of the manifest changes with every field, so it would make all of them count.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Deserialize)]
struct AnyObject<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

impl Fingerprinter {
    /// Decodes the object that `id` names, of whichever kind that is.
    pub(crate) fn any_source(&self, id: &SourceId, json: &[u8]) -> Result<Source, DecodeError> {
        let decoded = match self.custom_kind_of(id) {
            Some(kind) => self.custom_source(kind, json),
            None => self.source(id.kind, json),
        };
        Ok(decoded?.1)
    }

    pub(crate) fn custom_kind_of(&self, id: &SourceId) -> Option<&CustomSourceKind> {
        Some(self.kinds.find_custom_source(id.kind_and_name().0)?)
    }

    pub(crate) fn custom_source(
        &self,
        kind: &CustomSourceKind,
        json: &[u8],
    ) -> Result<(SourceId, Source), DecodeError> {
        let AnyObject { metadata } = serde_json::from_slice(json)?;
        let object: Value = serde_json::from_slice(json)?;
        let namespace = self.sharing.name(&metadata.namespace);
        let id = SourceId::custom(&kind.singular, namespace, &metadata.name);
        let mut digester = Digester::new(self, &id);
        for (key, value) in self.members(kind, &object) {
            digester.add(&key, value.to_string().as_bytes());
        }
        let source = digester.finish(&metadata)?;
        Ok((id, source))
    }

    /// The keys and values of a custom source. A pointer to anything but an object gives one key,
    /// its last step. Equal keys of several pointers are one key with all of their values.
    pub(crate) fn members(
        &self,
        kind: &CustomSourceKind,
        object: &Value,
    ) -> BTreeMap<String, Value> {
        let settings = &self.settings;
        let is_about_content = |key: &str| {
            key.starts_with("reroll/")
                || [
                    LAST_APPLIED,
                    &settings.ignore_annotation,
                    &settings.search_match_annotation,
                ]
                .contains(&key)
        };
        let mut members = BTreeMap::<String, Value>::new();
        for pointer in &kind.entry.content {
            let last_step = pointer.rsplit('/').next().unwrap_or_default();
            let last_step = last_step.replace("~1", "/").replace("~0", "~");
            let found: Vec<(&String, &Value)> = match object.pointer(pointer) {
                Some(Value::Object(fields)) => fields.iter().collect(),
                other => other.map(|value| (&last_step, value)).into_iter().collect(),
            };
            for (key, value) in found {
                if !value.is_null() && !is_about_content(key) {
                    // A member's name is any text, and is shown in Events.
                    members.entry(printable(key).into_owned()).or_default()[pointer] =
                        value.clone();
                }
            }
        }
        members
    }
}
