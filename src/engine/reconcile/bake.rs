//! Holds a complete rollout open until its pods have stayed up for `reroll/bake`.

use std::time::Duration;

use super::Pass;
use crate::accessor::{Progress, Restart};
use crate::decide::record::{LastRestart, Outcome};
use crate::pace::{bake, later, whole_seconds};

impl Pass<'_> {
    /// A Job's verdict is its end, and a workload without pods has nothing to show.
    pub(super) fn bake_period(&self) -> Duration {
        let workload = &self.state.workload;
        match workload.id.kind.restart == Restart::Patch && workload.status.replicas != Some(0) {
            true => workload.policy.bake,
            false => Duration::ZERO,
        }
    }

    /// The progress of `rollout`, given what its workload's status has `reported`.
    pub(super) fn baked(&mut self, rollout: &mut LastRestart, reported: Progress) -> Progress {
        let (period, is_complete) = (self.bake_period(), reported == Progress::Complete);
        let is_in_hand =
            is_complete || (rollout.outcome == Outcome::Rolling && reported == Progress::Rolling);
        if period.is_zero() || !is_in_hand {
            rollout.end_bake();
            return reported;
        }
        self.decision.watches_pods = true;
        let pods = match (
            &self.state.delivering.baking_pods,
            &self.state.workload.template.selector,
        ) {
            (_, None) => &[][..],
            (Some(pods), _) => pods,
            (None, _) => return Progress::Rolling,
        };
        if let Some((pod, container)) = bake::crash(pods, rollout.at, rollout.baking) {
            rollout.end_bake();
            return Progress::Failed(
                format!("container {container} of pod {pod} has crashed").into(),
            );
        }
        if rollout
            .baking
            .is_some_and(|since| !bake::is_steady(pods, since))
        {
            rollout.end_bake();
        }
        if rollout.baking.is_none() && is_complete && bake::is_steady(pods, self.now) {
            rollout.baking = Some(self.now);
            if rollout.outcome == Outcome::Rolling {
                rollout.detail = format!("baking until {}", whole_seconds(later(self.now, period)));
            }
        }
        match rollout
            .baking
            .is_some_and(|since| self.is_due(later(since, period)))
            && is_complete
        {
            true => Progress::Complete,
            false => Progress::Rolling,
        }
    }
}
