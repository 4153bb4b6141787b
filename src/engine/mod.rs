//! Joins the pure stages into one state machine: [`Input`]s go in, [`Effect`]s come out.
//!
//! It has no client and no clock, so the property tests run the very code that runs in a cluster.
//!
//! - `intake` keeps the `cluster` and each workload's `state` in step with the watches.
//! - `reconcile` decides one workload's next step. `delivery` and `rollout` are its vocabulary, and
//!   `fleet` is what it may know of the other workloads.
//! - `scheduler` and `queue` say which workload is next, and carry the decisions out.
//! - `snapshot` puts the command line's questions to the same code, and `account` answers those of the alerts.

mod account;
mod cluster;
mod counts;
mod delivery;
mod fleet;
mod intake;
mod latest_content;
mod messages;
mod notice;
mod outages;
mod queue;
mod reconcile;
mod rivals;
mod rollout;
mod scheduler;
#[cfg(test)]
mod simulation;
mod snapshot;
mod state;
mod unmanaged;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

pub(crate) use account::{ChangeStage, FailureFacts, PodOwner, PodSearch};
pub use counts::Counts;
pub(crate) use delivery::Delivery;
pub(crate) use messages::HeldWorkload;
pub use messages::{
    Action, Capacity, Effect, Eviction, Input, LivePods, Marker, Object, Observation, PodRequest,
    PodSummary, Reply, SnapshotOrder, SourceEvent, Write,
};
pub use notice::{Notice, RevisionProblem};
pub(crate) use reconcile::gates::reasons;
pub(crate) use rollout::State;
pub(crate) use snapshot::{Report, Snapshot, record_of};

// The names that these were released under.
#[doc(hidden)]
#[deprecated]
pub use {Capacity as Room, Counts as Census};

use self::cluster::Cluster;
use self::fleet::Fleet;
use self::intake::WorkloadLists;
use self::queue::WorkQueue;
use self::state::{PodCheck, WorkloadState};
use crate::accessor::{Kind, Status};
use crate::fingerprint::{Fingerprinter, Name, SourceId, Workload, WorkloadId};
use crate::index::{Resource, Rotations, Users, Watch, WatchEvent};
use crate::pace::{Reason, Until, WaitClass, later};

fn is_held_by_canary(reason: Reason) -> bool {
    matches!(reason.class(), WaitClass::BehindCanary | WaitClass::Halted)
}

#[cfg_attr(test, derive(Clone, Debug))]
pub struct Engine {
    cluster: Cluster,
    fleet: Fleet,
    queue: WorkQueue,
    counts: Counts,
    effects: Vec<Effect>,

    // What only the intake needs.
    lists: WorkloadLists,
    rotations: Rotations,
    users: Users,
    /// For each Deployment, the Rollouts that borrow its template.
    borrowers: BTreeMap<WorkloadId, BTreeSet<WorkloadId>>,
    /// For each such Deployment, the Rollout that was last heard of, and its status.
    borrowed_statuses: BTreeMap<WorkloadId, (WorkloadId, Status)>,
    /// The workloads out of scope that have unreadable annotations, to be reported if that changes.
    unreported: BTreeMap<WorkloadId, Arc<Workload>>,
    /// The annotated workloads that are left to their owners, until we know whether those have opted in.
    left_to_owners: BTreeMap<WorkloadId, Arc<Workload>>,
    /// The sources for which a fresh read is out.
    reading: BTreeSet<SourceId>,
    /// When the Jobs that are being recovered stop holding slots.
    recovery_deadline: Option<Timestamp>,
    /// The snapshots that are being made.
    snapshot_orders: BTreeMap<SourceId, Arc<SnapshotOrder>>,
    /// The UIDs of the controllers whose unpinned pods have had a Warning.
    told_unpinned: BTreeSet<Name>,
}

impl Engine {
    /// Its first effects ask for the watches that it needs.
    pub fn new(context: &Fingerprinter) -> Self {
        let cluster = Cluster::new(context);
        let mut engine = Self {
            fleet: Fleet::new(&cluster),
            cluster,
            queue: WorkQueue::default(),
            counts: Counts::default(),
            effects: Vec::new(),
            lists: WorkloadLists::default(),
            rotations: Rotations::default(),
            users: Users::default(),
            borrowers: BTreeMap::new(),
            borrowed_statuses: BTreeMap::new(),
            unreported: BTreeMap::new(),
            left_to_owners: BTreeMap::new(),
            reading: BTreeSet::new(),
            recovery_deadline: None,
            snapshot_orders: BTreeMap::new(),
            told_unpinned: BTreeSet::new(),
        };
        for watch in Watch::all(&context.settings, &context.kinds) {
            if watch.resource == Resource::Namespaces {
                engine.cluster.namespaces = Some(BTreeMap::new());
            }
            engine.start_watch(watch);
        }
        engine
    }

