//! A kind of object that the config file makes a source.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entries::{self, check_names, check_pointer, expect};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomSource {
    /// Empty for the core group.
    pub group: String,
    /// Empty for the version that the server prefers.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    pub kind: String,
    /// JSON pointers. The members of each are the source's keys.
    pub content: Vec<String>,
    /// Found by discovery when not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plural: Option<String>,
}

const EXAMPLE: &str = "{group: opentelemetry.io, kind: Instrumentation, content: [/spec]}";

pub(super) fn read_list(value: &Value) -> Result<Vec<CustomSource>, String> {
    entries::read_list(value, EXAMPLE, CustomSource::check)
}

impl CustomSource {
    fn check(&self, earlier: &[Self]) -> Result<(), String> {
        let kind = &self.kind;
        check_names(&self.group, &self.version, kind, self.plural.as_deref())?;
        // Workloads and records name a source by its kind alone.
        let is_same = |other: &str| other.eq_ignore_ascii_case(kind);
        let is_built_in = ["ConfigMap", "Secret", "SecretProviderClass"]
            .into_iter()
            .any(is_same);
        expect("kind", kind, !is_built_in, "a custom kind: it is built in")?;
        let is_new = !earlier.iter().any(|it| is_same(&it.kind));
        expect("kind", kind, is_new, "the first entry with this kind")?;
        if self.content.is_empty() {
            return Err("content needs at least one JSON pointer".into());
        }
        for pointer in &self.content {
            check_pointer("content", pointer)?;
            // The rest of the metadata changes at every write.
            let is_steady = matches!(
                (pointer.split('/').nth(1), pointer.split('/').nth(2)),
                (Some("metadata"), Some("labels" | "annotations"))
            ) || pointer.split('/').nth(1) != Some("metadata");
            let wanted = "content: of the metadata, only labels and annotations are";
            expect("content", pointer, is_steady, wanted)?;
        }
        Ok(())
    }
}
