//! Lenient reads of untyped objects: a field that is absent or of the wrong type reads as empty.

use serde_json::Value;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Also reads a number in a string, which is how Argo Rollouts reports its observed generation.
pub fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// The entry of `status.conditions` with this type, or null.
pub fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    let found = items(&status["conditions"])
        .iter()
        .find(|condition| condition["type"] == name);
    found.unwrap_or(&Value::Null)
}
