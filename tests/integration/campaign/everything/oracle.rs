//! The promises that must hold at every moment. `ending` has those of a round at rest.
//!
//! It shares no code with the controller. A restart is dated by its write and judged by its pods.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::journal::{Entry, Event, Moment};
use super::manifests::name;
use super::plan::{CUSTOM_SOURCE, Fate, Plan, ROLLOUT_TIMEOUT, Shape, Slot, Version};
use super::sightings::{PodSighting, WorkloadSighting};
use super::world::{Pod, Turn, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    /// Our restarts took a bad value to a second workload.
    BadValueSpread,
    /// A pinned pod runs other content than the first pod of its revision.
    PinSlipped,
    CapExceeded,
    OrderIgnored,
    /// A workload was restarted under a hold, or outside its window.
    BarIgnored,
    /// It had more restarts than changes.
    NeedlessRestart,
    /// A user's release was taken back, or has not reached the pods.
    DeployHarmed,
    /// Pods run old content, and `status` calls the workload current.
    ChangeLost,
    /// The reason that `status` gives is not true, or should have passed.
    Stuck,
}

#[derive(Default)]
pub struct Findings {
    pub breaches: Vec<(Breach, String)>,
    /// The occasions on which a promise could have been broken, and those that a limit excuses.
    pub occasions: Vec<&'static str>,
    pub changes: usize,
    pub restarts: usize,
}

/// A rollout that surely holds a slot.
struct Flight {
    began: Moment,
    /// By the controller's clock, and by ours.
    decided: Timestamp,
    seen: Timestamp,
}

/// A restart for a bad value.
struct Trial {
    workload: usize,
    decided: Moment,
    slot: Slot,
    /// What the source's other key held, if the workload reads it.
    other_value: Option<Version>,
    suspects: BTreeSet<Slot>,
}

#[derive(Default)]
struct Account {
    flight: Option<Flight>,
    /// The changes, and the returns to an earlier template, that no restart has used up.
    credit: usize,
    /// The bad values that a restart set out to deliver, and that no pod has run since.
    under_way: BTreeMap<Version, Trial>,
    /// The keys that it has been restarted for since a rollout of its own last passed.
    suspects: BTreeSet<Slot>,
    /// Its user's last deploy.
    deployed: Moment,
    /// Its last restart that may have replaced no pod.
    restarted_in_vain: Moment,
    /// The values that all of its pods have been ready on, or on a later one.
    rolled_out: BTreeSet<Version>,
    /// What the first pod of each pinned revision read.
    pins: BTreeMap<String, Vec<Version>>,
}

pub struct Oracle<'a> {
    plan: &'a Plan,
    /// Whether the `sources` of a record name this value.
    is_named: &'a dyn Fn(&str, Slot, Version) -> bool,
    world: World<'a>,
    accounts: Vec<Account>,
    /// The last restart that took each bad value to a pod.
    canaries: BTreeMap<Version, Trial>,
    blind_until: Moment,
    is_earlier_release: bool,
    findings: Findings,
}

impl<'a> Oracle<'a> {
    pub fn judge(
        plan: &'a Plan,
        entries: &[Arc<Entry>],
        is_named: &'a dyn Fn(&str, Slot, Version) -> bool,
    ) -> Findings {
        let mut oracle = Self {
            plan,
            is_named,
            world: World::new(plan),
            accounts: plan.workloads.iter().map(|_| Account::default()).collect(),
            canaries: BTreeMap::new(),
            blind_until: Moment::default(),
            is_earlier_release: entries.iter().any(|it| matches!(it.event, Event::Upgraded)),
            findings: Findings::default(),
        };
        entries.iter().for_each(|entry| oracle.take(entry));
        oracle.findings
    }

