//! Step 1: what do the pods have, and what do the sources say?

use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::{Need, Pass, request};
use crate::decide::named_and;
use crate::decide::record::Outcome;
use crate::engine::delivery::Delivery;
use crate::engine::state::PodCheck;
use crate::engine::{Notice, PodSummary};
use crate::pace::{Until, later};

/// Watches lag and clocks differ, so a container that started this long before we saw a change may
/// have started on it.
const START_MARGIN: Duration = Duration::from_secs(10);
/// How long a pinned workload waits for its revision and snapshots, before it goes by its record.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(10);

pub enum Freshness {
    Current,
    Stale,
    /// It depends on a read, on snapshots, on the pods, or on whether another installation is running.
    Undecided,
}

impl Pass<'_> {
    pub(super) fn observe(&mut self) -> Freshness {
        self.claim_unrecorded_run();
        self.take_back_undone_deploy();
        if self.awaits_snapshots() || !self.has_fresh_sources() {
            return Freshness::Undecided;
        }
        self.note_replaced_pods();
        self.state.absorb(self.cluster, self.now);
        if !self.state.staleness.is_stale() {
            return Freshness::Current;
        }
        let predecessor = self.state.record.predecessor();
        if predecessor.is_some_and(|key| self.cluster.rivals.is_probing(key)) {
            return Freshness::Undecided;
        }
        if self.state.staleness.has_only_returned() && self.applicant().is_quiet() {
            match self.has_started_on_change() {
                None => return Freshness::Undecided,
                Some(true) => {}
                Some(false) => {
                    let spared = mem::take(&mut self.state.staleness).changes;
                    self.state.notify(Notice::Spared(spared));
                    return Freshness::Current;
                }
            }
        }
        if self
            .reported_at()
            .is_some_and(|at| self.are_pods_newer_than(at))
        {
            self.state.adopt_present_content(self.cluster);
            return Freshness::Current;
        }
        Freshness::Stale
    }

    /// A paused workload gets its revision only when it is resumed.
    fn awaits_snapshots(&mut self) -> bool {
        !self.state.follow_snapshots(self.cluster, self.now)
            && !self.state.workload.status.paused
            && !self.is_due(later(self.state.templates.spec_changed, SNAPSHOT_PATIENCE))
    }

    /// A standby, or a leader that lacks a list, only keeps up with what others do.
    pub(super) fn stand_by(&mut self, may_decide: bool) {
        let rollouts = self.state.notes.last.iter().chain(&self.state.annex.deploy);
        let rolling = rollouts.filter(|rollout| rollout.outcome == Outcome::Rolling);
        self.expire_unfollowed(rolling.map(|it| it.resumed.unwrap_or(it.at)).max());
        if may_decide && self.state.needs_fresh_read(self.cluster).is_empty() {
            self.note_replaced_pods();
            self.state.absorb(self.cluster, self.now);
            self.state.expire_returned(self.now);
        }
    }

    /// A deploy that is undone or aborted while the pods from before it run has delivered nothing.
    fn take_back_undone_deploy(&mut self) {
        let state = &mut *self.state;
        let (workload, templates) = (&state.workload, &state.templates);
        let is_aborted = workload.status.abort.is_some() && templates.is_reported(workload);
        let undone = state.annex.deploy.take_if(|deploy| {
            let is_back = deploy
                .replaces
                .is_some_and(|it| templates.is_back_at(it, workload));
            deploy.is_open() && (is_aborted || is_back)
        });
        let Some(mut undone) = undone else {
            return;
        };
        let changes = undone.causes.known(&workload.id.namespace);
        if undone.outcome == Outcome::Failed && !is_aborted {
            // Its failure goes on halting the others.
            undone.outcome = Outcome::Reverted;
            state.annex.deploy = Some(undone);
        }
        if !changes.is_empty() {
            changes.iter().for_each(|it| state.baseline.take_back(it));
            state.assess(self.cluster, self.now);
            state.notify(Notice::Undone(changes));
        }
    }

    /// Asks for a read of each source whose cached view will not do.
    fn has_fresh_sources(&mut self) -> bool {
        let state = &*self.state;
        let mut unread = state.needs_fresh_read(self.cluster);
        if state.has_open_request() {
            let is_unread = |id: &_| {
                !self
                    .cluster
                    .sources
                    .is_confirmed_since(id, state.seen.request)
            };
            let all = named_and(&state.workload, &state.seen.matches);
            unread.extend(all.into_iter().filter(is_unread));
        }
        // All are needed, so the last one asked for is as good a signal as any.
        let Some(last) = unread.last().cloned() else {
            return true;
        };
        self.decision.until.push(Until::Read(last));
        self.decision
            .needs
            .extend(unread.into_iter().map(Need::FreshRead));
        false
    }

    /// The workload's pods since its last change; `None` until the list is back.
    pub(super) fn pods(&mut self) -> Option<Result<PodSummary, String>> {
        match &self.state.staleness.pods {
            PodCheck::Known(pods) => return Some(pods.clone()),
            PodCheck::Asked(_) => {}
            PodCheck::NotAsked if self.state.workload.template.selector.is_none() => {
                return Some(Err("it has no labels by which to find its pods".into()));
            }
            PodCheck::NotAsked => self.decision.needs.push(Need::Pods),
        }
        None
    }

    /// Whether a container may have started on content that has since been taken back.
    fn has_started_on_change(&mut self) -> Option<bool> {
        // A run that started on it has ended, or will. Another would not undo it.
        if self.state.workload.id.kind == self.cluster.kinds.cronjob {
            return Some(false);
        }
        let since = self.state.staleness.since()?;
        let is_suspect = |start| later(start, START_MARGIN) >= since;
        let pods = self.pods()?;
        Some(pods.map_or(true, |pods| pods.last_start.is_some_and(is_suspect)))
    }

    /// Under `notify`: since when the content has been what we reported.
    fn reported_at(&self) -> Option<Timestamp> {
        let state = &*self.state;
        let reported = state.notes.wait.as_ref()?.content?;
        let is_unchanged = state.delivery() == Delivery::Notify
            && state.first_pinned_change().is_none()
            && reported == state.renewed_baseline(self.cluster).digest();
        Some(state.annex.pending.as_ref().filter(|_| is_unchanged)?.at)
    }

    /// Whether it has pods, and all were created after `time`. They are listed again whenever the
    /// workload has changed, as its status does when a pod is replaced.
    pub(super) fn are_pods_newer_than(&mut self, time: Timestamp) -> bool {
        let id = &self.state.workload.id;
        if id.kind.is_described_by_pods() {
            let oldest = request::pods(id, self.cluster).map(|pod| pod.created).min();
            return oldest > Some(time.as_second());
        }
        let check = &self.state.delivering.replacement;
        if check.pods.iter().any(|pods| pods.oldest > time.as_second()) {
            return true;
        }
        if !check.is_out && check.asked_at != self.state.workload.version {
            self.decision.needs.push(Need::LivePods);
        }
        false
    }
}
