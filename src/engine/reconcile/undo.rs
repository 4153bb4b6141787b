//! `reroll/on-failure: undo`: takes a failed restart back, by restoring the markers of the revision
//! before it. The workload's controller then returns to that revision, and so to its snapshots.

use super::Pass;
use crate::decide::record::{Fallback, LastRestart, Outcome};
use crate::engine::cluster::Cluster;
use crate::engine::state::WorkloadState;
use crate::engine::{Action, Notice};
use crate::settings::OnFailure;

impl Pass<'_> {
    /// False between the tries of a refused undo, so that the record can tell of the failure.
    pub(super) fn must_undo(&mut self) -> bool {
        let why = match undo(self.state, self.cluster) {
            Some(Ok(_)) if self.may_recover_by_bake() => return false,
            Some(Err(why)) => why,
            Some(Ok(_)) => {
                let retry_at = self.state.writes.undo_refusal().map(|it| it.retry_at);
                return retry_at.is_none_or(|time| self.is_due(time));
            }
            None => return false,
        };
        self.state.notify(Notice::CannotUndo(why));
        if let Some(last) = &mut self.state.notes.last {
            last.fallback = None;
        }
        false
    }

    /// For a restart whose outcome has just changed.
    pub(super) fn report_missing_fallback(&mut self, last: &LastRestart) {
        let workload = &self.state.workload;
        let wants_undo =
            workload.policy.on_failure == OnFailure::Undo && workload.template.pin.is_some();
        if wants_undo && last.outcome == Outcome::Failed && last.fallback.is_none() {
            self.state.notify(Notice::CannotUndo(
                "it had no sound pinned revision of its own to go back to",
            ));
        }
    }
}

/// What an undo of the next restart would return to. A revision that has yet to prove itself is
/// passed over.
pub(super) fn fallback(state: &WorkloadState) -> Option<Box<Fallback>> {
    if let Some(unproven) = state.notes.last.as_ref().filter(|last| last.is_open()) {
        return unproven.fallback.clone();
    }
    let has_failed = (state.annex.deploy.iter()).any(|it| it.outcome == Outcome::Failed);
    let pinned = state.annex.pinned.as_ref().filter(|_| !has_failed)?;
    Some(Box::new(Fallback {
        revision: pinned.revision.clone()?,
        content: pinned.content,
        template: state.workload.template.pin.as_ref()?.unmarked,
    }))
}

/// `None` if no undo is due. The error is a sentence for the user.
pub(super) fn undo(
    state: &WorkloadState,
    cluster: &Cluster,
) -> Option<Result<Action, &'static str>> {
    let (workload, pins, last) = (&state.workload, &cluster.pins, state.notes.last.as_ref()?);
    let (fallback, pin) = (last.fallback.as_ref()?, workload.template.pin.as_ref()?);
    let is_due = workload.policy.on_failure == OnFailure::Undo
        && last.outcome == Outcome::Failed
        && workload.template.markers.contains(last.marker.as_ref()?);
    let failed = is_due.then(|| pins.current(workload))??;
    let causes = last.causes(&workload.id.namespace);
    let helps =
        last.causes.is_incomplete() || causes.iter().any(|it| pin.get(&it.source).is_some());
    Some(
        match pins
            .revisions_of(workload)
            .find(|it| it.id.name == fallback.revision)
        {
            _ if !helps => Err(
                "no source that changed is pinned, so the revision before would read the same content",
            ),
            _ if pin.unmarked != fallback.template => {
                Err("its pod template has also been changed by someone else")
            }
            None => Err("the revision before it has been deleted; raise revisionHistoryLimit"),
            Some(it) if pins.content_of(it) != fallback.content => {
                Err("the revision before it has lost a snapshot")
            }
            Some(it) => Ok(Action::Undo {
                failed: failed.clone(),
                fallback: it.clone(),
            }),
        },
    )
}
