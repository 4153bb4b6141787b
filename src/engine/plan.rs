//! Decides one workload's next step.

use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::agenda::Lane;
use super::issue::run_name;
use super::tracked::{PodCheck, Tracked};
use super::{Effect, Engine, Notice, PodSummary};
use crate::accessor::{Concurrency, Kind, Restart};
use crate::decide::record::{Body, Wait};
use crate::decide::{candidates, missing};
use crate::fingerprint::{SourceId, SourceKind, Workload, WorkloadId};
use crate::index::{Feed, FeedState, Resource};
use crate::pace::order::{self, Readiness};
use crate::pace::{Blocked, Reason, Until, later, rules};
use crate::settings::Strategy;
use crate::text::truncate;

/// Watches lag and clocks differ, so a container that started this long before we saw a change may
/// have started on it.
const START_MARGIN: Duration = Duration::from_secs(10);
const MAX_DETAIL_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Restart,
    Record,
    Resume,
    /// Remove the record from a workload that has opted out.
    Retire,
}

impl Step {
    pub fn lane(self) -> Lane {
        match self {
            Self::Restart | Self::Resume => Lane::Restart,
            Self::Record | Self::Retire => Lane::Record,
        }
    }
}

#[derive(Default)]
pub struct Plan {
    /// The write that is due.
    pub step: Option<Step>,
    /// What to look again for.
    pub until: Vec<Until>,
    pub wants_slot: bool,
}

impl Plan {
    /// Whether `time` has come. If not, the workload is looked at again then.
    fn is_due(&mut self, time: Timestamp, now: Timestamp) -> bool {
        self.until.extend((time > now).then_some(Until::Time(time)));
        time <= now
    }
}

/// Where a workload stands once its staleness has been weighed.
enum Standing {
    Current,
    /// Waiting for the debounce or for an answer; nothing worth recording yet.
    Undecided,
    Blocked(Blocked),
    Cleared,
}

impl Engine {
    pub(super) fn assess(&self, tracked: &mut Tracked, now: Timestamp) {
        let sees_everything = self
            .source_feeds(&tracked.workload)
            .all(|feed| !feed.listing && !feed.refused);
        tracked.assess(&self.sources, self.triggers, sees_everything, now);
    }

    pub(super) fn plan(&mut self, tracked: &mut Tracked, granted: bool, now: Timestamp) -> Plan {
        let mut plan = Plan::default();
        if tracked.writes.is_restarting() {
            return plan;
        }
        (tracked.cleared, tracked.is_eligible) = (None, false);
        let may_decide = self.may_decide(tracked);
        if !self.is_leading || !may_decide || self.settings.webhook_url.is_some() {
            self.direct_eviction(tracked, self.is_leading && self.is_followed(tracked));
            if may_decide && tracked.doubtful_sources(&self.sources).is_empty() {
                tracked.absorb(&self.sources, self.triggers);
                tracked.expire_returned(now);
            }
            return plan;
        }

        let standing = if tracked.workload.is_opted_in() {
            self.follow(tracked, &mut plan, now);
            self.weigh(tracked, granted, &mut plan, now)
        } else {
            Standing::Current
        };
        self.direct_eviction(tracked, self.is_followed(tracked));
        let step = match standing {
            Standing::Cleared => {
                tracked.cleared = Some(tracked.staleness.changes.clone());
                Some(Step::Restart)
            }
            standing => {
                self.note_standing(tracked, standing, &mut plan);
                self.upkeep(tracked, &mut plan, now)
            }
        };
        match tracked.writes.ready(now) {
            Ok(()) => plan.step = step,
            Err(time) => plan.until.extend(time.map(Until::Time)),
        }
        plan
    }

    /// Whether we would see its rollout end. One that we would not must hold up nobody.
    pub(super) fn is_followed(&self, tracked: &Tracked) -> bool {
        let workload = &tracked.workload;
        workload.is_opted_in()
            && (tracked.writes.is_recreating() || !(workload.deleting || tracked.is_gone))
            && !tracked.ledger.is_foreign_format
            && workload.has_template()
            && self.is_in_scope(&workload.id.namespace)
            && !self.feed_of(&workload.id).refused
    }

    /// Whether every list that a decision on this workload needs is complete.
    fn may_decide(&mut self, tracked: &Tracked) -> bool {
        let (workload, id) = (&tracked.workload, &tracked.workload.id);
        let is_ours = self.is_in_scope(&id.namespace) && !tracked.ledger.is_foreign_format;
        let own = self.feed_of(id);
        if !is_ours || workload.deleting || tracked.is_gone || !own.complete || own.listing {
            return false;
        }
        if !workload.is_opted_in() {
            return true;
        }
        let is_kind_ready = match id.kind.restart {
            Restart::Patch => true,
            Restart::Recreate => self
                .recovering
                .as_ref()
                .is_some_and(|jobs| !jobs.contains(id)),
            Restart::Trigger => !self.feed_of_runs(tracked).listing,
        };
        let depends_on_others =
            self.is_paced_globally() || !workload.policy.pacing.after.is_empty();
        is_kind_ready
            && workload.has_template()
            && !self.source_feeds(workload).any(|feed| feed.listing)
            && !(depends_on_others && self.is_listing_workloads_for(id))
    }

