//! A pod template, reduced to its identity, its references and the marks that restarts left on it.

use serde_json::Value;

use super::digest::Hasher;
use super::references::{CountedVolumes, references};
use super::{Digest, Name, Pin, Reference, SourceId, SourceKind, WorkloadId};
use crate::accessor::json::{items, text};
use crate::settings::is_label_value;

pub const MARKER_ANNOTATION: &str = "reloader.stakater.com/last-reloaded-from";
/// What `kubectl rollout restart` sets.
pub(crate) const RESTARTED_AT_ANNOTATION: &str = "kubectl.kubernetes.io/restartedAt";

const VARIABLE_PREFIX: &str = "STAKATER_";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    /// Differs whenever the pods would be replaced.
    pub digest: Digest,
    /// Sorted by source.
    pub references: Box<[Reference]>,
    pub containers: Box<[Container]>,
    /// The hashes in Reloader's annotation and variables, and the time in kubectl's annotation.
    pub markers: Box<[Name]>,
    /// A label selector for the pods.
    pub selector: Option<Box<str>>,
    /// Set if it has the label `reroll/pin`, and that is in force.
    pub pin: Option<Box<Pin>>,
    /// If pods stand in for the template: digests of the UIDs of all their owners, near and far; sorted.
    pub owners: Box<[Digest]>,
}

/// All that restarts have left on a pod template, as it stands there.
#[derive(Debug, PartialEq)]
pub(crate) struct Marks {
    /// The values of [`Self::ANNOTATIONS`].
    pub annotations: [Option<Box<str>>; 2],
    /// Each with the index of its container, and its position in `env`; sorted.
    pub variables: Box<[(usize, usize, Value)]>,
}

impl Marks {
    pub const ANNOTATIONS: [&str; 2] = [MARKER_ANNOTATION, RESTARTED_AT_ANNOTATION];

