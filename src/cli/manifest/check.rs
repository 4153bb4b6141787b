//! Unpacks lists, and refuses what the API server would refuse in the parts that a plan reads.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use serde_json::{Map, Value, json};

use super::allowance::{MAX_OBJECTS, too_many_objects};
use crate::text::nearest;

/// Go's decoder does not look at the unused bits of the last character.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// The kinds of Kubernetes' own that a plan reads.
const BUILT_IN: [(&str, &[&str]); 3] = [
    ("v1", &["ConfigMap", "Secret"]),
    ("apps/v1", &["Deployment", "StatefulSet", "DaemonSet"]),
    ("batch/v1", &["Job", "CronJob"]),
];

/// The lists of a pod template in which the API server refuses an empty item.
const LISTS_OF_STRUCTURES: [&str; 8] = [
    "containers",
    "initContainers",
    "volumes",
    "tolerations",
    "env",
    "envFrom",
    "ports",
    "volumeMounts",
];

/// What the API server stores of one ConfigMap or Secret.
const MAX_SOURCE_BYTES: usize = 1 << 20;
/// More than any apiVersion or kind has. A typed list copies both into each of its items.
const MAX_TYPE_BYTES: usize = 512;

/// The path of the faulty key, and what is wrong with it.
type FieldError = (Vec<String>, String);

/// Appends the objects of one document, with their base64 in canonical form.
pub(super) fn collect(mut document: Value, objects: &mut Vec<Value>) -> Result<(), FieldError> {
    if document.is_null() || document.as_object().is_some_and(Map::is_empty) {
        return Ok(());
    }
    let text = |field: &str| {
        document
            .get(field)
            .and_then(Value::as_str)
            .filter(|text| text.len() <= MAX_TYPE_BYTES)
            .map(str::to_owned)
    };
    let (Some(api_version), Some(kind)) = (text("apiVersion"), text("kind")) else {
        return Err(problem(
            &[],
            "this is not a Kubernetes object: it needs an apiVersion and a kind",
        ));
    };
    if let Some(item_kind) = kind.strip_suffix("List")
        && let Some(Value::Array(items)) = document.get_mut("items").map(Value::take)
    {
        for (index, mut item) in items.into_iter().enumerate() {
            if objects.len() > MAX_OBJECTS {
                return Err(problem(&[], &too_many_objects()));
            }
            // The items of a typed list, such as a ConfigMapList, need not repeat their type.
            if let Some(fields) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
                fields.entry("apiVersion").or_insert(json!(api_version));
                fields.entry("kind").or_insert(json!(item_kind));
            }
            collect(item, objects).map_err(|(path, problem)| {
                (
                    [vec!["items".into(), index.to_string()], path].concat(),
                    problem,
                )
            })?;
        }
        return Ok(());
    }

    expect_kind(&api_version, &kind)?;
    for field in ["name", "namespace"] {
        let value = document
            .get("metadata")
            .and_then(|metadata| metadata.get(field));
        value.map_or(Ok(()), |value| expect_string(&["metadata", field], value))?;
    }
    for path in [
        &["metadata"][..],
        &["spec", "template", "metadata"],
        &["spec", "jobTemplate", "spec", "template", "metadata"],
    ] {
        // What a custom kind keeps under `spec.template` is its own business.
        if path.len() == 1 || matches!(api_version.as_str(), "apps/v1" | "batch/v1") {
            string_map(&mut document, &[path, &["annotations"]].concat())?;
            string_map(&mut document, &[path, &["labels"]].concat())?;
        }
    }
    if matches!(api_version.as_str(), "apps/v1" | "batch/v1") {
        expect_items("spec", document.get("spec").unwrap_or(&Value::Null))?;
    }
    let (plain, encoded) = match (api_version.as_str(), kind.as_str()) {
        ("v1", "ConfigMap") => ("data", "binaryData"),
        ("v1", "Secret") => ("stringData", "data"),
        _ => {
            objects.push(document);
            return Ok(());
        }
    };
    let metadata = document.get("metadata").unwrap_or(&Value::Null);
    if !["name", "generateName"].iter().any(|field| {
        metadata[field]
            .as_str()
            .is_some_and(|name| !name.is_empty())
    }) {
        return Err(problem(&["metadata", "name"], "the name is missing"));
    }
    for field in ["name", "namespace"] {
        // Read as it stands, `App` would be a new source that restarts nothing.
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        let name = metadata[field].as_str().unwrap_or_default();
        if !name.chars().all(is_allowed) || name.trim_matches(['-', '.']) != name {
            let rule = "a name has only lower-case letters and digits, with - or . between them";
            return Err(problem(&["metadata", field], rule));
        }
    }
    let texts = string_map(&mut document, &[plain])?.into_iter().flatten();
    let plain_bytes = texts
        .filter_map(|(_, text)| text.as_str())
        .map(str::len)
        .sum();
    let mut decoded_bytes = 0;
    for (key, value) in string_map(&mut document, &[encoded])?.into_iter().flatten() {
        if let Value::String(text) = value {
            let bytes = BASE64.decode(text.replace(['\r', '\n'], "")).map_err(|_| {
                problem(
                    &[encoded, key],
                    &format!("the value is not base64; plain text belongs under {plain}"),
                )
            })?;
            decoded_bytes += bytes.len();
            *text = BASE64.encode(bytes);
        }
    }
    // Not their sum, because `stringData` may override `data`.
    for (field, bytes) in [(plain, plain_bytes), (encoded, decoded_bytes)] {
        if bytes > MAX_SOURCE_BYTES {
            let rule = "the values are larger than the API server's limit of 1 MiB";
            return Err(problem(&[field], rule));
        }
    }
    objects.push(document);
    Ok(())
}

