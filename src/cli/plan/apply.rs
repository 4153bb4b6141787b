//! Works out what an object becomes when a manifest is applied over it, without asking the server.
//!
//! As in `kubectl apply`, a field that the manifest leaves out is removed only if an earlier apply
//! set it. Whatever means the same as the live value keeps the live spelling, so that the result
//! equals the live object exactly when nothing changes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The lists of a pod template that merge item by item, and the field that identifies an item.
const MERGE_KEYS: [(&str, &str); 10] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("env", "name"),
    ("volumes", "name"),
    ("imagePullSecrets", "name"),
    ("volumeMounts", "mountPath"),
    ("volumeDevices", "devicePath"),
    ("ports", "containerPort"),
    ("hostAliases", "ip"),
    ("topologySpreadConstraints", "topologyKey"),
];

/// The server does not store these when they are false or zero.
const DROPPED_WHEN_ZERO: [&str; 14] = [
    "readOnly",
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "stdin",
    "stdinOnce",
    "tty",
    "hostPort",
    "initialDelaySeconds",
    "timeoutSeconds",
    "periodSeconds",
    "successThreshold",
    "failureThreshold",
    "paused",
];

/// What tells the fields that the last apply set.
#[derive(Clone, Copy, PartialEq)]
enum Memory {
    /// kubectl's copy of the manifest. A field that has left the manifest is deleted whole.
    LastApplied,
    /// The owners of each field, without values. Others' entries in a map or a list stay.
    ManagedFields,
}

/// `replace` drops every key of a source that the manifest leaves out, as `kubectl replace` does.
pub fn applied(live: Option<&Value>, manifest: &Value, replace: bool) -> Value {
    let nothing = json!({});
    let live = live.unwrap_or(&nothing);
    let (memory, mut previous) = match last_applied(live) {
        Some(copy) => (Memory::LastApplied, copy),
        None => (Memory::ManagedFields, owned_by_applier(live)),
    };
    for field in ["data", "binaryData"].into_iter().filter(|_| replace) {
        previous.extend(live.get(field).map(|keys| (field.to_owned(), keys.clone())));
    }
    // kubectl adds an annotation to every manifest, so this map never goes whole.
    let mut manifest = manifest.clone();
    if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
        let annotations = metadata.entry("annotations").or_insert(Value::Null);
        if annotations.is_null() {
            *annotations = json!({});
        }
        // Adding it also turns the nulls among the others into empty strings.
        empty_nulls(annotations);
    }
    // Only a patch reads a null as a removal.
    for field in ["data", "binaryData", "stringData"]
        .into_iter()
        .filter(|_| replace)
    {
        manifest.get_mut(field).map(empty_nulls);
    }
    let mut result = merge(memory, "", live, &manifest, &Value::Object(previous));
    fold_string_data(&mut result);
    result
}

fn empty_nulls(map: &mut Value) {
    let values = map.as_object_mut().into_iter().flat_map(Map::values_mut);
    values
        .filter(|value| value.is_null())
        .for_each(|value| *value = json!(""));
}

/// The server moves `stringData` into `data`, so a key that leaves `stringData` stays in the Secret.
fn fold_string_data(object: &mut Value) {
    let Some(fields) = object.as_object_mut() else {
        return;
    };
    let Some(Value::Object(plain)) = fields.remove("stringData") else {
        return;
    };
    if let Some(data) = fields.entry("data").or_insert(json!({})).as_object_mut() {
        for (key, text) in plain {
            data.insert(
                key,
                BASE64_STANDARD
                    .encode(text.as_str().unwrap_or_default())
                    .into(),
            );
        }
    }
}

