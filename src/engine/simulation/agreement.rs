//! Every kind, strategy and gate at once, with crashes and lost leadership. At each step the
//! controller, `status`, `wait` and `plan` must agree, and the cap and the halt must hold.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::driver::{Driver, Fate};
use super::for_each_seed;
use super::kinds::{KINDS, RolloutStage};
use super::model::KEYS;
use crate::decide::{Change, ChangeKind};
use crate::engine::reconcile::gates::{Basis, GATES};
use crate::engine::{Input, State};
use crate::fingerprint::{Digest, SourceId, SourceKind, WorkloadId};
use crate::pace::order::Readiness;
use crate::pace::{Reason, later};
use crate::settings::{CustomWorkload, Settings};

const SOURCES: [&str; 2] = ["one", "two"];
const WORKLOADS: usize = 6;
const TIMEOUT: Duration = Duration::from_mins(10);

struct SampledWorld {
    driver: Driver,
    settings: Settings,
    names: Vec<String>,
    /// The workloads that we have restarted onto each bad value.
    broken_by: BTreeMap<String, BTreeSet<String>>,
    judged: BTreeMap<String, usize>,
    /// A release overrides the cap and the halt.
    has_released: bool,
    /// Each source has one key, and no value comes back. Otherwise a bad value may get past the halt,
    /// which ends when any key that its canary failed on changes.
    is_plain: bool,
    reasons_seen: BTreeSet<&'static str>,
}

fn keys_in_use(is_plain: bool) -> &'static [&'static str] {
    if is_plain { &KEYS[..1] } else { &KEYS }
}

/// The first, the last, or all.
fn part_of<'a, T>(all: &'a [T], rng: &mut Rng) -> &'a [T] {
    [&all[..1], &all[all.len() - 1..], all][rng.usize(0..3)]
}

/// These depend on what a source holds now, which no record need say once it has several keys or
/// has changed back.
fn is_by_content(reason: &str) -> bool {
    ["halted", "canary", "concurrency", "due"].contains(&reason)
}

impl SampledWorld {
    fn new(is_plain: bool, rng: &mut Rng) -> Self {
        let widget = json!({
            "group": "example.com", "version": "v1", "kind": "Widget", "plural": "widgets",
            "podTemplate": "/spec/template", "readyCondition": "Ready",
        });
        let settings = Settings {
            debounce: Duration::ZERO,
            max_concurrent_rollouts: rng.usize(0..3),
            halt_on_failure: rng.u8(0..3) > 0,
            rollout_timeout: TIMEOUT,
            is_argo_rollouts: true,
            custom_workloads: vec![serde_json::from_value::<CustomWorkload>(widget).unwrap()],
            ..Settings::default()
        };
        let mut driver = Driver::new(settings.clone());
        for source in SOURCES {
            driver.model.set(&format!("shop/{source}"), "a", "good");
        }
        let kinds: Vec<&str> = (0..WORKLOADS).map(|_| rng.choice(KINDS).unwrap()).collect();
        let keys = keys_in_use(is_plain);
        let names: Vec<String> = (0..WORKLOADS).map(|it| format!("shop/w{it}")).collect();
        for (name, kind) in names.iter().zip(&kinds) {
            let strategies = ["annotations", "annotations", "env-vars", "evict", "notify"];
            let other = rng.usize(0..WORKLOADS);
            let (key, value) = match rng.u8(0..16) {
                0 => ("reroll/hold", "true".into()),
                1 => ("reroll/window", "12:20-12:00".into()),
                2 => ("reroll/min-interval", "5m".into()),
                3..6 => ("reroll/after", format!("{}/w{other}", kinds[other])),
                6 => ("reroll/after", "deploy/nobody".into()),
                7 => ("reroll/canary", "first".into()),
                8 => ("reroll/canary", "never".into()),
                9 => ("reroll/window", "never".into()),
                10 => ("reloader.stakater.com/rollout-strategy", "restart".into()),
                11 => ("deployment.reloader.stakater.com/pause-period", "3m".into()),
                _ => ("note", String::new()),
            };
            let annotations = json!({"reroll/strategy": rng.choice(strategies), key: value});
            let mut reads = Vec::new();
            for source in part_of(&SOURCES, rng) {
                reads.extend(part_of(keys, rng).iter().map(|key| (*source, *key)));
            }
            driver.model.create_kind(kind, name, &reads, &annotations);
            if *kind == "CronJob" {
                let spec = json!({"suspend": rng.u8(0..4) == 0, "concurrencyPolicy": rng.choice(["Allow", "Forbid"])});
                driver
                    .model
                    .edit(name, |it| json_patch::merge(&mut it["spec"], &spec));
            }
        }
        driver.start();
        driver.run_for(60);
        Self {
            driver,
            settings,
            names,
            broken_by: BTreeMap::new(),
            judged: BTreeMap::new(),
            has_released: false,
            is_plain,
            reasons_seen: BTreeSet::new(),
        }
    }

