//! Reads from an object's `managedFields` when a part of it was written.

use jiff::Timestamp;
use serde_json::Value;

use crate::accessor::json::{items, text};
use crate::api::FIELD_MANAGER;

pub fn last_write_by_reroll(metadata: &Value) -> Option<Timestamp> {
    last_write(metadata, is_reroll)
}

pub fn last_write_of_data(metadata: &Value) -> Option<Timestamp> {
    let fields = ["/data", "/binaryData", "/stringData"];
    last_write(metadata, |manager| {
        fields.iter().any(|field| owns_part_of(manager, field))
    })
}

/// Whether it was reroll that set this annotation; `None` if no manager owns it.
pub(super) fn is_set_by_reroll(metadata: &Value, annotation: &str) -> Option<bool> {
    let field = format!("f:{annotation}");
    let owns = |manager: &&Value| {
        manager["fieldsV1"]["f:metadata"]["f:annotations"]
            .get(&field)
            .is_some()
    };
    items(&metadata["managedFields"])
        .iter()
        .filter(owns)
        .map(is_reroll)
        .max()
}

/// The server keeps one time for each manager, in whole seconds: that of its last write to any of
/// its fields.
fn last_write(metadata: &Value, is_relevant: impl Fn(&Value) -> bool) -> Option<Timestamp> {
    items(&metadata["managedFields"])
        .iter()
        .filter(|manager| is_relevant(manager))
        .filter_map(|manager| text(&manager["time"]).parse().ok())
        .max()
}

fn is_reroll(manager: &Value) -> bool {
    manager["manager"] == FIELD_MANAGER
}

fn owns_part_of(manager: &Value, pointer: &str) -> bool {
    let pointer = pointer.replace('/', "/f:");
    manager["fieldsV1"].pointer(&pointer).is_some()
}