    fn take(&mut self, entry: &Entry) {
        let turn = self.world.apply(entry);
        let moment = entry.moment;
        match &entry.event {
            // A restart that was due before a restore may be written before reroll notices that.
            Event::Edited(slot, _) | Event::Erased(slot) => {
                let users = self.plan.workloads.iter().zip(&mut self.accounts);
                for (_, account) in users.filter(|(it, _)| it.reads(*slot)) {
                    account.credit += 1;
                    self.findings.changes += 1;
                }
            }
            Event::Workload(workload, seen) => {
                self.check_release(*workload, seen, moment);
                match turn {
                    Some(Turn::Restarted(before)) => self.restarted(*workload, &before, entry),
                    Some(Turn::TakenBack) => {
                        self.findings
                            .occasions
                            .push("a restart that was taken back");
                        self.accounts[*workload].credit += 1;
                        self.accounts[*workload].flight = None;
                    }
                    Some(Turn::Passed) => self.clear_suspects(*workload),
                    None => {}
                }
            }
            Event::Pod(workload, uid, pod)
                if self.world.apps[*workload].pods[uid].started == Some(moment) =>
            {
                self.check_pin(*workload, pod, moment);
                self.check_spread(*workload, uid);
                self.follow_pods(*workload);
            }
            Event::PodGone(_) | Event::PodsListed(_) => {
                (0..self.accounts.len()).for_each(|it| self.follow_pods(it));
            }
            Event::BlindUntil(revision) => {
                let revision = *revision;
                self.blind_until = self.blind_until.max(Moment { revision, ..moment });
                self.accounts.iter_mut().for_each(|it| it.flight = None);
            }
            Event::Upgraded => self.is_earlier_release = false,
            // A deploy takes out whatever has changed.
            Event::Deployed(workload, _) => {
                self.accounts[*workload].deployed = moment;
                let slots = self.plan.workloads[*workload].slots();
                self.accounts[*workload].suspects.extend(slots);
            }
            Event::Pod(..) | Event::Fault(_) => {}
        }
    }

    fn breach(&mut self, breach: Breach, workload: usize, moment: Moment, what: String) {
        let what = format!("{} at revision {}: {what}", name(workload), moment.revision);
        self.findings.breaches.push((breach, what));
    }

    fn check_release(&mut self, workload: usize, seen: &WorkloadSighting, moment: Moment) {
        let (deployed, found) = (self.world.apps[workload].release, seen.template.release);
        if deployed != found && moment > self.blind_until {
            let what = format!("its user deployed {deployed}, and the template has {found}");
            self.breach(Breach::DeployHarmed, workload, moment, what);
        }
    }

    fn restarted(&mut self, workload: usize, before: &WorkloadSighting, entry: &Entry) {
        let moment = entry.moment;
        self.findings.restarts += 1;
        self.accounts[workload].flight = None;
        if moment <= self.blind_until || self.is_earlier_release {
            let slots = self.plan.workloads[workload].slots();
            self.accounts[workload].suspects.extend(slots);
            return self
                .findings
                .occasions
                .push("not judged: a restart during an outage, or by the earlier release");
        }
        let app = &self.world.apps[workload];
        let (seen, plan) = (app.seen.clone(), app.plan);
        match self.accounts[workload].credit.checked_sub(1) {
            Some(left) => self.accounts[workload].credit = left,
            None => self.breach(
                Breach::NeedlessRestart,
                workload,
                moment,
                "no change is left".into(),
            ),
        }
        if seen.is_held || seen.is_outside_window {
            self.breach(
                Breach::BarIgnored,
                workload,
                moment,
                "it was restarted".into(),
            );
        }
        let mut delivered = self.newly_named(workload, before, &seen);
        // What its user's deploy took out may reach the record only with our next restart.
        delivered.retain(|&(slot, value)| {
            let write = self.world.writes[&slot].iter().rfind(|it| it.1 == value);
            write.is_some_and(|it| it.0 > self.accounts[workload].deployed)
        });
        if let Some(target) = plan.after {
            self.check_order(workload, target, &delivered, moment);
        }
        let flight = Flight {
            began: moment,
            decided: seen.record.restarted_at.unwrap_or(entry.time),
            seen: entry.time,
        };
        self.check_cap(workload, &flight);

        self.accounts[workload]
            .suspects
            .extend(delivered.iter().map(|it| it.0));

        // An ordered StatefulSet does not replace a pod that is not ready. Its restart may then try
        // nothing, and hold no slot.
        if plan.shape == Shape::StatefulSet && !plan.evicts && seen.ready_pods < plan.replicas {
            self.accounts[workload].restarted_in_vain = moment;
            return self
                .findings
                .occasions
                .push("not judged: a restart of a StatefulSet with an unready pod");
        }
        self.accounts[workload].flight = Some(flight);
        for (slot, value) in delivered.into_iter().filter(|it| it.1.is_bad()) {
            let trial = Trial {
                workload,
                decided: moment,
                slot,
                other_value: self.named(&seen, slot.other_key()),
                suspects: self.accounts[workload].suspects.clone(),
            };
            self.accounts[workload].under_way.insert(value, trial);
        }
        self.follow_pods(workload);
    }

