//! Joins the pure stages into one state machine: [`Input`]s go in, [`Effect`]s come out.
//!
//! It has no client and no clock, so the property tests run the very code that runs in a cluster.
//!
//! - `feeds`, `sources` and `workloads` take in what the watches show.
//! - `tracked` is what is known of one workload.
//! - `agenda` and `turns` say which one is looked at next.
//! - `plan` decides its next step, asking `completeness` and `weigh`; `issue` makes that a write.

mod agenda;
mod bystanders;
mod census;
mod completeness;
mod feeds;
mod issue;
mod messages;
mod notice;
mod plan;
mod runs;
mod scope;
#[cfg(test)]
mod simulation;
mod sources;
mod tracked;
mod turns;
mod weigh;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

pub use census::Counts;
pub use messages::{
    Action, Capacity, Effect, Eviction, Input, Marker, Object, Observation, PodSummary, Reply,
    SourceEvent, Write,
};
pub use notice::Notice;

// The names that these were released under.
#[doc(hidden)]
#[deprecated]
pub use {Capacity as Room, Counts as Census};

use self::agenda::Agenda;
use self::bystanders::Bystanders;
use self::tracked::{PodCheck, Tracked};
use crate::accessor::Kinds;
use crate::decide::Triggers;
use crate::fingerprint::{Digest, Fingerprinter, Name, SourceId, WorkloadId};
use crate::index::{Resource, Rotations, Sources, Users, Watch, WatchEvent};
use crate::pace::canary::Canaries;
use crate::pace::{Slots, Until, later};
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
    /// When those recoveries stop holding slots.
    recovery_deadline: Option<Timestamp>,
    reading: BTreeSet<SourceId>,

    slots: Slots,
    board: Canaries,
    agenda: Agenda,
    census: Counts,
    effects: Vec<Effect>,
}

impl Engine {
    /// Its first effects ask for the feeds that it needs.
    pub fn new(context: &Fingerprinter) -> Self {
        let settings = &context.settings;
        let feeds = Watch::all(settings, &context.kinds);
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
            recovery_deadline: None,
            reading: BTreeSet::new(),
            slots: Slots::new(settings.max_concurrent_rollouts),
            board: Canaries::default(),
            agenda: Agenda::default(),
            census: Counts::default(),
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
                self.on_source(&id, WatchEvent::Hidden { version }, None, now)
            }
            Input::Refused { feed, absent } => self.on_refused(&feed, absent, now),
            Input::Leading(is_leading) => self.on_leading(is_leading, now),
            Input::Recovering(jobs) => self.on_recovering(jobs, now),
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

    /// When [`Self::poll`] will have something to do without any input.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.agenda
            .next_deadline()
            .into_iter()
            .chain(self.recovery_deadline)
            .min()
    }

    /// How many writes wait for room.
    pub fn backlog(&self) -> usize {
        self.agenda.backlog()
    }

    pub fn census(&self) -> &Counts {
        &self.census
    }

    pub fn workloads(&self) -> usize {
        self.census.workloads()
    }

    pub fn rollouts_in_flight(&self) -> usize {
        self.slots.in_use()
    }

    fn next_arrival(&mut self) -> u64 {
        self.arrival += 1;
        self.arrival
    }

    fn demand(&mut self, feed: Watch) {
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

    fn on_recovering(&mut self, jobs: Vec<WorkloadId>, now: Timestamp) {
        self.recovery_deadline =
            (!jobs.is_empty()).then(|| later(now, self.settings.rollout_timeout));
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
}
