//! Follows a restart through an Argo Rollout's `restartAt`, of which its status says too little.

use std::time::Duration;

use super::{Need, Pass};
use crate::accessor::Progress;
use crate::decide::record::{LastRestart, Outcome};
use crate::engine::{LivePods, Notice};
use crate::pace::later;

/// How soon to look at the pods again while they contradict the status.
const RECHECK: Duration = Duration::from_secs(2);
/// The same, once the restart has failed or waits for its owner.
pub(super) const LATE_RECHECK: Duration = Duration::from_secs(10);
/// After this many lists that show no pod, we take it that we cannot see them.
const MAX_EMPTY_ANSWERS: u8 = 3;

impl Pass<'_> {
    pub(super) fn progress_of_field_restart(
        &mut self,
        last: &mut LastRestart,
        reported: Progress,
    ) -> Progress {
        let workload = self.state.workload.clone();
        match (workload.status.abort, reported) {
            // An aborted Rollout stays `Degraded`, however well its stable pods restart.
            (Some(abort), _) if !last.telling && abort.is_restarted => Progress::Complete,
            (Some(_), _) if !last.telling => Progress::Rolling,
            // Argo says `Healthy` for a moment after it has evicted the last old pod.
            (_, Progress::Complete) if !self.has_ready_pods(last) => Progress::Rolling,
            // It was `Degraded` before this restart.
            (_, Progress::Rolling)
                if workload.status.failed_at.is_some()
                    && last.outcome == Outcome::Rolling
                    && self.is_blocked_by_old_pod(last) =>
            {
                Progress::AwaitsOwner("a pod is not ready, and must be deleted")
            }
            (_, reported) => reported,
        }
    }

    fn has_ready_pods(&mut self, last: &LastRestart) -> bool {
        let (workload, check) = (&self.state.workload, &self.state.delivering.replacement);
        let wanted = workload.status.replicas.unwrap_or(1);
        let is_blind =
            workload.template.selector.is_none() || check.empty_answers >= MAX_EMPTY_ANSWERS;
        let is_rolling = last.outcome == Outcome::Rolling;
        let recheck_at = later(
            check.answered,
            if is_rolling { RECHECK } else { LATE_RECHECK },
        );
        if wanted == 0 || is_blind || self.live_pods().is_some_and(|it| it.ready >= wanted) {
            return true;
        }
        if self.has_answer() && self.is_due(recheck_at) {
            self.decision.needs.push(Need::LivePods);
        }
        false
    }

    /// Argo evicts no pod while too few are available, not even the one that is not.
    fn is_blocked_by_old_pod(&mut self, last: &mut LastRestart) -> bool {
        let unready = self.live_pods().and_then(|pods| pods.unready);
        let Some((_, pod)) = unready.filter(|(created, _)| *created < last.at.as_second()) else {
            return false;
        };
        // No pod has had the content, so another workload must try it.
        last.telling = false;
        self.state.notify(Notice::PodBlocks(pod.to_string()));
        true
    }

    /// The pods as of the present view of the workload. Asks for them if need be.
    fn live_pods(&mut self) -> Option<LivePods> {
        let check = &self.state.delivering.replacement;
        if !check.is_out && !self.has_answer() {
            self.decision.needs.push(Need::LivePods);
        }
        check.pods.as_deref().filter(|_| self.has_answer()).cloned()
    }

    fn has_answer(&self) -> bool {
        let check = &self.state.delivering.replacement;
        !check.is_out && check.asked_at == self.state.workload.version
    }
}
