//! Decides one workload's next step, in four parts:
//!
//! 1. [`observe`]: are its pods behind its sources?
//! 2. [`follow`]: how is its last rollout doing?
//! 3. [`gates`]: may it restart now?
//! 4. [`deliver`]: the one write.
//!
//! It changes nothing but the workload's own state. Whatever else it needs is in its [`Decision`].

mod bake;
mod deliver;
mod field;
mod follow;
pub mod gates;
mod observe;
mod request;
mod runs;
mod undo;
mod upkeep;

use jiff::Timestamp;

use self::gates::Applicant;
use self::observe::Freshness;
pub use self::request::pod_request;
use super::Eviction;
use super::cluster::Cluster;
use super::fleet::Fleet;
use super::queue::Priority;
use super::state::{Attempt, Clearance, WorkloadState};
use crate::fingerprint::SourceId;
use crate::index::Watch;
use crate::pace::{Blocked, Reason, Until};

/// Why a workload is being looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Review,
    /// It has been handed a free slot.
    SlotGranted,
    /// There is capacity for the write that it has been in line for.
    MayWrite,
}

/// A kind of write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Restart,
    /// End a `pause-period`.
    Resume,
    /// Take a failed restart back.
    Undo,
    /// Write the record alone or, after an opt-out, remove it.
    Record,
}

/// What a decision lacks.
#[derive(Debug)]
pub enum Need {
    FreshRead(SourceId),
    Pods,
    LivePods,
    Watch(Watch),
}

#[derive(Default)]
pub struct Decision {
    /// The priority of the write that is due.
    pub due: Option<Priority>,
    /// On [`Occasion::MayWrite`], that write and the text of its record.
    pub write: Option<(Attempt, Option<String>)>,
    /// The eviction that should be running.
    pub eviction: Option<Eviction>,
    /// The time of the restart for which its old pods should be annotated.
    pub asks_pods: Option<Timestamp>,
    /// Its pods should be watched, for a bake.
    pub watches_pods: bool,
    /// That watch should begin anew, with a list.
    pub relists_pods: bool,
    pub needs: Vec<Need>,
    /// What to look again for.
    pub until: Vec<Until>,
    /// Set while it waits for a slot, to the time that gives it its place in the line.
    pub wants_slot: Option<Timestamp>,
}

/// One look at one workload.
struct Pass<'a> {
    state: &'a mut WorkloadState,
    cluster: &'a Cluster,
    fleet: &'a Fleet,
    occasion: Occasion,
    now: Timestamp,
    /// Its rollout has ended in this pass, which the slots have yet to be told.
    has_lost_slot: bool,
    decision: Decision,
}

pub fn reconcile(
    state: &mut WorkloadState,
    cluster: &Cluster,
    fleet: &Fleet,
    occasion: Occasion,
    now: Timestamp,
) -> Decision {
    let mut pass = Pass {
        state,
        cluster,
        fleet,
        occasion,
        now,
        has_lost_slot: false,
        decision: Decision::default(),
    };
    if let Some((step, priority)) = pass.next_write() {
        pass.decision.due = Some(priority);
        if occasion == Occasion::MayWrite {
            pass.decision.write = Some(deliver::write(pass.state, cluster, step, now));
        }
    }
    let may_act = cluster.is_leading && cluster.follows(pass.state) && !cluster.settings.dry_run;
    pass.decision.eviction = pass.due_eviction().filter(|_| may_act);
    pass.decision.asks_pods = pass.due_pod_request().filter(|_| may_act);
    pass.decision
}

impl Pass<'_> {
    fn next_write(&mut self) -> Option<(Step, Priority)> {
        let (id, timeout) = (
            &self.state.workload.id,
            self.cluster.settings.rollout_timeout,
        );
        let is_hidden = || self.cluster.outages.may_hide_write(id, timeout, self.now);
        let doubt_ends = self.state.writes.expire_doubt(self.now, is_hidden);
        self.decision.until.extend(doubt_ends.map(Until::Time));
        if self.state.writes.is_restarting() {
            self.expire_unfollowed(Some(self.state.writes.began));
            self.state.writes.is_overdue = self.state.clearance == Clearance::Expired;
            return None;
        }
        self.state.clearance = Clearance::None;
        if self.cluster.settings.webhook_url.is_some() {
            // The webhook is all that follows a change, so nothing stays owed.
            self.state.forget_history();
            return None;
        }
        let may_decide = self.has_watch_of_runs() && self.cluster.may_decide(self.state);
        if !self.cluster.is_leading || !may_decide {
            self.stand_by(may_decide);
            return None;
        }

        let restarts = self.state.workload.is_opted_in() && {
            let freshness = self.observe();
            let had_slot = self.state.slot_since().is_some();
            self.follow();
            self.has_lost_slot = had_slot && self.state.slot_since().is_none();
            self.gate(freshness)
        };
        let write = if restarts {
            Some((Step::Restart, Priority::Restart))
        } else {
            self.upkeep()
        };
        match self.state.writes.ready(self.now) {
            Ok(()) => write,
            Err(time) => {
                self.decision.until.extend(time.map(Until::Time));
                None
            }
        }
    }

    /// Returns whether the restart is to be written.
    fn gate(&mut self, freshness: Freshness) -> bool {
        match freshness {
            Freshness::Undecided => return false,
            Freshness::Current => {
                self.note_current();
                return false;
            }
            Freshness::Stale => {}
        }
        if let Some(blocked) = self.closed_gate() {
            self.note_wait(blocked);
            return false;
        }
        self.pass_unrecorded_runs();
        self.state.clearance = Clearance::Restart(self.state.staleness.changes.clone());
        self.prepare_delivery().unwrap_or_else(|why| {
            self.state.clearance = Clearance::None;
            let refusal = self.state.writes.refuse_restart(why, self.now);
            self.state.notify(refusal);
            if let Some(blocked) = self.closed_gate() {
                self.note_wait(blocked);
            }
            false
        })
    }

    fn applicant(&self) -> Applicant<'_> {
        Applicant {
            has_slot: self.occasion == Occasion::SlotGranted,
            has_lost_slot: self.has_lost_slot,
            ..Applicant::new(self.state, self.cluster, self.fleet, self.now)
        }
    }

    fn closed_gate(&mut self) -> Option<Blocked> {
        let blocked = self.applicant().closed_gates().next()?;
        self.decision.until.extend(blocked.until.clone());
        if blocked.reason == Reason::Concurrency {
            self.decision.wants_slot = self.state.staleness.since();
        }
        Some(blocked)
    }

    /// Whether `time` has come. If not, the workload is looked at again then.
    fn is_due(&mut self, time: Timestamp) -> bool {
        let wake = (time > self.now).then_some(Until::Time(time));
        self.decision.until.extend(wake);
        time <= self.now
    }
}
