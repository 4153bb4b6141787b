//! The keys of a source that an apply adds, changes and removes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use crate::accessor::json::text;
use crate::fingerprint::SourceKind;
use crate::text::truncate;

const CONTEXT_LINES: usize = 2;
const MAX_DIFF_LINES: usize = 200;
const MAX_LINE_BYTES: usize = 400;
/// After this the diff is still correct, but may not be the shortest.
const DIFF_EFFORT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Edit {
    Added,
    Changed,
    Removed,
    /// The manifest leaves it out, but no earlier apply set it, so it stays.
    Kept,
    /// The live source cannot be read.
    Unknown,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct KeyEdit {
    pub name: String,
    pub change: Edit,
    /// Lines that start with `+`, `-`, `@` or a space. Only ever for a ConfigMap's text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<String>,
}

#[derive(Clone, Copy)]
enum KeyData<'a> {
    Text(&'a str),
    Encoded(&'a str),
}

impl KeyData<'_> {
    /// A key that moves between `data` and `binaryData` gives the pods the same bytes.
    fn bytes(self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.into(),
            Self::Encoded(text) => BASE64_STANDARD.decode(text).unwrap_or_default(),
        }
    }
}

fn entries(kind: SourceKind, object: &Value) -> BTreeMap<&str, KeyData<'_>> {
    let mut entries = BTreeMap::new();
    for field in ["data", "binaryData"] {
        let is_text = kind == SourceKind::ConfigMap && field == "data";
        for (key, value) in object[field].as_object().into_iter().flatten() {
            let value = if is_text {
                KeyData::Text(text(value))
            } else {
                KeyData::Encoded(text(value))
            };
            entries.insert(key.as_str(), value);
        }
    }
    entries
}

/// `before` is null for a new source, and `None` if it cannot be read.
pub fn edits(
    kind: SourceKind,
    before: Option<&Value>,
    after: &Value,
    manifest: &Value,
) -> Vec<KeyEdit> {
    let (old, new) = (
        entries(kind, before.unwrap_or(&Value::Null)),
        entries(kind, after),
    );
    let is_listed = |key: &str| {
        ["data", "binaryData", "stringData"]
            .iter()
            .any(|field| manifest[field].get(key).is_some())
    };
    let keys: BTreeSet<&str> = old.keys().chain(new.keys()).copied().collect();
    let edit = |key: &str| {
        let (old, new) = (old.get(key).copied(), new.get(key).copied());
        let change = match (old, new) {
            _ if before.is_none() => Edit::Unknown,
            (None, _) => Edit::Added,
            (_, None) => Edit::Removed,
            (Some(old), Some(new)) if old.bytes() != new.bytes() => Edit::Changed,
            _ if is_listed(key) => return None,
            _ => Edit::Kept,
        };
        let diff = match (
            old.unwrap_or(KeyData::Text("")),
            new.unwrap_or(KeyData::Text("")),
        ) {
            (KeyData::Text(old), KeyData::Text(new)) if change != Edit::Unknown => diff(old, new),
            _ => Vec::new(),
        };
        Some(KeyEdit {
            name: key.to_owned(),
            change,
            diff,
        })
    };
    keys.into_iter().filter_map(edit).collect()
}

/// The same for a custom source, whose values may be secret. `before` is `None` if it cannot be read.
pub fn member_edits(
    before: Option<BTreeMap<String, Value>>,
    after: &BTreeMap<String, Value>,
) -> Vec<KeyEdit> {
    let (is_unknown, before) = (before.is_none(), before.unwrap_or_default());
    let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let edit = |key: &String| {
        let change = match (before.get(key), after.get(key)) {
            _ if is_unknown => Edit::Unknown,
            (None, _) => Edit::Added,
            (_, None) => Edit::Removed,
            (old, new) => (old != new).then_some(Edit::Changed)?,
        };
        Some(KeyEdit {
            name: key.clone(),
            change,
            diff: Vec::new(),
        })
    };
    keys.into_iter().filter_map(edit).collect()
}

fn diff(old: &str, new: &str) -> Vec<String> {
    let changes = TextDiff::configure()
        .timeout(DIFF_EFFORT)
        .diff_lines(old, new);
    let mut lines = Vec::new();
    for hunk in changes
        .unified_diff()
        .context_radius(CONTEXT_LINES)
        .iter_hunks()
    {
        if changes.old_len().max(changes.new_len()) > 2 * CONTEXT_LINES + 1 {
            lines.push(hunk.header().to_string());
        }
        for change in hunk.iter_changes() {
            let line = change.value().strip_suffix('\n').unwrap_or(change.value());
            lines.push(format!(
                "{}{}",
                change.tag(),
                truncate(line, MAX_LINE_BYTES)
            ));
        }
    }
    if !old.is_empty() && !new.is_empty() && old.ends_with('\n') != new.ends_with('\n') {
        let verb = if new.ends_with('\n') {
            "added"
        } else {
            "removed"
        };
        lines.push(format!("@@ the final newline is {verb} @@"));
    }
    if let Some(more @ 1..) = lines.len().checked_sub(MAX_DIFF_LINES) {
        lines.truncate(MAX_DIFF_LINES);
        lines.push(format!("@@ {more} more lines @@"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_config_maps_text_is_shown() {
        let before =
            json!({"data": {"a": "b2xk", "gone": "b2xk", "same": "eA==", "theirs": "eA=="}});
        let after = json!({"data": {"a": "bmV3", "new": "bmV3", "same": "eA==", "theirs": "eA=="}});
        let manifest = json!({"data": {"a": "", "new": "", "same": ""}});
        let secret = edits(SourceKind::Secret, Some(&before), &after, &manifest);
        let changes: Vec<_> = secret
            .iter()
            .map(|key| (key.name.as_str(), key.change))
            .collect();
        assert_eq!(
            changes,
            [
                ("a", Edit::Changed),
                ("gone", Edit::Removed),
                ("new", Edit::Added),
                ("theirs", Edit::Kept)
            ]
        );
        assert!(secret.iter().all(|key| key.diff.is_empty()));
        assert_eq!(
            edits(SourceKind::ConfigMap, Some(&before), &after, &manifest)[0].diff,
            ["-b2xk", "+bmV3"]
        );
    }

    #[test]
    fn an_invisible_difference_is_spelt_out_and_a_long_one_is_cut() {
        assert_eq!(
            diff("a", "a\n"),
            ["-a", "+a", "@@ the final newline is added @@"]
        );
        assert_eq!(
            diff("", &"x\n".repeat(1000)).last().unwrap(),
            "@@ 801 more lines @@"
        );
    }
}
