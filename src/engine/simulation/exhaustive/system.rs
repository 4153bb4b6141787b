//! The engine joined to the world, and every move that the two can make next.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::bound::{Bound, Incident, Means, SOURCES, WORKLOADS};
use super::identity::{ONLY_FOR_OPERATORS, SPENT_AT_REST, StateKey, digest};
use super::oracle::{Grounds, Judgement, Oracle};
use super::replica::{ModelReplica, STREAMS, streams_of};
use super::story::Narrator;
use super::world::{EditSet, Scenery, SourceValue, Stream, World};
use crate::engine::simulation::kinds::RolloutStage;
use crate::engine::{Action, Effect, Input, LivePods, Object, PodSummary, Reply, Write};
use crate::fingerprint::{Fingerprinter, Key, Pod, SourceId, WorkloadId};
use crate::index::{Watch, WatchEvent};
use crate::pace::later;

/// A timer up to this long, such as a debounce or a backoff, may end at any point. A longer one is
/// a timeout, and ends only once nothing else can happen.
const SHORT_TIMER: Duration = Duration::from_secs(30);
/// Retries against a watch that lags would go on for ever.
const TIMERS_PER_LAG: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conduit {
    Replies,
    Watch(Stream),
    Requests,
}

/// In the order in which they go when none lags.
const CONDUITS: [Conduit; 6] = [
    Conduit::Replies,
    Conduit::Watch(Stream::Sources),
    Conduit::Watch(Stream::Workloads),
    Conduit::Watch(Stream::Dependents),
    Conduit::Watch(Stream::Snapshots),
    Conduit::Requests,
];

#[derive(Clone, Copy, Debug)]
pub enum Move {
    /// The next thing in a conduit arrives.
    Arrive(Conduit),
    /// From now on things in this conduit arrive one by one at any time, until it is empty.
    Lag(Conduit),
    LoseRequest,
    LoseReply,
    /// By its place in the bound.
    Happen(usize),
    /// The rollout of this workload ends.
    Conclude(usize),
    /// Time passes until the engine's next deadline.
    Wait,
}

#[derive(Clone, Debug)]
enum Request {
    Write(Write, Option<Grounds>),
    Other(Effect),
    Lists(Vec<Watch>),
    /// Creates a Job from its saved copy, which may be an earlier leader's.
    CreateJob {
        id: WorkloadId,
        recovers: bool,
    },
}

#[derive(Clone)]
pub struct System {
    world: World,
    leader: Rc<ModelReplica>,
    /// It hears each watch event when the leader does.
    standby: Option<Rc<ModelReplica>>,
    requests: VecDeque<Request>,
    replies: VecDeque<(Input, Option<(usize, SourceValue)>)>,
    /// For each workload, up to when the pods are old that the leader has ordered evicted.
    evictions: [Option<i64>; 3],
    /// By their place in [`CONDUITS`].
    lagging: [bool; 6],
    timers_left: u8,
    mishaps_left: u8,
    has_changed_leader: bool,
    /// One bit for each incident.
    happened: EditSet,
    oracle: Oracle,
}

fn position(name: &str) -> usize {
    WORKLOADS.iter().position(|it| *it == name).unwrap()
}

fn source_position(id: &SourceId) -> usize {
    SOURCES.iter().position(|it| **it == *id.name).unwrap()
}

impl System {
    /// Every workload is current, has its record, and has had its pods for an hour.
    pub fn new(bound: &Bound) -> Self {
        let key = Key::new(&[7; Key::LENGTH]);
        let world = World::new(Scenery {
            fingerprinter: Fingerprinter::new(key, Arc::new(bound.settings())),
            means: bound.means,
        });
        let mut system = Self {
            leader: Rc::new(ModelReplica::start(&world, true)),
            standby: None,
            world,
            requests: VecDeque::new(),
            replies: VecDeque::new(),
            evictions: [None; 3],
            lagging: [false; 6],
            timers_left: 0,
            mishaps_left: 0,
            has_changed_leader: false,
            happened: 0,
            oracle: Oracle::default(),
        };
        let silent = &mut Narrator::default();
        system.lead(silent);
        while let Some(conduit) = system.prompt_conduit() {
            system.make(Move::Arrive(conduit), bound, silent).unwrap();
        }
        system.world.now = later(system.world.now, Duration::from_hours(1));
        if bound.incidents.contains(&Incident::Takeover) {
            system.standby = Some(Rc::new(ModelReplica::start(&system.world, false)));
        }
        for (workload, it) in system.world.workloads.iter_mut().enumerate() {
            it.may_be_undone =
                bound.means.has_revisions() && bound.incidents.contains(&Incident::Undo(workload));
        }
        system.mishaps_left = bound.mishaps;
        system
    }

