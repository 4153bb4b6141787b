//! The event loop: gives the engine its inputs and the time, and starts a task for each effect.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::admission::MutatingAdmission;
use super::exposure::ExposureGauge;
use super::key::KeyBytes;
use super::leader::Leadership;
use super::lookups::Lookups;
use super::reporter::Reporter;
use super::rewind::Rewind;
use super::traffic::Traffic;
use super::watches::Runners;
use super::{Services, publish};
use crate::accessor::Kind;
use crate::act::Actor;
use crate::clock;
use crate::engine::{Action, Capacity, Effect, Engine, Input, Reply, Write};
use crate::fingerprint::{Fingerprinter, SourceId, WorkloadId};
use crate::pace::Backoff;
use crate::task;

/// A full queue slows the watches down, which bounds memory during a list.
const INPUT_QUEUE: usize = 64;
/// Deadlines are wall-clock times, and the wall clock can be set while we sleep.
const LONGEST_SLEEP: Duration = Duration::from_mins(10);
/// Each holds a source's values in memory meanwhile.
const SNAPSHOTS_AT_ONCE: usize = 8;

/// Work that goes on until the engine ends it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Errand {
    Evict(WorkloadId),
    AnnotatePods(WorkloadId),
    WatchPods(WorkloadId),
    Snapshot(SourceId),
}

struct Written {
    ticket: u64,
    write: Write,
    reply: Reply,
    took: Duration,
}

pub struct EventLoop<'a> {
    shared: &'a Services,
    reporter: &'a mut Reporter,
    fingerprinter: Arc<Fingerprinter>,
    engine: Engine,
    runners: Runners,
    lookups: Lookups,
    /// Watched from the first write that depends on it.
    admission: Option<MutatingAdmission>,
    sender: mpsc::Sender<Input>,
    inputs: mpsc::Receiver<Input>,
    leadership: Leadership,
    /// Present while we lead.
    actor: Option<Arc<Actor>>,
    is_draining: bool,
    /// As it was last logged.
    clock_correction: SignedDuration,
    traffic: Traffic,
    writes: JoinSet<Written>,
    /// Everything that may simply be dropped at the end.
    background: JoinSet<()>,
    /// Dropped when the term ends.
    term_tasks: JoinSet<()>,
    errands: BTreeMap<Errand, AbortHandle>,
    snapshot_permits: Arc<Semaphore>,
    exposure: ExposureGauge,
}

impl<'a> EventLoop<'a> {
    pub(super) fn new(
        shared: &'a Services,
        key: &KeyBytes,
        leadership: Leadership,
        reporter: &'a mut Reporter,
    ) -> Self {
        let fingerprinter = Arc::new(Fingerprinter::new(key.key(), shared.settings.clone()));
        let (sender, inputs) = mpsc::channel(INPUT_QUEUE);
        Self {
            shared,
            reporter,
            engine: Engine::new(&fingerprinter),
            runners: Runners::new(shared, &fingerprinter, &sender),
            lookups: Lookups::new(shared, &fingerprinter),
            admission: None,
            fingerprinter,
            sender,
            inputs,
            leadership,
            actor: None,
            is_draining: false,
            clock_correction: SignedDuration::ZERO,
            traffic: Traffic::default(),
            writes: JoinSet::new(),
            background: JoinSet::new(),
            term_tasks: JoinSet::new(),
            errands: BTreeMap::new(),
            snapshot_permits: Arc::new(Semaphore::new(SNAPSHOTS_AT_ONCE)),
            exposure: ExposureGauge::default(),
        }
    }

    /// Never returns. Cancelling it loses nothing.
    pub async fn run(&mut self) {
        loop {
            self.turn().await;
        }
    }

    /// Begins no more writes, and waits for those in flight.
    pub async fn drain(&mut self, limit: Duration) {
        self.is_draining = true;
        let finish = async {
            while !self.writes.is_empty() {
                self.turn().await;
            }
        };
        if tokio::time::timeout(limit, finish).await.is_err() {
            tracing::info!(writes = self.writes.len(), "writes are still in flight");
        }
        self.decide();
    }

    /// Makes writes give up at their next wait. What they had begun is left for the next leader.
    pub fn interrupt_waits(&self) {
        if let Some(actor) = &self.actor {
            actor.stopping.cancel();
        }
    }

    async fn turn(&mut self) {
        self.decide();
        let sleep = self.next_wake();
        tokio::select! {
            Some(input) = self.inputs.recv() => self.take(input),
            Some(written) = self.writes.join_next() => self.write_ended(written),
            Some(ended) = self.background.join_next() => rethrow(ended).unwrap_or_default(),
            Some(ended) = self.term_tasks.join_next() => rethrow(ended).unwrap_or_default(),
            () = self.leadership.changed() => {}
            () = tokio::time::sleep(sleep.unwrap_or_default()), if sleep.is_some() => {}
        }
        // Deciding on all that has arrived saves work, and restarts.
        while let Ok(input) = self.inputs.try_recv() {
            self.take(input);
        }
        while let Some(written) = self.writes.try_join_next() {
            self.write_ended(written);
        }
    }

