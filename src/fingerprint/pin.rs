//! Which references of a pod the pinning policy turns into snapshots.
//!
//! The chart's `pinning.yaml` has the same rule in CEL. If that pins a reference and this does not,
//! a pod waits for ever; `tests/integration/containing/agreement.rs` compares the two.

use std::collections::BTreeMap;

use serde_json::Value;

use super::policy::list_items;
use super::references::{ADDED_TO_EVERY_POD, sources_in_environment, sources_in_volume};
use super::template::{Marks, digest};
use super::{Digest, Name, SourceId, SourceKind, Template};
use crate::accessor::json::{items, text};
use crate::settings::Pinning;

pub(crate) const PIN_LABEL: &str = "reroll/pin";
pub(crate) const PIN_EXCEPT: &str = "reroll/pin-except";
/// The policy sets it on each pod that it has dealt with.
pub(crate) const PINNED_LABEL: &str = "reroll/pinned";
pub(crate) const SNAPSHOT_LABEL: &str = "reroll/snapshot";
/// On a snapshot: the name of the source that it is a copy of.
pub(crate) const SOURCE_ANNOTATION: &str = "reroll/source";

const MAX_NAME_BYTES: usize = 253;
const MAX_EXCEPT_CHARS: usize = 4096;

/// The sources that each revision of a pod template keeps a snapshot of.
#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    /// Sorted.
    sources: Box<[PinnedSource]>,
    /// A digest of the template without its markers, which only a deploy changes.
    pub(crate) unmarked: Digest,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PinnedSource {
    pub id: SourceId,
    /// Some other reference to it is optional, and so stays live.
    pub is_also_live: bool,
    pub required_keys: Box<[Name]>,
}

/// Why a template's pods stay on live sources although it has the label.
#[derive(Debug, PartialEq)]
pub(super) struct PinProblem<'a> {
    pub key: &'static str,
    pub value: &'a str,
    pub why: &'static str,
}

impl Pin {
    /// `json` is the pod template that `template` was made from.
    pub(super) fn read(
        json: &Value,
        template: &Template,
        namespace: &Name,
        allowed: Pinning,
    ) -> Option<Self> {
        let (scope, excepted) = request(json, allowed).ok()??;
        let mut found = BTreeMap::<(SourceKind, &str), [bool; 2]>::new();
        for (kind, name, is_optional) in references(&json["spec"]) {
            let is_live = !scope.min(allowed).covers(kind)
                || name.is_empty()
                || (kind == SourceKind::ConfigMap && ADDED_TO_EVERY_POD.contains(&name))
                || excepted.contains(&format!("{}/{name}", kind.singular()));
            if !is_live {
                found.entry((kind, name)).or_default()[usize::from(is_optional)] = true;
            }
        }
        let pinned = |((kind, name), [is_required, is_also_live]): ((_, &str), [bool; 2])| {
            let id = SourceId::new(kind, namespace.clone(), name);
            let reference = template.reference(&id);
            is_required.then(|| PinnedSource {
                required_keys: reference
                    .map(|it| it.required_keys.clone())
                    .unwrap_or_default(),
                id: reference.map_or(id, |it| it.source.clone()),
                is_also_live,
            })
        };
        let mut unmarked = json.clone();
        Marks::take_from(&mut unmarked);
        Some(Self {
            unmarked: digest(&unmarked),
            sources: found.into_iter().filter_map(pinned).collect(),
        })
    }

    pub(crate) fn sources(&self) -> &[PinnedSource] {
        &self.sources
    }

    pub(crate) fn get(&self, id: &SourceId) -> Option<&PinnedSource> {
        let found = self.sources.binary_search_by(|it| it.id.cmp(id));
        self.sources.get(found.ok()?)
    }
}

impl Template {
    pub(crate) fn pins(&self, source: &SourceId) -> bool {
        self.pin
            .as_ref()
            .is_some_and(|pin| pin.get(source).is_some())
    }

