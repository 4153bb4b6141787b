//! The pacing rules over random histories of edits, outcomes, lost replies and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::driver::{Driver, Fate};
use super::for_each_seed;
use crate::engine::Input;
use crate::index::Watch;
use crate::pace::later;
use crate::settings::Settings;

const TIMEOUT: Duration = Duration::from_mins(10);
const NAMESPACES: [&str; 2] = ["shop", "blog"];
const WINDOWED: &str = "shop/w0";
const HELD: &str = "shop/w1";
const FIRST: &str = "blog/w0";
const SECOND: &str = "blog/w1";

struct PacedFleet {
    driver: Driver,
    names: Vec<String>,
    cap: usize,
    halts: bool,
    /// How many restarts of each workload have been judged.
    judged: BTreeMap<String, usize>,
    /// The workloads that have been given each bad value.
    broken_by: BTreeMap<String, BTreeSet<String>>,
}

impl PacedFleet {
    fn new(rng: &mut Rng) -> Self {
        let (cap, halts) = (rng.usize(0..4), rng.bool());
        let mut driver = Driver::new(Settings {
            debounce: Duration::from_secs(rng.u64(0..3)),
            max_concurrent_rollouts: cap,
            halt_on_failure: halts,
            rollout_timeout: TIMEOUT,
            ..Settings::default()
        });
        let mut names = Vec::new();
        for namespace in NAMESPACES {
            driver.model.set(&format!("{namespace}/app"), "a", "good");
            names.extend((0..4).map(|number| format!("{namespace}/w{number}")));
        }
        for name in &names {
            let annotations = match name.as_str() {
                WINDOWED => json!({"reroll/window": "13:00-14:00"}),
                HELD => json!({"reroll/hold": "true"}),
                SECOND => json!({"reroll/after": "deploy/w0"}),
                _ => json!({}),
            };
            driver.model.create(name, &[("app", "a")], &annotations);
        }
        driver.start();
        driver.run_for(60);
        Self {
            driver,
            names,
            cap,
            halts,
            judged: BTreeMap::new(),
            broken_by: BTreeMap::new(),
        }
    }

    fn value(&self, name: &str) -> String {
        self.driver.model.workloads[name]
            .pods()
            .values()
            .map(ToString::to_string)
            .collect()
    }

    /// Ends a rollout as its content deserves.
    fn conclude(&mut self, name: &str) {
        if self.driver.model.workloads[name].is_rolling() {
            self.driver
                .log(format!("conclude {name} on {}", self.value(name)));
            if self.value(name).contains("bad") {
                self.driver.model.fail(name)
            } else {
                self.driver.model.finish(name)
            }
        }
    }

    fn judge(&mut self, is_held: bool) -> Result<(), String> {
        let model = &self.driver.model;
        let is_in_flight = |name: &&String| {
            let deployment = &model.workloads[*name];
            let is_recent = deployment
                .restarts
                .last()
                .is_some_and(|at| model.now < later(*at, TIMEOUT));
            deployment.is_rolling() && !deployment.has_failed() && is_recent
        };
        let in_flight = self.names.iter().filter(is_in_flight).count();
        self.driver
            .require(self.cap == 0 || in_flight <= self.cap, || {
                format!("{in_flight} rollouts at once")
            })?;

        for name in &self.names {
            let restarts = &model.workloads[name].restarts;
            let judged = self
                .judged
                .insert(name.clone(), restarts.len())
                .unwrap_or(0);
            let Some(at) = restarts[judged..].last() else {
                continue;
            };
            let hour = |at: &Timestamp| at.to_zoned(TimeZone::UTC).hour();
            self.driver
                .require(name != WINDOWED || hour(at) == 13, || {
                    format!("{name} restarted at {at}")
                })?;
            self.driver.require(name != HELD || !is_held, || {
                format!("{name} restarted while held")
            })?;
            let first = &model.workloads[FIRST];
            let is_first_done = !first.is_rolling() && *first.pods() == model.visible(FIRST);
            self.driver.require(name != SECOND || is_first_done, || {
                format!("{name} went before {FIRST}")
            })?;

            let value = self.value(name);
            if self.halts && value.contains("bad") {
                let broken = self.broken_by.entry(value.clone()).or_default();
                broken.insert(name.clone());
                self.driver
                    .require(broken.len() == 1, || format!("{value} reached {broken:?}"))?;
            }
        }
        Ok(())
    }
}