    fn bad_values(&self, name: &str) -> Vec<String> {
        let values = self.driver.model.workloads[name].pods().values();
        values
            .map(ToString::to_string)
            .filter(|it| it.contains("bad"))
            .collect()
    }

    fn restarts(&self) -> Vec<usize> {
        self.names
            .iter()
            .map(|it| self.driver.restarts(it))
            .collect()
    }

    /// Edits a source, and checks that what `plan` said of that comes true.
    fn edit(&mut self, rng: &mut Rng) -> Result<(), String> {
        let source = rng.choice(SOURCES).unwrap();
        let key = *rng.choice(keys_in_use(self.is_plain)).unwrap();
        let quality = rng.choice(["good", "good", "bad"]).unwrap();
        let value = format!("{quality}{}", self.driver.model.version());
        let change = Change {
            author: None,
            source: SourceId::new(SourceKind::ConfigMap, "shop", source),
            kind: ChangeKind::Changed,
            keys: vec![key.into()],
            content: Digest::of([&value]),
        };
        let mut users = self.driver.workloads();
        let slot = (format!("shop/{source}"), key.to_owned());
        let reads = |name: &str| {
            self.driver
                .model
                .visible(&format!("shop/{name}"))
                .contains_key(&slot)
        };
        users.retain(|it| it.run.is_none() && reads(&it.id.name));
        let mut snapshot = self.driver.snapshot();
        for user in &users {
            snapshot.suppose(&user.id, std::slice::from_ref(&change), false);
        }
        let ids: Vec<&WorkloadId> = users.iter().map(|it| &it.id).collect();
        let waits = snapshot.publish_all().admit(&ids);
        let planned = ids.iter().map(|id| Some(waits.get(id)?.first()?.reason));

        self.driver.log(format!("set {key} of {source} to {value}"));
        self.driver.model.set(&slot.0, key, &value);
        self.driver.catch_up();
        for (user, planned) in users.iter().zip(planned) {
            let wait = &self.driver.engine.fleet.workloads[&user.id].notes.wait;
            let real = wait.as_ref().map(|wait| wait.reason);
            // Which workload gets a free slot depends on whose list came first.
            let is_by_turn = |it: Option<Reason>| it.is_none_or(|it| Basis::of(it) == Basis::Turn);
            let is_capped = self.settings.max_concurrent_rollouts > 0;
            let is_guess = |it: Option<Reason>| it.is_none_or(|it| is_by_content(it.as_str()));
            let agrees = planned == real
                || (is_capped && is_by_turn(planned) && is_by_turn(real))
                || (!self.is_plain && is_guess(planned) && is_guess(real));
            let what = || {
                format!(
                    "plan says {planned:?} of {}, the controller {real:?}",
                    user.id
                )
            };
            self.driver.require(agrees, what)?;
        }
        Ok(())
    }

    fn act(&mut self, rng: &mut Rng) -> Result<(), String> {
        let name = rng.choice(&self.names).unwrap().clone();
        let is_job = self.driver.model.workloads[&name].runs_to_completion();
        match rng.u8(0..24) {
            0..4 => return self.edit(rng),
            4..14 => self.conclude(&name),
            14 if !is_job => {
                self.driver.log(format!("deploy {name}"));
                self.driver.model.deploy(&name);
            }
            15 if !is_job && rng.bool() => {
                self.driver.log(format!("undo {name}"));
                self.driver.model.undo(&name);
            }
            16 if rng.u8(0..4) == 0 => {
                self.driver.log(format!("release {name}"));
                self.has_released = true;
                let token = format!("release:{}", self.driver.model.version());
                let request = json!({"metadata": {"annotations": {"reroll/request": token}}});
                self.driver
                    .model
                    .edit(&name, |it| json_patch::merge(it, &request));
            }
            17 => {
                self.driver.log("crash".into());
                self.driver.start();
            }
            18 => {
                self.driver.log("lose the Lease".into());
                self.driver.handle(Input::Leading(false));
                let before = self.restarts();
                let value = format!("good{}", self.driver.model.version());
                self.driver.model.set("shop/one", "a", &value);
                self.driver.run_for(20);
                self.driver
                    .require(before == self.restarts(), || "a standby wrote".into())?;
                self.driver.lead();
            }
            19 if !self.is_plain => {
                let mut values = self.driver.model.workloads[&name]
                    .pods()
                    .clone()
                    .into_iter();
                let ((source, key), value) = values.nth(rng.usize(..values.len())).unwrap();
                self.driver
                    .log(format!("set {key} of {source} back to {value}"));
                self.driver
                    .model
                    .set(&source, &key, value.as_str().unwrap());
            }
            _ => self.driver.run_for(rng.u64(0..900) >> rng.u8(0..6)),
        }
        Ok(())
    }

    /// Ends a rollout as its content deserves.
    fn conclude(&mut self, name: &str) {
        let workload = &self.driver.model.workloads[name];
        if workload.stage == RolloutStage::Rolling && workload.object["spec"]["paused"] != true {
            let is_good = self.bad_values(name).is_empty();
            self.driver.log(format!("conclude {name}: {is_good}"));
            match is_good {
                true => self.driver.finish(name),
                false => self.driver.model.fail(name),
            }
        }
    }