/// Read as it stands, `Configmap` would be some other kind, which restarts nothing.
fn expect_kind(api_version: &str, kind: &str) -> Result<(), FieldError> {
    let group = BUILT_IN.iter().find(|(version, _)| *version == api_version);
    let meant = group.and_then(|(_, kinds)| nearest(kind, kinds.iter().copied()));
    let why = match meant {
        Some(meant) if meant != kind && !kind.ends_with("List") => {
            format!("there is no such kind; did you mean {meant}?")
        }
        _ if kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => return Ok(()),
        _ => "a kind has only ASCII letters, digits and hyphens".into(),
    };
    Err(problem(&["kind"], &why))
}

/// Finds a null in the lists of a workload whose items cannot be empty.
fn expect_items(field: &str, value: &Value) -> Result<(), FieldError> {
    let below = |(path, problem): FieldError| ([vec![field.to_owned()], path].concat(), problem);
    for (key, child) in value.as_object().into_iter().flatten() {
        expect_items(key, child).map_err(below)?;
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        let index = index.to_string();
        if item.is_null() && LISTS_OF_STRUCTURES.contains(&field) {
            return Err(problem(&[field, &index], "the item is empty; remove it"));
        }
        expect_items(&index, item).map_err(below)?;
    }
    Ok(())
}

fn string_map<'a>(
    object: &'a mut Value,
    path: &[&str],
) -> Result<Option<&'a mut Map<String, Value>>, FieldError> {
    match path
        .iter()
        .try_fold(object, |value, step| value.get_mut(step))
    {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Object(entries)) => {
            for (key, value) in entries.iter() {
                expect_string(&[path, &[key]].concat(), value)?;
            }
            Ok(Some(entries))
        }
        Some(_) => Err(problem(path, "expected a map of keys to strings")),
    }
}

/// A null passes: kubectl takes it as the removal of that key.
fn expect_string(path: &[&str], value: &Value) -> Result<(), FieldError> {
    let found = match value {
        Value::String(_) | Value::Null => return Ok(()),
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    };
    Err(problem(
        path,
        &format!("the value is {found}, not a string; put it in quotes"),
    ))
}

fn problem(path: &[&str], problem: &str) -> FieldError {
    (
        path.iter().map(|step| (*step).to_owned()).collect(),
        problem.to_owned(),
    )
}
