//! Stage 5, pure: when a stale workload may restart.
//!
//! Nothing here is stored. Slots, canaries and halts are worked out from the workloads' records, so
//! they survive a crash or a change of leader.

mod backoff;
pub mod canary;
pub mod eviction;
mod flap;
pub mod order;
pub mod rules;
mod slots;
pub mod window;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use backoff::Backoff;
pub use flap::Flap;
pub use slots::Slots;

use crate::fingerprint::{SourceId, WorkloadId};

/// Why a restart waits. The names appear in records, Events and metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Debounce,
    Notify,
    InvalidAnnotation,
    MissingSource,
    Hold,
    Suspended,
    ActiveRun,
    MinInterval,
    Flapping,
    Window,
    Refused,
    After,
    AfterUnknown,
    AfterCycle,
    Halted,
    Canary,
    Concurrency,
    /// Written by a later release.
    #[serde(other)]
    Other,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Debounce => "debounce",
            Self::Notify => "notify",
            Self::InvalidAnnotation => "invalid-annotation",
            Self::MissingSource => "missing-source",
            Self::Hold => "hold",
            Self::Suspended => "suspended",
            Self::ActiveRun => "active-run",
            Self::MinInterval => "min-interval",
            Self::Flapping => "flapping",
            Self::Window => "window",
            Self::Refused => "refused",
            Self::After => "after",
            Self::AfterUnknown => "after-unknown",
            Self::AfterCycle => "after-cycle",
            Self::Halted => "halted",
            Self::Canary => "canary",
            Self::Concurrency => "concurrency",
            Self::Other => "other",
        }
    }
}

/// What ends a wait, other than a change to the workload or its sources.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    Time(Timestamp),
    /// News of another workload.
    Workload(WorkloadId),
    /// News of the rollouts of a source's content.
    Canary(SourceId),
    /// A fresh read of a source.
    Read(SourceId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub reason: Reason,
    /// For people. It is written to the record, so it must not change while the wait goes on.
    pub detail: String,
    pub until: Option<Until>,
}

impl Blocked {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self {
            reason,
            detail: detail.into(),
            until: None,
        }
    }

    #[must_use]
    pub fn until(self, until: Until) -> Self {
        Self {
            until: Some(until),
            ..self
        }
    }
}

/// `time + duration`. Both may come from a user, so the sum saturates.
pub fn later(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// Drops the fraction of a second.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