    fn is_listing_workloads_for(&self, id: &WorkloadId) -> bool {
        let feeds = &self.sources.feeds;
        if self.is_paced_globally() {
            return feeds.is_listing_workloads();
        }
        let is_listing = |kind: &Kind| {
            feeds
                .covering(Resource::Workload(kind.clone()), &id.namespace)
                .listing
        };
        self.kinds.enabled().iter().any(is_listing)
    }

    pub(super) fn feed_of(&self, id: &WorkloadId) -> FeedState {
        self.sources
            .feeds
            .covering(Resource::Workload(id.kind.clone()), &id.namespace)
    }

    /// With Jobs switched off, they are watched only where a CronJob has a run to start or follow.
    fn feed_of_runs(&mut self, cronjob: &Tracked) -> FeedState {
        let (resource, namespace) = (
            Resource::Workload(self.kinds.job.clone()),
            &cronjob.workload.id.namespace,
        );
        let is_following = cronjob
            .notes
            .last
            .as_ref()
            .is_some_and(|last| last.is_open());
        if !self.kinds.is_enabled(&self.kinds.job) && (cronjob.staleness.is_stale() || is_following)
        {
            self.demand(Feed {
                resource: resource.clone(),
                namespace: Some(namespace.clone()),
            });
        }
        self.sources.feeds.covering(resource, namespace)
    }

    fn source_feeds(&self, workload: &Workload) -> impl Iterator<Item = FeedState> {
        let (policy, namespace) = (&workload.policy, &workload.id.namespace);
        let is_used = |kind: &SourceKind| {
            let mut references = workload.template.references.iter();
            !policy.rules(*kind).named.is_empty()
                || references.any(|reference| reference.source.kind == *kind)
        };
        let rotations =
            is_used(&SourceKind::SecretProviderClass).then_some((Resource::Rotations, namespace));
        let kinds = SourceKind::ALL.into_iter().filter(is_used);
        kinds
            .map(move |kind| (Resource::Source(kind), namespace))
            .chain(rotations)
            .chain(
                policy
                    .extras
                    .iter()
                    .map(|extra| (Resource::Source(extra.kind), &extra.namespace)),
            )
            .map(|(resource, namespace)| self.sources.feeds.covering(resource, namespace))
    }

    fn follow(&mut self, tracked: &mut Tracked, plan: &mut Plan, now: Timestamp) {
        let mut run = None;
        if tracked.workload.id.kind.restart == Restart::Trigger {
            self.claim_unrecorded_run(tracked, now);
            let name = tracked
                .notes
                .last
                .as_ref()
                .and_then(|last| last.marker.as_ref());
            let found = self
                .bystanders
                .runs_of(&tracked.workload)
                .find(|(job, _)| Some(*job) == name);
            run = found.map(|(_, state)| state.progress.clone());
        }
        plan.until.extend(
            tracked
                .follow(run, self.settings.rollout_timeout, now)
                .map(Until::Time),
        );
    }

    /// A crash or a lost reply may have come between starting a run and recording it. The run says
    /// which content it was for.
    fn claim_unrecorded_run(&mut self, tracked: &mut Tracked, now: Timestamp) {
        // Counting from the time keeps the names of runs apart even if the record is lost.
        let mut runs = *tracked
            .notes
            .runs
            .get_or_insert(now.as_second().unsigned_abs());
        loop {
            let name = run_name(&tracked.workload, runs);
            let found = self
                .bystanders
                .runs_of(&tracked.workload)
                .find(|(job, _)| **job == name);
            let Some(content) = found.map(|(_, state)| state.run.content.clone()) else {
                return;
            };
            let renewed = tracked.renewed_baseline(&self.sources, self.triggers);
            if tracked.staleness.is_stale()
                && content.as_deref() == Some(&renewed.digest().to_string())
            {
                let (attempt, _) = self.attempt(tracked, Step::Restart, now);
                tracked.commit(attempt, now);
            }
            runs = runs.wrapping_add(1);
            tracked.notes.runs = Some(runs);
        }
    }