    pub fn identity(&self, bound: &Bound) -> StateKey {
        // No `..`, so that a new field cannot be forgotten.
        let Self {
            world,
            leader,
            standby,
            requests,
            replies,
            evictions,
            lagging,
            timers_left,
            mishaps_left,
            has_changed_leader,
            happened,
            oracle,
        } = self;
        let under_way = (requests, replies, evictions, lagging);
        let counters = (timers_left, mishaps_left, has_changed_leader);
        let mut omitted = Vec::new();
        omitted.extend(SPENT_AT_REST.iter().filter(|_| !self.lags()));
        omitted.extend((bound.means != Means::Request).then_some(ONLY_FOR_OPERATORS));
        let omitted = (!bound.is_exact).then_some(&*omitted);
        StateKey {
            cluster: digest(&(world, oracle), None),
            leader: digest(&(leader, under_way, counters), omitted),
            standby: standby.as_ref().map(|it| digest(it, omitted)),
            happened: *happened,
        }
    }

    fn is_empty(&self, conduit: Conduit) -> bool {
        match conduit {
            Conduit::Requests => self.requests.is_empty(),
            Conduit::Replies => self.replies.is_empty(),
            Conduit::Watch(stream) => self.world.news[stream as usize].is_empty(),
        }
    }

    fn busy_conduits(&self, lags: bool) -> impl Iterator<Item = Conduit> {
        let conduits = CONDUITS.into_iter().zip(self.lagging);
        conduits.filter_map(move |it| (it.1 == lags && !self.is_empty(it.0)).then_some(it.0))
    }

    /// The conduit that goes before anything else can happen, unless it begins to lag.
    pub fn prompt_conduit(&self) -> Option<Conduit> {
        self.busy_conduits(false).next()
    }

    pub fn moves(&self, bound: &Bound) -> Vec<Move> {
        let mut moves = Vec::new();
        if self.has_unclaimable_run() {
            return moves;
        }
        let may_go_wrong = self.mishaps_left > 0;
        let arrivals = |conduit, moves: &mut Vec<Move>| {
            moves.push(Move::Arrive(conduit));
            if let Some(Request::Write(write, _)) = self.requests.front()
                && may_go_wrong
                && conduit == Conduit::Requests
            {
                moves.push(Move::LoseRequest);
                // A recreation finds out by itself what became of each of its requests.
                let has_one_reply = !matches!(write.action, Action::Recreate { .. });
                moves.extend(has_one_reply.then_some(Move::LoseReply));
            }
        };
        if let Some(conduit) = self.prompt_conduit() {
            arrivals(conduit, &mut moves);
            moves.extend(may_go_wrong.then_some(Move::Lag(conduit)));
            return moves;
        }
        for conduit in self.busy_conduits(true) {
            arrivals(conduit, &mut moves);
        }
        let can_conclude = |it: &usize| self.world.workloads[*it].can_conclude();
        moves.extend(
            (0..WORKLOADS.len())
                .filter(can_conclude)
                .map(Move::Conclude),
        );
        let may_wait = match self.has_short_timer() {
            true => !self.lags() || self.timers_left > 0,
            false => moves.is_empty() && self.leader.engine.next_deadline().is_some(),
        };
        moves.extend(may_wait.then_some(Move::Wait));
        let can_happen = |number: &usize| {
            self.happened & 1 << number == 0
                && self.happened.count_ones() < bound.most_incidents
                && match bound.incidents[*number] {
                    Incident::Edit(source, value) => self.world.values[source].value != value,
                    Incident::Deploy(_) => bound.means.has_revisions(),
                    Incident::Undo(workload) => self.world.workloads[workload].can_be_undone(),
                    Incident::Release(workload) => self.world.workloads[workload].saved.is_none(),
                    Incident::Touch(_) | Incident::Crash | Incident::Takeover => true,
                }
        };
        moves.extend(
            (0..bound.incidents.len())
                .filter(can_happen)
                .map(Move::Happen),
        );
        moves
    }

