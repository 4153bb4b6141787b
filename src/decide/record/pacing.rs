//! What the record keeps for `pace`, which holds the rules.

use serde::{Deserialize, Serialize};

use super::is_default;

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

/// What a wait means for the people who look after the workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitClass {
    /// It was asked for, or ends with time.
    Planned,
    /// It ends when the canary has passed.
    BehindCanary,
    /// It ends when a slot is free.
    InLine,
    /// It does not end until someone mends something.
    Obstructed,
    /// The content has failed in another workload.
    Halted,
    /// The content has failed in this workload.
    Undone,
}

impl WaitClass {
    pub fn needs_a_person(self) -> bool {
        self == Self::Obstructed || self.has_failed_content()
    }

    pub fn has_failed_content(self) -> bool {
        matches!(self, Self::Halted | Self::Undone)
    }
}

impl Reason {
    pub(crate) const fn class(self) -> WaitClass {
        match self {
            Self::Debounce
            | Self::Notify
            | Self::Hold
            | Self::Suspended
            | Self::ActiveRun
            | Self::MinInterval
            | Self::Window
            | Self::After
            | Self::Hook
            | Self::Other => WaitClass::Planned,
            Self::Canary | Self::ClusterCanary => WaitClass::BehindCanary,
            Self::Concurrency => WaitClass::InLine,
            Self::InvalidAnnotation
            | Self::MissingSource
            | Self::Flapping
            | Self::Refused
            | Self::AfterUnknown
            | Self::AfterCycle
            | Self::Pinned => WaitClass::Obstructed,
            Self::Halted | Self::ClusterHalted => WaitClass::Halted,
            Self::Undone => WaitClass::Undone,
        }
    }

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
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) spacing: u32,
}

impl Flap {
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty()
    }
}
