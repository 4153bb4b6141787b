//! Joins the pure stages into one state machine: [`Input`]s go in, [`Effect`]s come out.
//!
//! It has no client and no clock, so the property tests run the very code that runs in a cluster.
//!
//! - `sources` and `workloads` take in what the watches show.
//! - `tracked` is what is known of one workload.
//! - `plan` decides its next step, and `issue` turns that into a write.
//! - `agenda` says whose turn it is.

mod agenda;
mod bystanders;
mod census;
mod issue;
mod messages;
mod notice;
mod plan;
mod sources;
mod tracked;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use jiff::Timestamp;
use kube::runtime::watcher::Event;

pub use census::Census;
pub use messages::{
    Action, Effect, Eviction, Input, Marker, Object, Observation, PodSummary, Reply, Room,
    SourceEvent, Write,
};
pub use notice::Notice;

use self::agenda::{Agenda, Lane};
use self::bystanders::Bystanders;
use self::tracked::{Evidence, PodCheck, Tracked};
use crate::accessor::Kinds;
use crate::decide::Triggers;
use crate::fingerprint::{Digest, Fingerprinter, Name, SourceId, WorkloadId};
use crate::index::{Feed, Resource, Rotations, Sighting, Sources, Users};
use crate::pace::canary::Board;
use crate::pace::order::Readiness;
use crate::pace::{Reason, Slots, Until};
use crate::settings::Settings;

pub struct Engine {
    settings: Arc<Settings>,
    kinds: Kinds,
    key: Digest,
    triggers: Triggers,
    /// Counts inputs, and so orders them.
    arrival: u64,
    is_leading: bool,

    sources: Sources,
    rotations: Rotations,
    users: Users,
    tracked: BTreeMap<WorkloadId, Box<Tracked>>,
    bystanders: Bystanders,
    /// For each Deployment, the Rollouts that borrow its template.
    borrowers: BTreeMap<WorkloadId, BTreeSet<WorkloadId>>,
    /// Under a namespace selector, the namespaces that it picks, each with its arrival.
    namespaces: Option<BTreeMap<Name, u64>>,
    /// The Jobs whose saved copies are being finished; `None` until we know.
    recovering: Option<BTreeSet<WorkloadId>>,
    reading: BTreeSet<SourceId>,

    slots: Slots,
    board: Board,
    agenda: Agenda,
    census: Census,
    effects: Vec<Effect>,
}

impl Engine {
    /// Its first effects ask for the feeds that it needs.
    pub fn new(context: &Fingerprinter) -> Self {
        let settings = &context.settings;
        let feeds = Feed::all(settings, &context.kinds);
        let mut engine = Self {
            settings: settings.clone(),
            kinds: context.kinds.clone(),
            key: context.key.id(),
            triggers: Triggers::from(&**settings),
            arrival: 0,
            is_leading: false,
            sources: Sources::default(),
            rotations: Rotations::default(),
            users: Users::default(),
            tracked: BTreeMap::new(),
            bystanders: Bystanders::default(),
            borrowers: BTreeMap::new(),
            namespaces: feeds
                .iter()
                .any(|feed| feed.resource == Resource::Namespaces)
                .then(BTreeMap::new),
            recovering: None,
            reading: BTreeSet::new(),
            slots: Slots::new(settings.max_concurrent_rollouts),
            board: Board::default(),
            agenda: Agenda::default(),
            census: Census::default(),
            effects: Vec::new(),
        };
        engine.sources.filtered = settings.resource_label_selector.is_some();
        for feed in feeds {
            engine.demand(feed);
        }
        engine
    }

    /// Takes in one fact. Nothing is decided until [`Self::poll`].
    pub fn handle(&mut self, input: Input, now: Timestamp) {
        let arrival = self.next_arrival();
        match input {
            Input::Feed(feed, event) => self.on_feed(&feed, event, now),
            Input::Hidden(id, version) => {
                self.on_source(&id, Sighting::Hidden { version }, None, now)
            }
            Input::Refused { feed, absent } => self.on_refused(&feed, absent, now),
            Input::Leading(is_leading) => self.on_leading(is_leading, now),
            Input::Recovering(jobs) => self.on_recovering(jobs),
            Input::Recovered(job) => {
                self.recovering.as_mut().map(|jobs| jobs.remove(&job));
                self.agenda.mark(&job);
            }
            Input::Written(id, reply) => {
                self.update(&id, |tracked| tracked.replied(reply, arrival, now))
            }
            Input::Obstructed(id, why) => self.update(&id, |tracked| {
                tracked.notices.push(Notice::Refused {
                    restart: true,
                    why,
                    is_new: true,
                });
            }),
            Input::Read {
                source,
                asked,
                sighting,
            } => {
                self.reading.remove(&source);
                self.on_source(&source, sighting, Some(asked), now);
                self.agenda.wake(&Until::Read(source));
            }
            Input::Pods {
                workload,
                asked,
                pods,
            } => self.update(&workload, |tracked| {
                if matches!(tracked.staleness.pods, PodCheck::Asked(latest) if latest == asked) {
                    tracked.staleness.pods = PodCheck::Known(pods);
                }
            }),
            Input::Evicted { workload, until } => {
                self.update(&workload, |tracked| tracked.evicted_until = Some(until));
            }
        }
    }

