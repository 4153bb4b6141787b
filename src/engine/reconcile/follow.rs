//! Step 2: how is the last rollout doing?

use std::time::Duration;

use jiff::Timestamp;

use super::Pass;
use crate::accessor::Progress;
use crate::decide::record::{LastRestart, Outcome};
use crate::engine::delivery::Delivery;
use crate::engine::state::Clearance;
use crate::engine::{Eviction, Notice};
use crate::pace::later;
use crate::pace::rules::friendly;

impl Pass<'_> {
    pub(super) fn follow(&mut self) {
        if let Some(mut deploy) = self.state.annex.deploy.take() {
            self.follow_deploy(&mut deploy);
            // One that has succeeded is kept only as proof for the others.
            let is_proof = deploy.telling && self.cluster.settings.halt_on_failure;
            self.state.annex.deploy = (deploy.is_open() || is_proof).then_some(deploy);
        }
        if let Some(mut last) = self.state.notes.last.take() {
            if self.follow_restart(&mut last) {
                self.report(&last);
                self.report_missing_fallback(&last);
            }
            self.state.notes.last = Some(last);
        }
    }

    fn follow_deploy(&mut self, deploy: &mut LastRestart) {
        let (workload, before) = (self.state.workload.clone(), deploy.outcome);
        if self.state.templates.has_only_new_pods(&workload) {
            deploy.replaces = None;
        }
        let progress = self.state.templates.progress(&workload);
        let has_failed = |last: &LastRestart| last.outcome == Outcome::Failed;
        let is_fix = deploy.telling && self.state.notes.last.as_deref().is_some_and(has_failed);
        let is_blocked = workload.status.is_untried && self.state.templates.is_reported(&workload);
        if is_fix && is_blocked && deploy.outcome == Outcome::Rolling {
            // The broken pod keeps the fix from every pod, so another workload must try it.
            deploy.telling = false;
            let pod = self.state.awaited_pod();
            self.state.told.notices.extend(pod.map(Notice::PodBlocks));
            self.conclude(
                deploy,
                Outcome::Owner,
                "a pod is not ready, and must be deleted",
            );
        }
        if !deploy.is_open() || !self.advance(deploy, progress, deploy.at) {
            return;
        }
        let last = self.state.notes.last.as_deref_mut();
        let restart_reports_it = last.as_ref().is_some_and(|last| last.is_open());
        if let Some(last) = last.filter(|last| last.outcome == Outcome::Reverted)
            && deploy.outcome == Outcome::Succeeded
        {
            (last.outcome, last.detail) = (Outcome::Succeeded, String::new());
            last.telling &= workload.status.replicas != Some(0);
        }
        // A deploy that goes well is its owner's news, not ours.
        if !restart_reports_it && [before, deploy.outcome].contains(&Outcome::Failed) {
            self.report(deploy);
        }
    }

    /// Returns whether its outcome has changed.
    fn follow_restart(&mut self, last: &mut LastRestart) -> bool {
        let workload = self.state.workload.clone();
        let own = self.state.templates.progress(&workload);
        if last.outcome == Outcome::Reverted {
            let is_replaced = own == Progress::Complete
                && !self.state.is_rolled_back(last)
                && self.are_pods_newer_than(last.at);
            return is_replaced && self.conclude(last, Outcome::Succeeded, "");
        }
        if !last.is_open() {
            return false;
        }
        let is_marker_gone = last.marker.iter().any(|it| !workload.has_marker(it));
        let progress = match Delivery::of_past(&workload, last) {
            Delivery::Template(_) | Delivery::Field(_) if is_marker_gone => {
                let why = "its marker was removed before the rollout had finished";
                return self.conclude(last, Outcome::Reverted, why);
            }
            Delivery::Template(_) if self.state.is_in_pause_period() => match last.resumed {
                None => return false,
                // The write that ends the pause has yet to land, and the timeout runs.
                Some(_) => Progress::Rolling,
            },
            Delivery::Field(_) => self.progress_of_field_restart(last, own),
            Delivery::Request => self.progress_of_request(last, own),
            Delivery::Template(_) | Delivery::Recreate(_) => own,
            Delivery::Evict if last.evict_until == self.state.delivering.evicted_until => {
                Progress::Complete
            }
            Delivery::Evict => Progress::Rolling,
            Delivery::Trigger(_) => self.progress_of_run(last),
            Delivery::Notify => return false,
        };
        let pause = workload.policy.pacing.pause_period.unwrap_or_default();
        self.advance(
            last,
            progress,
            last.resumed.unwrap_or(later(last.at, pause)),
        )
    }

    /// Moves the outcome of an open rollout on; its timeout counts from `began`. Returns whether it has changed.
    fn advance(&mut self, rollout: &mut LastRestart, progress: Progress, began: Timestamp) -> bool {
        let timeout = self.timeout_of(Some(rollout));
        let deadline = later(began, timeout);
        let Some(progress) = self.baked(rollout, progress) else {
            return false;
        };
        match (progress, rollout.outcome) {
            // Scaling a broken workload down stops the harm, and mends nothing.
            (_, Outcome::Failed) if self.state.workload.status.replicas == Some(0) => false,
            (Progress::Complete, _) => self.conclude(rollout, Outcome::Succeeded, ""),
            (_, Outcome::Failed) => false,
            (Progress::Failed(why), _) => self.conclude(rollout, Outcome::Failed, &why),
            (Progress::AwaitsOwner(why), Outcome::Rolling) => {
                self.conclude(rollout, Outcome::Owner, why)
            }
            (Progress::Rolling, Outcome::Rolling) if self.has_timed_out(rollout, deadline) => {
                let obstacle = self.obstacle(rollout, deadline);
                let why = format!("it did not finish within {}{obstacle}", friendly(timeout));
                self.conclude(rollout, Outcome::Failed, &why)
            }
            _ => false,
        }
    }

    fn has_timed_out(&mut self, rollout: &LastRestart, deadline: Timestamp) -> bool {
        self.is_due(deadline)
            && !self.awaits_pods_of_request(rollout, deadline)
            && !self.awaits_proof_of_untried(rollout, deadline)
    }

    /// Whether an ordered StatefulSet's status says that no pod has had the content.
    fn looks_untried(&self, rollout: &LastRestart) -> bool {
        let workload = &self.state.workload;
        rollout.evict_until.is_none()
            && workload.status.covers(workload.generation)
            && workload.status.is_untried
    }

    /// A rollout that was never tried lets the content go to another workload, and a broken watch
    /// can make any rollout look so. The record is written first, because it lands only on the
    /// status that we have seen.
    fn awaits_proof_of_untried(&mut self, rollout: &LastRestart, deadline: Timestamp) -> bool {
        let awaits = self.looks_untried(rollout)
            && !self.may_count_as_untried(rollout, deadline)
            && self.state.writes.record_refusal().is_none();
        if awaits {
            self.state.record.outdate();
        }
        awaits
    }

    fn may_count_as_untried(&self, rollout: &LastRestart, deadline: Timestamp) -> bool {
        let settings = &self.cluster.settings;
        let would_lift_halt = rollout.telling && settings.halt_on_failure && !settings.dry_run;
        !would_lift_halt || self.state.writes.has_landed_since(deadline)
    }

    /// A new template goes through an Argo Rollout's steps, and their pauses do not count. Nor does a bake.
    fn timeout_of(&self, rollout: Option<&LastRestart>) -> Duration {
        let workload = &self.state.workload;
        let timeout = self
            .cluster
            .settings
            .rollout_timeout
            .saturating_add(self.bake_period());
        match rollout.is_some_and(|it| Delivery::of_past(workload, it).keeps_revision()) {
            true => timeout,
            false => timeout.saturating_add(workload.status.timed_pauses),
        }
    }

    /// Names the pod that an ordered StatefulSet, or an operator, has waited for until the timeout.
    fn obstacle(&mut self, rollout: &mut LastRestart, deadline: Timestamp) -> String {
        if rollout.requested.is_some() {
            return self.obstacle_of_request(rollout);
        }
        let (workload, pod) = (self.state.workload.clone(), self.state.awaited_pod());
        if rollout.evict_until.is_some() || !workload.status.covers(workload.generation) {
            return String::new();
        }
        if self.looks_untried(rollout) && self.may_count_as_untried(rollout, deadline) {
            // No pod has had the content, so this is no verdict on it.
            rollout.telling = false;
            let notices = &mut self.state.told.notices;
            notices.extend(pod.clone().map(Notice::PodBlocks));
        }
        match pod {
            Some(pod) => format!("; pod {pod} is not ready"),
            None if workload.status.is_untried => "; an old pod is not ready".into(),
            None => String::new(),
        }
    }

    fn conclude(&self, rollout: &mut LastRestart, outcome: Outcome, detail: &str) -> bool {
        // Scaling to zero completes any rollout, and proves nothing.
        // An operator's pods that go and do not come back are no scaling.
        let has_lost_pods =
            outcome == Outcome::Failed && rollout.requested.is_some_and(|it| it.pods > 0);
        rollout.telling &= has_lost_pods || self.state.workload.status.replicas != Some(0);
        (rollout.outcome, rollout.detail, rollout.baking) = (outcome, detail.into(), None);
        true
    }

    fn report(&mut self, rollout: &LastRestart) {
        self.state.notify(Notice::Finished {
            outcome: rollout.outcome,
            detail: rollout.detail.clone(),
        });
    }

    /// A rollout that we cannot follow just now, such as that of a Job stuck behind a finalizer, keeps
    /// its slot until the timeout, and no longer.
    pub(super) fn expire_unfollowed(&mut self, began: Option<Timestamp>) {
        let timeout = self.timeout_of(self.state.notes.last.as_deref());
        if !began.is_some_and(|began| self.is_due(later(began, timeout))) {
            return;
        }
        if self.state.clearance != Clearance::Expired && self.state.writes.is_recreating() {
            self.state.notify(Notice::Refused {
                restart: true,
                why: format!(
                    "it has not been recreated within {}; a finalizer may be holding it",
                    friendly(timeout)
                ),
                is_new: true,
            });
        }
        self.state.clearance = Clearance::Expired;
    }

    /// An eviction goes on past the timeout, so that it can recover.
    pub(super) fn due_eviction(&self) -> Option<Eviction> {
        let workload = &self.state.workload;
        let last = self.state.notes.last.as_ref().filter(|it| it.is_open())?;
        Some(Eviction {
            until: last.evict_until?,
            selector: workload.template.selector.clone()?,
            replicas: workload.status.replicas,
            min_ready: workload.status.min_ready,
        })
    }
}
