//! Weighs a workload's staleness: does it need a restart, and may it have one now?

use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::plan::Plan;
use super::tracked::{PodCheck, Tracked};
use super::{Effect, Engine, Notice, PodSummary};
use crate::accessor::{Concurrency, Restart};
use crate::decide::{candidates, missing};
use crate::fingerprint::{SourceId, WorkloadId};
use crate::pace::order::{self, Readiness};
use crate::pace::{Blocked, Reason, Until, later, rules};
use crate::settings::Strategy;

/// Watches lag and clocks differ, so a container that started this long before we saw a change may
/// have started on it.
const START_MARGIN: Duration = Duration::from_secs(10);

/// Where a workload stands once its staleness has been weighed.
pub enum Standing {
    Current,
    /// Waiting for the debounce or for an answer; nothing worth recording yet.
    Undecided,
    Blocked(Blocked),
    Cleared,
}

impl Engine {
    pub(super) fn weigh(
        &mut self,
        tracked: &mut Tracked,
        granted: bool,
        plan: &mut Plan,
        now: Timestamp,
    ) -> Standing {
        if !self.has_fresh_sources(tracked, plan) {
            return Standing::Undecided;
        }
        tracked.absorb(&self.sources, self.triggers);
        if !tracked.staleness.is_stale() {
            return Standing::Current;
        }

        let verdict = self.check_own_waits(tracked, now);
        tracked.is_eligible = verdict.is_ok() && tracked.would_be_telling();
        let quiet_at = tracked
            .staleness
            .quiet_at(tracked.workload.policy.pacing.debounce);
        if !tracked.is_released() && !plan.is_due(quiet_at, now) {
            return Standing::Undecided;
        }
        if tracked.staleness.has_only_returned() {
            match self.has_started_on_change(tracked) {
                None => return Standing::Undecided,
                Some(true) => {}
                Some(false) => {
                    let spared = mem::take(&mut tracked.staleness).changes;
                    tracked.notices.push(Notice::Spared(spared));
                    return Standing::Current;
                }
            }
        }
        if let Err(blocked) = verdict {
            return Standing::Blocked(blocked);
        }
        if tracked.evicts() {
            match self.pods(tracked) {
                None => return Standing::Undecided,
                Some(Ok(_)) => {}
                Some(Err(why)) => {
                    tracked.staleness.pods = PodCheck::NotAsked;
                    tracked.notes.ack.clone_from(&tracked.workload.request);
                    tracked
                        .notices
                        .push(tracked.writes.refuse_restart(why, now));
                    return self
                        .check_own_waits(tracked, now)
                        .err()
                        .map_or(Standing::Undecided, Standing::Blocked);
                }
            }
        }
        match self.check_shared_waits(tracked, granted) {
            Ok(()) => Standing::Cleared,
            Err(blocked) => Standing::Blocked(blocked),
        }
    }

    /// Asks for a read of each source whose cached view will not do.
    fn has_fresh_sources(&mut self, tracked: &Tracked, plan: &mut Plan) -> bool {
        let mut doubtful: Vec<SourceId> = tracked.doubtful_sources(&self.sources);
        if tracked.has_open_request() {
            let all = candidates(&tracked.workload, &self.sources).into_iter();
            doubtful.extend(
                all.filter(|id| !self.sources.is_confirmed_since(id, tracked.request_arrival)),
            );
        }
        for source in &doubtful {
            if self.reading.insert(source.clone()) {
                let asked = self.next_arrival();
                self.effects.push(Effect::Read {
                    source: source.clone(),
                    asked,
                });
            }
        }
        // All are needed, so the last one asked for is as good a signal as any.
        plan.until.extend(doubtful.last().cloned().map(Until::Read));
        doubtful.is_empty()
    }

    /// The workload's pods since its last change; `None` until the list is back.
    fn pods(&mut self, tracked: &mut Tracked) -> Option<Result<PodSummary, String>> {
        match (&tracked.staleness.pods, &tracked.workload.template.selector) {
            (PodCheck::Known(pods), _) => Some(pods.clone()),
            (PodCheck::Asked(_), _) => None,
            (PodCheck::NotAsked, None) => {
                Some(Err("it has no labels by which to find its pods".into()))
            }
            (PodCheck::NotAsked, Some(selector)) => {
                let (workload, asked) = (tracked.workload.id.clone(), self.next_arrival());
                self.effects.push(Effect::ListPods {
                    workload,
                    selector: selector.clone(),
                    asked,
                });
                tracked.staleness.pods = PodCheck::Asked(asked);
                None
            }
        }
    }

    /// Whether a container may have started on content that has since been taken back.
    fn has_started_on_change(&mut self, tracked: &mut Tracked) -> Option<bool> {
        if tracked.workload.id.kind.restart == Restart::Trigger {
            return Some(false);
        }
        let since = tracked.staleness.since()?;
        let is_suspect = |start| later(start, START_MARGIN) >= since;
        Some(
            self.pods(tracked)?
                .map_or(true, |pods| pods.last_start.is_some_and(is_suspect)),
        )
    }

    /// The waits that do not depend on whose turn it is.
    fn check_own_waits(&self, tracked: &Tracked, now: Timestamp) -> Result<(), Blocked> {
        let (workload, changes) = (&tracked.workload, &tracked.staleness.changes);
        if workload.policy.strategy == Strategy::Notify {
            return Err(Blocked::new(
                Reason::Notify,
                "the strategy is notify; restart it yourself",
            ));
        }
        rules::check_sources(&missing(workload, &self.sources), changes)?;
        if workload.status.concurrency == Concurrency::Forbid
            && let Some((job, _)) = self.active_runs(tracked).first()
        {
            let detail = format!("job/{job} is still running, and the concurrencyPolicy is Forbid");
            return Err(Blocked::new(Reason::ActiveRun, detail));
        }
        if tracked.is_released() {
            return Ok(());
        }
        rules::check(workload, &tracked.notes, now)?;
        order::check(&workload.id, &workload.policy.pacing.after, |id| {
            self.readiness(id)
        })?;
        self.board.check_halt(&workload.id, changes)?;
        match tracked.writes.restart_refusal() {
            Some(refusal) if refusal.retry_at > now => {
                Err(Blocked::new(Reason::Refused, &refusal.why)
                    .until(Until::Time(refusal.retry_at)))
            }
            _ => Ok(()),
        }
    }

    fn check_shared_waits(&mut self, tracked: &Tracked, granted: bool) -> Result<(), Blocked> {
        if tracked.is_released() {
            return Ok(());
        }
        let id = &tracked.workload.id;
        self.post_trials(tracked);
        self.board.check_canary(id, &tracked.staleness.changes)?;
        if self.slots.must_wait(id) && !granted {
            let limit = self.settings.max_concurrent_rollouts;
            return Err(Blocked::new(
                Reason::Concurrency,
                format!("until fewer than {limit} rollouts are in flight"),
            ));
        }
        Ok(())
    }

    fn readiness(&self, id: &WorkloadId) -> Readiness<'_> {
        match (self.tracked.get(id), self.bystanders.get(id)) {
            (Some(tracked), _) => tracked.readiness(),
            (None, Some(bystander)) if bystander.is_settled => Readiness::Settled,
            (None, Some(_)) => Readiness::Rolling,
            (None, None) if self.is_recovering(id) => Readiness::Rolling,
            (None, None) => Readiness::Unknown,
        }
    }
}
