//! Step 3: may a stale workload restart now? The controller and the command line walk one table.

use jiff::Timestamp;

use crate::accessor::Concurrency;
use crate::commands;
use crate::decide::{Change, missing};
use crate::engine::cluster::Cluster;
use crate::engine::delivery::Delivery;
use crate::engine::fleet::Fleet;
use crate::engine::rollout::Rollout;
use crate::engine::state::WorkloadState;
use crate::fingerprint::SourceId;
use crate::pace::canary::Rank;
use crate::pace::{Blocked, Reason, Until, WaitClass, later, order, rules};

pub struct Gate {
    pub reasons: &'static [Reason],
    pub release: Release,
    pub basis: Basis,
    check: fn(&Applicant) -> Result<(), Blocked>,
}

/// What `reroll release` does at a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Passes,
    Stops,
}

/// What a gate's check goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// When the changes arrived. Such a wait is too short to be recorded.
    Timing,
    /// Workloads and their records, which the command line can read too.
    Workloads,
    /// What only the controller sees. It writes the record whenever such a wait begins or ends.
    Controller,
    /// Whose turn it is among the workloads that have passed every gate above.
    Turn,
}

/// A restart waits at the first gate that is closed. `docs/pacing.md` is tested against this table.
#[rustfmt::skip]
pub const GATES: &[Gate] = {
    use Basis::{Controller, Timing, Turn, Workloads};
    use Reason::*;
    use Release::{Passes, Stops};
    const fn gate(reasons: &'static [Reason], release: Release, basis: Basis, check: fn(&Applicant) -> Result<(), Blocked>) -> Gate {
        Gate { reasons, release, basis, check }
    }
    &[
        gate(&[Debounce],          Passes, Timing,     debounce),
        gate(&[Notify],            Stops,  Workloads,  notify),
        gate(&[Pinned],            Stops,  Workloads,  pinned),
        gate(&[MissingSource],     Stops,  Controller, missing_source),
        gate(&[ActiveRun],         Stops,  Controller, active_run),
        gate(&[Undone],            Passes, Controller, undone),
        gate(&[Hook],              Passes, Controller, hook),
        gate(&[InvalidAnnotation], Passes, Workloads,  |it| rules::check_annotations(&it.state.workload)),
        gate(&[Hold],              Passes, Workloads,  |it| rules::check_hold(&it.state.workload)),
        gate(&[Suspended],         Passes, Workloads,  |it| rules::check_suspended(&it.state.workload)),
        gate(&[MinInterval],       Passes, Workloads,  |it| rules::check_min_interval(&it.state.workload, &it.state.notes, it.now)),
        gate(&[Flapping],          Passes, Workloads,  |it| rules::check_flapping(&it.state.workload, &it.state.notes, it.now)),
        gate(&[Window],            Passes, Workloads,  |it| rules::check_window(&it.state.workload, it.now)),
        gate(&[After, AfterUnknown, AfterCycle], Passes, Workloads, after),
        gate(&[Halted],            Passes, Workloads,  |it| it.fleet.canaries.check_halt(&it.state.workload.id, it.changes())),
        gate(&[ClusterHalted],     Passes, Controller, |it| it.fleet.copies.check_halt(&it.state.workload.id, it.changes(), &it.cluster.sources)),
        gate(&[Refused],           Stops,  Controller, refused),
        gate(&[Canary],            Passes, Turn,       canary),
        gate(&[ClusterCanary],     Passes, Controller, |it| it.fleet.copies.check_canary(&it.state.workload.id, it.changes(), &it.cluster.sources)),
        gate(&[Concurrency],       Passes, Turn,       concurrency),
    ]
};

/// Every reason for which a restart can wait.
pub fn reasons() -> impl Iterator<Item = Reason> {
    GATES.iter().flat_map(|gate| gate.reasons).copied()
}

impl Basis {
    pub fn of(reason: Reason) -> Self {
        let gate = GATES.iter().find(|gate| gate.reasons.contains(&reason));
        gate.map_or(Self::Controller, |gate| gate.basis)
    }
}

