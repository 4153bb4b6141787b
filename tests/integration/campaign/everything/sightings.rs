//! What the oracle needs to know of a workload or a pod, read from its JSON.

use jiff::Timestamp;
use ring::hmac;
use serde_json::Value;

use super::manifests::{
    CLOSED_WINDOW_ZONE, MARKER, RELEASE, RESTART_REQUEST, source_kind, source_name, text_of,
};
use super::plan::{FIRST_RELEASE, Fate, KEYS, Slot, Version};

/// The parts of a pod template that change during a round.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub release: Version,
    /// All that a controller has put there to restart it.
    pub markers: String,
    pub is_mutated: bool,
}

impl Default for Template {
    fn default() -> Self {
        Self {
            release: FIRST_RELEASE,
            markers: String::new(),
            is_mutated: false,
        }
    }
}

impl Template {
    /// `holder` is the object that takes an operator's restart request.
    fn of(template: &Value, holder: &Value) -> Self {
        let annotations = &template["metadata"]["annotations"];
        let variables = template["spec"]["containers"][0]["env"].as_array();
        let variables = variables.into_iter().flatten().map(|it| &it["value"]);
        let request = &holder["metadata"]["annotations"][RESTART_REQUEST];
        let markers = variables.chain([&annotations[MARKER], request]);
        Self {
            release: Version::parse(annotations[RELEASE].as_str().expect("a release")),
            markers: markers.filter_map(Value::as_str).collect(),
            is_mutated: template["metadata"]["labels"]["injected"].is_string(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadSighting {
    pub template: Template,
    pub is_held: bool,
    pub is_outside_window: bool,
    /// By its own status.
    pub ready_pods: usize,
    pub record: Record,
}

impl WorkloadSighting {
    pub fn of(object: &Value) -> Self {
        let annotations = &object["metadata"]["annotations"];
        let window = annotations["reroll/window"].as_str();
        Self {
            template: Template::of(&object["spec"]["template"], object),
            is_held: annotations["reroll/hold"] == "true",
            is_outside_window: window.is_some_and(|it| it.ends_with(CLOSED_WINDOW_ZONE)),
            ready_pods: object["status"]["readyReplicas"].as_u64().unwrap_or(0) as usize,
            record: annotations["reroll/state"]
                .as_str()
                .map(Record::parse)
                .unwrap_or_default(),
        }
    }
}

/// The record, by the format in `docs/architecture.md`. It tells when a restart was decided, and on
/// which content. What came of it is for the pods to say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Empty if there is no record.
    pub text: String,
    pub key: String,
    pub sources: String,
    pub restarted_at: Option<Timestamp>,
    /// Of that restart. During a bake it is `rolling`, however well the pods are.
    pub outcome: String,
    /// The causes of a running restart by eviction, and up to when its pods are old.
    pub eviction: Option<(String, i64)>,
}

impl Record {
    fn parse(text: &str) -> Self {
        let json: Value = serde_json::from_str(text).expect("a record in JSON");
        let last = &json["last"];
        Self {
            text: text.to_owned(),
            key: json["key"].to_string(),
            sources: json["sources"].to_string(),
            restarted_at: last["at"].as_str().and_then(|at| at.parse().ok()),
            outcome: last["outcome"].as_str().unwrap_or_default().to_owned(),
            eviction: last["evictUntil"]
                .as_i64()
                .filter(|_| last["outcome"] == "rolling")
                .map(|until| (last["causes"].to_string(), until)),
        }
    }
}

/// How a record made with `key` would name this value.
pub fn digest(key: &[u8], namespace: &str, slot: Slot, value: Version) -> String {
    let mut mac = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    let (kind, name) = (source_kind(slot.source).name, source_name(slot.source));
    for part in [kind, namespace, &name, KEYS[slot.key], &text_of(value)] {
        mac.update(&(part.len() as u64).to_be_bytes());
        mac.update(part.as_bytes());
    }
    hex::encode(&mac.sign().as_ref()[..8])
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSighting {
    pub name: String,
    pub template: Template,
    /// The name of its ReplicaSet or ControllerRevision, or a part of it.
    pub revision: String,
    pub is_pinned: bool,
    /// One for each of its workload's slots; none before it has started.
    pub values: Vec<Version>,
}

impl PodSighting {
    pub fn of(pod: &Value) -> Self {
        let labels = &pod["metadata"]["labels"];
        let revision = labels
            .get("pod-template-hash")
            .unwrap_or(&labels["controller-revision-hash"]);
        let values = pod["status"]["message"].as_str().unwrap_or_default();
        Self {
            name: pod["metadata"]["name"].as_str().expect("a name").to_owned(),
            template: Template::of(pod, pod),
            revision: revision.as_str().expect("a revision").to_owned(),
            is_pinned: labels["reroll/pinned"] == "true",
            values: values.split_whitespace().map(Version::parse).collect(),
        }
    }

    /// `None` before it has started.
    pub fn fate(&self) -> Option<Fate> {
        let worst = self.values.iter().map(|it| it.fate).max()?;
        Some(worst.max(self.template.release.fate))
    }

    pub fn is_ready(&self) -> bool {
        self.fate().is_some_and(|it| it != Fate::Broken)
    }

    pub fn is_unwell(&self) -> bool {
        self.fate().is_some_and(|it| it != Fate::Good)
    }
}
