//! Holds a complete rollout open until its pods have stayed up for `reroll/bake`.

use std::time::Duration;

use jiff::Timestamp;

use super::Pass;
use crate::accessor::{Progress, Restart};
use crate::decide::record::{LastRestart, Outcome};
use crate::engine::Notice;
use crate::fingerprint::Pod;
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

    /// The progress of `rollout`, given what its workload's status has `reported`. `None` while it
    /// bakes, which no timeout cuts short.
    pub(super) fn baked(
        &mut self,
        rollout: &mut LastRestart,
        reported: Progress,
    ) -> Option<Progress> {
        let (period, is_complete) = (self.bake_period(), reported == Progress::Complete);
        let is_rolling = rollout.outcome == Outcome::Rolling;
        if period.is_zero() || !(is_complete || (is_rolling && reported == Progress::Rolling)) {
            rollout.end_bake();
            return Some(reported);
        }
        self.decision.watches_pods = true;
        let pods = match (
            &self.state.delivering.baking_pods,
            &self.state.workload.template.selector,
        ) {
            (_, None) => &[][..],
            (Some(pods), _) => pods,
            (None, _) => {
                return (!is_complete && rollout.baking.is_none()).then_some(Progress::Rolling);
            }
        };
        let began = rollout.resumed.unwrap_or(rollout.at);
        // After a failure, the pod that crashed must be gone, whenever it was created.
        let watched_since = rollout
            .baking
            .or((rollout.outcome == Outcome::Failed).then_some(began));
        let new_pods = pods
            .iter()
            .filter(|pod| is_complete || self.has_new_content(pod));
        if let Some((pod, container)) = bake::crash(new_pods, rollout, watched_since) {
            rollout.end_bake();
            return Some(Progress::Failed(
                format!("container {container} of pod {pod} has crashed").into(),
            ));
        }
        if rollout
            .baking
            .is_some_and(|since| !bake::is_steady(pods, since))
        {
            rollout.end_bake();
        }
        if rollout.baking.is_none() && is_complete && bake::is_steady(pods, self.now) {
            rollout.baking = Some(self.now);
            if is_rolling {
                rollout.detail = format!("baking until {}", whole_seconds(later(self.now, period)));
            }
            if pods.is_empty() {
                self.state.notify(Notice::BakeIsBlind);
            }
        }
        match rollout.baking {
            Some(since) => self
                .has_seen_pods_past(later(since, period))
                .then_some(Progress::Complete),
            None => Some(Progress::Rolling),
        }
    }

    /// A watch that lags, or has died silently, shows no crash either. So a bake ends only on a
    /// list that was made after its `end`.
    fn has_seen_pods_past(&mut self, end: Timestamp) -> bool {
        if !self.is_due(end) {
            return false;
        }
        let delivering = &mut self.state.delivering;
        if delivering.pods_relisted >= end || self.state.workload.template.selector.is_none() {
            return true;
        }
        (delivering.pods_relisted, delivering.baking_pods) = (self.now, None);
        self.decision.relists_pods = true;
        false
    }

    /// Whether a rollout that has failed is complete after all, and may yet pass its bake.
    pub(super) fn may_recover_by_bake(&self) -> bool {
        let state = &*self.state;
        let awaits_pods = self.decision.watches_pods
            && state.delivering.baking_pods.is_none()
            && state.workload.template.selector.is_some();
        awaits_pods || state.notes.last.iter().any(|it| it.baking.is_some())
    }

    /// Of a pod that has just been created. An old ReplicaSet may add a pinned pod on its old content.
    fn has_new_content(&self, pod: &Pod) -> bool {
        let present = self
            .state
            .annex
            .pinned
            .as_ref()
            .and_then(|it| it.revision.as_deref());
        match &pod.owner {
            Some((kind, name)) if pod.is_pinned && kind == "ReplicaSet" => Some(&**name) == present,
            _ => true,
        }
    }
}