/// A stale workload at the gates.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub state: &'a WorkloadState,
    pub cluster: &'a Cluster,
    pub fleet: &'a Fleet,
    pub now: Timestamp,
    pub is_released: bool,
    /// It has just been handed a free slot.
    pub has_slot: bool,
    /// The slots still count it as a holder, though its rollout has just ended.
    pub has_lost_slot: bool,
}

impl<'a> Applicant<'a> {
    pub fn new(
        state: &'a WorkloadState,
        cluster: &'a Cluster,
        fleet: &'a Fleet,
        now: Timestamp,
    ) -> Self {
        Self {
            state,
            cluster,
            fleet,
            now,
            is_released: state.is_released(),
            has_slot: false,
            has_lost_slot: false,
        }
    }

    /// Why it waits at `gate`, if it does.
    pub fn at(&self, gate: &Gate) -> Option<Blocked> {
        let is_let_through = self.is_released && gate.release == Release::Passes;
        (!is_let_through).then(|| (gate.check)(self).err())?
    }

    pub fn closed_gates(self) -> impl Iterator<Item = Blocked> {
        GATES.iter().filter_map(move |gate| self.at(gate))
    }

    /// Whether its sources have stopped changing.
    pub fn is_quiet(&self) -> bool {
        let mut timing = GATES.iter().filter(|gate| gate.basis == Basis::Timing);
        timing.all(|gate| self.at(gate).is_none())
    }

    /// Its rank as a canary and the sources that it would try, if it could be one.
    pub fn canary_offer(&self) -> Option<(Rank, Vec<SourceId>)> {
        if self.changes().is_empty() || !self.state.counts_as_canary() {
            return None;
        }
        // To wait for a better canary is no reason to rank lower.
        let is_turn =
            |it: &Reason| matches!(it.class(), WaitClass::BehindCanary | WaitClass::InLine);
        let is_own =
            |gate: &&Gate| gate.basis != Basis::Timing && !gate.reasons.iter().any(is_turn);
        let held_by = GATES.iter().filter(is_own).find_map(|gate| self.at(gate));
        // A held workload with `after` makes no offer, since its target might wait for it in turn.
        let is_ordered = !self.state.workload.policy.pacing.after.is_empty();
        let sources = self.changes().iter().map(|change| change.source.clone());
        (held_by.is_none() || !is_ordered)
            .then(|| (self.state.canary_rank(held_by.is_some()), sources.collect()))
    }

    /// A workload keeps its slot for the next restart, so that a fix never waits for the rollout that
    /// it fixes. Past the timeout it does so only while nobody else waits for the slot, or has it.
    pub fn lacks_slot(&self) -> bool {
        let (id, slots) = (&self.state.workload.id, &self.fleet.slots);
        let timeout = self.cluster.settings.rollout_timeout;
        let is_used_up = |since| later(since, timeout) <= self.now;
        // Once it has queued, it stays queued: the other waiters drop out briefly at each fresh read.
        let is_in_line = self
            .state
            .notes
            .wait
            .iter()
            .any(|it| it.reason == Reason::Concurrency);
        let since = self.state.slot_since();
        let must_make_way = since.is_some_and(is_used_up)
            && ((is_in_line && slots.is_full()) || slots.has_waiter_besides(id));
        let must_queue_again = self.has_lost_slot && slots.has_waiter_besides(id);
        // Past the cap, being counted as a holder does not prove that a slot was free.
        let is_one_too_many = slots.is_over_limit() && since.is_none_or(is_used_up);
        !self.has_slot
            && (slots.must_wait(id) || must_make_way || must_queue_again || is_one_too_many)
    }

    fn changes(&self) -> &'a [Change] {
        &self.state.staleness.changes
    }
}

fn debounce(it: &Applicant) -> Result<(), Blocked> {
    let debounce = it.state.workload.policy.pacing.debounce;
    let quiet_at = it.state.staleness.quiet_at(debounce);
    Blocked::when(quiet_at > it.now, Reason::Debounce, String::new)
        .map_err(|blocked| blocked.until(Until::Time(quiet_at)))
}

fn notify(it: &Applicant) -> Result<(), Blocked> {
    Blocked::when(
        it.state.delivery() == Delivery::Notify,
        Reason::Notify,
        || "the strategy is notify; restart it yourself".into(),
    )
}