    fn direct_eviction(&mut self, tracked: &mut Tracked, may_evict: bool) {
        let due = tracked
            .due_eviction()
            .filter(|_| may_evict && !self.settings.dry_run);
        if due.as_ref() != tracked.eviction.as_deref() {
            tracked.eviction = due.clone().map(Box::new);
            self.effects
                .push(Effect::Evict(tracked.workload.id.clone(), due));
        }
    }

    fn weigh(
        &mut self,
        tracked: &mut Tracked,
        granted: bool,
        plan: &mut Plan,
        now: Timestamp,
    ) -> Standing {
        if !self.has_fresh_sources(tracked, plan) {
            return Standing::Undecided;
        }
        tracked.absorb(&self.sources, self.triggers);
        if !tracked.staleness.is_stale() {
            return Standing::Current;
        }

        let verdict = self.check_own_waits(tracked, now);
        tracked.is_eligible = verdict.is_ok() && tracked.would_be_telling();
        let quiet_at = tracked
            .staleness
            .quiet_at(tracked.workload.policy.pacing.debounce);
        if !tracked.is_released() && !plan.is_due(quiet_at, now) {
            return Standing::Undecided;
        }
        if tracked.staleness.has_only_returned() {
            match self.has_started_on_change(tracked) {
                None => return Standing::Undecided,
                Some(true) => {}
                Some(false) => {
                    let spared = mem::take(&mut tracked.staleness).changes;
                    tracked.notices.push(Notice::Spared(spared));
                    return Standing::Current;
                }
            }
        }
        if let Err(blocked) = verdict {
            return Standing::Blocked(blocked);
        }
        if tracked.evicts() {
            match self.pods(tracked) {
                None => return Standing::Undecided,
                Some(Ok(_)) => {}
                Some(Err(why)) => {
                    tracked.staleness.pods = PodCheck::NotAsked;
                    tracked.notes.ack.clone_from(&tracked.workload.request);
                    tracked
                        .notices
                        .push(tracked.writes.refuse_restart(why, now));
                    return self
                        .check_own_waits(tracked, now)
                        .err()
                        .map_or(Standing::Undecided, Standing::Blocked);
                }
            }
        }
        match self.check_shared_waits(tracked, granted) {
            Ok(()) => Standing::Cleared,
            Err(blocked) => Standing::Blocked(blocked),
        }
    }

    /// Asks for a read of each source whose cached view will not do.
    fn has_fresh_sources(&mut self, tracked: &Tracked, plan: &mut Plan) -> bool {
        let mut doubtful: Vec<SourceId> = tracked.doubtful_sources(&self.sources);
        if tracked.has_open_request() {
            let all = candidates(&tracked.workload, &self.sources).into_iter();
            doubtful.extend(
                all.filter(|id| !self.sources.is_confirmed_since(id, tracked.request_arrival)),
            );
        }
        for source in &doubtful {
            if self.reading.insert(source.clone()) {
                let asked = self.next_arrival();
                self.effects.push(Effect::Read {
                    source: source.clone(),
                    asked,
                });
            }
        }
        // All are needed, so the last one asked for is as good a signal as any.
        plan.until.extend(doubtful.last().cloned().map(Until::Read));
        doubtful.is_empty()
    }

    /// The workload's pods since its last change; `None` until the list is back.
    fn pods(&mut self, tracked: &mut Tracked) -> Option<Result<PodSummary, String>> {
        match (&tracked.staleness.pods, &tracked.workload.template.selector) {
            (PodCheck::Known(pods), _) => Some(pods.clone()),
            (PodCheck::Asked(_), _) => None,
            (PodCheck::NotAsked, None) => {
                Some(Err("it has no labels by which to find its pods".into()))
            }
            (PodCheck::NotAsked, Some(selector)) => {
                let (workload, asked) = (tracked.workload.id.clone(), self.next_arrival());
                self.effects.push(Effect::ListPods {
                    workload,
                    selector: selector.clone(),
                    asked,
                });
                tracked.staleness.pods = PodCheck::Asked(asked);
                None
            }
        }
    }

    /// Whether a container may have started on content that has since been taken back.
    fn has_started_on_change(&mut self, tracked: &mut Tracked) -> Option<bool> {
        if tracked.workload.id.kind.restart == Restart::Trigger {
            return Some(false);
        }
        let since = tracked.staleness.since()?;
        let is_suspect = |start| later(start, START_MARGIN) >= since;
        Some(
            self.pods(tracked)?
                .map_or(true, |pods| pods.last_start.is_some_and(is_suspect)),
        )
    }

