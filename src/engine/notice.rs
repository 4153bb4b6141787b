//! Every decision that a user can read about. One value feeds the log, the Event, the metric and the
//! alert.

use crate::accessor::{Kind, Restart};
use crate::commands;
use crate::decide::record::{Outcome, RecordError};
use crate::decide::{Change, describe_with_authors};
use crate::fingerprint::policy::Problem;
use crate::fingerprint::{Name, RECORD_ANNOTATION, SourceId, WorkloadId};
use crate::pace::Reason;

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Adopted,
    Absorbed(Vec<Change>),
    /// The deploy that absorbed these was taken back while the pods from before it still ran.
    Undone(Vec<Change>),
    Restarted {
        changes: Vec<Change>,
        run: Option<Name>,
    },
    WouldRestart(Vec<Change>),
    /// Content returned, and no container had started on the value in between.
    Spared(Vec<Change>),
    Waiting {
        reason: Reason,
        detail: String,
        changes: Vec<Change>,
    },
    /// A write was refused. `is_new` is false while it is refused in the same words.
    Refused {
        restart: bool,
        why: String,
        is_new: bool,
    },
    Finished {
        outcome: Outcome,
        detail: String,
    },
    PodBlocks(String),
    Resumed,
    InvalidAnnotation(Problem),
    InvalidRecord(RecordError),
    KeyChanged,
    Contested {
        other_key: bool,
    },
    /// The workload restarts although this kind's rollouts cannot be seen.
    KindNotListed(Kind),
    /// The workload is stale, and its record, which stays at `counter`, cannot be made to say so.
    WaitNotRecorded {
        reason: Reason,
        changes: Vec<Change>,
        why: String,
        counter: u64,
    },
    /// The record stays at `counter`, because admission would turn its write into a restart.
    RecordWouldRestart {
        counter: u64,
    },
    /// This source took the place of an immutable one.
    WasImmutable(String),
    /// The owner's next `kubectl apply` will remove the marker.
    ApplyStripsMarker,
    /// Why Kueue's Workload of a Job cannot be read.
    KeepsFlavor(&'static str),
    /// An installation that was there before us is running.
    OtherInstallation,
    /// A pinned workload is back on an earlier revision: by our undo after this `failure`, or by someone's.
    RolledBack {
        failure: Option<String>,
    },
    CannotUndo(&'static str),
    /// Its snapshot of this source was deleted, and has been made again with other content.
    SnapshotChanged(SourceId),
    /// A bake begins, and sees no pod.
    BakeIsBlind,
    /// An operator has made the workload, and this is what to do.
    OwnedByOperator(String),
    /// Why we cannot tell the pods of a kind that is described by them.
    CannotSeePods(String),
    /// An operator has been asked for a restart, and no pod can show how that goes.
    HasNoPods,
}

/// What is wrong with a pinned revision, whose workload need not have opted in.
#[derive(Clone, Debug, PartialEq)]
pub enum RevisionProblem {
    NoSnapshot { source: SourceId, why: String },
    NotPinned,
}

impl RevisionProblem {
    pub(crate) fn event_reason(&self) -> &'static str {
        match self {
            Self::NoSnapshot { .. } => "SnapshotMissing",
            Self::NotPinned => "NotPinned",
        }
    }

    pub(crate) fn text(&self) -> String {
        match self {
            Self::NoSnapshot { source, why } => format!("A revision has no snapshot of {source}, without which its new pods cannot start: {why}"),
            Self::NotPinned => "It has the label reroll/pin, but some of its pods read live sources: the pinning policy was not in force when they were created. Check that the MutatingAdmissionPolicy is installed, then restart it".into(),
        }
    }
}