    /// A limit that `docs/jobs.md` states: the next leader claims a CronJob's unrecorded run only
    /// while the sources hold what it was for. The search does not go on from there.
    fn has_unclaimable_run(&self) -> bool {
        let is_outdated =
            |it: usize| self.world.workloads[it].has_unrecorded_run() && self.oracle.owes(it);
        self.has_changed_leader && (0..WORKLOADS.len()).any(is_outdated)
    }

    fn lags(&self) -> bool {
        self.lagging.contains(&true)
    }

    fn has_short_timer(&self) -> bool {
        let deadline = self.leader.engine.next_deadline();
        deadline.is_some_and(|it| it <= later(self.world.now, SHORT_TIMER))
    }

    /// Makes one move, and judges it and the state that it leads to.
    pub fn make(&mut self, next: Move, bound: &Bound, story: &mut Narrator) -> Judgement {
        if matches!(next, Move::Lag(_) | Move::LoseRequest | Move::LoseReply) {
            self.mishaps_left -= 1;
        }
        match next {
            Move::Arrive(Conduit::Requests) | Move::LoseRequest | Move::LoseReply => {
                self.serve(next, bound, story)?
            }
            Move::Arrive(Conduit::Replies) => {
                let (input, source) = self.replies.pop_front().unwrap();
                story.reply(&input);
                let leader = Rc::make_mut(&mut self.leader);
                leader.hear(source);
                leader.engine.handle(input, self.world.now);
                self.decide(story);
            }
            Move::Arrive(Conduit::Watch(stream)) => self.deliver(stream, story),
            Move::Lag(conduit) => {
                story.lag(conduit);
                let place = CONDUITS.iter().position(|it| *it == conduit).unwrap();
                (self.lagging[place], self.timers_left) = (true, TIMERS_PER_LAG);
            }
            Move::Happen(number) => self.happen(number, bound, story),
            Move::Conclude(workload) => {
                self.world.conclude(workload);
                self.oracle.concluded(workload, &self.world);
                story.conclusion(workload, &self.world);
            }
            Move::Wait => {
                // Time always moves on, so no history comes back to an earlier state.
                let soonest = later(self.world.now, Duration::from_millis(1));
                let then = self.leader.engine.next_deadline().unwrap().max(soonest);
                story.wait(then.duration_since(self.world.now));
                (self.world.now, self.timers_left) = (then, self.timers_left.saturating_sub(1));
                self.decide(story);
            }
        }
        self.run_evictor();
        for (place, conduit) in CONDUITS.into_iter().enumerate() {
            self.lagging[place] &= !self.is_empty(conduit);
        }
        if !self.lags() {
            self.timers_left = 0;
        }
        if CONDUITS.iter().all(|it| self.is_empty(*it)) && !self.has_short_timer() {
            self.oracle.caught_up(&self.world)?;
            if (self.moves(bound).iter()).all(|it| matches!(it, Move::Happen(_))) {
                self.oracle.at_rest(&self.world, bound)?;
            }
        }
        Ok(())
    }