#[test]
fn caps_windows_holds_and_halts_are_kept_and_every_workload_restarts_in_the_end() {
    for_each_seed(|rng| {
        let mut fleet = PacedFleet::new(rng);
        for _ in 0..60 {
            match rng.u8(0..12) {
                0..2 => {
                    let configmap = format!("{}/app", rng.choice(NAMESPACES).unwrap());
                    let value = format!(
                        "{}{}",
                        rng.choice(["good", "bad"]).unwrap(),
                        fleet.driver.model.version()
                    );
                    fleet.driver.model.set(&configmap, "a", &value);
                    fleet.driver.log(format!("set {configmap} to {value}"));
                }
                2..8 => fleet.conclude(&rng.choice(&fleet.names).unwrap().clone()),
                8..11 => fleet
                    .driver
                    .pass(Duration::from_secs(rng.u64(0..2400) >> rng.u8(0..10))),
                _ => {
                    fleet.driver.log("crash".into());
                    fleet.driver.start();
                }
            }
            let fates = [Fate::ReplyLost, Fate::RequestLost, Fate::Refused];
            fleet.driver.catch_up_with(|| {
                fates
                    .get(rng.usize(0..20))
                    .copied()
                    .unwrap_or(Fate::Answered)
            });
            fleet.judge(true)?;
        }

        for namespace in NAMESPACES {
            fleet
                .driver
                .model
                .set(&format!("{namespace}/app"), "a", "good at last");
        }
        fleet.driver.model.edit(HELD, |object| {
            object["metadata"]["annotations"]["reroll/hold"] = "false".into()
        });
        let stale = |fleet: &PacedFleet| {
            fleet
                .names
                .iter()
                .find(|name| !fleet.value(name).contains("at last"))
                .cloned()
        };
        // Long enough for the window to come round, in steps shorter than the timeout.
        for _ in 0..26 * 12 {
            fleet.driver.run_for(300);
            fleet.judge(false)?;
            if stale(&fleet).is_none() {
                return Ok(());
            }
            for name in fleet.names.clone() {
                if !fleet.driver.model.workloads[&name].has_failed() {
                    fleet.conclude(&name);
                }
            }
        }
        fleet
            .driver
            .require(false, || format!("{:?} never restarted", stale(&fleet)))
    });
}

const USERS: [&str; 3] = ["shop/w0", "shop/w1", "shop/w2"];

/// `w0` reads key `a` and the others `a` and `b`; both keys have just been edited.
fn edited(settings: Settings) -> Driver {
    let mut driver = Driver::new(settings);
    driver.model.set("shop/app", "a", "first");
    driver.model.create(USERS[0], &[("app", "a")], &json!({}));
    for name in &USERS[1..] {
        driver
            .model
            .create(name, &[("app", "a"), ("app", "b")], &json!({}));
    }
    driver.start();
    driver.run_for(60);
    driver.model.set("shop/app", "a", "second");
    driver.model.set("shop/app", "b", "second");
    driver
}

fn halting() -> Settings {
    Settings {
        halt_on_failure: true,
        ..Settings::default()
    }
}

fn restarts(driver: &mut Driver) -> [usize; 3] {
    driver.run_for(60);
    USERS.map(|name| driver.restarts(name))
}

#[test]
fn a_canary_proves_only_the_keys_that_it_uses() {
    let mut driver = edited(halting());
    assert_eq!(restarts(&mut driver), [1, 0, 0]);
    driver.model.finish(USERS[0]);
    assert_eq!(restarts(&mut driver), [1, 1, 0]);
    driver.model.finish(USERS[1]);
    assert_eq!(restarts(&mut driver), [1, 1, 1]);
}

#[test]
fn scaling_the_broken_canary_to_zero_lifts_no_halt() {
    let mut driver = edited(halting());
    driver.run_for(60);
    driver.model.fail(USERS[0]);
    driver.run_for(60);
    driver
        .model
        .edit(USERS[0], |object| object["spec"]["replicas"] = 0.into());
    driver.model.finish(USERS[0]);
    assert_eq!(restarts(&mut driver), [1, 0, 0]);
}

#[test]
fn a_refused_watch_frees_no_slot_before_the_timeout() {
    let mut driver = edited(Settings {
        max_concurrent_rollouts: 1,
        ..Settings::default()
    });
    driver.run_for(60);
    let watch = Watch {
        resource: driver.deployments(),
        namespace: None,
    };
    driver.handle(Input::Refused {
        feed: watch.into(),
        absent: false,
    });
    assert_eq!(driver.engine.rollouts_in_flight(), 1);
    driver.run_for(TIMEOUT.as_secs());
    assert_eq!(driver.engine.rollouts_in_flight(), 0);
}

#[test]
fn a_write_that_never_ends_frees_its_slot_at_the_timeout() {
    let mut driver = edited(Settings {
        max_concurrent_rollouts: 1,
        ..Settings::default()
    });
    while driver.deliver(&driver.configmaps()) {}
    driver.pass(Duration::from_secs(5));
    driver.let_oldest_request_hang();
    assert_eq!(restarts(&mut driver), [0, 0, 0]);
    driver.pass(TIMEOUT);
    assert_eq!(restarts(&mut driver), [0, 1, 0]);
}
