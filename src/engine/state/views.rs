//! Takes in views of a workload, the records on them, and the replies to our writes.

use std::mem;
use std::sync::Arc;

use jiff::Timestamp;

use super::templates::TemplateChange;
use super::{
    Arrival, Attempt, Clearance, Observed, PendingChange, Renewal, Staleness, StoredRecord,
    TemplateHistory, WorkloadState,
};
use crate::accessor::Restart;
use crate::decide::record::{Annex, LastRestart, Notes, Outcome, Record};
use crate::decide::{Baseline, Change};
use crate::engine::{Action, Notice, Reply};
use crate::fingerprint::{Digest, SourceId, Workload};
use crate::pace::{CLOCK_TOLERANCE, later};

impl WorkloadState {
    /// It has read no record yet.
    pub fn blank(workload: Workload, arrival: Arrival) -> Self {
        Self {
            templates: TemplateHistory::new(&workload, arrival.now),
            workload: Arc::new(workload),
            baseline: Baseline::default(),
            staleness: Staleness::default(),
            notes: Notes::default(),
            annex: Annex::default(),
            record: StoredRecord::default(),
            clearance: Clearance::None,
            writes: Default::default(),
            delivering: Default::default(),
            seen: Observed {
                first: arrival.now,
                view: arrival.stamp.arrival,
                request: arrival.stamp.arrival,
                ..Observed::default()
            },
            told: Default::default(),
        }
    }

    pub fn new(mut workload: Workload, key: Digest, arrival: Arrival) -> Self {
        let text = workload.record.take();
        let mut state = Self::blank(workload, arrival);
        if let Some(record) = state.newer_record(text.as_deref(), key) {
            let workload = &state.workload;
            let is_older = |refs| refs != workload.template.references_digest();
            state.seen.unrecorded_deploy = (record.refs.is_some_and(is_older)
                && workload.id.kind.restart == Restart::Patch)
                .then_some(workload.version);
            state.seen.recorded_refs = record.refs;
            state.load(record, arrival);
            let pending = state.annex.pending.as_ref();
            state.seen.behind = pending.and_then(|it| it.behind.clone()).map(Box::new);
        }
        state
    }

    /// Takes in a later view of the same workload, or of the one that carries on for it.
    pub fn observe(&mut self, mut workload: Workload, key: Digest, arrival: Arrival) {
        (self.seen.view, self.seen.deletion) = (arrival.stamp.arrival, None);
        let list_began = arrival.evidence.list_began();
        if !self.writes.catch_up(workload.version, list_began) {
            return;
        }
        if workload.version != self.workload.version
            && let Some(attempt) = self.writes.observe(&workload)
        {
            self.commit(attempt, arrival.event().map(|it| it.version), arrival.now);
        }
        let text = workload.record.take();
        let old = self.replace_view(workload, arrival);
        if old.request != self.workload.request {
            (self.seen.request, self.seen.is_request_fresh) = (arrival.stamp.arrival, true);
            // An undo brings an old request back with the old record. A release is good only once.
            if text.as_ref().is_some_and(|it| self.record.is_returning(it)) {
                self.answer_request();
            }
            self.writes.retry_record_now();
            if self.is_released() {
                self.writes.retry_restart_now();
            }
        }
        if let Some(record) = self.newer_record(text.as_deref(), key) {
            self.load(record, arrival);
        }
    }

    /// Returns the view that it replaces.
    pub fn replace_view(&mut self, mut workload: Workload, arrival: Arrival) -> Arc<Workload> {
        let old = self.workload.clone();
        // Most events change the status alone; sharing lets the engine see that at a glance.
        if workload.policy == old.policy {
            workload.policy = old.policy.clone();
        }
        if workload.template == old.template {
            workload.template = old.template.clone();
        }
        if workload.template.digest != old.template.digest {
            self.writes.retry_record_now();
        }
        workload.status.orphans_pods |= old.status.orphans_pods && workload.uid == old.uid;
        self.workload = Arc::new(workload);

        if self.workload.uid == old.uid {
            let change = self.templates.observe(&old, &self.workload, arrival);
            self.note_template_change(change, &old, arrival.now);
        } else if old.status.orphans_pods {
            self.inherit_pods(&old, arrival);
        } else {
            self.templates = TemplateHistory::new(&self.workload, arrival.now);
            self.templates.replaced = arrival.event();
        }
        old
    }

