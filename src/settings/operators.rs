//! The presets of `--operators`: entries of `customWorkloads` that come with reroll.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::{CustomWorkload, Settings};
use crate::text::{quoted, suggestion};

/// The chart derives its rights and its guard from the same file.
const PRESETS_FILE: &str = include_str!("../../charts/reroll/files/operators.yaml");

/// By name. A test shows that the file can be read.
pub(crate) static PRESETS: LazyLock<BTreeMap<String, Vec<CustomWorkload>>> =
    LazyLock::new(|| serde_saphyr::from_str(PRESETS_FILE).unwrap_or_default());

/// Each preset's entries, with its name.
pub(crate) fn preset_entries() -> impl Iterator<Item = (&'static str, &'static CustomWorkload)> {
    let presets = PRESETS.iter();
    presets.flat_map(|(name, entries)| entries.iter().map(move |entry| (name.as_str(), entry)))
}

pub(super) fn read_name(name: &str) -> Result<String, String> {
    let (lower, known) = (name.to_lowercase(), PRESETS.keys().map(String::as_str));
    if PRESETS.contains_key(&lower) {
        return Ok(lower);
    }
    let hint = suggestion(&lower, known.clone());
    let known = Vec::from_iter(known).join(", ");
    Err(format!("{} is not one of {known}{hint}", quoted(name)))
}

impl Settings {
    /// The entries of the presets that are on, and then those of `customWorkloads`, which win.
    pub(crate) fn custom_kinds(&self) -> impl Iterator<Item = &CustomWorkload> {
        let presets = self.operators.iter().filter_map(|name| PRESETS.get(name));
        presets.flatten().chain(&self.custom_workloads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_presets_are_valid_entries_of_custom_workloads() {
        let presets: BTreeMap<String, serde_json::Value> =
            serde_saphyr::from_str(PRESETS_FILE).unwrap();
        assert_eq!(presets.len(), 8);
        for (name, entries) in &presets {
            assert_eq!(
                crate::settings::custom::read_list(entries).as_ref(),
                Ok(&PRESETS[name])
            );
        }
    }
}