fn last_applied(live: &Value) -> Option<Map<String, Value>> {
    serde_json::from_str(live["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()
}

/// The fields that a server-side apply or Helm set.
fn owned_by_applier(live: &Value) -> Map<String, Value> {
    let managers = live
        .pointer("/metadata/managedFields")
        .and_then(Value::as_array);
    let mut previous = Map::new();
    for manager in managers.into_iter().flatten() {
        let is =
            |field: &str, wanted: &str| manager.get(field).is_some_and(|value| value == wanted);
        let Some(Value::Object(mut fields)) = manager.get("fieldsV1").map(skeleton) else {
            continue;
        };
        if is("operation", "Update") && is("manager", "helm") {
            // An update also owns the defaults that the server filled in.
            fields.remove("spec");
        } else if !is("operation", "Apply") {
            continue;
        }
        // Of several appliers, the one that the manifest belongs to most likely owns the most.
        let size = |fields: &Map<String, Value>| json!(fields).to_string().len();
        if size(&fields) > size(&previous) {
            previous = fields;
        }
    }
    previous
}

/// Turns a `fieldsV1` set into an object of the same shape, with nulls for values.
fn skeleton(fields: &Value) -> Value {
    let (mut object, mut items) = (Map::new(), Vec::new());
    for (name, children) in fields.as_object().into_iter().flatten() {
        if let Some(field) = name.strip_prefix("f:") {
            object.insert(field.to_owned(), skeleton(children));
        } else if let Some(Ok(identity)) = name
            .strip_prefix("k:")
            .map(serde_json::from_str::<Map<_, _>>)
        {
            let mut item = skeleton(children).as_object().cloned().unwrap_or_default();
            item.extend(identity);
            items.push(Value::Object(item));
        }
    }
    match (object.is_empty(), items.is_empty()) {
        (false, _) => Value::Object(object),
        (true, false) => Value::Array(items),
        (true, true) => Value::Null,
    }
}

fn merge(memory: Memory, field: &str, live: &Value, wanted: &Value, previous: &Value) -> Value {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => {
            Value::Object(merge_maps(memory, field, live, wanted, previous))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            let previous = previous.as_array().map_or(&[][..], Vec::as_slice);
            Value::Array(match MERGE_KEYS.iter().find(|(list, _)| *list == field) {
                Some((_, key)) => merge_by_key(memory, key, live, wanted, previous),
                None => replace_list(memory, live, wanted, previous),
            })
        }
        (Value::Null, Value::Object(wanted)) => {
            Value::Object(merge_maps(memory, field, &Map::new(), wanted, previous))
        }
        // Only a list's item gets here as a null. The server stores it as an empty value.
        (_, Value::Null) if *live == "" || *live == 0 => live.clone(),
        _ => wanted.clone(),
    }
}

fn merge_maps(
    memory: Memory,
    field: &str,
    live: &Map<String, Value>,
    wanted: &Map<String, Value>,
    previous: &Value,
) -> Map<String, Value> {
    let holds_user_keys = matches!(
        field,
        "data" | "binaryData" | "stringData" | "annotations" | "labels" | "nodeSelector"
    );
    let mut result = live.clone();
    for (key, owned) in previous.as_object().into_iter().flatten() {
        let Some(old) = live.get(key).filter(|_| !wanted.contains_key(key)) else {
            continue;
        };
        // The server would fill it in again.
        if !holds_user_keys && default_of(field, key, live).as_ref() == Some(old) {
            continue;
        }
        // A structure always goes whole, with its defaults.
        let rest = match key.as_str() {
            _ if memory == Memory::LastApplied => Value::Null,
            "data" | "binaryData" | "annotations" | "labels" | "metadata" => {
                merge(memory, key, old, &json!({}), owned)
            }
            "env" => merge(memory, key, old, &json!([]), owned),
            _ => Value::Null,
        };
        if is_void(key, &rest) && (holds_user_keys || !is_void(key, old)) {
            result.remove(key);
        } else if !rest.is_null() {
            result.insert(key.clone(), rest);
        }
    }
    for (key, value) in wanted {
        let old = live.get(key).unwrap_or(&Value::Null);
        let is_quantity = matches!(field, "requests" | "limits")
            || matches!(key.as_str(), "sizeLimit" | "divisor");
        let unchanged = match is_void(key, value) {
            _ if holds_user_keys => false,
            true => {
                default_of(field, key, live).is_some_and(|default| default == *old)
                    || (is_void(key, old) && (key != "emptyDir" || !old.is_null()))
            }
            false => is_quantity && same_quantity(old, value),
        };
        if unchanged {
            continue;
        }
        match value {
            Value::Null => result.remove(key),
            _ => result.insert(
                key.clone(),
                merge(
                    memory,
                    key,
                    old,
                    value,
                    previous.get(key).unwrap_or(&Value::Null),
                ),
            ),
        };
    }
    result
}

fn merge_by_key(
    memory: Memory,
    key: &str,
    live: &[Value],
    wanted: &[Value],
    previous: &[Value],
) -> Vec<Value> {
    let by_key = |items| index_by(key, items);
    let (live_items, wanted_items, previous_items) =
        (by_key(live), by_key(wanted), by_key(previous));
    let mut merged = wanted.iter().map(|item| {
        let [live, previous] = [&live_items, &previous_items].map(|items| {
            items
                .get(&identity(key, item))
                .copied()
                .unwrap_or(&Value::Null)
        });
        merge(memory, "", live, item, previous)
    });
    // Others' items keep their places; the manifest's fill the rest, in its order.
    let mut result = Vec::new();
    for item in live {
        if wanted_items.contains_key(&identity(key, item)) {
            result.extend(merged.next());
        } else if !previous_items.contains_key(&identity(key, item)) {
            result.push(item.clone());
        }
    }
    result.extend(merged);
    result
}

type Identity<'a> = (Option<&'a Value>, Option<&'a str>);
type Index<'a> = std::collections::HashMap<Identity<'a>, &'a Value>;

/// Two lists may hold a key twice, and tell those items apart by a second field.
fn identity<'a>(key: &str, item: &'a Value) -> Identity<'a> {
    let second = match key {
        "containerPort" => item["protocol"]
            .as_str()
            .filter(|it| !["", "TCP"].contains(it)),
        "topologyKey" => item["whenUnsatisfiable"].as_str(),
        _ => None,
    };
    (item.get(key), second)
}