    /// Nothing from after a restore of etcd may reach an engine that remembers the time before.
    fn take(&mut self, input: Input) {
        if let Some(watch) = self.engine.rewound_watch(&input) {
            self.runners.rewind().notice(watch);
        }
        if self.runners.rewind().is_noticed() {
            self.is_draining = true;
        } else {
            self.engine.handle(input, clock::now());
        }
    }

    pub(super) fn rewind(&self) -> Rewind {
        self.runners.rewind().clone()
    }

    fn decide(&mut self) {
        clock::report(&mut self.clock_correction);
        self.follow_leadership();
        let capacity = if self.is_draining {
            Capacity {
                restarts: 0,
                records: 0,
            }
        } else {
            self.traffic.capacity(Instant::now())
        };
        for effect in self.engine.poll(clock::now(), capacity) {
            self.carry_out(effect);
        }
        self.reporter.review(&self.engine, self.is_draining);
        self.exposure
            .update(&self.engine, self.shared, &mut self.background);
        self.reporter
            .gauges(&self.engine, self.traffic.has_restarts(Instant::now()));
    }

    fn next_wake(&self) -> Option<Duration> {
        let until = |deadline: Timestamp| {
            clock::now()
                .duration_until(deadline)
                .try_into()
                .unwrap_or_default()
        };
        let deadline = self
            .engine
            .next_deadline()
            .map(until)
            .map(|left: Duration| left.min(LONGEST_SLEEP));
        let now = Instant::now();
        let capacity = self.traffic.next_change(now).map(|change| change - now);
        let reports = [self.exposure.due(), self.reporter.review_due()];
        let reports = reports.into_iter().flatten().map(|due| due - now);
        deadline.into_iter().chain(capacity).chain(reports).min()
    }

    fn follow_leadership(&mut self) {
        let term = self.leadership.term();
        if term == self.actor.as_ref().map(|actor| actor.term) {
            return;
        }
        self.interrupt_waits();
        self.term_tasks.abort_all();
        self.actor = None;
        self.engine.handle(Input::Leading(false), clock::now());
        self.reporter.set_leading(term.is_some());
        let Some(term) = term else {
            return;
        };
        // Lets the engine withdraw the orders of the last term, so that it gives them again.
        self.decide_as_standby();

        let Services {
            api,
            settings,
            namespace,
            ..
        } = self.shared.clone();
        let (leadership, inputs) = (self.leadership.clone(), self.sender.clone());
        let actor = Actor {
            api,
            settings,
            namespace,
            leadership,
            term,
            stopping: CancellationToken::new(),
            inputs,
        };
        self.engine.handle(Input::Leading(true), clock::now());
        let (kinds, is_dry_run) = (&self.fingerprinter.kinds, self.shared.settings.dry_run);
        if is_dry_run || !kinds.is_enabled(&kinds.job) {
            self.engine
                .handle(Input::Recovering(Vec::new()), clock::now());
        } else {
            self.term_tasks
                .spawn(recover_jobs(actor.clone(), kinds.job.clone()));
        }
        if !is_dry_run {
            self.term_tasks
                .spawn(publish::settings(self.shared.clone()));
        }
        self.actor = Some(Arc::new(actor));
    }

