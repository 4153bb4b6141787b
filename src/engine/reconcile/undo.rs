//! `reroll/on-failure: undo`: takes a failed restart back, by restoring the markers of the revision
//! before it. The workload's controller then returns to that revision, and so to its snapshots.

use std::sync::Arc;

use super::Pass;
use crate::decide::record::Outcome;
use crate::engine::cluster::Cluster;
use crate::engine::state::WorkloadState;
use crate::engine::{Action, Notice};
use crate::fingerprint::{Name, Revision};
use crate::settings::OnFailure;

impl Pass<'_> {
    pub(super) fn must_undo(&mut self) -> bool {
        let why = match undo(self.state, self.cluster) {
            Some(Err(why)) => why,
            undo => return undo.is_some(),
        };
        self.state.notify(Notice::CannotUndo(why));
        if let Some(last) = &mut self.state.notes.last {
            last.fallback = None;
        }
        false
    }
}

/// The revision that an undo of the next restart would return to. One that has yet to prove itself
/// is passed over.
pub(super) fn fallback(state: &WorkloadState) -> Option<Name> {
    let unproven = state.notes.last.as_ref().filter(|last| last.is_open());
    let carried = unproven.and_then(|last| last.fallback.clone());
    carried.or_else(|| state.annex.pinned.as_ref()?.revision.clone())
}

/// `None` if no undo is due. The error is a sentence for the user.
pub(super) fn undo(
    state: &WorkloadState,
    cluster: &Cluster,
) -> Option<Result<Action, &'static str>> {
    let (workload, pins, last) = (&state.workload, &cluster.pins, state.notes.last.as_ref()?);
    let name = last.fallback.as_ref()?;
    let is_due = workload.policy.on_failure == OnFailure::Undo
        && last.outcome == Outcome::Failed
        && workload.template.markers.contains(last.marker.as_ref()?);
    let failed = pins.current(workload).filter(|_| is_due)?;
    let has_snapshots =
        |it: &Arc<Revision>| it.snapshots().all(|(_, id)| pins.snapshot(&id).is_some());
    let causes = last.causes(&workload.id.namespace);
    Some(
        match pins.revisions_of(workload).find(|it| it.id.name == *name) {
            _ if !causes.iter().any(|it| workload.template.pins(&it.source))
                && !last.causes.is_incomplete() =>
            {
                Err(
                    "no source that changed is pinned, so the revision before would read the same content",
                )
            }
            None => Err("the revision before it has been deleted; raise revisionHistoryLimit"),
            Some(it) if it.unmarked != failed.unmarked => {
                Err("its pod template has also been changed by someone else")
            }
            Some(it) if !has_snapshots(it) => Err("the revision before it has lost a snapshot"),
            Some(it) => Ok(Action::Undo {
                failed: failed.clone(),
                fallback: it.clone(),
            }),
        },
    )
}
