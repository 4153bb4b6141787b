//! How a workload stands in the eyes of the others. All of it follows from [`Rollout::meaning`].

use jiff::Timestamp;

use super::{Clearance, WorkloadState};
use crate::accessor::Progress;
use crate::decide::Change;
use crate::decide::record::{LastRestart, Outcome};
use crate::engine::delivery::Delivery;
use crate::engine::rollout::{Rollout, State};
use crate::pace::canary::{CanaryRun, Rank, Verdict};
use crate::pace::order::Readiness;

impl WorkloadState {
    /// Our latest restart.
    pub fn rollout(&self) -> Rollout {
        self.rollout_under(&self.clearance)
    }

    fn rollout_under(&self, clearance: &Clearance) -> Rollout {
        let recorded = self.notes.last.as_ref();
        let recorded = recorded.map_or(Rollout::None, |last| last.outcome.into());
        let is_starting = self.writes.possible_restart().is_some();
        match clearance {
            Clearance::Expired if is_starting && self.writes.is_recreating() => Rollout::NeverBegan,
            Clearance::Expired if is_starting || recorded == Rollout::InProgress => {
                Rollout::Overdue
            }
            Clearance::Restart(_) if self.restart_would_pause() => Rollout::Paused,
            Clearance::Restart(_) => Rollout::Starting,
            _ if is_starting && self.writes.is_overdue => Rollout::Overdue,
            _ if is_starting => Rollout::Starting,
            Clearance::None if recorded == Rollout::InProgress && self.is_in_pause_period() => {
                Rollout::Paused
            }
            _ if recorded == Rollout::Reverted && self.is_undo_over() => Rollout::None,
            Clearance::None | Clearance::Resume | Clearance::Expired => recorded,
        }
    }

    /// Whether a pinned workload has been rolled back from content that its sources no longer hold.
    fn is_undo_over(&self) -> bool {
        self.notes
            .last
            .as_ref()
            .is_some_and(|last| self.is_rolled_back(last))
            && self.undone().is_empty()
    }

    /// Whether the snapshots show that the pods have nothing of what our last restart brought.
    pub fn is_rolled_back(&self, last: &LastRestart) -> bool {
        self.annex.pinned.is_some() && last.causes.known(&self.workload.id.namespace).is_empty()
    }

    /// Someone's deploy since then, if it matters for the content.
    fn deploy(&self, clearance: &Clearance) -> Option<(Rollout, &LastRestart)> {
        let deploy = self.annex.deploy.as_deref()?;
        let rollout = match (deploy.outcome, clearance) {
            (_, Clearance::Restart(_)) => return None,
            (Outcome::Rolling, Clearance::Expired) => Rollout::Overdue,
            (Outcome::Rolling, _) => Rollout::Deploying,
            (outcome, _) => outcome.into(),
        };
        Some((rollout, deploy))
    }

    /// The rollout that decides what the pods have, and its detail.
    pub fn latest_rollout(&self) -> (Rollout, &str) {
        match (self.deploy(&self.clearance), &self.notes.last) {
            (Some((rollout, deploy)), _) if deploy.is_open() => (rollout, &deploy.detail),
            (_, last) => (self.rollout(), last.as_ref().map_or("", |it| &it.detail)),
        }
    }

    /// Whether its pods are in a rollout that has failed or was reverted. A fix that waits changes nothing.
    pub fn has_failed(&self) -> bool {
        self.latest_rollout().0.meaning().shown.0 == State::Failed
    }

