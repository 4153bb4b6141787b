//! What the lists of custom kinds share: how they are read, and how an entry names its kind.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::scalars::{is_dns_label, is_dns_subdomain};
use crate::text::quoted;

/// A flag or a variable holds the list as YAML or JSON text. `check` also gets the earlier entries.
pub(super) fn read_list<T: DeserializeOwned>(
    value: &Value,
    example: &str,
    check: impl Fn(&T, &[T]) -> Result<(), String>,
) -> Result<Vec<T>, String> {
    let entries = match value {
        Value::Array(entries) => Some(entries.clone()),
        Value::String(text) => serde_saphyr::from_str::<Vec<Value>>(text).ok(),
        _ => None,
    };
    let entries = entries.ok_or_else(|| format!("expected a list such as [{example}]"))?;
    let mut list = Vec::new();
    for (number, entry) in (1..).zip(entries) {
        let kind = entry["kind"]
            .as_str()
            .map(|it| format!(" ({})", quoted(it)));
        let read = serde_json::from_value(entry).map_err(|error| error.to_string());
        let checked = read.and_then(|entry| check(&entry, &list).map(|()| entry));
        list.push(checked.map_err(|problem| {
            let kind = kind.unwrap_or_default();
            format!("entry {number}{kind}: {problem}; a valid one is {example}")
        })?);
    }
    Ok(list)
}

pub(super) fn expect(field: &str, value: &str, is_valid: bool, wanted: &str) -> Result<(), String> {
    match is_valid {
        true => Ok(()),
        false => Err(format!("{field} {} is not {wanted}", quoted(value))),
    }
}

/// An empty `group` is the core group, and an empty `version` is left to discovery.
pub(super) fn check_names(
    group: &str,
    version: &str,
    kind: &str,
    plural: Option<&str>,
) -> Result<(), String> {
    let is_group = group.is_empty() || is_dns_subdomain(group);
    expect("group", group, is_group, "an API group")?;
    let is_custom = !matches!(group, "apps" | "batch");
    expect(
        "group",
        group,
        is_custom,
        "a custom group: its kinds are built in",
    )?;
    let is_version = version.is_empty() || is_dns_label(version);
    expect("version", version, is_version, "an API version")?;
    expect("kind", kind, is_dns_label(&kind.to_lowercase()), "a kind")?;
    plural.map_or(Ok(()), |it| {
        expect("plural", it, is_dns_label(it), "a resource name")
    })
}

pub(super) fn check_pointer(field: &str, pointer: &str) -> Result<(), String> {
    let is_pointer = pointer
        .strip_prefix('/')
        .is_some_and(|path| path.split('/').all(|step| !step.is_empty()));
    expect(field, pointer, is_pointer, "a JSON pointer")
}

/// For a place that we write to. A merge patch would replace a list instead of entering it.
pub(super) fn check_writable_pointer(field: &str, pointer: &str) -> Result<(), String> {
    check_pointer(field, pointer)?;
    let enters_no_list = pointer.split('/').all(|it| it.parse::<usize>().is_err());
    let wanted = "a path through objects only, without list indexes";
    expect(field, pointer, enters_no_list, wanted)
}
