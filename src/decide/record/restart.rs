//! What the record keeps of restarts: the last one, and the changes that wait for the next.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use super::is_default;
use crate::decide::{Change, ChangeKind};
use crate::fingerprint::{Author, Digest, Name, SourceId};

const MAX_CAUSE_BYTES: usize = 900;
const BYTES_AROUND_A_CAUSE: usize = 64;
const BYTES_AROUND_A_MANAGER: usize = 48;

/// One rollout: a restart of ours, or someone's deploy that took a change out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase")]
pub struct LastRestart {
    pub at: Timestamp,
    #[serde(flatten)]
    pub(crate) causes: Causes,
    pub outcome: Outcome,
    /// Why it failed, or what it waits for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The marker that was set, or the name of a CronJob's run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marker: Option<Name>,
    /// For `evict`: pods created up to this Unix time are old.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evict_until: Option<i64>,
    /// It counts as a canary: it replaces a pod, and its kind can tell success from failure.
    #[serde(default)]
    pub telling: bool,
    /// When its `pause-period` ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) resumed: Option<Timestamp>,
    /// When the workload took its slot, if it has kept that from an earlier restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) slot_since: Option<Timestamp>,
    /// The template that it rolls out holds someone else's change too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) mixed: bool,
    /// For a deploy: the template before it, for as long as pods of that one run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) replaces: Option<Digest>,
    /// A changed source that replaced an immutable one. A kubelet may still serve the old content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) immutable: Option<String>,
    /// Since when it has been complete, and its pods steady.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) baking: Option<Timestamp>,
    /// For a pinned workload: what an undo returns to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fallback: Option<Box<Fallback>>,
    /// Set if an operator was asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) requested: Option<Requested>,
    /// The word behind [`Outcome::Other`].
    #[serde(skip)]
    other_outcome: Value,
    /// The fields of later releases.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Rolling,
    Succeeded,
    Failed,
    /// Someone removed the marker first.
    Reverted,
    /// It waits for the workload's owner.
    Owner,
    /// Written by a later release.
    #[serde(other)]
    Other,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rolling => "rolling",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Reverted => "reverted",
            Self::Owner => "owner",
            Self::Other => "other",
        }
    }
}

impl LastRestart {
    /// A rollout that has just begun.
    pub fn new(at: Timestamp, changes: &[Change], home: &str) -> Self {
        Self {
            at,
            causes: Causes::new(changes, home),
            outcome: Outcome::Rolling,
            detail: String::new(),
            marker: None,
            evict_until: None,
            telling: false,
            resumed: None,
            slot_since: None,
            mixed: false,
            replaces: None,
            immutable: None,
            baking: None,
            fallback: None,
            requested: None,
            other_outcome: Value::Null,
            unknown: Map::new(),
        }
    }

    /// Whether the workload's status can still change its outcome. A failed rollout may recover.
    pub fn is_open(&self) -> bool {
        matches!(
            self.outcome,
            Outcome::Rolling | Outcome::Failed | Outcome::Owner
        )
    }

    pub(crate) fn end_bake(&mut self) {
        if self.baking.take().is_some() && self.outcome == Outcome::Rolling {
            self.detail.clear();
        }
    }

    /// The causes that the record has room for.
    pub fn causes(&self, home: &Name) -> Vec<Change> {
        self.causes.listed(home)
    }
}

impl<'de> Deserialize<'de> for LastRestart {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Value::deserialize(deserializer)?;
        let mut last = Self::deserialize(&fields).map_err(de::Error::custom)?;
        if last.outcome == Outcome::Other {
            last.other_outcome = fields["outcome"].clone();
        }
        Ok(last)
    }
}

impl Serialize for LastRestart {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.outcome != Outcome::Other || self.other_outcome.is_null() {
            return Self::serialize(self, serializer);
        }
        let mut fields =
            Self::serialize(self, serde_json::value::Serializer).map_err(ser::Error::custom)?;
        fields["outcome"] = self.other_outcome.clone();
        fields.serialize(serializer)
    }
}

/// The changes that a waiting workload is owed. The command line needs them to walk the gates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pending {
    /// The last of the changes came no later than this.
    pub at: Timestamp,
    #[serde(flatten)]
    pub causes: Causes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub behind: Option<CanaryRef>,
}

