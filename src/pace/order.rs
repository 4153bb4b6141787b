//! `reroll/after`: one workload waits for others.

use std::collections::BTreeSet;

use super::{Blocked, Reason, Until};
use crate::fingerprint::WorkloadId;

/// How a workload stands in the eyes of those that wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness<'a> {
    Unknown,
    /// Current, and rolled out.
    Settled,
    Rolling,
    /// Yet to restart, after these.
    Stale(&'a [WorkloadId]),
}

/// The wait, if any, of the stale workload `id` for those in `after`.
pub fn check<'a>(
    id: &WorkloadId,
    after: &[WorkloadId],
    readiness: impl Fn(&WorkloadId) -> Readiness<'a>,
) -> Result<(), Blocked> {
    let blocked = |target: &WorkloadId, reason, detail: String| {
        Err(Blocked::new(reason, detail).until(Until::Workload(target.clone())))
    };
    let mut visited = BTreeSet::new();
    if let Some(target) = after
        .iter()
        .find(|target| leads_to(target, id, &readiness, &mut visited))
    {
        let detail = format!(
            "it waits for {target}, which in turn waits for it; break the cycle in reroll/after"
        );
        return blocked(target, Reason::AfterCycle, detail);
    }
    if let Some(target) = after
        .iter()
        .find(|target| readiness(target) == Readiness::Unknown)
    {
        let detail = format!("reroll/after names {target}, which does not exist in this namespace");
        return blocked(target, Reason::AfterUnknown, detail);
    }
    match after
        .iter()
        .find(|target| readiness(target) != Readiness::Settled)
    {
        Some(target) => blocked(
            target,
            Reason::After,
            format!("until {target} is current and rolled out"),
        ),
        None => Ok(()),
    }
}

/// Follows stale workloads only: one that is current holds nobody up for ever.
fn leads_to<'a>(
    start: &WorkloadId,
    goal: &WorkloadId,
    readiness: &impl Fn(&WorkloadId) -> Readiness<'a>,
    visited: &mut BTreeSet<WorkloadId>,
) -> bool {
    let mut pending = vec![start];
    while let Some(next) = pending.pop() {
        if next == goal {
            return true;
        }
        if visited.insert(next.clone())
            && let Readiness::Stale(after) = readiness(next)
        {
            pending.extend(after);
        }
    }
    false
}