    /// The value that the workload's record has for `slot`.
    fn named(&self, seen: &WorkloadSighting, slot: Slot) -> Option<Version> {
        let mut values = self.world.writes[&slot].iter().map(|(_, value)| *value);
        values.rfind(|it| (self.is_named)(&seen.record.sources, slot, *it))
    }

    /// The values that a restart was decided for. Its pods may read later ones, which the controller
    /// had not seen and so cannot answer for.
    fn newly_named(
        &self,
        workload: usize,
        before: &WorkloadSighting,
        now: &WorkloadSighting,
    ) -> Vec<(Slot, Version)> {
        let slots = self.plan.workloads[workload].slots();
        let named = slots.filter_map(|slot| Some((slot, self.named(now, slot)?)));
        let is_new = |&(slot, value): &_| {
            before.record.key == now.record.key && self.named(before, slot) != Some(value)
        };
        named.filter(is_new).collect()
    }

    /// Whether a lost key may have made the controller forget what it knew of `workload` at `moment`.
    fn has_forgotten(&self, workload: usize, moment: Moment) -> bool {
        let app = &self.world.apps[workload];
        let has_other_key = self
            .world
            .apps
            .iter()
            .any(|it| it.seen.record.key != app.seen.record.key);
        app.adopted > moment || has_other_key
    }

    fn first_write(&self, slot: Slot, value: Version) -> Moment {
        let write = self.world.writes[&slot].iter().find(|it| it.1 == value);
        write.expect("a value that was written").0
    }

    fn check_order(
        &mut self,
        workload: usize,
        target: usize,
        delivered: &[(Slot, Version)],
        moment: Moment,
    ) {
        for &(slot, value) in delivered {
            if !self.plan.workloads[target].reads(slot)
                || self.has_forgotten(target, self.first_write(slot, value))
            {
                continue;
            }
            self.findings
                .occasions
                .push("a value that had to reach another workload first");
            if !self.accounts[target].rolled_out.contains(&value) {
                let what = format!("it was restarted for {value} before {}", name(target));
                self.breach(Breach::OrderIgnored, workload, moment, what);
            }
        }
    }

    fn check_cap(&mut self, workload: usize, new: &Flight) {
        // Writes may land in another order than they were decided in.
        let flights = self.accounts.iter().filter_map(|it| it.flight.as_ref());
        let latest = flights.fold(new.decided, |latest, it| latest.max(it.decided));
        let is_in_flight = |other: &usize| {
            self.accounts[*other].flight.as_ref().is_some_and(|it| {
                // Replicas' clocks may differ, and ours is late, so both must say that time is left.
                let is_in_time =
                    it.decided + ROLLOUT_TIMEOUT > latest && it.seen + ROLLOUT_TIMEOUT > new.seen;
                is_in_time && !self.has_forgotten(*other, it.began)
            })
        };
        let others = Vec::from_iter((0..self.accounts.len()).filter(is_in_flight).map(name));
        let cap = self.plan.settings.cap;
        if others.len() + 1 == cap {
            self.findings
                .occasions
                .push("a restart that took the last slot");
        } else if cap > 0 && others.len() >= cap {
            let what = format!("it was restarted beside {others:?}, with a cap of {cap}");
            self.breach(Breach::CapExceeded, workload, new.began, what);
        }
    }

    fn check_pin(&mut self, workload: usize, pod: &PodSighting, moment: Moment) {
        let plan = &self.plan.workloads[workload];
        if !plan.is_pinned {
            return;
        }
        if !pod.is_pinned && moment.outages > 0 {
            return self
                .findings
                .occasions
                .push("limit: a pod that a new API server did not pin");
        }
        let slots = Vec::from_iter(plan.slots().filter(|it| it.source != CUSTOM_SOURCE));
        let values = &pod.values[..slots.len()];
        let pins = &mut self.accounts[workload].pins;
        let Some(first) = pins.get(&pod.revision).cloned() else {
            pins.insert(pod.revision.clone(), values.to_vec());
            return;
        };
        let is_bad_and_new = |(slot, pinned): (&Slot, &Version)| {
            let present = self.world.present(*slot);
            present.is_bad() && present != *pinned
        };
        if slots.iter().zip(&first).any(is_bad_and_new) {
            self.findings
                .occasions
                .push("a pinned pod that started while its source was bad");
        }
        if first != values {
            let what = format!(
                "pod {} runs {values:?}, and its revision had {first:?}",
                pod.name
            );
            self.breach(Breach::PinSlipped, workload, moment, what);
        }
    }