    /// Leaves `template` as if it had never been restarted.
    pub(super) fn take_from(template: &mut Value) -> Self {
        let mut all = template
            .pointer_mut("/metadata/annotations")
            .and_then(Value::as_object_mut);
        let annotations =
            Self::ANNOTATIONS.map(|key| Some(text(&all.as_mut()?.remove(key)?).into()));
        let containers = template
            .pointer_mut("/spec/containers")
            .and_then(Value::as_array_mut);
        let mut variables = Vec::new();
        for (index, container) in containers.into_iter().flatten().enumerate() {
            let Some(env) = container.get_mut("env") else {
                continue;
            };
            let all = items(env).iter().cloned().enumerate();
            let (ours, others): (Vec<_>, Vec<_>) =
                all.partition(|(_, it)| is_marker_variable(text(&it["name"])));
            variables.extend(ours.into_iter().map(|(position, it)| (index, position, it)));
            *env = match others.is_empty() {
                true => Value::Null,
                false => others.into_iter().map(|(_, it)| it).collect(),
            };
        }
        Self {
            annotations,
            variables: variables.into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub name: Box<str>,
    pub has_env: bool,
    /// Reloader's variables, each with its position in `env`.
    pub variables: Box<[(usize, Box<str>)]>,
}

impl Template {
    pub(super) fn new(
        template: &Value,
        selector: &Value,
        namespace: &Name,
        volumes: CountedVolumes,
    ) -> Self {
        let annotations = &template["metadata"]["annotations"];
        let variables =
            (items(&template["spec"]["containers"]).iter()).flat_map(|it| items(&it["env"]));
        let markers = markers(|key| annotations[key].as_str(), variables);
        let mut containers = Vec::new();
        for container in items(&template["spec"]["containers"]) {
            let env = items(&container["env"]);
            let mut variables = Vec::new();
            for (position, variable) in env.iter().enumerate() {
                if is_marker_variable(text(&variable["name"])) {
                    variables.push((position, text(&variable["name"]).into()));
                }
            }
            containers.push(Container {
                name: text(&container["name"]).into(),
                has_env: !env.is_empty(),
                variables: variables.into(),
            });
        }

        Self {
            digest: digest(template),
            references: references(&template["spec"], namespace, volumes),
            containers: containers.into(),
            markers,
            pin: None,
            owners: Box::default(),
            selector: selector_text(selector)
                .or_else(|| selector_text(&template["metadata"]["labels"])),
        }
    }

    /// What its pods say of a workload that has no template.
    pub(crate) fn of_pods(
        id: &WorkloadId,
        references: Box<[Reference]>,
        owners: Box<[Digest]>,
    ) -> Self {
        Self {
            references,
            owners,
            selector: id.pod_selector(),
            ..Self::default()
        }
    }

    /// A digest of the names of the sources that it references.
    pub(crate) fn references_digest(&self) -> Digest {
        let sources = self.references.iter().map(|reference| &reference.source);
        Digest::of(sources.flat_map(|source| [source.kind.name(), &*source.name]))
    }

    pub fn reference(&self, source: &SourceId) -> Option<&Reference> {
        let found = self
            .references
            .binary_search_by(|reference| reference.source.cmp(source));
        self.references.get(found.ok()?)
    }
}

impl WorkloadId {
    /// For a kind that is described by its pods. `None` if the name cannot be a label's value: no
    /// pod can then have it, and it must not be read as further terms of a selector.
    pub(crate) fn pod_selector(&self) -> Option<Box<str>> {
        let labels = self.kind.entry.as_ref()?.pod_labels_of(&self.name);
        let terms = labels.map(|(key, it)| is_label_value(&it).then(|| format!("{key}={it}")));
        Some(terms.collect::<Option<Vec<_>>>()?.join(",").into())
    }
}

/// Reloader's variable for a source, such as `STAKATER_APP_CONFIG_CONFIGMAP`.
pub fn variable_name(source: &SourceId) -> String {
    let words = source.name.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    format!(
        "{VARIABLE_PREFIX}{}_{}",
        words.join("_"),
        source.kind.name()
    )
    .to_ascii_uppercase()
}

fn is_marker_variable(name: &str) -> bool {
    let suffix = name
        .strip_prefix(VARIABLE_PREFIX)
        .and_then(|rest| rest.rsplit_once('_'));
    suffix.is_some_and(|(_, suffix)| {
        (SourceKind::ALL.iter().chain(&[SourceKind::Custom]))
            .any(|kind| kind.name().eq_ignore_ascii_case(suffix))
    })
}

/// The markers of a pod template, which its pods inherit.
pub(super) fn markers<'a>(
    annotation: impl Fn(&str) -> Option<&'a str>,
    variables: impl Iterator<Item = &'a Value>,
) -> Box<[Name]> {
    let marker =
        annotation(MARKER_ANNOTATION).and_then(|it| serde_json::from_str::<Value>(it).ok());
    let variables = variables.filter(|it| is_marker_variable(text(&it["name"])));
    (marker.iter().map(|it| text(&it["hash"])))
        .chain(annotation(RESTARTED_AT_ANNOTATION))
        .chain(variables.map(|it| text(&it["value"])))
        .map(Name::from)
        .collect()
}

pub(super) fn digest(template: &Value) -> Digest {
    let mut hasher = Hasher::default();
    hash(template, &mut hasher);
    hasher.finish()
}

/// Leaves out nulls and empty maps, which Kubernetes versions write differently for one template.
fn hash(value: &Value, hasher: &mut Hasher) {
    match value {
        Value::Object(fields) => {
            hasher.add(b"{");
            for (name, field) in fields.iter().filter(|(_, field)| !is_void(field)) {
                hasher.add(name.as_bytes());
                hash(field, hasher);
            }
            hasher.add(b"}");
        }
        Value::Array(elements) => {
            hasher.add(b"[");
            for element in elements {
                hash(element, hasher);
            }
            hasher.add(b"]");
        }
        Value::String(text) => hasher.add(text.as_bytes()),
        scalar => hasher.add(scalar.to_string().as_bytes()),
    }
}

fn is_void(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Object(fields) => fields.values().all(is_void),
        _ => false,
    }
}

/// Writes a `LabelSelector`, or a plain map of labels, as a query. A custom resource can hold any
/// text there; text that is no label gives no selector, as does one that would select every pod.
fn selector_text(selector: &Value) -> Option<Box<str>> {
    fn label(text: &str) -> Option<&str> {
        let is_label = text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        is_label.then_some(text)
    }
    let expressions = items(&selector["matchExpressions"]);
    let labels = match selector.get("matchLabels") {
        Some(labels) => labels.as_object(),
        None => selector.as_object().filter(|_| expressions.is_empty()),
    };

    let mut terms = Vec::new();
    for (key, value) in labels.into_iter().flatten() {
        terms.push(format!("{}={}", label(key)?, label(value.as_str()?)?));
    }
    for expression in expressions {
        let key = label(text(&expression["key"]))?;
        let values = items(&expression["values"])
            .iter()
            .map(|value| label(text(value)));
        let values = values.collect::<Option<Vec<_>>>()?.join(",");
        terms.push(match text(&expression["operator"]) {
            "In" => format!("{key} in ({values})"),
            "NotIn" => format!("{key} notin ({values})"),
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            _ => return None,
        });
    }
    (!terms.is_empty()).then(|| terms.join(",").into())
}
