//! What the reports ask of the engine: what lies behind a rollout, and how far a change has got.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use jiff::Timestamp;

use super::Engine;
use super::rollout::{Rollout, State};
use super::state::{Clearance, WorkloadState};
use crate::accessor::Restart;
use crate::decide::Change;
use crate::decide::record::{LastRestart, Outcome};
use crate::fingerprint::{Digest, Name, Workload, WorkloadId};
use crate::pace::WaitClass;
use crate::settings::OnFailure;

/// Where one workload is with a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChangeStage {
    /// It is rolling out, or in line to.
    UnderWay,
    /// It waits for a person, a time or a fix.
    Waiting,
    Failed,
    Succeeded,
}

/// What the engine knows of a workload's failure.
pub(crate) struct FailureFacts {
    pub changes: Vec<Change>,
    pub began: Timestamp,
    pub pods: Option<PodSearch>,
    /// The workloads that it keeps from restarting.
    pub held: usize,
    /// Those in other namespaces that it holds because they use equal content. Only whoever runs the
    /// controller may learn of that.
    pub held_by_copies: usize,
    pub is_undo_due: bool,
}

/// How to find the pods of a rollout.
pub(crate) struct PodSearch {
    pub selector: Box<str>,
    pub owner: PodOwner,
}

/// Selectors may overlap, so a selected pod need not be the workload's.
pub(crate) enum PodOwner {
    /// Its controller is named after this workload.
    Named(WorkloadId),
    /// It has one of these UIDs.
    Traced(BTreeSet<Name>),
}

impl Engine {
    pub(crate) fn digest_of_record(&self, id: &WorkloadId) -> Option<Digest> {
        self.fleet.get(id)?.record.shown()
    }

    pub(crate) fn failed_workloads(&self) -> impl Iterator<Item = &Workload> {
        let states = self.counts.failed().filter_map(|id| self.fleet.get(id));
        states.map(|state| &*state.workload)
    }

    /// The causes of the workload's latest rollout.
    pub(crate) fn causes_of(&self, id: &WorkloadId) -> Vec<Change> {
        self.fleet.get(id).map(causes).unwrap_or_default()
    }

    pub(crate) fn failure_of(&self, id: &WorkloadId) -> Option<FailureFacts> {
        let state = self.fleet.get(id)?;
        let (workload, rollout, changes) =
            (&state.workload, rollouts(state).next()?, causes(state));
        let others = self.counts.stale().filter(|other| *other != id);
        let (mut held, mut held_by_copies) = (0, 0);
        for other in others.filter_map(|other| self.fleet.get(other)) {
            if self.is_held_by(other, id, &changes) {
                held += 1;
            } else if self.is_held_by_copy(other, &changes) {
                held_by_copies += 1;
            }
        }
        let can_undo =
            |last: &LastRestart| last.outcome == Outcome::Failed && last.fallback.is_some();
        Some(FailureFacts {
            began: rollout.at,
            pods: self.pod_search(workload, rollout),
            held,
            held_by_copies,
            is_undo_due: workload.policy.on_failure == OnFailure::Undo
                && state.notes.last.as_deref().is_some_and(can_undo),
            changes,
        })
    }

    /// Asks the canaries, and not the reason for the wait: a debounce or a window may come first.
    fn is_held_by(&self, other: &WorkloadState, failed: &WorkloadId, causes: &[Change]) -> bool {
        let is_halted = |change: &Change| {
            let (id, canaries) = (&other.workload.id, &self.fleet.canaries);
            causes.iter().any(|cause| cause.source == change.source)
                && canaries.check_halt(id, slice::from_ref(change)).is_err()
        };
        let is_ordered = other.workload.policy.pacing.after.contains(failed);
        !is_starting(other) && (is_ordered || other.staleness.changes.iter().any(is_halted))
    }

    fn is_held_by_copy(&self, other: &WorkloadState, causes: &[Change]) -> bool {
        let (id, sources) = (&other.workload.id, &self.cluster.sources);
        let is_halted = |change: &Change| {
            let is_namesake =
                |it: &Change| it.source.kind_and_name() == change.source.kind_and_name();
            let check = || {
                self.fleet
                    .copies
                    .check_halt(id, slice::from_ref(change), sources)
            };
            causes.iter().any(is_namesake) && check().is_err()
        };
        !is_starting(other) && other.staleness.changes.iter().any(is_halted)
    }

