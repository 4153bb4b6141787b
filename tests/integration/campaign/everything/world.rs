//! The sources, workloads and pods as they stand after some entries of the journal.

use std::collections::{BTreeMap, BTreeSet};

use super::journal::{Entry, Event, Moment};
use super::plan::{FIRST_RELEASE, Plan, Slot, Version, Workload};
use super::sightings::{PodSighting, WorkloadSighting};

pub struct Pod {
    pub seen: PodSighting,
    pub created: Moment,
    pub started: Option<Moment>,
}

pub struct App<'a> {
    pub plan: &'a Workload,
    pub seen: WorkloadSighting,
    /// The release that its user deployed last.
    pub release: Version,
    /// By UID.
    pub pods: BTreeMap<String, Pod>,
    /// When it got its first record under the present key.
    pub adopted: Moment,
    /// Its template has gone back to earlier markers since its last restart.
    pub was_taken_back: bool,
    seen_at: Moment,
    markers: BTreeSet<String>,
}

impl App<'_> {
    /// It has as many pods as it should, and all are ready.
    pub fn is_whole(&self) -> bool {
        self.pods.len() == self.plan.replicas && self.is_ready()
    }

    /// It lacks no pod, and all are ready. An eviction amid a deploy leaves it a pod too many for a moment.
    pub fn is_ready(&self) -> bool {
        self.pods.len() >= self.plan.replicas && self.pods.values().all(|it| it.seen.is_ready())
    }

    pub fn is_unwell(&self) -> bool {
        self.pods.values().any(|it| it.seen.is_unwell())
    }

    pub fn value_in(&self, pod: &PodSighting, slot: Slot) -> Option<Version> {
        let position = self.plan.slots().position(|it| it == slot)?;
        pod.values.get(position).copied()
    }
}

/// What an entry has done to a workload.
pub enum Turn {
    /// With the workload as it was before.
    Restarted(Box<WorkloadSighting>),
    /// By an undo, or by a tool that resets templates.
    TakenBack,
    /// The controller has seen its restart succeed.
    Passed,
}

pub struct World<'a> {
    pub apps: Vec<App<'a>>,
    /// Every write of each slot, in order.
    pub writes: BTreeMap<Slot, Vec<(Moment, Version)>>,
    /// The last moment at which a fault was known to be at work.
    pub last_fault: Moment,
}

impl<'a> World<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let app = |plan| App {
            plan,
            seen: WorkloadSighting::default(),
            release: FIRST_RELEASE,
            pods: BTreeMap::new(),
            adopted: Moment::default(),
            was_taken_back: false,
            seen_at: Moment::default(),
            markers: BTreeSet::from([String::new()]),
        };
        let first = |slot| (slot, vec![(Moment::default(), Version::first_of(slot))]);
        Self {
            apps: plan.workloads.iter().map(app).collect(),
            writes: Slot::all().map(first).collect(),
            last_fault: Moment::default(),
        }
    }

    pub fn present(&self, slot: Slot) -> Version {
        self.writes[&slot].last().expect("a first value").1
    }

    pub fn apply(&mut self, entry: &Entry) -> Option<Turn> {
        let moment = entry.moment;
        match &entry.event {
            Event::Edited(slot, value) => {
                self.writes.entry(*slot).or_default().push((moment, *value))
            }
            Event::Deployed(workload, release) => self.apps[*workload].release = *release,
            Event::Workload(workload, seen) => return self.apps[*workload].take(moment, seen),
            Event::Pod(workload, uid, seen) => {
                let pods = &mut self.apps[*workload].pods;
                let before = pods.remove(uid);
                let pod = Pod {
                    seen: seen.clone(),
                    created: before.as_ref().map_or(moment, |it| it.created),
                    started: before
                        .and_then(|it| it.started)
                        .or(seen.fate().map(|_| moment)),
                };
                pods.insert(uid.clone(), pod);
            }
            Event::PodGone(gone) => self.keep_pods(|uid| uid != gone),
            Event::PodsListed(uids) => self.keep_pods(|uid| uids.contains(uid)),
            Event::Fault(_) | Event::BlindUntil(_) | Event::Erased(_) | Event::Upgraded => {
                self.last_fault = moment
            }
        }
        None
    }

    fn keep_pods(&mut self, keeps: impl Fn(&String) -> bool) {
        for app in &mut self.apps {
            app.pods.retain(|uid, _| keeps(uid));
        }
    }
}

impl App<'_> {
    fn take(&mut self, moment: Moment, now: &WorkloadSighting) -> Option<Turn> {
        let before = std::mem::replace(&mut self.seen, now.clone());
        let (old, new) = (&before.record, &now.record);
        if old.key != new.key {
            self.adopted = moment;
        }
        // An eviction leaves the template alone, so only the record shows when it was decided.
        // A replica whose clock is behind sets that record's times back, which is no new restart.
        let is_new = |(causes, until): &(String, i64)| {
            (old.eviction.as_ref()).is_none_or(|it| it.0 != *causes || it.1 < *until)
        };
        let evicts =
            new.eviction.as_ref().is_some_and(is_new) && new.restarted_at != old.restarted_at;
        // A restart and its undo leave the template as it was, and an outage can hide both.
        let follows_outage = std::mem::replace(&mut self.seen_at, moment).outages != moment.outages;
        // The record says "failed" until the write after the undo.
        let has_failed = ["failed", "reverted"].contains(&new.outcome.as_str());
        let was_undone_unseen =
            follows_outage && has_failed && new.restarted_at != old.restarted_at;
        if self.markers.insert(now.template.markers.clone()) || evicts {
            self.was_taken_back = false;
            Some(Turn::Restarted(Box::new(before)))
        } else if before.template.markers != now.template.markers || was_undone_unseen {
            self.was_taken_back = true;
            Some(Turn::TakenBack)
        } else {
            let was_open = ["rolling", "failed"].contains(&old.outcome.as_str());
            (was_open && new.outcome == "succeeded").then_some(Turn::Passed)
        }
    }
}