fn index_by<'a>(key: &str, items: &'a [Value]) -> Index<'a> {
    items
        .iter()
        .map(|item| (identity(key, item), item))
        .collect()
}

/// A list without a merge key is replaced whole, unless it differs only by the server's defaults.
fn replace_list(
    memory: Memory,
    live: &[Value],
    wanted: &[Value],
    previous: &[Value],
) -> Vec<Value> {
    let previous = previous.iter().chain(std::iter::repeat(&Value::Null));
    let mut triples = live.iter().zip(wanted).zip(previous);
    let same = live.len() == wanted.len()
        && triples
            .all(|((live, wanted), previous)| merge(memory, "", live, wanted, previous) == *live);
    if same { live } else { wanted }.to_vec()
}

/// What the server fills in when `key` is null, empty or zero. `live` is the map that holds the
/// key, and `field` that map's name.
fn default_of(field: &str, key: &str, live: &Map<String, Value>) -> Option<Value> {
    Some(match (field, key) {
        ("spec", "restartPolicy") => json!("Always"),
        ("spec", "dnsPolicy") => json!("ClusterFirst"),
        ("spec", "schedulerName") => json!("default-scheduler"),
        ("spec", "terminationGracePeriodSeconds") => json!(30),
        // The server keeps both spellings, and restores either from the other.
        ("spec", "serviceAccountName") => live.get("serviceAccount")?.clone(),
        ("spec", "serviceAccount") => live.get("serviceAccountName")?.clone(),
        ("hostPath", "type") | ("grpc", "service") => json!(""),
        ("httpGet", "path") => json!("/"),
        ("httpGet", "scheme") => json!("HTTP"),
        ("fieldRef", "apiVersion") => json!("v1"),
        ("serviceAccountToken", "expirationSeconds") => json!(3600),
        (_, "imagePullPolicy") if is_latest(live.get("image")?.as_str()?) => json!("Always"),
        (_, "imagePullPolicy") => json!("IfNotPresent"),
        (_, "terminationMessagePath") => json!("/dev/termination-log"),
        (_, "terminationMessagePolicy") => json!("File"),
        (_, "protocol") => json!("TCP"),
        (_, "defaultMode") => json!(0o644),
        (_, "timeoutSeconds" | "successThreshold") => json!(1),
        (_, "periodSeconds") => json!(10),
        (_, "failureThreshold") => json!(3),
        _ => return None,
    })
}

