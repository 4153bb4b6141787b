//! What one search covers: the cast, the events, and how many mishaps may come between them.

use std::fmt;
use std::time::Duration;

use crate::settings::{OnFailure, Pinning, Settings, Strategy};

pub const SOURCES: [&str; 2] = ["one", "two"];
pub const ONE: usize = 0;
pub const TWO: usize = 1;

pub const WORKLOADS: [&str; 3] = ["api", "db", "web"];
/// It has `reroll/after` for [`DB`], and would be the canary without that.
pub const API: usize = 0;
pub const DB: usize = 1;
pub const WEB: usize = 2;
/// The sources that each workload reads.
pub const READS: [&[usize]; 3] = [&[ONE, TWO], &[TWO], &[ONE]];

/// What both sources hold at first.
pub const FIRST: &str = "first";
/// Pods that read this never become ready.
pub const BAD: &str = "bad";

/// Something that happens at most once in a history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Incident {
    Edit(usize, &'static str),
    /// An edit of a key that no pod reads.
    Touch(usize),
    Deploy(usize),
    /// `kubectl rollout undo`.
    Undo(usize),
    Release(usize),
    Crash,
    /// The leader dies, and a replica that has been watching takes over.
    Takeover,
}

/// How restarts reach the pods of all three workloads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Means {
    Annotation,
    Variable,
    RestartedAt,
    Evict,
    /// An Argo Rollout's `restartAt`.
    Field,
    /// An annotation that asks an operator.
    Request,
    /// A Job is deleted and made again.
    Recreate,
    /// A CronJob gets a run.
    Trigger,
    /// As `Annotation`, and each revision has snapshots.
    Pinned,
    /// As `Pinned`, and a failed restart is taken back.
    PinnedWithUndo,
}

impl Means {
    pub const ALL: [Self; 10] = [
        Self::Annotation,
        Self::Pinned,
        Self::PinnedWithUndo,
        Self::Variable,
        Self::RestartedAt,
        Self::Evict,
        Self::Field,
        Self::Request,
        Self::Recreate,
        Self::Trigger,
    ];

    pub fn kind(self) -> &'static str {
        match self {
            Self::Annotation
            | Self::Variable
            | Self::RestartedAt
            | Self::Evict
            | Self::Pinned
            | Self::PinnedWithUndo => "Deployment",
            Self::Field => "Rollout",
            Self::Request => "Cluster",
            Self::Recreate => "Job",
            Self::Trigger => "CronJob",
        }
    }

    pub fn is_pinned(self) -> bool {
        matches!(self, Self::Pinned | Self::PinnedWithUndo)
    }

    /// Whether a user can deploy a new template, and undo that.
    pub fn has_revisions(self) -> bool {
        !matches!(self, Self::Request | Self::Recreate | Self::Trigger)
    }
}

#[derive(Clone, Debug)]
pub struct Bound {
    pub means: Means,
    pub halts: bool,
    /// Zero for none.
    pub cap: usize,
    pub debounce: Duration,
    pub incidents: Vec<Incident>,
    /// How many of them one history may have.
    pub most_incidents: u32,
    /// How many lags, lost requests and lost replies one history may have.
    pub mishaps: u8,
    /// States are told apart even by what no decision depends on.
    pub is_exact: bool,
}

impl Bound {
    /// With the halt on, and a cap of one.
    pub fn new(means: Means, mishaps: u8, incidents: &[Incident]) -> Self {
        Self {
            means,
            halts: true,
            cap: 1,
            debounce: Duration::ZERO,
            incidents: incidents.into(),
            most_incidents: u32::MAX,
            mishaps,
            is_exact: false,
        }
    }

    /// Each with one incident or mishap fewer.
    pub fn smaller(&self) -> Vec<Self> {
        let without = |number| {
            let mut bound = self.clone();
            bound.incidents.remove(number);
            bound
        };
        let calmer = self.mishaps.checked_sub(1).map(|mishaps| Self {
            mishaps,
            ..self.clone()
        });
        calmer
            .into_iter()
            .chain((0..self.incidents.len()).map(without))
            .collect()
    }

    pub fn settings(&self) -> Settings {
        let operators = (self.means == Means::Request).then(|| "cloudnativepg".into());
        Settings {
            halt_on_failure: self.halts,
            max_concurrent_rollouts: self.cap,
            debounce: self.debounce,
            reload_strategy: match self.means {
                Means::Variable => Strategy::EnvVars,
                Means::RestartedAt => Strategy::RolloutRestart,
                Means::Evict => Strategy::Evict,
                _ => Strategy::Annotations,
            },
            pinning: match self.means.is_pinned() {
                true => Pinning::All,
                false => Pinning::None,
            },
            on_failure: match self.means {
                Means::PinnedWithUndo => OnFailure::Undo,
                _ => OnFailure::Stay,
            },
            is_argo_rollouts: self.means == Means::Field,
            operators: operators.into_iter().collect(),
            ..Settings::default()
        }
    }
}

impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Edit(source, value) => write!(f, "set {} to {value}", SOURCES[source]),
            Self::Touch(source) => write!(f, "edit an unread key of {}", SOURCES[source]),
            Self::Deploy(workload) => write!(f, "deploy {}", WORKLOADS[workload]),
            Self::Undo(workload) => write!(f, "undo {}", WORKLOADS[workload]),
            Self::Release(workload) => write!(f, "release {}", WORKLOADS[workload]),
            Self::Crash => f.write_str("crash"),
            Self::Takeover => f.write_str("takeover"),
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let incidents = Vec::from_iter(self.incidents.iter().map(Incident::to_string));
        let choice = match self.most_incidents {
            most if (most as usize) < incidents.len() => format!(", any {most} of"),
            _ => String::new(),
        };
        write!(
            f,
            "{:?}, halt {}, cap {}, debounce {:?}, mishaps {}{choice}: {}",
            self.means,
            self.halts,
            self.cap,
            self.debounce,
            self.mishaps,
            incidents.join(", ")
        )
    }
}
