//! Puts the command line's questions to an object's `managedFields`.

use jiff::Timestamp;
use serde_json::Value;

use crate::accessor::json::items;
use crate::api::FIELD_MANAGER;
use crate::fingerprint::managers::{DATA_POINTERS, last_author, last_write_by};

pub fn last_write_by_reroll(metadata: &Value) -> Option<Timestamp> {
    last_write_by(&metadata["managedFields"], FIELD_MANAGER)
}

pub fn last_write_of_data(metadata: &Value) -> Option<Timestamp> {
    Some(last_author(&metadata["managedFields"], &DATA_POINTERS, &[])?.at)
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
        .map(|manager| manager["manager"] == FIELD_MANAGER)
        .max()
}