    fn happen(&mut self, number: usize, bound: &Bound, story: &mut Narrator) {
        let (incident, bit) = (bound.incidents[number], 1 << number);
        story.incident(incident);
        self.happened |= bit;
        match incident {
            Incident::Edit(source, value) => {
                self.world.edit(source, value, bit);
                self.oracle.edited(source, bit);
            }
            Incident::Touch(source) => self.world.touch(source),
            Incident::Deploy(workload) => {
                self.world.deploy(workload);
                self.oracle.deployed(workload, &self.leader.heard);
            }
            Incident::Undo(workload) => {
                let left = self.world.workloads[workload].content();
                if self.world.workloads[workload].awaits_snapshots() {
                    self.oracle.undone_before_snapshots(workload);
                }
                let were_running = self.world.undo(workload);
                self.oracle
                    .undone(workload, &left, were_running, &self.world);
            }
            Incident::Release(workload) => {
                self.world.release(workload);
                self.oracle.released(workload);
            }
            Incident::Crash => {
                // The standby has watches of its own, which miss nothing.
                for stream in STREAMS {
                    while !self.is_empty(Conduit::Watch(stream)) {
                        self.deliver(stream, &mut Narrator::default());
                    }
                }
                self.leader = Rc::new(ModelReplica::start(&self.world, true));
                self.oracle.leader_replaced(false, &self.world);
                self.lead(story);
            }
            Incident::Takeover => {
                self.leader = self.standby.take().unwrap();
                self.oracle.leader_replaced(true, &self.world);
                self.lead(story);
            }
        }
    }

    /// Begins a term. What the last leader had not yet got through to the server never arrives.
    fn lead(&mut self, story: &mut Narrator) {
        let saved = self
            .world
            .workloads
            .iter()
            .filter_map(|it| it.saved.as_ref());
        let saved = Vec::from_iter(saved.map(|it| id_of(&it.decoded)));
        let recovery = |id| Request::CreateJob { id, recovers: true };
        self.requests = saved.iter().cloned().map(recovery).collect();
        self.replies.clear();
        self.has_changed_leader = self.happened != 0;
        self.evictions = [None; 3];
        self.oracle.events_missed();
        let engine = &mut Rc::make_mut(&mut self.leader).engine;
        engine.handle(Input::Leading(true), self.world.now);
        engine.handle(Input::Recovering(saved), self.world.now);
        self.decide(story);
    }

    fn deliver(&mut self, stream: Stream, story: &mut Narrator) {
        let news = self.world.news[stream as usize].pop_front().unwrap();
        story.news(&news);
        for replica in self.standby.iter_mut().chain([&mut self.leader]) {
            Rc::make_mut(replica).see(stream, &news, &self.world);
        }
        self.decide(story);
    }

    fn decide(&mut self, story: &mut Narrator) {
        if let Some(standby) = &mut self.standby {
            Rc::make_mut(standby).poll(self.world.now);
        }
        let mut lists = Vec::new();
        for effect in Rc::make_mut(&mut self.leader).poll(self.world.now) {
            story.effect(&effect);
            match effect {
                Effect::Notice(..)
                | Effect::Watch(_)
                | Effect::Observed(_)
                | Effect::Snapshot(_, None) => {}
                Effect::Evict(id, order) => {
                    self.evictions[position(&id.name)] = order.map(|it| it.until)
                }
                Effect::Write(write) => {
                    let (workload, heard) = (position(&write.workload.id.name), &self.leader.heard);
                    let grounds = (write.action.restarts())
                        .then(|| self.oracle.grounds(workload, heard, &self.world));
                    self.requests.push_back(Request::Write(write, grounds));
                }
                Effect::Relist(watch) => lists.push(watch),
                other => self.requests.push_back(Request::Other(other)),
            }
        }
        self.requests
            .extend((!lists.is_empty()).then_some(Request::Lists(lists)));
    }

    fn run_evictor(&mut self) {
        for (workload, order) in self.evictions.iter_mut().enumerate() {
            let Some(until) = *order else { continue };
            self.world.evict(workload, until);
            let it = &self.world.workloads[workload];
            if it.stage == RolloutStage::Done {
                let workload = id_of(&it.object.decoded);
                self.replies
                    .push_back((Input::Evicted { workload, until }, None));
                *order = None;
            }
        }
    }

