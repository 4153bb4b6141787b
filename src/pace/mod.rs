//! Stage 5, pure: when a stale workload may restart.
//!
//! Nothing here is stored. Slots, canaries and halts are worked out from the workloads' records, so
//! they survive a crash or a change of leader.

mod backoff;
pub(crate) mod bake;
pub mod canary;
pub(crate) mod copies;
pub mod eviction;
mod flap;
pub mod order;
pub mod rules;
mod slots;

use std::time::Duration;

use jiff::Timestamp;

pub use backoff::Backoff;
pub use slots::Slots;

pub(crate) use crate::decide::record::WaitClass;
pub use crate::decide::record::{Flap, Reason};
pub use crate::settings::window;

use crate::fingerprint::{SourceId, WorkloadId};

/// How far another clock may be ahead of ours.
pub(crate) const CLOCK_TOLERANCE: Duration = Duration::from_secs(10);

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
    /// For people. A new one is announced, so it must not change while the wait goes on.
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

    pub(crate) fn when(
        is_blocked: bool,
        reason: Reason,
        detail: impl FnOnce() -> String,
    ) -> Result<(), Self> {
        if is_blocked {
            Err(Self::new(reason, detail()))
        } else {
            Ok(())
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
