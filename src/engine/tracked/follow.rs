//! Follows a rollout of ours to its end, and says how the workload stands for pacing.

use std::time::Duration;

use jiff::Timestamp;

use super::Tracked;
use crate::accessor::{Progress, Restart};
use crate::decide::Change;
use crate::decide::record::Outcome;
use crate::engine::{Eviction, Notice};
use crate::fingerprint::Workload;
use crate::pace::canary::{CanaryRun, Verdict};
use crate::pace::later;
use crate::pace::order::Readiness;
use crate::pace::rules::friendly;
use crate::settings::Strategy;

impl Tracked {
    /// Moves the last restart's outcome on. `run` is the progress of a CronJob's run, if it exists.
    /// Returns the time at which the rollout will have taken too long.
    pub fn follow(
        &mut self,
        run: Option<Progress>,
        timeout: Duration,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let workload = &self.workload;
        let last = self.notes.last.as_mut().filter(|last| last.is_open())?;
        let is_marker_gone = last
            .marker
            .as_ref()
            .is_some_and(|marker| !workload.has_marker(marker));
        self.awaits_run &= run.is_none();
        let progress = match workload.id.kind.restart {
            Restart::Trigger if self.awaits_run => Progress::Rolling,
            Restart::Trigger => run.unwrap_or(Progress::AwaitsOwner(
                "its run was deleted before it was seen to end",
            )),
            _ if last.evict_until.is_some() && last.evict_until == self.evicted_until => {
                Progress::Complete
            }
            _ if last.evict_until.is_some() => Progress::Rolling,
            // We paused it ourselves, and will resume it.
            _ if workload.paused_at.is_some() && workload.status.paused => Progress::Rolling,
            _ => self.lineage.progress(workload),
        };

        let pause = workload.policy.pacing.pause_period.unwrap_or_default();
        let deadline = later(later(last.at, pause), timeout);
        let (outcome, detail) = match (progress, last.outcome) {
            _ if is_marker_gone && workload.id.kind.restart == Restart::Patch => (
                Outcome::Reverted,
                "its marker was removed before the rollout had finished".into(),
            ),
            // Scaling a broken workload down stops the harm, and mends nothing.
            (_, Outcome::Failed) if workload.status.replicas == Some(0) => return None,
            (Progress::Complete, _) => (Outcome::Succeeded, String::new()),
            (_, Outcome::Failed) => return None,
            (Progress::Failed(why), _) => (Outcome::Failed, why.into()),
            (Progress::AwaitsOwner(why), Outcome::Rolling) => (Outcome::Owner, why.into()),
            (Progress::Rolling, Outcome::Rolling) if now >= deadline => {
                let status = &workload.status;
                let is_marked = last.evict_until.is_none() && status.covers(workload.generation);
                let pod = awaited_pod(workload).filter(|_| is_marked);
                let why = match &pod {
                    Some(pod) => format!("; pod {pod} is not ready"),
                    None if is_marked && status.is_untried => "; an old pod is not ready".into(),
                    None => String::new(),
                };
                // No pod has had the content, so this is no verdict on it.
                if is_marked && status.is_untried {
                    last.telling = false;
                    self.notices.extend(pod.map(Notice::PodBlocks));
                }
                (
                    Outcome::Failed,
                    format!("it did not finish within {}{why}", friendly(timeout)),
                )
            }
            (Progress::Rolling, Outcome::Rolling) => return Some(deadline),
            _ => return None,
        };
        // Scaling to zero completes any rollout, and proves nothing.
        last.telling &= workload.status.replicas != Some(0);
        last.outcome = outcome;
        last.detail.clone_from(&detail);
        self.notices.push(Notice::Finished { outcome, detail });
        None
    }

    /// The eviction that should be running. It goes on past a timeout, so that it can recover.
    pub fn due_eviction(&self) -> Option<Eviction> {
        let last = self.notes.last.as_ref().filter(|last| last.is_open())?;
        Some(Eviction {
            until: last.evict_until?,
            selector: self.workload.template.selector.clone()?,
            replicas: self.workload.status.replicas,
            min_ready: self.workload.status.min_ready,
        })
    }

    pub fn evicts(&self) -> bool {
        self.workload.policy.strategy == Strategy::Evict
            && self.workload.id.kind.restart == Restart::Patch
    }

