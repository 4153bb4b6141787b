//! The manifests that `-f` and `-l` give a command.

use std::path::PathBuf;

use serde_json::Value;

use super::cluster::labels_of;
use super::manifest;
use crate::settings::Selector;

/// Input without any object is an error.
pub(super) fn read(
    paths: &[PathBuf],
    recursive: bool,
    selector: Option<&Selector>,
) -> anyhow::Result<Vec<Value>> {
    let mut manifests = manifest::read(paths, recursive)?;
    if manifests.is_empty() {
        // In a pipeline this is a failed `helm template`, which must not read as "no restarts".
        anyhow::bail!("the input holds no objects");
    }
    if let Some(selector) = selector {
        manifests.retain(|manifest| selector.matches(&labels_of(manifest)));
    }
    Ok(manifests)
}

pub(super) fn first_namespace(manifests: &[Value]) -> Option<&str> {
    manifests
        .iter()
        .find_map(|manifest| manifest["metadata"]["namespace"].as_str())
}
