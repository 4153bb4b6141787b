//! Reads from an object's `managedFields` which tool wrote a part of it, and when.
//!
//! The server keeps one time for each manager, in whole seconds: that of its last write to any of
//! its fields. A write that only removes a key leaves no trace, so it has no author.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Name;
use crate::accessor::json::{items, text};
use crate::text::{printable, truncate};

/// Where a ConfigMap or a Secret has its keys.
pub(crate) const DATA_POINTERS: [&str; 3] = ["/data", "/binaryData", "/stringData"];
const MAX_MANAGER_BYTES: usize = 64;

/// The field manager behind a write, and the time of that. Any client can call itself anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    manager: Name,
    pub(crate) at: Timestamp,
}

impl Author {
    /// Short and printable, even if it comes from a record that someone has edited.
    pub(crate) fn manager(&self) -> String {
        truncate(&printable(&self.manager), MAX_MANAGER_BYTES).into_owned()
    }
}

/// `by helm at 2026-03-01T10:00:00Z`. An unusual name is put in quotes that it cannot close, so that
/// it passes neither for our own words nor for a command that we suggest.
impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (manager, at) = (self.manager(), self.at);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        if !manager.is_empty() && manager.chars().all(is_plain) {
            write!(f, "by {manager} at {at:.0}")
        } else {
            write!(f, "by \"{}\" at {at:.0}", manager.replace(['"', '`'], "'"))
        }
    }
}

/// A source's `managedFields`, unparsed: few writes change content that a workload uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManagedFields(pub(super) Box<str>);

impl ManagedFields {
    pub(crate) fn parse(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

/// How a manager's fields bear on a key. The later variant is the better evidence.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum FieldClaim {
    /// It owns something around the key, and that may be one atomic value.
    Around,
    Key,
}

/// The last manager to write one of `keys`, which must exist under one of the JSON `pointers`.
/// No keys stands for all.
pub(crate) fn last_author(
    managed_fields: &Value,
    pointers: &[impl AsRef<str>],
    keys: &[Name],
) -> Option<Author> {
    let claims = items(managed_fields).iter().filter_map(|entry| {
        let claim_at = |pointer: &_| claim(&entry["fieldsV1"], AsRef::as_ref(pointer), keys);
        let claim = pointers.iter().filter_map(claim_at).max()?;
        Some((claim, time_of(entry)?, text(&entry["manager"])))
    });
    let (_, at, manager) = claims.max()?;
    let manager = truncate(&printable(manager), MAX_MANAGER_BYTES).into();
    Some(Author { manager, at })
}

pub(crate) fn last_write_by(managed_fields: &Value, manager: &str) -> Option<Timestamp> {
    let entries = items(managed_fields).iter();
    let own = entries.filter(|entry| entry["manager"] == manager);
    own.filter_map(time_of).max()
}

fn time_of(entry: &Value) -> Option<Timestamp> {
    text(&entry["time"]).parse().ok()
}

fn claim(fields: &Value, pointer: &str, keys: &[Name]) -> Option<FieldClaim> {
    let (mut owned, mut last_step) = (fields.as_object()?, String::new());
    for step in pointer.split('/').skip(1) {
        if owned.is_empty() && !last_step.is_empty() {
            return Some(FieldClaim::Around);
        }
        last_step = step.replace("~1", "/").replace("~0", "~");
        owned = owned.get(&format!("f:{last_step}"))?.as_object()?;
    }
    let is_wanted = |name: &str| keys.is_empty() || keys.iter().any(|key| **key == *name);
    let mut members = owned
        .keys()
        .filter_map(|it| it.strip_prefix("f:"))
        .peekable();
    match members.peek() {
        Some(_) => members.any(is_wanted).then_some(FieldClaim::Key),
        // Anything but an object is one key, which has the name of the pointer's last step.
        None if keys.iter().any(|key| **key == last_step) => Some(FieldClaim::Key),
        None => Some(FieldClaim::Around),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(manager: &str, second: u8, fields: Value) -> Value {
        let time = format!("2026-03-01T10:00:{second:02}Z");
        json!({"manager": manager, "time": time, "fieldsV1": fields})
    }

    fn manager(entries: &Value, pointers: &[&str], keys: &[&str]) -> Option<String> {
        let keys: Vec<Name> = keys.iter().copied().map(Name::from).collect();
        Some(last_author(entries, pointers, &keys)?.manager())
    }

    #[test]
    fn the_author_is_the_owner_of_the_key_and_not_the_last_to_write() {
        let entries = json!([
            entry("helm", 1, json!({"f:data": {"f:a": {}}})),
            entry("edit", 2, json!({"f:data": {"f:b": {}}})),
            entry("creator", 3, json!({"f:data": {}})),
            entry("label", 4, json!({"f:metadata": {"f:labels": {}}})),
        ]);
        let of = |keys| manager(&entries, &DATA_POINTERS, keys).unwrap();
        assert_eq!(
            [of(&["a"]), of(&["a", "b"]), of(&[])],
            ["helm", "edit", "edit"]
        );
    }

    #[test]
    fn a_custom_source_has_members_scalars_and_atomic_values() {
        let entries = json!([
            entry("member", 1, json!({"f:spec": {"f:flags": {"f:x": {}}}})),
            entry("scalar", 2, json!({"f:spec": {"f:a/b": {}}})),
            entry("atomic", 3, json!({"f:whole": {}})),
            entry("unrelated", 4, json!({"f:spec": {"f:other": {}}})),
        ]);
        let pointers = ["/spec/flags", "/spec/a~1b", "/whole/inner"];
        let of = |key| manager(&entries, &pointers, &[key]).unwrap();
        assert_eq!(["x", "a/b", "y"].map(of), ["member", "scalar", "atomic"]);
    }

    #[test]
    fn odd_entries_name_nobody() {
        for entries in [
            json!(null),
            json!([7, {"manager": "a", "fieldsV1": {"f:data": {"f:k": {}}}}]),
            json!([
                entry("a", 1, json!({})),
                entry("b", 1, json!({"f:data": 7}))
            ]),
        ] {
            assert_eq!(manager(&entries, &DATA_POINTERS, &["k"]), None);
        }
    }

    #[test]
    fn a_name_cannot_pass_for_our_words_or_grow_without_limit() {
        let shown = |manager: &str| {
            let (manager, at) = (manager.into(), Timestamp::UNIX_EPOCH);
            Author { manager, at }.to_string()
        };
        assert_eq!(shown("helm"), "by helm at 1970-01-01T00:00:00Z");
        assert_eq!(
            shown("x\". Next: `rm`\n"),
            r#"by "x'. Next: 'rm'\n" at 1970-01-01T00:00:00Z"#
        );
        assert!(shown(&"\x1b".repeat(999)).len() < 100);
    }
}