    /// A workload sleeps until its gate opens, and misses an earlier gate that closes meanwhile. So
    /// another look may change why it waits, but must never be what lets it go.
    fn look_again(&mut self) -> Result<(), String> {
        let before = self.restarts();
        self.driver.engine.mark_all(|_| true);
        self.driver.pass(Duration::ZERO);
        self.driver.catch_up();
        self.driver.require(before == self.restarts(), || {
            "a workload had overslept".into()
        })
    }

    fn check_agreement(&mut self) -> Result<(), String> {
        self.look_again()?;
        let snapshot = self.driver.snapshot().publish_all();
        for (id, state) in &self.driver.engine.fleet.workloads {
            let controller = match &state.notes.wait {
                Some(wait) => (State::Waiting, wait.reason.as_str()),
                None => state.latest_rollout().0.meaning().shown,
            };
            self.reasons_seen.insert(controller.1);
            let status = snapshot.report(id).unwrap();
            let is_alike = (status.state, status.reason) == controller
                || (!self.is_plain && is_by_content(status.reason) && is_by_content(controller.1));
            self.driver.require(is_alike, || {
                format!("status says {status:?} of {id}, the controller {controller:?}")
            })?;

            let name = format!("{}/{}", id.namespace, id.name);
            let model = &self.driver.model;
            let is_current = *model.workloads[&name].pods() == model.visible(&name);
            let passes = snapshot.report_with_pods(id).unwrap().state == State::Current;
            let is_settled = state.readiness() == Readiness::Settled;
            self.driver
                .require(!passes || (is_settled && is_current), || {
                    format!("wait passes {id}; settled: {is_settled}, current: {is_current}")
                })?;
            self.driver
                .require(passes || !is_settled || status.reason == "owner", || {
                    format!("{id} is settled for reroll/after, and not for wait")
                })?;
        }
        Ok(())
    }

    fn check_cap_and_halt(&mut self) -> Result<(), String> {
        let (model, cap) = (&self.driver.model, self.settings.max_concurrent_rollouts);
        let in_flight = model.workloads.values().filter(|it| {
            let is_recent = it
                .restarts
                .last()
                .is_some_and(|at| model.now < later(*at, TIMEOUT));
            it.stage == RolloutStage::Rolling
                && it.is_ours
                && is_recent
                && it.object["spec"]["paused"] != true
        });
        let in_flight = in_flight.count();
        let holds = cap == 0 || in_flight <= cap || self.has_released;
        self.driver
            .require(holds, || format!("{in_flight} rollouts at once"))?;

        for name in &self.names {
            let restarts = self.driver.restarts(name);
            if self.judged.insert(name.clone(), restarts).unwrap_or(0) == restarts {
                continue;
            }
            for value in self.bad_values(name) {
                let broken = self.broken_by.entry(value.clone()).or_default();
                broken.insert(name.clone());
                let holds = broken.len() == 1
                    || !self.settings.halt_on_failure
                    || self.has_released
                    || !self.is_plain;
                self.driver
                    .require(holds, || format!("{value} reached {broken:?}"))?;
            }
        }
        Ok(())
    }
}

#[test]
fn the_controller_and_the_commands_agree_on_every_kind_strategy_and_gate() {
    check_worlds(true);
}

#[test]
fn they_differ_only_on_the_content_where_sources_have_two_keys_and_values_come_back() {
    check_worlds(false);
}

fn check_worlds(is_plain: bool) {
    let reasons_seen = std::cell::RefCell::new(BTreeSet::new());
    for_each_seed(|rng| {
        let mut world = SampledWorld::new(is_plain, rng);
        for _ in 0..50 {
            world.act(rng)?;
            let fates = [Fate::ReplyLost, Fate::RequestLost];
            let fate = || *fates.get(rng.usize(0..30)).unwrap_or(&Fate::Answered);
            world.driver.catch_up_with(fate);
            world.driver.run_for(5);
            world.check_cap_and_halt()?;
            world.check_agreement()?;
        }
        reasons_seen.borrow_mut().append(&mut world.reasons_seen);
        Ok(())
    });
    // These need a fault, a source, a clock, revisions or namespaces of their own. The table of gates
    // and outcomes has the first four, and the integration tests the others.
    let elsewhere = [
        Reason::Debounce,
        Reason::MissingSource,
        Reason::Hook,
        Reason::Refused,
        Reason::Pinned,
        Reason::Undone,
        Reason::ClusterHalted,
        Reason::ClusterCanary,
    ];
    let reasons = GATES.iter().flat_map(|gate| gate.reasons);
    for reason in reasons.filter(|reason| !elsewhere.contains(reason)) {
        assert!(
            reasons_seen.borrow().contains(reason.as_str()),
            "{reason:?} never came up"
        );
    }
}