/// An image with neither a tag nor a digest is the latest too.
fn is_latest(image: &str) -> bool {
    let name = image.rsplit('/').next().unwrap_or(image);
    !name.contains(':') || name.ends_with(":latest") || name.contains(":latest@")
}

/// Whether the server treats this value like an absent one.
fn is_void(field: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => (*other == false || *other == 0) && DROPPED_WHEN_ZERO.contains(&field),
    }
}

/// The server rewrites `0.5` as `500m` and `1024Mi` as `1Gi`.
fn same_quantity(a: &Value, b: &Value) -> bool {
    let amount = |value: &Value| {
        let Some(text) = value.as_str() else {
            return value.as_f64();
        };
        let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let (base, units) = match suffix.ends_with('i') {
            true => (
                1024_f64,
                ["", "", "", "", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"],
            ),
            false => (1000_f64, ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
        };
        let (power, _) = (-3..).zip(units).find(|(_, unit)| *unit == suffix)?;
        Some(number.parse::<f64>().ok()? * base.powi(power))
    };
    amount(a)
        .zip(amount(b))
        .is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-12)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn yaml(text: &str) -> Value {
        serde_saphyr::from_str(text).unwrap()
    }

    fn applied_before(mut live: Value, manifest: &Value) -> Value {
        live["metadata"]["annotations"][LAST_APPLIED] = manifest.to_string().into();
        live
    }

    #[test]
    fn only_keys_that_an_earlier_apply_set_are_removed() {
        let live = yaml("data: {kept: a, dropped: '', foreign: c}");
        let manifest = yaml("data: {kept: a, empty: ''}");
        let by_kubectl = applied_before(live.clone(), &yaml("data: {kept: a, dropped: ''}"));
        let mut by_server = live.clone();
        by_server["metadata"] = yaml(
            "managedFields:
            - {operation: Apply, fieldsV1: {'f:data': {'f:kept': {}, 'f:dropped': {}}}}
            - {operation: Update, fieldsV1: {'f:data': {'f:foreign': {}}}}",
        );
        for live in [by_kubectl, by_server] {
            assert_eq!(
                applied(Some(&live), &manifest, false)["data"],
                yaml("{kept: a, empty: '', foreign: c}")
            );
        }
        assert!(applied(Some(&live), &manifest, false)["data"]["dropped"].is_string());
        assert_eq!(
            applied(Some(&live), &manifest, true)["data"],
            manifest["data"]
        );
    }

    #[test]
    fn string_data_overrides_data() {
        let result = applied(
            None,
            &yaml("{data: {a: eA==, b: eA==}, stringData: {a: hello}}"),
            false,
        );
        assert_eq!(result, yaml("data: {a: aGVsbG8=, b: eA==}"));
    }

    #[test]
    fn defaults_and_our_own_marker_are_no_change_but_an_edit_is() {
        let manifest = "spec:
          hostNetwork: false
          securityContext: {}
          containers:
          - name: app
            args: [a, b]
            resources: {requests: {cpu: 0.5, memory: 1024Mi}}
            env: [{name: A, value: ''}, {name: B, valueFrom: {fieldRef: {fieldPath: x}}}]";
        let live = yaml(
            "spec:
          dnsPolicy: ClusterFirst
          securityContext: {}
          containers:
          - name: app
            args: [a, b]
            imagePullPolicy: Always
            resources: {requests: {cpu: 500m, memory: 1Gi}}
            env: [{name: STAKATER_X, value: h}, {name: A}, {name: B, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: x}}}]",
        );
        let live = applied_before(live, &yaml(manifest));
        assert_eq!(applied(Some(&live), &yaml(manifest), false), live);
        for (from, to) in [
            ("[a, b]", "[a]"),
            ("args: [a, b]", ""),
            ("0.5", "0.6"),
            ("{name: A, value: ''}, ", ""),
            ("hostNetwork: false", "automountServiceAccountToken: false"),
        ] {
            let edited = yaml(&manifest.replace(from, to));
            assert_ne!(applied(Some(&live), &edited, false), live, "{from} -> {to}");
        }
    }
}