    /// Works out what someone else's edit of the template does to the rollout before it.
    fn note_template_change(&mut self, change: TemplateChange, old: &Workload, now: Timestamp) {
        let (workload, mut last) = (&self.workload, self.notes.last.as_deref_mut());
        let marker = last.as_ref().and_then(|last| last.marker.as_ref());
        if marker.is_some_and(|marker| workload.has_marker(marker) && !old.has_marker(marker)) {
            return;
        }
        // Another tool's restart carries our rollout on, as a deploy does.
        let is_marked_anew = workload.markers().any(|marker| !old.has_marker(marker));
        let carries_on = match change {
            TemplateChange::Deploy => true,
            TemplateChange::None | TemplateChange::Partial => is_marked_anew,
            TemplateChange::Return => false,
        };
        if let Some(last) = last.as_mut().filter(|last| last.is_open()) {
            let has_lost_marker = last.mixed && last.marker.is_none() && last.evict_until.is_none();
            if change == TemplateChange::Return && has_lost_marker {
                // Our marker is gone. Store one that no template has, so that `follow` sees an undo.
                last.marker = Some(Digest::default().to_string().into());
            }
            if change != TemplateChange::None {
                last.mixed = true;
                last.end_bake();
            }
            last.marker.take_if(|marker| {
                carries_on && old.has_marker(marker) && !workload.has_marker(marker)
            });
        }

        // A deploy over a rollout that went wrong may be the fix, and gets its own time to show that.
        let went_wrong =
            |it: &LastRestart| matches!(it.outcome, Outcome::Failed | Outcome::Reverted);
        if change == TemplateChange::Deploy {
            if let Some(deploy) = self.annex.deploy.as_mut().filter(|it| it.is_open()) {
                (deploy.at, deploy.outcome) = (now, Outcome::Rolling);
                deploy.detail.clear();
                deploy.baking = None;
                deploy
                    .replaces
                    .take_if(|it| *it == workload.template.digest);
            } else if last.is_some_and(|last| went_wrong(last)) {
                self.annex.deploy = Some(Box::new(LastRestart::new(now, &[], "")));
            }
        }
    }

    /// The workload was deleted without its pods, and this is a new one of its name. It adopts
    /// those pods, with whatever content they have.
    fn inherit_pods(&mut self, old: &Workload, arrival: Arrival) {
        let home = &old.id.namespace;
        let rollouts = [self.notes.last.take(), self.annex.deploy.take()];
        let unfinished = rollouts.iter().flatten();
        let unfinished: Vec<Change> = unfinished
            .filter(|rollout| rollout.outcome != Outcome::Succeeded)
            .flat_map(|rollout| rollout.causes.known(home))
            .collect();
        unfinished.iter().for_each(|it| self.baseline.take_back(it));
        self.record = StoredRecord::default();
        self.templates = TemplateHistory::new(&self.workload, arrival.now);
        let replaces_them = self.workload.template.digest != old.template.digest
            && self.workload.status.replaces_every_pod()
            && unfinished.is_empty();
        self.templates.replaced = arrival.event().filter(|_| replaces_them);
    }

    fn newer_record(&mut self, text: Option<&str>, key: Digest) -> Option<Record> {
        let uid = &self.workload.uid;
        self.record.observe(text, key, uid, &mut self.told.notices)
    }

    /// Goes by a record that we did not write.
    pub fn load(&mut self, record: Record, arrival: Arrival) {
        let (workload, stamp) = (self.workload.clone(), arrival.stamp);
        self.baseline = record.baseline(&workload.id.namespace);
        (self.notes, self.annex) = record.into_notes();
        self.bring_future_times_back(arrival.now);
        self.seen.foreign_record = Some(stamp);
        self.staleness = Staleness::default();
        self.told.waits = Vec::from_iter(
            self.notes
                .wait
                .as_ref()
                .map(|wait| super::announcement(wait)),
        );
        let rollouts = [&self.notes.last, &self.annex.deploy].into_iter().flatten();
        for rollout in rollouts.filter(|rollout| rollout.outcome == Outcome::Rolling) {
            self.templates
                .disregard_failure_before(rollout.at, &workload);
        }

        // Its writer saw changes. If the content has returned since, pods may hold those changes.
        let since = self.notes.wait.as_ref().map_or(arrival.now, |it| it.since);
        for change in self.recorded_changes() {
            let pending = PendingChange {
                stamp,
                since,
                keys: change.keys,
                author: None,
                witnessed: true,
                trusted: false,
            };
            let debounce = workload.policy.pacing.debounce;
            self.staleness.add(&change.source, pending, debounce);
        }
    }

    /// The changes that the notes say are waiting. The first release named only one source.
    pub fn recorded_changes(&self) -> Vec<Change> {
        let home = &self.workload.id.namespace;
        match (&self.notes.wait, &self.annex.pending) {
            (None, _) => Vec::new(),
            (Some(_), Some(pending)) => pending.changes(home),
            (Some(wait), None) => {
                Vec::from_iter(SourceId::parse_any(&wait.source, home).map(Change::of_unknown_keys))
            }
        }
    }