    /// Takes in one fact. Nothing is decided until [`Self::poll`].
    pub fn handle(&mut self, input: Input, now: Timestamp) {
        let arrival = self.cluster.next_arrival();
        match input {
            Input::Feed(watch, event) => self.on_watch_event(&watch, event, now),
            Input::Hidden(id, version) => {
                self.on_source(&id, WatchEvent::Hidden { version }, None, now)
            }
            Input::Refused {
                feed: watch,
                absent,
            } => self.on_refused(&watch, absent, now),
            Input::Interrupted(watch) => self.cluster.outages.interrupted(&watch, now),
            Input::Resumed(watch) => self.cluster.outages.resumed(&watch, now),
            Input::Retired(watch) => self.on_retired(&watch),
            Input::Traced(trace, traced) => self.on_traced(&trace, traced, now),
            Input::SeparateEtcds => self.cluster.has_one_etcd = false,
            Input::Leading(is_leading) => self.on_leading(is_leading, now),
            Input::Recovering(jobs) => self.on_recovering(jobs, now),
            Input::Recovered(job) => {
                self.cluster
                    .recovering
                    .as_mut()
                    .map(|jobs| jobs.remove(&job));
                self.queue.mark(&job);
            }
            Input::Written(id, reply) => {
                self.update(&id, |state| state.replied(reply, arrival, now))
            }
            Input::Obstructed(id, why) => self.update(&id, |state| {
                state.told.notices.push(Notice::Refused {
                    restart: true,
                    why,
                    is_new: true,
                });
            }),
            Input::BakingPods(id, pods) => self.update(&id, |state| {
                state.delivering.baking_pods = pods.filter(|_| state.delivering.watches_pods);
            }),
            Input::SnapshotObstructed(id, why) => self.on_snapshot_obstructed(&id, why),
            Input::Warn(id, notice) => self.update(&id, |state| state.notify(notice)),
            Input::Read {
                source,
                asked,
                sighting,
            } => {
                self.reading.remove(&source);
                if let WatchEvent::Present(read) = &sighting {
                    self.attribute_unseen_changes(&source, read);
                }
                self.on_source(&source, sighting, Some(asked), now);
                self.queue.wake(&Until::Read(source));
            }
            Input::Pods {
                workload,
                asked,
                pods,
            } => self.update(&workload, |state| {
                if matches!(state.staleness.pods, PodCheck::Asked(latest) if latest == asked) {
                    state.staleness.pods = PodCheck::Known(pods);
                }
            }),
            Input::LivePods(workload, pods) => self.update(&workload, |state| {
                state.delivering.replacement.answer(pods, now);
            }),
            Input::PodsUnread(workload) => {
                self.update(&workload, |state| state.delivering.replacement.fail(now))
            }
            Input::Evicted { workload, until } => self.update(&workload, |state| {
                state.delivering.evicted_until = Some(until);
            }),
        }
    }

    /// When [`Self::poll`] will have something to do without any input.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let lists = self.lists.deadlines().map(|(_, deadline)| deadline);
        let own = [
            self.queue.next_deadline(&self.cluster),
            self.recovery_deadline,
            self.cluster.undescribed.values().min().copied(),
            self.cluster.rivals.next_deadline(),
        ];
        own.into_iter().flatten().chain(lists).min()
    }

    /// How many writes wait for capacity.
    pub fn backlog(&self) -> usize {
        self.queue.backlog()
    }

    pub fn census(&self) -> &Counts {
        &self.counts
    }

    pub fn workloads(&self) -> usize {
        self.counts.workloads()
    }

    pub fn rollouts_in_flight(&self) -> usize {
        self.fleet.slots.in_use()
    }

    /// The kinds whose workloads we cannot see, although the cluster may have some.
    pub(crate) fn unlisted_kinds(&self) -> BTreeSet<Kind> {
        self.lists.unlisted_kinds()
    }

    /// Whether we lead, and some workload waits for a canary or is halted.
    pub(crate) fn holds_workloads(&self) -> bool {
        let mut waiting = self.counts.by_reason();
        self.cluster.is_leading
            && waiting.any(|(reason, count)| is_held_by_canary(reason) && count > 0)
    }

    pub(crate) fn held_workloads(&self) -> Vec<HeldWorkload> {
        let held = |state: &WorkloadState| {
            let wait = state
                .notes
                .wait
                .as_ref()
                .filter(|it| is_held_by_canary(it.reason))?;
            Some(HeldWorkload {
                workload: state.workload.clone(),
                changes: state.staleness.changes.clone(),
                since: wait.since,
            })
        };
        self.fleet
            .workloads
            .values()
            .filter_map(|it| held(it))
            .collect()
    }

    fn start_watch(&mut self, watch: Watch) {
        if self.cluster.watches_mut().expect(watch.clone()) {
            self.effects.push(Effect::Watch(watch));
        }
    }

    fn update(&mut self, id: &WorkloadId, change: impl FnOnce(&mut WorkloadState)) {
        if let Some(state) = self.fleet.workloads.get_mut(id) {
            change(state);
            self.queue.mark(id);
        }
    }

    fn mark_all(&mut self, is_concerned: impl Fn(&WorkloadState) -> bool) {
        for (id, _) in self
            .fleet
            .workloads
            .iter()
            .filter(|(_, state)| is_concerned(state))
        {
            self.queue.mark(id);
        }
    }

    fn on_leading(&mut self, is_leading: bool, now: Timestamp) {
        if is_leading && !self.cluster.is_leading {
            for state in self.fleet.workloads.values_mut() {
                state.expire_returned(now);
            }
            self.catch_up_with_last_leader(now);
        }
        self.cluster.is_leading = is_leading;
        for job in self.cluster.recovering.take().unwrap_or_default() {
            self.queue.mark(&job);
        }
        self.mark_all(|_| true);
        self.review_revisions(None);
    }

    fn on_recovering(&mut self, jobs: Vec<WorkloadId>, now: Timestamp) {
        self.recovery_deadline =
            (!jobs.is_empty()).then(|| later(now, self.cluster.settings.rollout_timeout));
        for job in &jobs {
            self.queue.mark(job);
        }
        self.cluster.recovering = Some(jobs.into_iter().collect());
        let job = self.cluster.kinds.job.clone();
        self.mark_all(|state| state.workload.id.kind == job);
    }
}
