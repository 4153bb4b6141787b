//! What an alert or an Event says beyond its first sentence, as words and as fields.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::decide::{Change, describe_with_authors};
use crate::fingerprint::{FailingPod, SourceKind};
use crate::text::{printable, truncate};

const MAX_CAUSE_BYTES: usize = 600;
const MAX_LISTED: usize = 32;
/// The longest key of a ConfigMap. Those of a custom source can have any length.
const MAX_KEY_BYTES: usize = 253;

#[derive(Clone, Debug, Default)]
pub(crate) struct Background {
    pub changes: Vec<Change>,
    pub aftermath: Option<Aftermath>,
    pub tally: Option<StageCounts>,
}

/// What a failure has left behind.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Aftermath {
    pub pod: Option<FailingPod>,
    pub held: usize,
    pub undone: bool,
    pub next_command: String,
}

/// How the workloads that a change reaches stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StageCounts {
    pub succeeded: usize,
    pub failed: usize,
    pub under_way: usize,
    pub waiting: usize,
}

impl Background {
    pub fn of(changes: Vec<Change>) -> Self {
        Self {
            changes,
            ..Self::default()
        }
    }

    /// `Cause: configmap/app changed (key mode) by helm at …`, as seen from the namespace `home`.
    pub fn cause(&self, home: &str) -> Option<String> {
        let cause = describe_with_authors(&self.changes, home);
        let cause = truncate(&printable(&cause), MAX_CAUSE_BYTES).into_owned();
        (!cause.is_empty()).then(|| format!("Cause: {cause}"))
    }

    /// The sentences after the cause, without their full stops. A command is last.
    pub fn consequences(&self) -> Vec<String> {
        let tally = self.tally.map(StageCounts::sentence);
        let Some(aftermath) = &self.aftermath else {
            return Vec::from_iter(tally);
        };
        let held = match aftermath.held {
            0 => "No other workload is held".into(),
            1 => "1 other workload is held, and not restarted".into(),
            count => format!("{count} other workloads are held, and not restarted"),
        };
        let undone = match aftermath.undone {
            true => "The restart has been undone",
            false => "Nothing was undone",
        };
        let next = format!("Next: `{}`", aftermath.next_command);
        let pod = aftermath.pod.iter().map(pod_sentence);
        pod.chain(tally)
            .chain([held, undone.into(), next])
            .collect()
    }

    pub fn fields(&self) -> Map<String, Value> {
        let mut fields = match json!(self.aftermath) {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        if !self.changes.is_empty() {
            let changes = self.changes.iter().take(MAX_LISTED).map(change_fields);
            fields.insert("changes".into(), changes.collect());
        }
        fields.extend(self.tally.map(|tally| ("workloads".into(), json!(tally))));
        fields
    }
}

impl StageCounts {
    fn sentence(self) -> String {
        let counts = [
            (self.succeeded, "succeeded"),
            (self.failed, "failed"),
            (self.under_way, "under way"),
            (self.waiting, "waiting"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts
            .map(|(count, word)| format!("{count} {word}"))
            .collect();
        match counts.is_empty() {
            true => "Workloads: none".into(),
            false => format!("Workloads: {}", counts.join(", ")),
        }
    }
}

/// `Pod web-0, container app: CrashLoopBackOff, exit code 137 (OOMKilled)`.
fn pod_sentence(pod: &FailingPod) -> String {
    let container = pod.container.as_ref().map(|it| format!(", container {it}"));
    let code = pod.exit_code.map(|it| format!(", exit code {it}"));
    let why = pod.exit_reason.as_ref().map(|it| format!(" ({it})"));
    let [container, code, why] = [container, code, why].map(Option::unwrap_or_default);
    format!("Pod {}{container}: {}{code}{why}", pod.name, pod.reason)
}

fn change_fields(change: &Change) -> Value {
    let (source, author) = (&change.source, change.author.as_deref());
    let (singular, name) = source.kind_and_name();
    let keys = change.keys.iter().take(MAX_LISTED);
    json!({
        "kind": if source.kind == SourceKind::Custom { singular } else { source.kind.name() },
        "namespace": source.namespace,
        "name": name,
        "change": change.kind,
        "keys": keys.map(|key| truncate(key, MAX_KEY_BYTES)).collect::<Vec<_>>(),
        "manager": author.map(|it| it.manager()),
        "changedAt": author.map(|it| format!("{:.0}", it.at)),
    })
}
