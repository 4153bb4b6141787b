//! Promises 1 to 3 over random orders of edits, reverts, deploys, undos, lagging watches, lost
//! replies and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::driver::{Driver, Fate};
use super::for_each_seed;
use super::model::{KEYS, Values};
use crate::settings::{Settings, Strategy};

const CONFIGMAPS: [&str; 3] = ["shop/one", "shop/two", "shop/unused"];
const WORKLOADS: [(&str, &[(&str, &str)]); 3] = [
    ("shop/api", &[("one", "a")]),
    ("shop/web", &[("one", "a"), ("one", "b"), ("two", "a")]),
    ("shop/queue", &[("two", "b")]),
];

/// What the oracle remembers of one workload.
#[derive(Default)]
struct Account {
    /// Edits to keys that its pods read.
    edits: usize,
    /// Undos whose place among the edits the controller may not have learnt.
    undos: usize,
    /// An edit has come since its pods started.
    is_behind: bool,
    /// Its owner chose these pods, by an undo to a revision that still ran.
    is_pinned: bool,
    /// The content that it has had, and whether some has come back.
    seen: BTreeSet<String>,
    has_returned: bool,
}

struct ContentLog {
    driver: Driver,
    accounts: BTreeMap<&'static str, Account>,
    /// A crash or a relist has hidden events.
    had_gap: bool,
    reverts: bool,
}

impl ContentLog {
    fn new(rng: &mut Rng) -> Self {
        let mut driver = Driver::new(Settings {
            debounce: Duration::from_secs(rng.u64(0..3)),
            reload_strategy: if rng.bool() {
                Strategy::Annotations
            } else {
                Strategy::EnvVars
            },
            ..Settings::default()
        });
        for configmap in CONFIGMAPS {
            driver.model.set(configmap, "a", "0");
        }
        for (name, reads) in WORKLOADS {
            driver.model.create(name, reads, &json!({}));
        }
        driver.start();
        driver.run_for(60);
        let mut history = Self {
            driver,
            accounts: BTreeMap::new(),
            had_gap: false,
            reverts: rng.bool(),
        };
        for (name, _) in WORKLOADS {
            let seen = entries(&history.driver.model.visible(name)).collect();
            history.accounts.insert(
                name,
                Account {
                    seen,
                    ..Account::default()
                },
            );
        }
        history
    }

    fn edit(&mut self, rng: &mut Rng) {
        let (configmap, key) = (rng.choice(CONFIGMAPS).unwrap(), rng.choice(KEYS).unwrap());
        let value = if self.reverts {
            rng.u64(0..3)
        } else {
            self.driver.model.version()
        }
        .to_string();
        let before = WORKLOADS.map(|(name, _)| self.driver.model.visible(name));
        self.driver.model.set(configmap, key, &value);
        self.driver.log(format!("set {configmap} {key}={value}"));
        for ((name, _), before) in WORKLOADS.into_iter().zip(before) {
            let (after, account) = (
                self.driver.model.visible(name),
                self.accounts.get_mut(name).unwrap(),
            );
            for entry in entries(&after).filter(|entry| entries(&before).all(|old| old != *entry)) {
                account.edits += 1;
                account.is_behind = true;
                account.has_returned |= !account.seen.insert(entry);
            }
        }
    }

    /// One thing that users or Kubernetes do.
    fn act(&mut self, rng: &mut Rng) {
        let (name, _) = rng.choice(WORKLOADS).unwrap();
        let account = self.accounts.get_mut(name).unwrap();
        match rng.u8(0..10) {
            0..4 => self.edit(rng),
            4 => {
                self.driver.model.deploy(name);
                self.driver.log(format!("deploy {name}"));
                (account.is_behind, account.is_pinned) = (false, false);
            }
            5 => {
                if let Some(was_running) = self.driver.model.undo(name) {
                    self.driver
                        .log(format!("undo {name}; its pods were running: {was_running}"));
                    account.undos += 1;
                    account.is_pinned = was_running;
                    let model = &self.driver.model;
                    let is_old = *model.workloads[name].pods() != model.visible(name);
                    account.is_behind =
                        was_running && (account.is_behind || is_old || account.has_returned);
                }
            }
            6..8 => {
                self.driver.model.finish(name);
                self.driver.log(format!("finish {name}"));
            }
            _ => self
                .driver
                .pass(Duration::from_millis(rng.u64(0..20_000) >> rng.u8(0..5))),
        }
    }

    /// Lets everything settle, then checks that no change was lost.
    fn check_nothing_is_lost(&mut self) -> Result<(), String> {
        self.driver.run_for(3600);
        for (name, account) in &self.accounts {
            let deployment = &self.driver.model.workloads[*name];
            let is_invisible = self.had_gap && account.has_returned;
            // An undo can take the record back to before there was one, and a crash our memory of it.
            let is_forgotten = self.had_gap && account.undos > 0 && !deployment.has_record();
            let is_current = *deployment.pods() == self.driver.model.visible(name);
            let is_excused = account.is_pinned || is_invisible || is_forgotten;
            self.driver.require(is_current || is_excused, || {
                format!("{name} has lost a change")
            })?;
        }
        Ok(())
    }
}

fn entries(values: &Values) -> impl Iterator<Item = String> {
    values.iter().map(|entry| format!("{entry:?}"))
}

#[test]
fn under_faults_no_change_is_lost_and_none_restarts_twice() {
    for_each_seed(|rng| {
        let mut history = ContentLog::new(rng);
        let has_gaps = rng.bool();
        for _ in 0..120 {
            let driver = &mut history.driver;
            let watch = if rng.bool() {
                driver.configmaps()
            } else {
                driver.deployments()
            };
            match rng.u8(0..40) {
                0..10 => history.act(rng),
                10..26 => drop(driver.deliver(&watch)),
                26..32 => drop(driver.serve(Fate::Answered)),
                32..35 => drop(
                    driver.serve(
                        rng.choice([Fate::RequestLost, Fate::ReplyLost, Fate::Refused])
                            .unwrap(),
                    ),
                ),
                35 if has_gaps => {
                    driver.log("crash".into());
                    driver.start();
                    history.had_gap = true;
                }
                36 if has_gaps => {
                    driver.log(format!("relist {}", watch.plural()));
                    driver.list(watch);
                    history.had_gap = true;
                }
                _ => driver.catch_up(),
            }
        }
        history.check_nothing_is_lost()?;
        for (name, account) in &history.accounts {
            let allowed = account.edits
                + if history.had_gap && account.edits > 0 {
                    account.undos
                } else {
                    0
                };
            let restarts = history.driver.restarts(name);
            history.driver.require(restarts <= allowed, || {
                format!("{name} restarted {restarts} times for {allowed}")
            })?;
        }
        Ok(())
    });
}

#[test]
fn when_the_order_is_known_only_pods_that_are_behind_are_restarted() {
    for_each_seed(|rng| {
        let mut history = ContentLog::new(rng);
        for _ in 0..60 {
            let before = WORKLOADS.map(|(name, _)| history.driver.restarts(name));
            history.act(rng);
            history.driver.catch_up();
            for ((name, _), before) in WORKLOADS.into_iter().zip(before) {
                let account = history.accounts.get_mut(name).unwrap();
                let restarts = history.driver.restarts(name) - before;
                let allowed = usize::from(account.is_behind);
                history.driver.require(restarts <= allowed, || {
                    format!("{name} restarted for nothing")
                })?;
                if restarts > 0 {
                    (account.is_behind, account.is_pinned) = (false, false);
                }
            }
        }
        history.check_nothing_is_lost()
    });
}