    pub fn readiness(&self) -> Readiness<'_> {
        let may_settle = self.latest_rollout().0.meaning().may_settle;
        if self.staleness.is_stale() && !matches!(self.clearance, Clearance::Restart(_)) {
            Readiness::Stale(&self.workload.policy.pacing.after)
        } else if may_settle && self.templates.progress(&self.workload) == Progress::Complete {
            Readiness::Settled
        } else {
            Readiness::Rolling
        }
    }

    /// When it took the slot that it holds.
    pub fn slot_since(&self) -> Option<Timestamp> {
        let last = self.notes.last.as_ref()?;
        let holds = Rollout::from(last.outcome).meaning().holds_slot && !self.is_in_pause_period();
        holds.then(|| last.slot_since.or(last.resumed).unwrap_or(last.at))
    }

    /// We have paused it, and will resume it.
    pub fn is_in_pause_period(&self) -> bool {
        self.workload.paused_at.is_some() && self.workload.status.paused
    }

    /// A pause that is already there, ours or a user's, is left as it is.
    pub fn restart_begins_pause(&self) -> bool {
        self.workload.policy.pacing.pause_period.is_some()
            && !self.workload.status.paused
            && self.delivery().relies_on_controller()
    }

    /// Whether a restart now would move no pod before the end of a `pause-period`.
    pub fn restart_would_pause(&self) -> bool {
        self.restart_begins_pause()
            || (self.is_in_pause_period() && self.delivery().relies_on_controller())
    }

    /// Whether a pod that is not ready keeps an ordered StatefulSet from rolling out a fix. In the
    /// middle of a healthy rollout one is not ready either, so that alone shows nothing.
    fn is_blocked_by_pod(&self) -> bool {
        let status = &self.workload.status;
        let open_deploy = self.annex.deploy.as_ref().filter(|deploy| deploy.is_open());
        let outcome = open_deploy
            .or(self.notes.last.as_ref())
            .map(|it| it.outcome);
        match outcome.filter(|_| self.delivery().relies_on_controller()) {
            Some(Outcome::Failed | Outcome::Reverted) => {
                status.is_untried || status.blocking_ordinal.is_some()
            }
            // Once the owner has deleted the pod, it is a rollout like any other.
            Some(Outcome::Owner) => status.is_untried,
            Some(Outcome::Rolling | Outcome::Succeeded | Outcome::Other) | None => false,
        }
    }

    /// The pod that an ordered StatefulSet waits for.
    pub fn awaited_pod(&self) -> Option<String> {
        let ordinal = self.workload.status.blocking_ordinal?;
        Some(format!("{}-{ordinal}", self.workload.id.name))
    }

    /// The pod that keeps an ordered StatefulSet from rolling out a fix for our last restart.
    pub fn blocking_pod(&self) -> Option<String> {
        self.awaited_pod().filter(|_| self.is_blocked_by_pod())
    }

    /// Whether a restart now would put the content to the test.
    pub fn counts_as_canary(&self) -> bool {
        let status = &self.workload.status;
        match self.delivery() {
            Delivery::Notify => false,
            Delivery::Field(_) if status.abort.is_some() => false,
            Delivery::Evict => status.replicas != Some(0) && status.abort.is_none(),
            _ if self.workload.paused_at.is_some() => status.replicas != Some(0),
            Delivery::Template(_)
            | Delivery::Field(_)
            | Delivery::Request
            | Delivery::Recreate(_)
            | Delivery::Trigger(_) => {
                status.replaces_a_pod() && !status.opaque && !self.is_blocked_by_pod()
            }
        }
    }

    pub fn canary_rank(&self, is_held: bool) -> Rank {
        let (workload, delivery) = (&self.workload, self.delivery());
        let pacing = &workload.policy.pacing;
        Rank {
            is_held,
            is_sound: self.unproven().next().is_none(),
            choice: workload.policy.canary,
            runs_to_completion: delivery.starts_a_job(),
            delay: pacing
                .debounce
                .saturating_add(pacing.pause_period.unwrap_or_default()),
            loses_a_pod: !(workload.status.surges && delivery.relies_on_controller()),
            replicas: workload.status.replicas.unwrap_or(i64::MAX),
        }
    }

    /// The rollouts that put content to the test, and have not passed.
    fn unproven(&self) -> impl Iterator<Item = &LastRestart> {
        let rollouts = self.annex.deploy.iter().chain(&self.notes.last);
        rollouts
            .map(|rollout| &**rollout)
            .filter(|rollout| rollout.telling && rollout.outcome != Outcome::Succeeded)
    }

    /// What a restart for `changes` puts to the test: those, and any that are still unproven.
    pub fn causes_with(&self, changes: &[Change]) -> Vec<Change> {
        let mut causes = changes.to_vec();
        for earlier in self.unproven().flat_map(|rollout| self.tried_by(rollout)) {
            earlier.carry_into(&mut causes);
        }
        causes
    }

    /// The changes that a rollout took out. If its record had no room for all of them, a rollout
    /// that has not passed answers for every source, and one that has passed only for named keys.
    fn tried_by(&self, rollout: &LastRestart) -> Vec<Change> {
        let mut changes = rollout.causes.known(&self.workload.id.namespace);
        if rollout.causes.is_incomplete() && rollout.outcome == Outcome::Succeeded {
            changes.retain(|change| !change.keys.is_empty());
        } else if rollout.causes.is_incomplete() {
            let listed = rollout.causes(&self.workload.id.namespace);
            let is_unlisted = |id: &&_| listed.iter().all(|change| change.source != **id);
            let unlisted = self.baseline.ids().filter(is_unlisted).cloned();
            changes.extend(unlisted.map(Change::of_unknown_keys));
        }
        changes
    }

    /// Its runs once the restart that it has been cleared for, if any, is written.
    pub fn canary_runs(&self) -> Vec<CanaryRun> {
        let Clearance::Restart(changes) = &self.clearance else {
            return self.runs_under(&self.clearance);
        };
        let causes = self.counts_as_canary().then(|| self.causes_with(changes));
        let run = |change| CanaryRun::new(change, Verdict::Running, false);
        causes.into_iter().flatten().map(run).collect()
    }

    /// The runs that a cleared restart will end when it is written.
    pub fn outgoing_runs(&self) -> Vec<CanaryRun> {
        match self.clearance {
            Clearance::Restart(_) => self.runs_under(&Clearance::None),
            Clearance::None | Clearance::Resume | Clearance::Expired => Vec::new(),
        }
    }

    fn runs_under(&self, clearance: &Clearance) -> Vec<CanaryRun> {
        let (last, deploy) = match self.writes.possible_restart() {
            Some(renewal) => (&renewal.notes.last, None),
            None => (&self.notes.last, self.deploy(clearance)),
        };
        let last = last
            .as_deref()
            .map(|last| (self.rollout_under(clearance), last));
        let failed = |change| CanaryRun::new(change, Verdict::Failed, false);
        let mut runs: Vec<CanaryRun> = self.suspects().into_iter().map(failed).collect();
        for (rollout, entry) in deploy.into_iter().chain(last) {
            let Some(verdict) = rollout.meaning().verdict.filter(|_| entry.telling) else {
                continue;
            };
            for change in self.tried_by(entry) {
                // A verdict stands until one of its keys changes. Only this workload may try
                // whether another key mends a failure.
                let replaces = |it: &Change| it.touches_same_content(&change);
                let superseded = self.staleness.changes.iter().any(replaces)
                    || self.baseline.get(&change.source).is_none();
                if runs
                    .iter()
                    .all(|run: &CanaryRun| run.change.source != change.source)
                {
                    runs.push(CanaryRun::new(change, verdict, superseded));
                }
            }
        }
        runs
    }
}