impl Notice {
    /// `status` reads these Events in place of the record.
    pub(crate) const UNRECORDED_REASON: &str = "WaitNotRecorded";
    pub(crate) const UNRECORDED_COUNTER_ANNOTATION: &str = "reroll/record";
    /// A restore of etcd takes a counter back, so another record may come to have it.
    pub(crate) const UNRECORDED_DIGEST_ANNOTATION: &str = "reroll/record-digest";
    pub(crate) const UNRECORDED_REPEAT_SECONDS: i64 = 600;
    pub(crate) const WOULD_RESTART_REASON: &str = "RecordWouldRestart";
    pub(crate) const WOULD_RESTART_REPEAT_SECONDS: i64 = 1800;
    pub(crate) const CONTESTED_REASON: &str = "RecordContested";

    /// For an Event that stands in for the record: the counter at which that is stuck.
    pub(crate) fn stuck_counter(&self) -> Option<u64> {
        match self {
            Self::WaitNotRecorded { counter, .. } | Self::RecordWouldRestart { counter } => {
                Some(*counter)
            }
            _ => None,
        }
    }

    /// The reason of its Event. Routine matters and repeats go to the log alone.
    pub fn event_reason(&self) -> Option<&'static str> {
        Some(match self {
            Self::Adopted
            | Self::Absorbed(_)
            | Self::WouldRestart(_)
            | Self::Refused { is_new: false, .. }
            | Self::Waiting {
                reason: Reason::Refused,
                ..
            }
            | Self::Finished {
                outcome: Outcome::Rolling | Outcome::Other,
                ..
            } => return None,
            Self::Restarted { .. } => "Reloaded",
            Self::Spared(_) => "RestartSkipped",
            Self::Waiting {
                reason: Reason::Notify,
                ..
            } => "Stale",
            Self::Waiting {
                reason: Reason::Flapping,
                ..
            } => "Flapping",
            Self::Waiting { .. } => "RestartWaiting",
            Self::Refused { .. } => "ReloadFail",
            Self::Finished {
                outcome: Outcome::Succeeded,
                ..
            } => "RolloutSucceeded",
            Self::Finished {
                outcome: Outcome::Failed,
                ..
            } => "RolloutFailed",
            Self::Finished {
                outcome: Outcome::Reverted,
                ..
            } => "RestartReverted",
            Self::Finished {
                outcome: Outcome::Owner,
                ..
            } => "RolloutWaiting",
            Self::Undone(_) => "RestartReverted",
            Self::PodBlocks(_) => "PodBlocksRollout",
            Self::Resumed => "Resumed",
            Self::InvalidAnnotation(_) => "InvalidAnnotation",
            Self::InvalidRecord(_) => "InvalidRecord",
            Self::KeyChanged => "KeyChanged",
            Self::Contested { .. } => Self::CONTESTED_REASON,
            Self::RecordWouldRestart { .. } => Self::WOULD_RESTART_REASON,
            Self::OtherInstallation => "OtherInstallation",
            Self::RolledBack { failure: Some(_) } => "RestartUndone",
            Self::RolledBack { failure: None } => "RestartReverted",
            Self::CannotUndo(_) => "CannotUndo",
            Self::SnapshotChanged(_) => "SnapshotChanged",
            Self::BakeIsBlind => "BakeIsBlind",
            Self::OwnedByOperator(_) => "OwnedByOperator",
            Self::CannotSeePods(_) => "CannotSeePods",
            Self::HasNoPods => "NoPods",
            Self::WasImmutable(_) => "ImmutableSource",
            Self::ApplyStripsMarker => "ApplyStripsMarker",
            Self::KeepsFlavor(_) => "AdmissionKept",
            Self::KindNotListed(_) => "KindNotListed",
            Self::WaitNotRecorded { .. } => Self::UNRECORDED_REASON,
        })
    }

    /// Whether someone should look at it.
    pub fn is_warning(&self) -> bool {
        match self {
            // A refusal has had a Warning of its own.
            Self::Waiting {
                reason: Reason::Refused,
                ..
            } => false,
            Self::Waiting { reason, .. } => {
                *reason == Reason::Notify || reason.class().needs_a_person()
            }
            Self::Finished { outcome, .. } => {
                matches!(outcome, Outcome::Failed | Outcome::Reverted)
            }
            Self::Refused { .. }
            | Self::Undone(_)
            | Self::PodBlocks(_)
            | Self::InvalidAnnotation(_)
            | Self::InvalidRecord(_)
            | Self::KeyChanged
            | Self::KindNotListed(_)
            | Self::WaitNotRecorded { .. }
            | Self::RecordWouldRestart { .. }
            | Self::WasImmutable(_)
            | Self::ApplyStripsMarker
            | Self::KeepsFlavor(_)
            | Self::OtherInstallation
            | Self::RolledBack { .. }
            | Self::CannotUndo(_)
            | Self::SnapshotChanged(_)
            | Self::BakeIsBlind
            | Self::OwnedByOperator(_)
            | Self::CannotSeePods(_)
            | Self::HasNoPods
            | Self::Contested { .. } => true,
            Self::Adopted
            | Self::Absorbed(_)
            | Self::Restarted { .. }
            | Self::WouldRestart(_)
            | Self::Spared(_)
            | Self::Resumed => false,
        }
    }

    pub fn text(&self, workload: &WorkloadId) -> String {
        let cause = |changes: &[Change]| describe_with_authors(changes, &workload.namespace);
        let (verb, done) = match workload.kind.restart {
            Restart::Patch => ("restart", "Restarted"),
            Restart::Recreate => ("recreate", "Recreated"),
            Restart::Trigger => ("run", "Ran"),
        };
        match self {
            Self::Adopted => "Adopted as it stands, without a restart".into(),
            Self::Absorbed(changes) => {
                format!(
                    "No restart needed: {}, and the pods have been replaced since",
                    cause(changes)
                )
            }
            Self::Restarted {
                changes,
                run: Some(run),
            } => format!("Started job/{run} because {}", cause(changes)),
            Self::Restarted { changes, run: None } => format!("{done} because {}", cause(changes)),
            Self::Undone(changes) => format!(
                "A deploy was undone before it had replaced every pod, so the old pods have not seen \
                 that {}. The restart is due again",
                cause(changes)
            ),
            Self::WouldRestart(changes) => {
                format!("Dry run: would {verb} because {}", cause(changes))
            }
            Self::Spared(changes) => {
                format!(
                    "No restart needed: {}, and no container started in between",
                    cause(changes)
                )
            }
            Self::Waiting {
                reason: Reason::Notify,
                changes,
                ..
            } => {
                format!(
                    "The pods are stale: {}. The strategy is notify, so they are left running",
                    cause(changes)
                )
            }
            Self::Waiting {
                reason,
                detail,
                changes,
            } => {
                format!(
                    "Waiting to {verb} ({}): {detail}. Cause: {}",
                    reason.as_str(),
                    cause(changes)
                )
            }
            Self::Refused {
                restart: true, why, ..
            } => format!("Cannot {verb} it, and will keep trying: {why}"),
            Self::Refused {
                restart: false,
                why,
                ..
            } => {
                format!("Cannot write {RECORD_ANNOTATION}, and will keep trying: {why}")
            }
            Self::Finished { outcome, detail } => match outcome {
                Outcome::Rolling | Outcome::Other => "The rollout is under way".into(),
                Outcome::Succeeded => "The rollout succeeded".into(),
                Outcome::Failed => format!("The rollout failed: {detail}"),
                Outcome::Owner => format!("The rollout waits for the workload's owner: {detail}"),
                Outcome::Reverted => format!(
                    "The restart was reverted: {detail}. It will not be written again; if a tool \
                     resets this template, set reroll/strategy: evict"
                ),
            },
            Self::PodBlocks(pod) => {
                let who = match workload.kind.restart_field {
                    Some(_) => "A Rollout's restart",
                    None => "An ordered StatefulSet",
                };
                let delete = commands::delete_pod(pod, &workload.namespace);
                format!(
                    "{who} does not replace a pod that is not ready: run `{delete}` if it stays \
                     so, and the new content will roll out"
                )
            }
            Self::RolledBack { failure: Some(failure) } => format!(
                "Put back on the revision before the restart, and so on its content, because the \
                 rollout failed: {failure}"
            ),
            Self::RolledBack { failure: None } => "Someone has rolled the restart back, and the pods get \
                 that revision's content"
                .into(),
            Self::CannotUndo(why) => format!("The failed restart is not undone: {why}"),
            Self::SnapshotChanged(source) => format!(
                "The snapshot of {source} was deleted, and has been made again with other content. \
                 The pods of one revision may now differ, so the workload counts as stale"
            ),
            Self::BakeIsBlind => "The bake goes by the workload's status alone, and may miss a crash: \
                 reroll may not list its pods, or finds none that it owns"
                .into(),
            Self::OwnedByOperator(advice) => advice.clone(),
            Self::CannotSeePods(why) => format!("Restarts wait, because only its pods show what it uses: {why}"),
            Self::HasNoPods => "It owns no pod that has its kind's podLabels, so reroll cannot tell how \
                 the restart goes. If it has pods, correct podLabels or ownerKinds"
                .into(),
            Self::Resumed => "Resumed: the pause period is over".into(),
            Self::InvalidAnnotation(problem) if problem.holds => {
                format!("Restarts are held: {problem}")
            }
            Self::InvalidAnnotation(problem) => format!("Skipping a value: {problem}"),
            Self::InvalidRecord(error @ RecordError::Newer(_)) => {
                format!("Leaving the workload alone because of its {RECORD_ANNOTATION}: {error}")
            }
            Self::InvalidRecord(error) => {
                format!("Replacing {RECORD_ANNOTATION}, without a restart: {error}")
            }
            Self::KindNotListed(kind) => format!(
                "Going on although {} cannot be listed: their rollouts take no slot, and their \
                 failures halt nothing, until they can",
                kind.resource()
            ),
            Self::WaitNotRecorded {
                reason,
                changes,
                why,
                ..
            } => format!(
                "The pods are stale ({}): {}. {RECORD_ANNOTATION} cannot be written: {why}",
                reason.as_str(),
                cause(changes)
            ),
            Self::RecordWouldRestart { .. } => format!(
                "{RECORD_ANNOTATION} is not written, because mutating admission would change the pod \
                 template with it. Changes still restart the workload, but one that is made or \
                 still waits while reroll is down may be missed"
            ),
            Self::WasImmutable(source) => format!(
                "{source} was immutable, and has been created again. A kubelet may give new pods \
                 the old content while any pod on its node still uses it; give the source a new name"
            ),
            Self::ApplyStripsMarker => "The applied manifest has an empty `annotations:` in its pod \
                 template, so the next client-side kubectl apply removes reroll's marker and causes \
                 another rollout. Delete that line, or write `annotations: {}`"
                .into(),
            Self::KeepsFlavor(why) => format!(
                "The new Job keeps any node selector and tolerations from Kueue's last admission. \
                 Only the old Job's Workload shows which they are, and {why}"
            ),
            Self::OtherInstallation => "Two installations of reroll cover this workload. The later \
                 one leaves alone every workload that the earlier one keeps; stop it, or narrow its scope"
                .into(),
            Self::KeyChanged => format!(
                "{RECORD_ANNOTATION} was made with another key, so the workload is adopted anew; \
                 changes from before now are not caught up"
            ),
            Self::Contested { other_key: true } => format!(
                "The key of {RECORD_ANNOTATION} keeps changing: two installations of reroll cover \
                 this workload. Backing off; remove one, or narrow its scope"
            ),
            Self::Contested { other_key: false } => format!(
                "Something keeps removing or resetting {RECORD_ANNOTATION}. Backing off; changes \
                 made while reroll is down may be missed"
            ),
        }
    }
}