    /// A replica with a wrong clock must not make a wait, a slot or an eviction last until its time.
    /// The notes then differ from the record, so the corrected times are written.
    fn bring_future_times_back(&mut self, now: Timestamp) {
        let limit = later(now, CLOCK_TOLERANCE);
        let (mut times, mut seconds) = (Vec::new(), Vec::from_iter(&mut self.notes.flap.recent));
        for rollout in self.notes.last.iter_mut().chain(&mut self.annex.deploy) {
            times.push(&mut rollout.at);
            times.extend(&mut rollout.baking);
            times.extend(rollout.resumed.iter_mut().chain(&mut rollout.slot_since));
            seconds.extend(&mut rollout.evict_until);
            seconds.extend(rollout.requested.as_mut().map(|it| &mut it.until));
        }
        times.extend(self.notes.wait.as_mut().map(|wait| &mut wait.since));
        times.extend(self.annex.pending.as_mut().map(|pending| &mut pending.at));
        for time in times.into_iter().filter(|time| **time > limit) {
            *time = now;
        }
        for second in seconds.into_iter().filter(|it| **it > limit.as_second()) {
            *second = now.as_second();
        }
    }

    /// Starts over from the sources as they stand, as at an opt-in.
    pub fn forget_history(&mut self) {
        self.baseline = Baseline::default();
        (self.notes, self.annex) = Default::default();
        self.staleness = Staleness::default();
        (self.seen.foreign_record, self.seen.unrecorded_deploy) = (None, None);
    }

    pub fn replied(&mut self, reply: Reply, arrival: u64, now: Timestamp) {
        // Its owner never asked for us, and may well protect it against our writes.
        let is_needless = self.workload.policy.is_implicit()
            && !self.staleness.is_stale()
            && self.notes.ack.is_none()
            && self.writes.is_sending_record();
        let (version, notices) = (self.workload.version, &mut self.told.notices);
        match &reply {
            Reply::WouldRestart if self.workload.is_opted_in() => {
                let counter = self.record.shown_counter();
                notices.push(Notice::RecordWouldRestart { counter });
            }
            Reply::Refused(why) if is_needless => {
                notices.push(self.writes.give_up_record(why.clone(), now));
                return;
            }
            _ => {}
        }
        let written = match reply {
            Reply::Applied(written) => Some(written),
            _ => None,
        };
        let is_adopted = !self.record.is_blank();
        let landed = (self.writes).replied(reply, version, arrival, is_adopted, now, notices);
        if let Some(attempt) = landed {
            self.commit(attempt, written, now);
        }
    }

    /// Makes the state of an attempt that has landed our own.
    pub fn commit(&mut self, attempt: Attempt, landed_as: Option<u64>, now: Timestamp) {
        if let Some(version) = attempt.record {
            if self.record.is_blank() && self.record.predecessor().is_some() {
                self.notify(Notice::KeyChanged);
            }
            if self.record.is_blank() && attempt.restart.is_none() {
                self.notify(Notice::Adopted);
            } else if self.record.needs_restoration() && attempt.restart.is_none() {
                self.told.notices.extend(self.record.note_restoration(now));
            }
            self.record.wrote(version);
        }
        if matches!(attempt.action, Action::Resume) {
            self.notify(Notice::Resumed);
        }
        if let (Action::Undo { .. }, Some(last)) = (&attempt.action, &mut self.notes.last) {
            let failure = mem::take(&mut last.detail);
            (last.outcome, last.detail) =
                (Outcome::Reverted, format!("reroll undid it: {failure}"));
            self.notify(Notice::RolledBack {
                failure: Some(failure),
            });
        }
        if let Some(mut renewal) = attempt.restart {
            let run = match attempt.action {
                Action::Trigger { name, .. } => Some(name),
                _ => None,
            };
            self.delivering.awaits_run = run.is_some();
            self.delivering.end_of_deleted_run = None;
            self.delivering.landed_as = landed_as.unwrap_or_default();
            let changes = mem::take(&mut renewal.changes);
            self.notify(Notice::Restarted { changes, run });
            let immutable = renewal
                .notes
                .last
                .as_ref()
                .and_then(|it| it.immutable.clone());
            self.told
                .notices
                .extend(immutable.map(Notice::WasImmutable));
            let requested = renewal.notes.last.as_ref().and_then(|it| it.requested);
            if requested.is_some_and(|it| it.pods == 0) {
                self.notify(Notice::HasNoPods);
            }
            if self.is_marker_at_risk() {
                self.notify(Notice::ApplyStripsMarker);
            }
            let blocking_pod = renewal.blocking_pod.take();
            self.told
                .notices
                .extend(blocking_pod.map(Notice::PodBlocks));
            self.renew(renewal);
        }
    }

    pub fn renew(&mut self, renewal: Renewal) {
        self.baseline = renewal.baseline;
        self.notes = renewal.notes;
        self.annex = mem::take(&mut self.annex).after_restart();
        self.staleness.clear_through(renewal.arrival, renewal.at);
        (self.clearance, self.told.waits) = Default::default();
        self.delivering.replacement.empty_answers = 0;
        // With no newer pod, the next order equals the one that has ended, and must go out anyway.
        if self.delivering.evicted_until.take().is_some() {
            self.delivering.eviction = None;
        }
    }
}