    fn pod_search(&self, workload: &Workload, rollout: &LastRestart) -> Option<PodSearch> {
        let id = &workload.id;
        if id.kind.restart == Restart::Trigger {
            let (job, run) = (self.cluster.kinds.job.clone(), rollout.marker.clone()?);
            return Some(PodSearch {
                selector: format!("job-name={run}").into(),
                owner: PodOwner::Named(WorkloadId::new(job, id.namespace.clone(), run)),
            });
        }
        let owner = match self.cluster.pods.of(id) {
            Some(group) => PodOwner::Traced(group.own().map(|pod| pod.uid.clone()).collect()),
            None => PodOwner::Named(id.clone()),
        };
        let selector = workload.template.selector.clone()?;
        Some(PodSearch { selector, owner })
    }

    /// The workloads that any of `changes` has reached, or is due to.
    pub(crate) fn stages(&self, changes: &[Change]) -> BTreeMap<WorkloadId, ChangeStage> {
        let users = changes.iter().flat_map(|it| self.users.of(&it.source));
        let staged = |id: WorkloadId| {
            let state = self.fleet.get(&id).filter(|it| self.cluster.follows(it))?;
            Some((id, stage_with(state, changes)?))
        };
        users.filter_map(staged).collect()
    }

    /// How the workload's latest rollout stands, whatever it was for. `None` if it is not ours any more.
    pub(crate) fn stage_of(&self, id: &WorkloadId) -> Option<ChangeStage> {
        let state = self.fleet.get(id).filter(|it| self.cluster.follows(it))?;
        Some(match state.latest_rollout().0 {
            // An undo is over once the content has moved on, and the next has yet to be tried.
            Rollout::None if state.staleness.is_stale() => ChangeStage::Waiting,
            rollout => rollout.into(),
        })
    }
}

impl From<Rollout> for ChangeStage {
    fn from(rollout: Rollout) -> Self {
        match rollout.meaning().shown.0 {
            State::Current => Self::Succeeded,
            State::Waiting => Self::Waiting,
            State::Rolling => Self::UnderWay,
            State::Failed => Self::Failed,
        }
    }
}

fn is_starting(state: &WorkloadState) -> bool {
    matches!(state.clearance, Clearance::Restart(_)) || state.writes.possible_restart().is_some()
}

/// The latest first.
fn rollouts(state: &WorkloadState) -> impl Iterator<Item = &LastRestart> {
    let both = state.annex.deploy.iter().chain(&state.notes.last);
    both.map(|rollout| &**rollout)
}

/// A rollback strikes the content out of a rollout's causes, but they still say what it was for.
fn causes(state: &WorkloadState) -> Vec<Change> {
    let home = &state.workload.id.namespace;
    let known = rollouts(state).map(|rollout| rollout.causes.known(home));
    let listed = rollouts(state).map(|rollout| rollout.causes(home));
    let mut candidates = known.chain([state.undone()]).chain(listed);
    candidates.find(|it| !it.is_empty()).unwrap_or_default()
}

fn stage_with(state: &WorkloadState, changes: &[Change]) -> Option<ChangeStage> {
    if Change::any_shared(&state.staleness.changes, changes) {
        let wait = state.notes.wait.as_ref().filter(|_| !is_starting(state));
        return Some(match wait {
            Some(_) if Change::any_shared(&state.undone(), changes) => ChangeStage::Failed,
            None => ChangeStage::UnderWay,
            Some(wait) => match wait.reason.class() {
                WaitClass::BehindCanary | WaitClass::InLine => ChangeStage::UnderWay,
                _ => ChangeStage::Waiting,
            },
        });
    }
    let home = &state.workload.id.namespace;
    let rollout = rollouts(state).find(|it| Change::any_shared(&it.causes.known(home), changes))?;
    Some(Rollout::from(rollout.outcome).into())
}
