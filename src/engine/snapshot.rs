//! The engine's view of some workloads, built from their records, for the command line. It goes
//! through the same gates and the same meanings of a rollout as the controller does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::cluster::Cluster;
use super::delivery::Delivery;
use super::fleet::Fleet;
use super::latest_content::latest_content;
use super::reconcile::gates::{Applicant, Basis, GATES, Gate, Release};
use super::rollout::{Rollout, State};
use super::state::{Arrival, Clearance, Evidence, WorkloadState};
use super::{Notice, RevisionProblem};
use crate::accessor::Progress;
use crate::decide::Change;
use crate::decide::record::{Record, Wait};
use crate::fingerprint::{Fingerprinter, Workload, WorkloadId};
use crate::index::{Sources, Stamp};
use crate::pace::canary::Verdict;
use crate::pace::{Blocked, Reason, later};

/// The reason of a wait at which no gate is closed any more.
const DUE: &str = "due";
/// How long after its debounce a workload's record may take to show a change.
const RECORD_LAG: Duration = Duration::from_secs(30);
const NOT_READY: &str = "not all of its pods are ready";

pub(crate) struct Snapshot {
    cluster: Cluster,
    fleet: Fleet,
    /// We know the controller's settings, and have every workload that the gates ask about.
    is_complete: bool,
    now: Timestamp,
}

/// How a workload stands, and why.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Report {
    pub state: State,
    /// Stable, for scripts; empty when there is nothing to say.
    pub reason: &'static str,
    pub detail: String,
}

impl Report {
    pub fn new(state: State, reason: &'static str, detail: impl Into<String>) -> Self {
        Self {
            state,
            reason,
            detail: detail.into(),
        }
    }
}

/// The workload's own record; one copied from another object does not count.
pub(crate) fn record_of(workload: &Workload) -> Option<Record> {
    let record = Record::parse(workload.record.as_deref()?).ok()?;
    (record.uid == workload.uid).then_some(record)
}