    /// The waits that do not depend on whose turn it is.
    fn check_own_waits(&self, tracked: &Tracked, now: Timestamp) -> Result<(), Blocked> {
        let (workload, changes) = (&tracked.workload, &tracked.staleness.changes);
        if workload.policy.strategy == Strategy::Notify {
            return Err(Blocked::new(
                Reason::Notify,
                "the strategy is notify; restart it yourself",
            ));
        }
        rules::check_sources(&missing(workload, &self.sources), changes)?;
        if workload.status.concurrency == Concurrency::Forbid
            && let Some((job, _)) = self.active_runs(tracked).first()
        {
            let detail = format!("job/{job} is still running, and the concurrencyPolicy is Forbid");
            return Err(Blocked::new(Reason::ActiveRun, detail));
        }
        if tracked.is_released() {
            return Ok(());
        }
        rules::check(workload, &tracked.notes, now)?;
        order::check(&workload.id, &workload.policy.pacing.after, |id| {
            self.readiness(id)
        })?;
        self.board.check_halt(&workload.id, changes)?;
        match tracked.writes.restart_refusal() {
            Some(refusal) if refusal.retry_at > now => {
                Err(Blocked::new(Reason::Refused, &refusal.why)
                    .until(Until::Time(refusal.retry_at)))
            }
            _ => Ok(()),
        }
    }

    fn check_shared_waits(&mut self, tracked: &Tracked, granted: bool) -> Result<(), Blocked> {
        if tracked.is_released() {
            return Ok(());
        }
        let id = &tracked.workload.id;
        self.post_trials(tracked);
        self.board.check_canary(id, &tracked.staleness.changes)?;
        if self.slots.must_wait(id) && !granted {
            let limit = self.settings.max_concurrent_rollouts;
            return Err(Blocked::new(
                Reason::Concurrency,
                format!("until fewer than {limit} rollouts are in flight"),
            ));
        }
        Ok(())
    }

    fn readiness(&self, id: &WorkloadId) -> Readiness<'_> {
        match (self.tracked.get(id), self.bystanders.get(id)) {
            (Some(tracked), _) => tracked.readiness(),
            (None, Some(bystander)) if bystander.is_settled => Readiness::Settled,
            (None, Some(_)) => Readiness::Rolling,
            (None, None) if self.is_recovering(id) => Readiness::Rolling,
            (None, None) => Readiness::Unknown,
        }
    }

    /// The write, if any, that is due other than a restart.
    fn upkeep(&self, tracked: &Tracked, plan: &mut Plan, now: Timestamp) -> Option<Step> {
        let workload = &tracked.workload;
        let is_pause_over = |paused_at| {
            let period = workload
                .policy
                .pacing
                .pause_period
                .filter(|_| workload.is_opted_in() && workload.status.paused);
            plan.is_due(later(paused_at, period.unwrap_or_default()), now)
        };
        let is_managed = workload.is_opted_in() || tracked.ledger.is_ours;
        let step = if workload
            .paused_at
            .filter(|_| is_managed && !self.settings.dry_run)
            .is_some_and(is_pause_over)
        {
            Step::Resume
        } else if !workload.is_opted_in() {
            (is_managed && !self.settings.dry_run).then_some(Step::Retire)?
        } else {
            let body = Body::new(
                &tracked.baseline,
                tracked.notes.clone(),
                &workload.id.namespace,
            );
            // Any write that lands settles one that went unanswered.
            let is_needed = !tracked.ledger.holds(body.digest()) || tracked.writes.has_unanswered();
            (is_needed && plan.is_due(tracked.ledger.not_before(), now)).then_some(Step::Record)?
        };
        let retry_at = tracked
            .writes
            .record_refusal()
            .map_or(now, |refusal| refusal.retry_at);
        plan.is_due(retry_at, now).then_some(step)
    }

    /// Puts a standing into the notes, from which the record is made.
    fn note_standing(&self, tracked: &mut Tracked, standing: Standing, plan: &mut Plan) {
        let home = &tracked.workload.id.namespace;
        tracked.notes.wait = match standing {
            Standing::Undecided | Standing::Cleared => return,
            Standing::Current => {
                tracked.writes.forget_restart_failures();
                None
            }
            Standing::Blocked(Blocked {
                reason,
                detail,
                until,
            }) => {
                plan.until.extend(until);
                plan.wants_slot = reason == Reason::Concurrency;
                let content = || {
                    tracked
                        .renewed_baseline(&self.sources, self.triggers)
                        .digest()
                };
                // The source that changed first, so that the record stays as it is when others follow.
                let first = tracked
                    .staleness
                    .touches()
                    .iter()
                    .min_by_key(|(_, touch)| touch.since);
                first.map(|(source, touch)| {
                    Box::new(Wait {
                        reason,
                        detail: truncate(&detail, MAX_DETAIL_BYTES).into_owned(),
                        since: touch.since,
                        source: source.relative_to(home),
                        content: (reason == Reason::Notify).then(content),
                    })
                })
            }
        };
        if tracked.has_open_request() {
            tracked.notes.ack.clone_from(&tracked.workload.request);
        }
    }
}