/// Pods that are replaced within their revision get its snapshots again.
fn pinned(it: &Applicant) -> Result<(), Blocked> {
    let keeps_revision = it.state.delivery().keeps_revision();
    match it.state.first_pinned_change().filter(|_| keeps_revision) {
        Some(Change { source, .. }) => Err(Blocked::new(
            Reason::Pinned,
            format!(
                "{source} is pinned, and this way of restarting makes no new revision; deploy it, or add the source to reroll/pin-except"
            ),
        )),
        None => Ok(()),
    }
}

fn undone(it: &Applicant) -> Result<(), Blocked> {
    let Some(Change { source, .. }) = it.state.undone().into_iter().next() else {
        return Ok(());
    };
    let release = commands::release(&it.state.workload.id);
    let detail = format!(
        "it has been rolled back from this content of {source}; correct the source, or run `{release}`"
    );
    Err(Blocked::new(Reason::Undone, detail))
}

fn canary(it: &Applicant) -> Result<(), Blocked> {
    let mut unproven = it.changes().to_vec();
    unproven.retain(|change| !it.fleet.copies.have_proven(change, &it.cluster.sources));
    it.fleet
        .canaries
        .check_canary(&it.state.workload.id, &unproven)
}

fn missing_source(it: &Applicant) -> Result<(), Blocked> {
    let missing = missing(&it.state.workload, &it.cluster.sources);
    rules::check_sources(&missing, it.changes())
}

fn active_run(it: &Applicant) -> Result<(), Blocked> {
    if it.state.workload.status.concurrency == Concurrency::Forbid
        && let Some((job, _)) = super::runs::active(it.state, it.cluster).first()
    {
        let detail = format!("job/{job} is still running, and the concurrencyPolicy is Forbid");
        return Err(Blocked::new(Reason::ActiveRun, detail));
    }
    Ok(())
}

/// A hook is applied first, and the workloads only once the other hooks, such as a migration, are done.
fn hook(it: &Applicant) -> Result<(), Blocked> {
    let is_hook = |id| {
        it.cluster
            .sources
            .lookup(id)
            .source()
            .is_some_and(|it| it.precedes_deploy)
    };
    let hooks = it.state.staleness.pending().filter(|(id, _)| is_hook(id));
    let Some((source, change)) = hooks.min_by_key(|(_, change)| change.since) else {
        return Ok(());
    };
    let ends = later(change.since, it.cluster.settings.hook_wait);
    rules::not_before(ends, it.now, Reason::Hook, || {
        format!("{source} is a hook, so a deploy that replaces the pods may follow")
    })
}

fn after(it: &Applicant) -> Result<(), Blocked> {
    let workload = &it.state.workload;
    let readiness = |id: &_| it.fleet.readiness(id, it.cluster);
    order::check(&workload.id, &workload.policy.pacing.after, readiness).map_err(|mut blocked| {
        if let (Reason::After, Some(Until::Workload(target))) = (blocked.reason, &blocked.until) {
            blocked.detail += match it.fleet.get(target).map(|it| it.latest_rollout().0) {
                Some(Rollout::Reverted) => "; its restart was undone",
                Some(Rollout::Failed) => "; its rollout has failed",
                _ => "",
            };
        }
        blocked
    })
}

/// A release does not pass this gate. It only cuts the present delay short, in `retry_restart_now`.
fn refused(it: &Applicant) -> Result<(), Blocked> {
    match it.state.writes.restart_refusal() {
        Some(refusal) if refusal.retry_at > it.now => {
            Err(Blocked::new(Reason::Refused, &refusal.why).until(Until::Time(refusal.retry_at)))
        }
        _ => Ok(()),
    }
}

/// A restart that only pauses the workload takes its slot when the pause ends.
fn concurrency(it: &Applicant) -> Result<(), Blocked> {
    let limit = it.cluster.settings.max_concurrent_rollouts;
    let waits = it.lacks_slot() && !it.state.restart_would_pause();
    Blocked::when(waits, Reason::Concurrency, || {
        format!("until fewer than {limit} rollouts are in flight")
    })
}
