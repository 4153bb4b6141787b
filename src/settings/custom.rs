//! A kind of workload that the config file or a preset describes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entries::{self, check_names, check_pointer, check_writable_pointer, expect};
use super::scalars::{is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name};

/// In a pod's label, this stands for the workload's name.
pub(crate) const NAME_PLACEHOLDER: &str = "{name}";
/// In the value of a request, this stands for the time of the restart.
pub(crate) const TIME_PLACEHOLDER: &str = "{time}";

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomWorkload {
    pub group: String,
    /// Empty for the version that the server prefers.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    pub kind: String,
    /// A JSON pointer to the pod template. Empty for a kind that has `pod_labels`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pod_template: String,
    /// The condition that turns true when a rollout has finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_condition: Option<String>,
    /// Found by discovery when not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plural: Option<String>,
    /// The labels of its pods, for a kind that has no template to mark.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart_annotation: Option<RestartAnnotation>,
    /// Kinds, as `Kind.group`, that own its pods or its workloads on its behalf.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owner_kinds: Vec<String>,
    /// A JSON pointer to the number of ready pods of the present template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<String>,
    /// A JSON pointer to the number that those should reach, in place of `spec.replicas`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_replicas: Option<String>,
    /// An annotation whose value lists the annotations that the operator copies to the pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub propagation_annotation: Option<String>,
    /// Its controller may update pods in place, with no restart, unless a variable changes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub updates_in_place: bool,
}

/// How an operator is asked for a restart.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RestartAnnotation {
    /// `object`, `pods`, or a JSON pointer to a map of annotations.
    pub target: String,
    pub key: String,
    /// The time, unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

impl RestartAnnotation {
    /// A JSON pointer to the workload's map that takes the annotation; `None` if the pods take it.
    pub(crate) fn map(&self) -> Option<&str> {
        match self.target.as_str() {
            "pods" => None,
            "object" => Some("/metadata/annotations"),
            pointer => Some(pointer),
        }
    }

    /// The same value will do again only because the operator removes it once it has acted.
    pub(crate) fn is_constant(&self) -> bool {
        self.value.iter().any(|it| !it.contains(TIME_PLACEHOLDER))
    }

    pub(crate) fn value_at(&self, time: &str) -> String {
        let value = self.value.as_deref().unwrap_or(TIME_PLACEHOLDER);
        value.replace(TIME_PLACEHOLDER, time)
    }

    fn check(&self) -> Result<(), String> {
        let (field, target) = ("restartAnnotation.target", &self.target);
        if !matches!(target.as_str(), "object" | "pods") {
            let wanted = "object, pods, or a JSON pointer that starts with /spec/";
            expect(field, target, target.starts_with("/spec/"), wanted)?;
            check_writable_pointer(field, target)?;
        }
        let is_key = is_qualified_name(&self.key)
            && !matches!(&*self.key, "reroll/state" | "reroll/request");
        let wanted = "a key that an operator could go by";
        expect("restartAnnotation.key", &self.key, is_key, wanted)?;
        let is_known = !self.value_at("").contains(['{', '}']);
        let value = self.value.as_deref().unwrap_or_default();
        let wanted = "text whose only placeholder is {time}";
        expect("restartAnnotation.value", value, is_known, wanted)
    }
}

const EXAMPLE: &str =
    "{group: serving.knative.dev, version: v1, kind: Service, podTemplate: /spec/template}";

pub(super) fn read_list(value: &Value) -> Result<Vec<CustomWorkload>, String> {
    entries::read_list(value, EXAMPLE, CustomWorkload::check)
}

impl CustomWorkload {
    fn check(&self, earlier: &[Self]) -> Result<(), String> {
        let Self { group, kind, .. } = self;
        let wanted = "a custom group: the core kinds are built in";
        expect("group", group, !group.is_empty(), wanted)?;
        check_names(group, &self.version, kind, self.plural.as_deref())?;
        let is_new = !earlier.iter().any(|it| it.is(group, kind));
        expect("kind", kind, is_new, "the first entry for its group")?;
        for owner in &self.owner_kinds {
            let (kind, group) = owner.split_once('.').unwrap_or((owner, "core"));
            let is_kind = is_dns_label(&kind.to_lowercase()) && is_dns_subdomain(group);
            expect("ownerKinds", owner, is_kind, "written as Kind.group")?;
        }
        let has_template = !self.pod_template.is_empty();
        match (
            has_template,
            !self.pod_labels.is_empty(),
            &self.restart_annotation,
        ) {
            (true, false, None) => self.check_template(),
            (false, true, Some(request)) => self.check_pod_labels().and(request.check()),
            _ => Err("give either podTemplate, or both podLabels and restartAnnotation".into()),
        }
    }

    fn check_template(&self) -> Result<(), String> {
        check_writable_pointer("podTemplate", &self.pod_template)?;
        for (field, pointer) in [
            ("readyReplicas", &self.ready_replicas),
            ("expectedReplicas", &self.expected_replicas),
        ] {
            pointer.iter().try_for_each(|it| check_pointer(field, it))?;
        }
        Ok(())
    }

    fn check_pod_labels(&self) -> Result<(), String> {
        if self.ready_replicas.is_some()
            || self.expected_replicas.is_some()
            || self.updates_in_place
        {
            return Err(
                "readyReplicas, expectedReplicas and updatesInPlace need a podTemplate".into(),
            );
        }
        for (key, value) in &self.pod_labels {
            expect("podLabels", key, is_qualified_name(key), "a label's key")?;
            let is_value = is_label_value(&value.replacen(NAME_PLACEHOLDER, "a", 1));
            let wanted = "a label's value with at most one placeholder, {name}";
            expect("podLabels", value, is_value, wanted)?;
        }
        match self
            .pod_labels
            .values()
            .any(|it| it.contains(NAME_PLACEHOLDER))
        {
            true => Ok(()),
            false => Err("one of podLabels must hold {name}, to tell whose pod it is".into()),
        }
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub(crate) fn has_owner_kind(&self, group: &str, kind: &str) -> bool {
        let mut listed = self.owner_kinds.iter();
        listed.any(|it| it.split_once('.').unwrap_or((it, "")) == (kind, group))
    }

    /// The name of the workload whose pod has these labels.
    pub(crate) fn name_in<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
        let name = self.pod_labels.iter().find_map(|(key, pattern)| {
            let (before, after) = pattern.split_once(NAME_PLACEHOLDER)?;
            label(key)?.strip_prefix(before)?.strip_suffix(after)
        })?;
        let mut wanted = self.pod_labels_of(name);
        (!name.is_empty() && wanted.all(|(key, value)| label(key) == Some(&value))).then_some(name)
    }

    pub(crate) fn pod_labels_of(&self, name: &str) -> impl Iterator<Item = (&str, String)> {
        let labels = self.pod_labels.iter();
        labels.map(move |(key, value)| (key.as_str(), value.replace(NAME_PLACEHOLDER, name)))
    }

    /// Selects the pods of every workload of this kind.
    pub(crate) fn selector_of_all_pods(&self) -> String {
        let term = |(key, value): (&String, &String)| match value.contains(NAME_PLACEHOLDER) {
            true => key.clone(),
            false => format!("{key}={value}"),
        };
        Vec::from_iter(self.pod_labels.iter().map(term)).join(",")
    }
}