    /// Whether a pod that is not ready keeps an ordered StatefulSet from rolling out a fix. In the
    /// middle of a healthy rollout one is not ready either, so that alone shows nothing.
    fn is_blocked(&self) -> bool {
        let status = &self.workload.status;
        let outcome = self.notes.last.as_ref().map(|last| last.outcome);
        match outcome.filter(|_| !self.evicts()) {
            Some(Outcome::Failed | Outcome::Reverted) => {
                status.is_untried || status.blocking_ordinal.is_some()
            }
            // Once the owner has deleted the pod, it is a rollout like any other.
            Some(Outcome::Owner) => status.is_untried,
            Some(Outcome::Rolling | Outcome::Succeeded) | None => false,
        }
    }

    /// The pod that keeps an ordered StatefulSet from rolling out a fix for our last restart.
    pub fn blocking_pod(&self) -> Option<String> {
        awaited_pod(&self.workload).filter(|_| self.is_blocked())
    }

    /// Whether a restart now would put the content to the test.
    pub fn would_be_telling(&self) -> bool {
        let (workload, status) = (&self.workload, &self.workload.status);
        let is_paused_by_us = workload.paused_at.is_some();
        if self.evicts() || is_paused_by_us {
            return status.replicas != Some(0);
        }
        status.replaces_a_pod() && !status.opaque && !self.is_blocked()
    }

    /// What a restart for `changes` puts to the test: those, and any that are still unproven.
    pub fn causes_with(&self, changes: &[Change]) -> Vec<Change> {
        let mut causes = changes.to_vec();
        let unproven = self
            .notes
            .last
            .iter()
            .filter(|last| last.telling && last.outcome != Outcome::Succeeded);
        for earlier in unproven.flat_map(|last| last.causes(&self.workload.id.namespace)) {
            if causes.iter().all(|cause| cause.source != earlier.source) {
                causes.push(earlier);
            }
        }
        causes
    }

    pub fn is_rolling(&self) -> bool {
        let is_under_way = self
            .notes
            .last
            .as_ref()
            .is_some_and(|last| last.outcome == Outcome::Rolling);
        is_under_way || self.cleared.is_some() || self.writes.possible_restart().is_some()
    }

    pub fn trials(&self) -> Vec<CanaryRun> {
        if self.is_overdue && self.is_rolling() {
            return Vec::new();
        }
        let home = &self.workload.id.namespace;
        let trial = |verdict, change: Change| {
            let is_touched = self.staleness.touches().contains_key(&change.source);
            let superseded = self.cleared.is_none()
                && (is_touched || self.baseline.get(&change.source).is_none());
            let goes_first =
                superseded && is_touched && self.is_eligible && verdict != Verdict::Passed;
            CanaryRun {
                change,
                verdict,
                superseded,
                goes_first,
            }
        };
        if let Some(changes) = &self.cleared {
            let causes = self
                .causes_with(changes)
                .into_iter()
                .filter(|_| self.would_be_telling());
            return causes
                .map(|change| trial(Verdict::Running, change))
                .collect();
        }
        let notes = self
            .writes
            .possible_restart()
            .map_or(&self.notes, |renewal| &renewal.notes);
        let Some(last) = notes.last.as_ref().filter(|last| last.telling) else {
            return Vec::new();
        };
        let verdict = match last.outcome {
            Outcome::Rolling => Verdict::Running,
            Outcome::Succeeded => Verdict::Passed,
            // An undo is a person's verdict on the content.
            Outcome::Failed | Outcome::Reverted => Verdict::Failed,
            Outcome::Owner => return Vec::new(),
        };
        last.causes(home)
            .into_iter()
            .map(|change| trial(verdict, change))
            .collect()
    }

    pub fn readiness(&self) -> Readiness<'_> {
        let is_unfinished = self.notes.last.as_ref().is_some_and(|last| {
            last.outcome == Outcome::Failed
                && (last.evict_until.is_some() || self.workload.id.kind.restart == Restart::Trigger)
        });
        if self.staleness.is_stale() && self.cleared.is_none() {
            Readiness::Stale(&self.workload.policy.pacing.after)
        } else if self.is_rolling()
            || is_unfinished
            || self.lineage.progress(&self.workload) != Progress::Complete
        {
            Readiness::Rolling
        } else {
            Readiness::Settled
        }
    }
}

fn awaited_pod(workload: &Workload) -> Option<String> {
    let ordinal = workload.status.blocking_ordinal?;
    Some(format!("{}-{ordinal}", workload.id.name))
}