impl Snapshot {
    /// Call [`Self::publish_all`] after the last supposition, and before the first question.
    pub fn new<'a>(
        context: &Fingerprinter,
        workloads: impl IntoIterator<Item = &'a Workload>,
        is_complete: bool,
        now: Timestamp,
    ) -> Self {
        let mut cluster = Cluster::new(context);
        let mut fleet = Fleet::new(&cluster);
        let (evidence, stamp) = (Evidence::Watched, Stamp::default());
        let arrival = Arrival {
            evidence,
            stamp,
            now,
        };
        let workloads: BTreeMap<&WorkloadId, &Workload> =
            workloads.into_iter().map(|it| (&it.id, it)).collect();
        for &workload in workloads.values() {
            let record = record_of(workload);
            if record.is_none() && !workload.is_opted_in() {
                cluster.unmanaged.insert(workload, 0, false);
                continue;
            }
            let mut workload = workload.clone();
            let lender = cluster
                .lender(&workload)
                .filter(|_| !workload.has_template());
            if let Some(lender) = lender.and_then(|id| workloads.get(&id)) {
                workload.template = lender.template.clone();
            }
            let mut state = Box::new(WorkloadState::blank(workload, arrival));
            if let Some(record) = record {
                state.load(record, arrival);
                state.staleness.changes = state.recorded_changes();
            }
            fleet.workloads.insert(state.workload.id.clone(), state);
        }
        // Only a controller that halts puts a workload behind a canary.
        let pending = fleet
            .workloads
            .values()
            .filter_map(|it| it.annex.pending.as_ref());
        if pending.into_iter().any(|pending| pending.behind.is_some()) && !is_complete {
            Arc::make_mut(&mut cluster.settings).halt_on_failure = true;
        }
        let mut snapshot = Self {
            cluster,
            fleet,
            is_complete,
            now,
        };
        snapshot.bring_content_up_to_date();
        snapshot
    }

    fn bring_content_up_to_date(&mut self) {
        let latest = latest_content(self.fleet.workloads.values().map(Box::as_ref));
        let mut halts = Vec::new();
        for (id, state) in &mut self.fleet.workloads {
            let behind = state
                .annex
                .pending
                .as_ref()
                .and_then(|it| it.behind.clone());
            halts.extend(behind.filter(|it| it.deleted).map(|it| (id.clone(), it)));
            for change in &mut state.staleness.changes {
                let present = latest.get(&change.source);
                change.content = present.map_or(change.content, |it| it.change.content);
            }
            // Another workload has just passed the halt with newer content, so this one has the fix
            // pending, though its own record does not say so yet.
            let lag = RECORD_LAG.saturating_add(state.workload.policy.pacing.debounce);
            for run in state.canary_runs() {
                if let Some(newer) = latest.get(&run.change.source)
                    && !newer.is_halted
                    && later(newer.at, lag) > self.now
                    && newer.change.content != run.change.content
                    && newer.change.overlaps(&run.change)
                    && state.notes.wait.is_none()
                    && run.verdict == Verdict::Failed
                {
                    state.suppose(newer.change.clone(), self.now);
                }
            }
        }
        for (id, behind) in halts {
            self.fleet.restore_halt(&id, &behind, &self.cluster);
        }
    }

    /// Supposes that the sources are these, in place of unknown.
    pub fn suppose_sources(&mut self, sources: Sources) {
        self.cluster.sources = sources;
    }

    /// Supposes that `changes` have just happened and, if `is_deployed`, a deploy after them.
    pub fn suppose(&mut self, id: &WorkloadId, changes: &[Change], is_deployed: bool) {
        for change in changes {
            self.fleet.canaries.note_edit(change);
        }
        if let Some(state) = self.fleet.workloads.get_mut(id) {
            changes
                .iter()
                .for_each(|it| state.suppose(it.clone(), self.now));
            if is_deployed {
                let absorbed = std::mem::take(&mut state.staleness).changes;
                state.note_absorbing_deploy(&absorbed, self.now);
            }
        }
    }

    /// Tells the slots and the canaries how each workload stands.
    pub fn publish_all(mut self) -> Self {
        let ids: Vec<WorkloadId> = self.fleet.workloads.keys().cloned().collect();
        // Round one posts the verdicts, and round two the offers that depend on them.
        ids.iter().chain(&ids).for_each(|id| self.publish(id));
        self
    }

    fn publish(&mut self, id: &WorkloadId) {
        if let Some(state) = self.fleet.workloads.remove(id) {
            let holds_slot = state.rollout().meaning().holds_slot && !state.is_going();
            let is_in_line = state.notes.wait.is_some() && !holds_slot;
            self.fleet
                .slots
                .update(id, holds_slot, is_in_line.then_some(self.now));
            self.fleet
                .post_canary_part(&state, true, &self.cluster, self.now);
            self.fleet.workloads.insert(id.clone(), state);
        }
    }

    fn applicant<'a>(&'a self, state: &'a WorkloadState) -> Applicant<'a> {
        Applicant {
            is_released: false,
            has_slot: self.is_complete && !self.fleet.slots.is_full(),
            ..Applicant::new(state, &self.cluster, &self.fleet, self.now)
        }
    }

    pub fn delivery(&self, id: &WorkloadId) -> Option<Delivery> {
        Some(self.fleet.workloads.get(id)?.delivery())
    }

    /// Whether the controller has seen that the workload's pods read snapshots.
    pub fn is_pinned(&self, id: &WorkloadId) -> bool {
        let pinned = self.fleet.get(id).and_then(|it| it.annex.pinned.as_ref());
        pinned.is_some_and(|it| it.revision.is_some())
    }

    /// The changes that the workload waits with.
    pub fn pending(&self, id: &WorkloadId) -> &[Change] {
        self.fleet.get(id).map_or(&[], |it| &it.staleness.changes)
    }

    pub fn is_marker_at_risk(&self, id: &WorkloadId) -> bool {
        self.fleet
            .get(id)
            .is_some_and(WorkloadState::is_marker_at_risk)
    }

    /// How the workload stands as far as its content goes; `None` if no controller looks after it.
    pub fn report(&self, id: &WorkloadId) -> Option<Report> {
        let state = self.fleet.workloads.get(id)?;
        if let Some(wait) = &state.notes.wait {
            return Some(self.report_wait(state, wait));
        }
        let (rollout, detail) = state.latest_rollout();
        let (shown, reason) = rollout.meaning().shown;
        let immutable = state
            .notes
            .last
            .as_ref()
            .and_then(|it| it.immutable.clone());
        if let Some(source) = immutable.filter(|_| shown == State::Current) {
            let why = Notice::WasImmutable(source).text(id);
            return Some(Report::new(shown, "immutable-source", why));
        }
        if shown == State::Current && !self.is_pinned(id) && state.annex.pinned.is_some() {
            return Some(Report::new(
                shown,
                "not-pinned",
                RevisionProblem::NotPinned.text(),
            ));
        }
        let detail = if rollout == Rollout::None {
            ""
        } else if rollout == Rollout::Deploying && detail.is_empty() {
            NOT_READY
        } else {
            detail
        };
        Some(Report::new(shown, reason, detail))
    }

    /// As [`Self::report`], but a workload is current only once its pods are ready too.
    pub fn report_with_pods(&self, id: &WorkloadId) -> Option<Report> {
        let (state, report) = (self.fleet.workloads.get(id)?, self.report(id)?);
        Some(match state.templates.progress(&state.workload) {
            _ if report.state != State::Current => report,
            Progress::Complete => Report::new(State::Current, "", ""),
            Progress::Rolling => Report::new(State::Rolling, "not-ready", NOT_READY),
            Progress::AwaitsOwner(why) => Report::new(State::Waiting, "owner", why),
            Progress::Failed(why) => Report::new(State::Failed, "rollout-failed", why),
        })
    }

    /// The gate at which a waiting restart would stay even if it were released.
    pub fn stops_release(&self, id: &WorkloadId) -> Option<Blocked> {
        let state = self.fleet.get(id)?;
        let wait = state.notes.wait.as_ref()?;
        let mut gates = GATES.iter().filter(|gate| gate.release == Release::Stops);
        gates.find_map(|gate| self.wait_at(gate, state, wait))
    }

    /// Whether the content that it waits with has failed, whatever else it waits for.
    pub fn waits_with_failed_content(&self, id: &WorkloadId) -> bool {
        let state = self.fleet.get(id);
        let Some((state, wait)) = state.and_then(|it| Some((it, it.notes.wait.as_ref()?))) else {
            return false;
        };
        let mut closed = GATES
            .iter()
            .filter_map(|gate| self.wait_at(gate, state, wait));
        closed.any(|it| it.reason.class().has_failed_content())
    }

    /// Where we cannot see what a gate goes by, the record's word stands.
    fn wait_at(&self, gate: &Gate, state: &WorkloadState, wait: &Wait) -> Option<Blocked> {
        let recorded = || Blocked::new(wait.reason, &wait.detail);
        match gate.basis {
            Basis::Timing => None,
            Basis::Controller => gate.reasons.contains(&wait.reason).then(recorded),
            // A workload that we may not list is not one that does not exist.
            Basis::Workloads | Basis::Turn => self
                .applicant(state)
                .at(gate)
                .filter(|blocked| self.is_complete || blocked.reason != Reason::AfterUnknown),
        }
    }

    /// The first closed gate.
    fn report_wait(&self, state: &WorkloadState, wait: &Wait) -> Report {
        let recorded = || Blocked::new(wait.reason, &wait.detail);
        let closed = |gate: &Gate| self.wait_at(gate, state, wait);
        let is_cut = state
            .annex
            .pending
            .iter()
            .any(|it| it.causes.is_incomplete());
        let is_hidden = !self.is_complete || is_cut || wait.reason == Reason::Other;
        match GATES
            .iter()
            .find_map(closed)
            .or_else(|| is_hidden.then(recorded))
        {
            Some(blocked) => Report::new(State::Waiting, blocked.reason.as_str(), blocked.detail),
            None => Report::new(
                State::Waiting,
                DUE,
                "nothing holds its restart back any more",
            ),
        }
    }

    /// Lets those of `ids` go that the gates would, each taking its slot and its turn as the canary.
    /// Returns every gate that the others would then wait at.
    pub fn admit(&mut self, ids: &[&WorkloadId]) -> BTreeMap<WorkloadId, Vec<Blocked>> {
        let mut waiting = ids.to_vec();
        loop {
            let before = waiting.len();
            waiting.retain(|id| {
                let waits = !self.closed_gates(id).is_empty();
                if let Some(state) = self.fleet.workloads.get_mut(id).filter(|_| !waits) {
                    state.clearance = Clearance::Restart(state.staleness.changes.clone());
                }
                self.publish(id);
                waits
            });
            if waiting.len() == before {
                let gates = |id: &WorkloadId| (id.clone(), self.closed_gates(id));
                return waiting.into_iter().map(gates).collect();
            }
            waiting.iter().for_each(|id| self.publish(id));
        }
    }

    fn closed_gates(&self, id: &WorkloadId) -> Vec<Blocked> {
        let Some(state) = self.fleet.workloads.get(id) else {
            return Vec::new();
        };
        let applicant = Applicant {
            // A prediction counts only the slots that we can see to be taken.
            has_slot: !self.fleet.slots.is_full(),
            ..self.applicant(state)
        };
        let mut waits = Vec::new();
        for gate in GATES.iter().filter(|gate| gate.basis != Basis::Timing) {
            if gate.basis != Basis::Turn || waits.is_empty() {
                waits.extend(applicant.at(gate));
            }
        }
        waits
    }
}
