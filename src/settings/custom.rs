//! A kind of workload that the config file describes.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scalars::{is_dns_label, is_dns_subdomain};
use crate::text::quoted;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomWorkload {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// A JSON pointer to the pod template.
    pub pod_template: String,
    /// The condition that turns true when a rollout has finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_condition: Option<String>,
    /// Found by discovery when not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plural: Option<String>,
}

const EXAMPLE: &str =
    "{group: serving.knative.dev, version: v1, kind: Service, podTemplate: /spec/template}";

/// Reads a list of entries; a flag or a variable holds the list as YAML or JSON text.
pub(super) fn read_list(value: &Value) -> Result<Vec<CustomWorkload>, String> {
    let entries = match value {
        Value::Array(entries) => Some(entries.clone()),
        Value::String(text) => serde_saphyr::from_str::<Vec<Value>>(text).ok(),
        _ => None,
    };
    let entries = entries.ok_or_else(|| format!("expected a list such as [{EXAMPLE}]"))?;
    let mut kinds: Vec<CustomWorkload> = Vec::new();
    for (number, entry) in (1..).zip(entries) {
        let kind = read_entry(entry, &kinds)
            .map_err(|problem| format!("entry {number}: {problem}; a valid one is {EXAMPLE}"))?;
        kinds.push(kind);
    }
    Ok(kinds)
}

fn read_entry(entry: Value, earlier: &[CustomWorkload]) -> Result<CustomWorkload, String> {
    let entry: CustomWorkload = serde_json::from_value(entry).map_err(|error| error.to_string())?;
    let check = |field: &str, value: &str, valid: bool, wanted: &str| match valid {
        true => Ok(()),
        false => Err(format!("{field} {} is not {wanted}", quoted(value))),
    };
    let CustomWorkload {
        group,
        version,
        kind,
        pod_template,
        plural,
        ..
    } = &entry;
    check("group", group, is_dns_subdomain(group), "an API group")?;
    check("version", version, is_dns_label(version), "an API version")?;
    check("kind", kind, is_dns_label(&kind.to_lowercase()), "a kind")?;
    let is_pointer = pod_template
        .strip_prefix('/')
        .is_some_and(|path| path.split('/').all(|step| !step.is_empty()));
    check("podTemplate", pod_template, is_pointer, "a JSON pointer")?;
    // The marker is written by a merge patch, which would replace a list instead of entering it.
    let enters_no_list = pod_template
        .split('/')
        .all(|step| step.parse::<usize>().is_err());
    check(
        "podTemplate",
        pod_template,
        enters_no_list,
        "a path through objects only, without list indexes",
    )?;
    if let Some(plural) = plural {
        check("plural", plural, is_dns_label(plural), "a resource name")?;
    }
    let is_new = !earlier
        .iter()
        .any(|other| other.group == *group && other.kind == *kind);
    check("kind", kind, is_new, "the first entry for its group")?;
    check(
        "group",
        group,
        !matches!(group.as_str(), "apps" | "batch"),
        "a custom group: its kinds are built in",
    )?;
    Ok(entry)
}