    fn decide_as_standby(&mut self) {
        for effect in self.engine.poll(
            clock::now(),
            Capacity {
                restarts: 0,
                records: 0,
            },
        ) {
            self.carry_out(effect);
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        let lookups = || self.lookups.clone();
        match effect {
            Effect::Write(write) => self.begin_write(write),
            Effect::Read { source, asked } => {
                let lookups = lookups();
                self.answer(async move {
                    Input::Read {
                        sighting: lookups.source(&source).await,
                        source,
                        asked,
                    }
                });
            }
            Effect::ListPods {
                workload,
                selector,
                asked,
            } => {
                let lookups = lookups();
                self.answer(async move {
                    Input::Pods {
                        pods: lookups
                            .pods(&workload, &selector)
                            .instrument(workload.span())
                            .await,
                        workload,
                        asked,
                    }
                });
            }
            Effect::CheckPods(workload, selector) => {
                let (lookups, span) = (lookups(), workload.span());
                let find = async move { lookups.live_pods(workload, &selector).await };
                self.answer(find.instrument(span));
            }
            Effect::Evict(id, order) => {
                let errand = Errand::Evict(id.clone());
                self.direct(errand, order, async move |actor, order| {
                    actor.evict(&id, &order).instrument(id.span()).await
                });
            }
            Effect::Trace(trace) => {
                let (span, inputs) = (trace.workload.span(), self.sender.clone());
                let answer = lookups()
                    .trace(Arc::downgrade(&trace), inputs)
                    .instrument(span);
                self.background.spawn(task::small(answer));
            }
            Effect::AnnotatePods(id, order) => {
                let errand = Errand::AnnotatePods(id.clone());
                self.direct(errand, order, async move |actor, order| {
                    actor.annotate_pods(&id, order).instrument(id.span()).await
                });
            }
            Effect::WatchPods(id, selector) => {
                let errand = Errand::WatchPods(id.clone());
                self.direct(errand, selector, async move |actor, selector| {
                    actor.watch_pods(&id, &selector).instrument(id.span()).await
                });
            }
            Effect::Snapshot(id, order) => {
                let (errand, permits) =
                    (Errand::Snapshot(id.clone()), self.snapshot_permits.clone());
                self.direct(errand, order, async move |actor, order| {
                    actor.keep_snapshot(&id, &order, &permits).await
                });
            }
            Effect::RevisionWarning(revision, problem) => {
                self.reporter.revision_warning(&revision, &problem)
            }
            Effect::Watch(watch) => _ = self.background.spawn(self.runners.add(watch).run()),
            Effect::Relist(watch) => self.runners.relist(&watch),
            Effect::Notice(workload, notice) => workload.id.span().in_scope(|| {
                let kinds = &self.fingerprinter.kinds;
                self.reporter
                    .notice(&self.engine, kinds, &workload, &notice);
            }),
            Effect::Observed(observation) => self.reporter.observed(&observation),
        }
    }

    fn answer(&mut self, input: impl Future<Output = Input> + Send + 'static) {
        let sender = self.sender.clone();
        // The receiver outlives every task in this set.
        self.background.spawn(task::small(
            async move { drop(sender.send(input.await).await) },
        ));
    }

    fn begin_write(&mut self, write: Write) {
        let (actor, began) = (self.actor.clone(), Instant::now());
        let span = write.workload.id.span();
        let may_idle = matches!(write.action, Action::Recreate { .. });
        let ticket = self.traffic.begin(write.action.restarts(), may_idle, began);
        self.reporter
            .write_began(write.queued.duration_until(clock::now()).unsigned_abs());
        let admission = matches!(write.action, Action::Record).then(|| self.admission());
        self.writes.spawn(task::small(async move {
            let reply = match actor {
                Some(actor) => {
                    let write = guarded_write(&actor, &write, admission);
                    write.instrument(span).await
                }
                None => Reply::Conflict,
            };
            Written {
                ticket,
                write,
                reply,
                took: began.elapsed(),
            }
        }));
    }

    fn admission(&mut self) -> MutatingAdmission {
        let start = || {
            let admission = MutatingAdmission::default();
            let watch = admission.clone().watch(self.shared.api.clone());
            self.background.spawn(watch);
            admission
        };
        self.admission.get_or_insert_with(start).clone()
    }

    fn write_ended(&mut self, written: Result<Written, JoinError>) {
        if let Some(Written {
            ticket,
            write,
            reply,
            took,
        }) = rethrow(written)
        {
            self.traffic.end(ticket);
            self.reporter.write_ended(&write, &reply, took);
            self.engine.handle(
                Input::Written(write.workload.id.clone(), reply),
                clock::now(),
            );
        }
    }

    /// Ends the errand if it is running, and starts it anew if there is an `order`.
    fn direct<T, F>(
        &mut self,
        errand: Errand,
        order: Option<T>,
        run: impl FnOnce(Arc<Actor>, T) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        if let Some(running) = self.errands.remove(&errand) {
            running.abort();
        }
        if let Some((actor, order)) = self.actor.clone().zip(order) {
            let task = self.term_tasks.spawn(task::small(run(actor, order)));
            self.errands.insert(errand, task);
        }
    }
}

/// `admission` is given for a write that must restart nothing.
async fn guarded_write(
    actor: &Actor,
    write: &Write,
    admission: Option<MutatingAdmission>,
) -> Reply {
    if let Some(admission) = admission
        && admission.may_change(&write.workload.id.kind).await
        && let Err(reply) = Box::pin(actor.rehearse_record(write)).await
    {
        return reply;
    }
    actor.write(write).await
}

/// A task that panicked has left the engine waiting for ever. Ending the process is the safe
/// answer, because a new one starts from the records.
fn rethrow<T>(ended: Result<T, JoinError>) -> Option<T> {
    match ended.map_err(JoinError::try_into_panic) {
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        ended => ended.ok(),
    }
}

async fn recover_jobs(actor: Actor, job: Kind) {
    let mut backoff = Backoff::default();
    let copies = loop {
        match actor.saved().await {
            Ok(copies) => break copies,
            Err(error) => {
                tracing::warn!(%error, "cannot list the saved Jobs, so no Job is recreated yet; trying again")
            }
        }
        tokio::time::sleep(backoff.fail()).await;
    };
    // The receiver outlives this task.
    let _ = actor
        .inputs
        .send(Input::Recovering(
            copies.iter().map(|copy| copy.id(&job)).collect(),
        ))
        .await;
    let (actor, job) = (&actor, &job);
    let recoveries = copies.iter().map(|copy| async move {
        actor.recover(copy, &copy.id(job)).await;
        let _ = actor.inputs.send(Input::Recovered(copy.id(job))).await;
    });
    join_all(recoveries).await;
}
