//! What the record keeps for `pace`, which holds the rules.

use serde::{Deserialize, Serialize};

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
    Hook = 18,
    Pinned,
    Undone,
    ClusterHalted,
    ClusterCanary,
    /// Written by a later release. serde needs it last, and its number is released.
    #[serde(other)]
    Other = 17,
}

impl Reason {
    pub const fn as_str(self) -> &'static str {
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
            Self::Hook => "hook",
            Self::Pinned => "pinned",
            Self::Undone => "undone",
            Self::ClusterHalted => "cluster-halted",
            Self::ClusterCanary => "cluster-canary",
            Self::Other => "other",
        }
    }
}

/// What the flap guard remembers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flap {
    /// The latest restarts, oldest first, in Unix seconds.
    #[serde(default)]
    pub(crate) recent: Vec<i64>,
    /// Seconds that must follow the last of them; zero while the workload is calm.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) spacing: u32,
}

fn is_zero(spacing: &u32) -> bool {
    *spacing == 0
}

impl Flap {
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty()
    }
}
