//! The annotation `reroll/state`: what must outlive the controller.
//!
//! Every later release reads this format. Fields may be added with defaults; any other change needs
//! a new version and a migration.

mod pacing;
mod restart;
mod sources;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use pacing::WaitClass;
pub use pacing::{Flap, Reason};
pub(crate) use restart::{CanaryRef, Causes, Fallback, Pending, Pinned, Requested};
pub use restart::{LastRestart, Outcome};

use super::{Baseline, Overflow};
use crate::fingerprint::{Digest, Name};

pub const VERSION: u64 = 1;

/// Far above what we write; a longer record is not ours.
const MAX_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(rename = "v")]
    version: u64,
    /// Raised by each write.
    #[serde(rename = "n")]
    pub counter: u64,
    /// Names the key that made the digests.
    pub key: Digest,
    /// The workload that it was made for.
    pub uid: Name,
    /// For a workload with patterns: every match that existed at this Unix time is covered.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        rename = "matchedUntil"
    )]
    pub matched_until: Option<i64>,
    /// A digest of the names that the template referenced, which shows a later deploy to others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) refs: Option<Digest>,
    #[serde(flatten)]
    pub body: Body,
}

/// The part of a record that says something. Two records with equal bodies need no write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Body {
    sources: BTreeMap<String, sources::Stored>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rest: Option<Overflow>,
    #[serde(flatten)]
    pub notes: Notes,
    /// It must come last, since it takes every field that is left.
    #[serde(flatten)]
    pub(crate) annex: Annex,
}

/// The notes that are no part of the library's interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Annex {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Box<Pending>>,
    /// Someone's deploy, later than our last restart, on which it depends what the pods have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deploy: Option<Box<LastRestart>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pinned: Option<Box<Pinned>>,
    /// The fields of later releases.
    #[serde(flatten)]
    unknown: Map<String, Value>,
    /// The entries of `sources` whose kinds only later releases know.
    #[serde(skip)]
    unknown_sources: Box<[(String, sources::Stored)]>,
}

impl Annex {
    /// A restart settles all that was pending, and follows any deploy.
    pub fn after_restart(self) -> Self {
        Self {
            pending: None,
            deploy: None,
            pinned: None,
            ..self
        }
    }
}

/// What the record holds besides the baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Box<Wait>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Box<LastRestart>>,
    #[serde(default, skip_serializing_if = "Flap::is_empty")]
    pub flap: Flap,
    /// Numbers a CronJob's runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<u64>,
    /// The latest `reroll/request` that was answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ack: Option<Name>,
}

/// Why a stale workload had not been restarted when the record was written. A later change of the
/// reason is not written, so readers walk the gates themselves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub reason: Reason,
    pub detail: String,
    /// When the first change was seen.
    pub since: Timestamp,
    /// The first source that changed, as `kind/name`.
    pub source: String,
    /// For `notify`, the content that was reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("it is not a record that reroll wrote")]
    Unreadable,
    #[error("it has format version {0}, and this release knows only version {VERSION}")]
    Newer(u64),
}

impl Record {
    pub fn new(counter: u64, key: Digest, uid: Name, body: Body) -> Self {
        Self {
            version: VERSION,
            counter,
            key,
            uid,
            matched_until: None,
            refs: None,
            body,
        }
    }

    pub fn parse(text: &str) -> Result<Self, RecordError> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u64,
        }
        match serde_json::from_str(text) {
            Ok(Versioned { v }) if v > VERSION => Err(RecordError::Newer(v)),
            Ok(Versioned { v: VERSION }) if text.len() <= MAX_BYTES => {
                serde_json::from_str(text).map_err(|_| RecordError::Unreadable)
            }
            _ => Err(RecordError::Unreadable),
        }
    }

    pub fn to_text(&self) -> String {
        to_json(self)
    }

    pub fn baseline(&self, home: &Name) -> Baseline {
        let mut baseline = sources::decode(&self.body.sources, home);
        baseline.overflow = self.body.rest;
        baseline.matched_until = self.matched_until;
        baseline
    }

    /// The notes, with all that must be carried into the next record.
    pub(crate) fn into_notes(self) -> (Notes, Annex) {
        let home = Name::default();
        let is_unknown = |(name, _): &(String, _)| sources::parse_name(name, &home).is_none();
        let annex = Annex {
            unknown_sources: self.body.sources.into_iter().filter(is_unknown).collect(),
            ..self.body.annex
        };
        (self.body.notes, annex)
    }
}

impl Body {
    pub fn new(baseline: &Baseline, notes: Notes, home: &str) -> Self {
        let (sources, rest) = sources::encode(baseline, home);
        Self {
            sources,
            rest,
            notes,
            annex: Annex::default(),
        }
    }

    pub(crate) fn with_annex(mut self, annex: Annex) -> Self {
        self.sources.extend(annex.unknown_sources.iter().cloned());
        Self { annex, ..self }
    }

    pub fn digest(&self) -> Digest {
        Digest::of([to_json(self)])
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// These types have string keys and no custom failure, so writing them cannot fail.
fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