    /// Lets the oldest request reach the server, or be lost.
    fn serve(&mut self, fate: Move, bound: &Bound, story: &mut Narrator) -> Judgement {
        match self.requests.pop_front().unwrap() {
            Request::Write(write, grounds) => {
                self.serve_write(&write, grounds, fate, bound, story)?
            }
            Request::Other(effect) => self.answer(effect, story),
            // Only the former standby asks for these, so no other replica misses the events.
            Request::Lists(watches) => {
                story.lists();
                for watch in watches {
                    for stream in Vec::from_iter(streams_of(&watch, &self.world)) {
                        self.world.news[stream as usize].clear();
                    }
                    Rc::make_mut(&mut self.leader).list(watch, &self.world);
                }
                self.oracle.events_missed();
                self.decide(story);
            }
            Request::CreateJob { id, recovers } => {
                let version = self.world.create_from_copy(position(&id.name));
                story.creation(&id.name, &self.world);
                let input = match recovers {
                    true => Input::Recovered(id),
                    false => Input::Written(id, Reply::Applied(version)),
                };
                self.replies.push_back((input, None));
            }
        }
        Ok(())
    }

    fn serve_write(
        &mut self,
        write: &Write,
        grounds: Option<Grounds>,
        fate: Move,
        bound: &Bound,
        story: &mut Narrator,
    ) -> Judgement {
        let (id, workload) = (write.workload.id.clone(), position(&write.workload.id.name));
        let before = self.world.workloads[workload].clone();
        let landed = match fate {
            Move::LoseRequest => None,
            _ => self.world.apply(workload, write),
        };
        story.write(write, fate, landed, &self.world);
        if let Some(grounds) = grounds.filter(|_| landed.is_some()) {
            self.oracle
                .restarted(workload, grounds, &before, &self.world, bound)?;
        }
        let reply = match (fate, landed, &write.action) {
            (_, Some(_), Action::Recreate { .. }) => {
                self.requests.push_back(Request::CreateJob {
                    id,
                    recovers: false,
                });
                return Ok(());
            }
            (Move::Arrive(_), ..) => landed.map_or(Reply::Conflict, Reply::Applied),
            _ => Reply::Unknown("lost".into()),
        };
        if landed.is_some() && matches!(write.action, Action::Undo { .. }) {
            self.oracle.taken_back(workload, &before, &self.world)?;
        }
        self.replies.push_back((Input::Written(id, reply), None));
        Ok(())
    }

    fn answer(&mut self, effect: Effect, story: &mut Narrator) {
        let mut heard = None;
        let pods = |id: &WorkloadId| self.world.workloads[position(&id.name)].pods();
        let input = match effect {
            Effect::Snapshot(id, Some(order)) => {
                let (revision, source) = (&order.revision, source_position(&order.source.id));
                let owner = position(&revision.owner.as_ref().unwrap().name);
                story.creation(&id.name, &self.world);
                if self.world.make_snapshot(owner, &revision.id.name, source) {
                    self.oracle
                        .left_snapshot_made(owner, self.world.values[source]);
                }
                return;
            }
            Effect::Read { source, asked } => {
                let news = &self.world.sources[source_position(&source)];
                let Object::Source(_, found) = news.object.decoded.clone() else {
                    panic!("{source} is no source");
                };
                heard = news.source;
                let sighting = WatchEvent::Present(found);
                Input::Read {
                    source,
                    asked,
                    sighting,
                }
            }
            Effect::ListPods {
                workload, asked, ..
            } => {
                let newest = pods(&workload).map(|it| it.created).max().unwrap();
                let last_start = Timestamp::from_second(newest).ok();
                let pods = Ok(PodSummary { last_start, newest });
                Input::Pods {
                    workload,
                    asked,
                    pods,
                }
            }
            Effect::CheckPods(workload, _) => {
                let pods = LivePods::of(pods(&workload).map(|it| Pod {
                    created: it.created,
                    ready: true,
                    ..Pod::default()
                }));
                Input::LivePods(workload, pods)
            }
            other => panic!("the model cannot answer {other:?}"),
        };
        self.replies.push_back((input, heard));
    }
}

fn id_of(workload: &Object) -> WorkloadId {
    match workload {
        Object::Workload(workload) => workload.id.clone(),
        other => panic!("{other:?} is no workload"),
    }
}