impl Pending {
    /// The changes that it lists, and the one that it is behind a canary for even if that was cut.
    pub fn changes(&self, home: &Name) -> Vec<Change> {
        let mut changes = self.causes.known(home);
        let unlisted = self.behind.as_ref().and_then(|behind| {
            let source = SourceId::parse_any(&behind.source, home)?;
            changes
                .iter()
                .all(|it| it.source != source)
                .then(|| Change {
                    content: behind.content,
                    ..Change::of_unknown_keys(source)
                })
        });
        changes.extend(unlisted);
        changes
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fallback {
    pub revision: Name,
    /// The digest of its snapshots, and that of the workload's template without markers.
    pub content: Digest,
    pub template: Digest,
}

/// The pods that an operator was asked to replace.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Requested {
    /// Pods created up to this Unix time, by the API server's clock, are old.
    pub until: i64,
    pub pods: usize,
    /// How many of those had gone already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing: usize,
    /// The request before has taken its causes to a pod, and none of them has changed since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tried: bool,
}

/// How a workload with the label `reroll/pin` stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pinned {
    /// The revision whose snapshots the baseline is from; `None` while pods read live sources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Name>,
    /// That revision's number, which a rollback to it raises.
    pub number: i64,
    /// A digest of those snapshots, which shows one that has been made again with other content.
    pub content: Digest,
    /// The pending changes that the workload has been rolled back from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone: Option<Causes>,
    /// What is left of those after an edit of other keys, which may be the fix. The workload may try
    /// these again, but they go on halting the others. Each has the last content in which it stood.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspects: Option<Causes>,
}

/// The canary that a workload waits behind. A halt outlives its canary through these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CanaryRef {
    pub namespace: Name,
    /// As `kind/name`.
    pub workload: String,
    pub source: String,
    pub content: Digest,
    /// It was seen to fail, and then to be deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: bool,
}

/// A list of changes, of which the record takes as many as there is room for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Causes {
    causes: Vec<Cause>,
    /// Sources or keys are left out of `causes`.
    #[serde(default, skip_serializing_if = "is_default")]
    cut: bool,
    /// The whole list, if it was cut. One that was read from a record has none.
    #[serde(skip)]
    whole: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Cause {
    source: String,
    /// Untyped, so that a later release's word is carried. It reads as `changed`.
    #[serde(default)]
    change: Option<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<Name>,
    content: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<Arc<Author>>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Causes {
    pub fn new(changes: &[Change], home: &str) -> Self {
        let mut room = MAX_CAUSE_BYTES;
        let mut take = |bytes: usize| room.checked_sub(bytes).map(|left| room = left).is_some();
        let mut causes: Vec<Cause> = changes
            .iter()
            .map(|change| Cause {
                source: change.source.relative_to(home),
                change: Some(change.kind.as_str().into()),
                keys: change.keys.clone(),
                content: change.content,
                by: None,
                unknown: Map::new(),
            })
            .take_while(|cause| take(cause.source.len() + BYTES_AROUND_A_CAUSE))
            .collect();
        let mut cut = causes.len() < changes.len();
        for cause in &mut causes {
            if !take(cause.keys.iter().map(|key| key.len() + 3).sum()) {
                (cause.keys, cut) = (Vec::new(), true);
            }
        }
        // No decision goes by an author, so they get only the room that is left, and cut nothing.
        for (cause, change) in causes.iter_mut().zip(changes) {
            let fits = |it: &Arc<Author>| take(it.manager().len() + BYTES_AROUND_A_MANAGER);
            cause.by = change.author.clone().filter(fits);
        }
        let whole = if cut { changes.to_vec() } else { Vec::new() };
        Self { causes, cut, whole }
    }

    pub fn listed(&self, home: &Name) -> Vec<Change> {
        let change = |cause: &Cause| {
            let is_named = |kind: &ChangeKind| cause.change.as_deref() == Some(kind.as_str());
            Some(Change {
                source: SourceId::parse_any(&cause.source, home)?,
                kind: ChangeKind::ALL
                    .into_iter()
                    .find(is_named)
                    .unwrap_or_default(),
                keys: cause.keys.clone(),
                content: cause.content,
                author: cause.by.clone(),
            })
        };
        self.causes.iter().filter_map(change).collect()
    }

    /// Every change that we know to be among them, but for those that were struck out.
    pub fn known(&self, home: &Name) -> Vec<Change> {
        let mut changes = if self.whole.is_empty() {
            self.listed(home)
        } else {
            self.whole.clone()
        };
        changes.retain(|change| change.content != STRUCK_OUT);
        changes
    }

    /// Whether there are sources or keys that [`Self::known`] lacks.
    pub fn is_incomplete(&self) -> bool {
        self.cut && self.whole.is_empty()
    }

    /// Notes that newer content of `source` is going out, so the rollout no longer tests this one.
    pub fn strike_out(&mut self, source: &SourceId, home: &str) {
        let name = source.relative_to(home);
        let listed = self.causes.iter_mut().filter(|cause| cause.source == name);
        let whole = self.whole.iter_mut().filter(|it| it.source == *source);
        listed.for_each(|cause| cause.content = STRUCK_OUT);
        whole.for_each(|change| change.content = STRUCK_OUT);
    }

    /// A digest of the sources and keys, without their content.
    pub fn outline(&self) -> Digest {
        Digest::of(self.causes.iter().flat_map(|cause| {
            let words = cause.change.iter().chain(&cause.keys);
            words.map(|word| &**word).chain([&*cause.source])
        }))
    }
}

/// Matches no content, and not the zero of a deleted source either.
const STRUCK_OUT: Digest = Digest::ONES;