    fn check_spread(&mut self, workload: usize, uid: &str) {
        let pod = &self.world.apps[workload].pods[uid];
        let (created, values) = (pod.created, pod.seen.values.clone());
        for value in values.into_iter().filter(|_| self.plan.settings.halts) {
            let under_way = &mut self.accounts[workload].under_way;
            if under_way.get(&value).is_none_or(|it| it.decided > created) {
                continue;
            }
            let trial = under_way.remove(&value).expect("a trial");
            let decided = trial.decided;
            let Some(first) = self.canaries.insert(value, trial) else {
                self.findings
                    .occasions
                    .push("a bad value that a restart took to a canary");
                continue;
            };
            if let Some(limit) = self
                .limit_of_halt(&first, decided)
                .filter(|_| first.workload != workload)
            {
                self.findings.occasions.push(limit);
            } else if first.workload != workload {
                let what = format!(
                    "it was restarted for {value}, and so was {}",
                    name(first.workload)
                );
                self.breach(Breach::BadValueSpread, workload, decided, what);
            }
        }
    }

    /// Why the halt of `first` may have ended, by `docs/pacing.md`.
    fn limit_of_halt(&self, first: &Trial, second: Moment) -> Option<&'static str> {
        let (account, since) = (&self.accounts[first.workload], first.decided.min(second));
        let other_key = first.slot.other_key();
        let has_moved = |named: &Version| {
            let (written, present) = self.world.writes[&other_key].last().expect("a value");
            present != named || *written > since
        };
        let is_suspect =
            first.suspects.contains(&other_key) || account.suspects.contains(&other_key);
        if self.has_forgotten(first.workload, since) {
            Some("limit: a halt that was lost with the key")
        } else if account.restarted_in_vain > since {
            Some("limit: a halt that ended when its StatefulSet was restarted behind a broken pod")
        } else {
            (is_suspect && first.other_value.iter().any(has_moved)).then_some(
                "limit: a halt that ended when another key that its canary failed on changed",
            )
        }
    }

    /// Ends a flight no later than the controller may, and notes what has been rolled out.
    fn follow_pods(&mut self, workload: usize) {
        let (app, account) = (&self.world.apps[workload], &mut self.accounts[workload]);
        let has_crashed = app
            .pods
            .values()
            .any(|it| it.seen.fate() == Some(Fate::Crashing));
        account.flight.take_if(|flight| {
            // An eviction spares a pod that came between the decision and its write.
            let is_spared = |pod: &Pod| {
                let is_present = |it| app.value_in(&pod.seen, it) == Some(self.world.present(it));
                // An operator's pod passes for new if reroll had not seen it when it asked.
                let is_unseen =
                    app.plan.shape == Shape::Database && pod.started > Some(flight.began);
                is_unseen || (app.plan.evicts && app.plan.slots().all(is_present))
            };
            let is_new =
                |it: &&Pod| (it.created > flight.began || is_spared(it)) && it.seen.is_ready();
            has_crashed || app.pods.values().filter(is_new).count() >= app.plan.replicas
        });
        if !app.is_ready() {
            return;
        }
        for slot in app.plan.slots() {
            for &(written, value) in &self.world.writes[&slot] {
                let mut pods = app.pods.values();
                if pods.all(|it| {
                    it.started > Some(written) || app.value_in(&it.seen, slot) == Some(value)
                }) {
                    account.rolled_out.insert(value);
                }
            }
        }
        self.clear_suspects(workload);
    }

    fn clear_suspects(&mut self, workload: usize) {
        let (app, account) = (&self.world.apps[workload], &mut self.accounts[workload]);
        let is_well = app.is_whole() && !app.is_unwell() && !app.was_taken_back;
        // Ready pods prove nothing to reroll until the workload's controller has reported them.
        let is_open = ["rolling", "failed"].contains(&app.seen.record.outcome.as_str());
        if is_well && account.flight.is_none() && !is_open {
            account.suspects.clear();
        }
    }
}