    /// Whether no pod of it ever reads the source itself.
    pub(crate) fn pins_wholly(&self, source: &SourceId) -> bool {
        let pinned = self.pin.as_ref().and_then(|pin| pin.get(source));
        pinned.is_some_and(|it| !it.is_also_live)
    }
}

/// `None` if the name would be too long, so that the reference stays live.
pub(crate) fn snapshot_id(source: &SourceId, revision: &str) -> Option<SourceId> {
    let name = format!("{}.{revision}", source.name);
    (name.len() <= MAX_NAME_BYTES)
        .then(|| SourceId::new(source.kind, source.namespace.clone(), name))
}

/// What keeps the label from doing all that it asks for.
pub(super) fn problem(
    json: &Value,
    allowed: Pinning,
    has_revisions: bool,
) -> Option<PinProblem<'_>> {
    let why = match request(json, allowed) {
        Err(problem) => return Some(problem),
        Ok(None) => return None,
        Ok(_) if !has_revisions => {
            "only Deployments, StatefulSets, DaemonSets and Argo Rollouts can be pinned"
        }
        Ok(Some((scope, _))) if scope > allowed => {
            "its Secrets stay live unless reroll runs with --pinning=all"
        }
        Ok(_) => return None,
    };
    let value = text(&json["metadata"]["labels"][PIN_LABEL]);
    Some(PinProblem {
        key: PIN_LABEL,
        value,
        why,
    })
}

/// What the label asks for, and the sources that are excepted, as `kind/name`.
fn request(
    json: &Value,
    allowed: Pinning,
) -> Result<Option<(Pinning, Vec<String>)>, PinProblem<'_>> {
    let Some(value) = json["metadata"]["labels"][PIN_LABEL].as_str() else {
        return Ok(None);
    };
    let of_label = |why| PinProblem {
        key: PIN_LABEL,
        value,
        why,
    };
    let scope = match &*value.to_ascii_lowercase() {
        _ if allowed == Pinning::None => {
            return Err(of_label(
                "reroll runs without --pinning, so the pods use live sources",
            ));
        }
        "configmaps" => Pinning::ConfigMaps,
        "all" => Pinning::All,
        _ => {
            return Err(of_label(
                "write configmaps or all; until then the pods use live sources",
            ));
        }
    };
    let value = text(&json["metadata"]["annotations"][PIN_EXCEPT]);
    let of_list = |why| PinProblem {
        key: PIN_EXCEPT,
        value,
        why,
    };
    if value.chars().count() > MAX_EXCEPT_CHARS {
        return Err(of_list(
            "it takes at most 4096 characters; until then the pods use live sources",
        ));
    }
    let excepted: Vec<String> = list_items(value).map(str::to_ascii_lowercase).collect();
    if !excepted.iter().all(|item| names_a_source(item)) {
        return Err(of_list(
            "write each as configmap/NAME or secret/NAME; until then the pods use live sources",
        ));
    }
    Ok(Some((scope, excepted)))
}

fn names_a_source(item: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    matches!(item.split_once('/'), Some(("configmap" | "secret", name)) if !name.is_empty() && name.chars().all(is_allowed))
}

/// Every place where a pod spec names a source, and whether it is optional there. A volume counts
/// even if nothing mounts it, since an injected sidecar may.
fn references(pod: &Value) -> impl Iterator<Item = (SourceKind, &str, bool)> {
    let containers = items(&pod["containers"])
        .iter()
        .chain(items(&pod["initContainers"]));
    let in_environments = containers
        .flat_map(sources_in_environment)
        .map(|(kind, _, reference)| (kind, "name", reference));
    let in_volumes = items(&pod["volumes"]).iter().flat_map(sources_in_volume);
    in_environments
        .chain(in_volumes)
        .map(|(kind, field, reference)| {
            (kind, text(&reference[field]), reference["optional"] == true)
        })
}

impl Pinning {
    pub(crate) fn covers(self, kind: SourceKind) -> bool {
        match kind {
            SourceKind::ConfigMap => self != Self::None,
            SourceKind::Secret => self == Self::All,
            SourceKind::SecretProviderClass | SourceKind::Custom => false,
        }
    }
}