    /// Decides all that can be decided at `now`, beginning no more writes than there is room for.
    pub fn poll(&mut self, now: Timestamp, mut room: Room) -> Vec<Effect> {
        self.agenda.wake_due(now);
        loop {
            let dirty = self.agenda.take_dirty();
            if !dirty.is_empty() {
                self.review(dirty, now);
            } else if let Some(id) = self.slots.next_in_line() {
                self.step(&id, Turn::Granted, now);
            } else if let Some((id, queued)) = self.agenda.next_write(room) {
                let used = match self.step(&id, Turn::Write { queued }, now) {
                    Some(Lane::Restart) => &mut room.restarts,
                    Some(Lane::Record) => &mut room.records,
                    None => continue,
                };
                *used = used.saturating_sub(1);
            } else {
                return mem::take(&mut self.effects);
            }
        }
    }

    /// When [`Self::poll`] will have something to do without any input.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.agenda.next_deadline()
    }

    /// How many writes wait for room.
    pub fn backlog(&self) -> usize {
        self.agenda.backlog()
    }

    pub fn census(&self) -> &Census {
        &self.census
    }

    pub fn workloads(&self) -> usize {
        self.tracked.len()
    }

    pub fn rollouts_in_flight(&self) -> usize {
        self.slots.in_use()
    }

    fn next_arrival(&mut self) -> u64 {
        self.arrival += 1;
        self.arrival
    }

    fn demand(&mut self, feed: Feed) {
        if self.sources.feeds.expect(feed.clone()) {
            self.effects.push(Effect::Watch(feed));
        }
    }

    fn update(&mut self, id: &WorkloadId, change: impl FnOnce(&mut Tracked)) {
        if let Some(tracked) = self.tracked.get_mut(id) {
            change(tracked);
            self.agenda.mark(id);
        }
    }

    fn mark_all(&mut self, is_concerned: impl Fn(&Tracked) -> bool) {
        for (id, _) in self
            .tracked
            .iter()
            .filter(|(_, tracked)| is_concerned(tracked))
        {
            self.agenda.mark(id);
        }
    }

    fn on_feed(&mut self, feed: &Feed, event: Event<Object>, now: Timestamp) {
        let began = self.sources.feeds.state(feed).list_began;
        match event {
            Event::Init => self.sources.feeds.list_began(feed, self.arrival),
            Event::InitApply(object) => self.on_object(object, Evidence::Listed { began }, now),
            Event::Apply(object) => self.on_object(object, Evidence::Watched, now),
            Event::InitDone => {
                self.drop_unlisted(feed, now);
                self.end_list(feed, true);
            }
            Event::Delete(Object::Source(id, source)) => {
                self.on_source_deleted(&id, source.version, now)
            }
            Event::Delete(Object::Rotation(status)) => self.rotations.remove_status(&status),
            Event::Delete(Object::Workload(workload)) => {
                self.on_workload_deleted(&workload.id, Some(workload.version))
            }
            Event::Delete(Object::Namespace(name)) => {
                self.deselect_namespaces(|other, _| *other == name)
            }
        }
    }

    fn on_object(&mut self, object: Object, evidence: Evidence, now: Timestamp) {
        match object {
            Object::Source(id, source) => self.on_source_seen(&id, source, evidence, now),
            Object::Rotation(status) => self.on_rotation(status, evidence, now),
            Object::Workload(workload) => self.on_workload(*workload, evidence, now),
            Object::Namespace(name) => self.select_namespace(name),
        }
    }

    /// Objects deleted while no watch was open get no event.
    fn drop_unlisted(&mut self, feed: &Feed, now: Timestamp) {
        let began = self.sources.feeds.state(feed).list_began;
        match &feed.resource {
            Resource::Source(_) => self.drop_unlisted_sources(feed, now),
            Resource::Rotations => self.finish_rotations_list(feed, began, now),
            Resource::Workload(kind) => self.drop_unlisted_workloads(kind, feed, began),
            Resource::Namespaces => self.deselect_namespaces(|_, arrival| arrival < began),
        }
    }

    fn on_refused(&mut self, feed: &Feed, absent: bool, now: Timestamp) {
        if self.sources.feeds.state(feed).refused {
            return;
        }
        if absent && matches!(feed.resource, Resource::Workload(_)) {
            self.sources.feeds.list_began(feed, self.arrival);
            self.drop_unlisted(feed, now);
        }
        self.end_list(feed, false);
    }

    fn end_list(&mut self, feed: &Feed, complete: bool) {
        self.sources.feeds.list_ended(feed, complete);
        let is_paced_globally =
            self.is_paced_globally() && !self.sources.feeds.is_listing_workloads();
        self.mark_all(|tracked| {
            let workload = &tracked.workload;
            is_paced_globally
                || feed.covers(&workload.id.namespace)
                || !workload.policy.extras.is_empty()
        });
    }

    fn is_paced_globally(&self) -> bool {
        self.settings.halt_on_failure || self.settings.max_concurrent_rollouts > 0
    }

    fn on_leading(&mut self, is_leading: bool, now: Timestamp) {
        for tracked in self
            .tracked
            .values_mut()
            .filter(|_| is_leading && !self.is_leading)
        {
            tracked.expire_returned(now);
        }
        self.is_leading = is_leading;
        for job in self.recovering.take().unwrap_or_default() {
            self.agenda.mark(&job);
        }
        self.mark_all(|_| true);
    }

    fn on_recovering(&mut self, jobs: Vec<WorkloadId>) {
        for job in &jobs {
            self.agenda.mark(job);
        }
        self.recovering = Some(jobs.into_iter().collect());
        let job = self.kinds.job.clone();
        self.mark_all(|tracked| tracked.workload.id.kind == job);
    }

    fn is_recovering(&self, id: &WorkloadId) -> bool {
        self.recovering
            .as_ref()
            .is_some_and(|jobs| jobs.contains(id))
    }

    /// Assesses all before it decides any, because one's wait may depend on another's staleness.
    fn review(&mut self, dirty: BTreeSet<WorkloadId>, now: Timestamp) {
        let mut order = Vec::with_capacity(dirty.len());
        for id in dirty {
            let Some(mut tracked) = self.tracked.remove(&id) else {
                self.withdraw(&id);
                continue;
            };
            self.assess(&mut tracked, now);
            self.post_trials(&tracked);
            // A fix goes to the workload that it fixes first, and a canary should prove something.
            let is_unproven = tracked
                .notes
                .last
                .as_ref()
                .is_some_and(|last| last.is_open());
            order.push((!is_unproven, !tracked.would_be_telling(), id.clone()));
            self.tracked.insert(id, tracked);
        }
        order.sort();
        for (_, _, id) in order {
            self.step(&id, Turn::Review, now);
        }
    }

    /// Plans one workload's next step, and takes it if it is its turn to write. Returns the lane of
    /// the write that it began.
    fn step(&mut self, id: &WorkloadId, turn: Turn, now: Timestamp) -> Option<Lane> {
        let mut tracked = self.tracked.remove(id)?;
        let plan = self.plan(&mut tracked, matches!(turn, Turn::Granted), now);
        let mut issued = None;
        match (turn, plan.step) {
            (Turn::Write { queued }, Some(step)) => {
                issued = self.issue(&mut tracked, step, queued, now)
            }
            (_, step) => self.agenda.queue(id, step.map(|step| step.lane()), now),
        }
        self.agenda.wait(id, plan.until);
        self.flush_notices(&mut tracked);
        if tracked.is_gone && !tracked.writes.is_sending() && !tracked.writes.is_recreating() {
            self.untrack(&tracked);
            return issued;
        }
        if !tracked.workload.is_opted_in()
            && !tracked.ledger.is_ours
            && tracked.writes.ready(now).is_ok()
        {
            self.untrack(&tracked);
            self.keep_as_bystander(&tracked.workload, tracked.arrival);
            return issued;
        }

        let since = tracked
            .staleness
            .since()
            .filter(|_| self.is_in_scope(&id.namespace));
        let reason = tracked
            .notes
            .wait
            .as_ref()
            .map_or(Reason::Debounce, |wait| wait.reason);
        self.census.update(id, since.map(|since| (reason, since)));
        let is_rolling = tracked.is_rolling() && self.is_followed(&tracked);
        self.slots.update(
            id,
            is_rolling || self.is_recovering(id),
            since.filter(|_| plan.wants_slot),
        );
        self.post_trials(&tracked);
        if tracked.readiness() == Readiness::Settled {
            self.agenda.wake(&Until::Workload(id.clone()));
        }
        self.tracked.insert(id.clone(), tracked);
        issued
    }

    fn flush_notices(&mut self, tracked: &mut Tracked) {
        let is_ours_to_report = self.is_in_scope(&tracked.workload.id.namespace);
        for notice in mem::take(&mut tracked.notices)
            .into_iter()
            .filter(|_| is_ours_to_report)
        {
            self.effects
                .push(Effect::Notice(tracked.workload.clone(), notice));
        }
    }

    fn post_trials(&mut self, tracked: &Tracked) {
        if self.settings.halt_on_failure {
            let trials = if self.is_followed(tracked) {
                tracked.trials()
            } else {
                Vec::new()
            };
            for source in self.board.update(&tracked.workload.id, trials) {
                self.agenda.wake(&Until::Canary(source));
            }
        }
    }

    /// Frees all that a workload which is no longer tracked held or waited for.
    fn withdraw(&mut self, id: &WorkloadId) {
        self.slots.update(id, self.is_recovering(id), None);
        for source in self.board.update(id, Vec::new()) {
            self.agenda.wake(&Until::Canary(source));
        }
        self.census.update(id, None);
        self.agenda.wait(id, Vec::new());
        self.agenda.queue(id, None, Timestamp::MIN);
    }
}

/// Why a workload is being looked at.
#[derive(Clone, Copy)]
enum Turn {
    Review,
    /// It has been handed a free slot.
    Granted,
    /// There is room for the write that it has been in line for.
    Write {
        queued: Timestamp,
    },
}
