//! The life of one restart, and the one place that says what each stage of it means.

use serde::Serialize;

use crate::decide::record::Outcome;
use crate::pace::canary::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rollout {
    /// There has been none.
    None,
    /// The gates have let it go, and its write has not been seen to land.
    Starting,
    /// It is inside its `pause-period`.
    Paused,
    InProgress,
    /// Someone's deploy is taking the content out.
    Deploying,
    /// It has outlasted the timeout while we could not follow it, so it may well have failed.
    Overdue,
    /// A Job's recreation has outlasted the timeout, and no pod has had the content.
    NeverBegan,
    AwaitsOwner,
    Succeeded,
    Failed,
    /// Someone undid it, so the pods have the old content.
    Reverted,
    /// A later release wrote an outcome that we do not know.
    Unknown,
}

/// What slots, canaries, `after`, the metrics and the commands need to know of a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Meaning {
    pub holds_slot: bool,
    /// What it shows about the content, if it counts as a canary.
    pub verdict: Option<Verdict>,
    /// The workload is settled as soon as its own status says that its pods are ready.
    pub may_settle: bool,
    /// The state and reason that `status` shows.
    pub shown: (State, &'static str),
}

/// How a workload stands, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Current,
    Waiting,
    Rolling,
    Failed,
}

impl Rollout {
    #[rustfmt::skip]
    pub fn meaning(self) -> Meaning {
        use State::{Current, Rolling, Waiting};
        use Verdict::{Failed, Passed, Running};
        let (holds_slot, verdict, may_settle, shown) = match self {
            Self::None | Self::Unknown        => (false, None,          true,  (Current, "")),
            Self::Starting | Self::InProgress => (true,  Some(Running), false, (Rolling, "")),
            Self::Paused                      => (false, Some(Running), false, (Rolling, "")),
            Self::Deploying                   => (false, Some(Running), false, (Rolling, "not-ready")),
            Self::Overdue                     => (false, Some(Running), false, (Rolling, "")),
            Self::NeverBegan                  => (false, None,          false, (Rolling, "")),
            Self::AwaitsOwner                 => (false, None,          true,  (Waiting, "owner")),
            Self::Succeeded                   => (false, Some(Passed),  true,  (Current, "")),
            Self::Failed                      => (false, Some(Failed),  false, (State::Failed, "rollout-failed")),
            // An undo is a person's verdict on the content.
            Self::Reverted                    => (false, Some(Failed),  false, (State::Failed, "reverted")),
        };
        Meaning { holds_slot, verdict, may_settle, shown }
    }
}

impl From<Outcome> for Rollout {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Rolling => Self::InProgress,
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Failed => Self::Failed,
            Outcome::Reverted => Self::Reverted,
            Outcome::Owner => Self::AwaitsOwner,
            Outcome::Other => Self::Unknown,
        }
    }
}
