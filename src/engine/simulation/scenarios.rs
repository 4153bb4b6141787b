//! Single histories that need a clock, or an order of arrival, that a real cluster cannot be given.

use std::sync::Arc;
use std::time::Duration;

use kube::runtime::watcher::Event;
use serde_json::{Value, json};

use super::driver::{Driver, Fate};
use crate::engine::{Input, Notice};
use crate::fingerprint::SourceKind;
use crate::index::{Resource, Watch};
use crate::settings::Settings;

const APP: &str = "shop/app";
const WEB: &str = "shop/web";

/// `web` reads key `a` of `app`, and has been adopted.
fn adopted(annotations: &Value) -> Driver {
    let mut driver = Driver::new(Settings::default());
    driver.model.set(APP, "a", "first");
    driver.model.create(WEB, &[("app", "a")], annotations);
    driver.start();
    driver.run_for(60);
    assert!(driver.model.workloads[WEB].has_record());
    driver
}

fn is_current(driver: &Driver, name: &str) -> bool {
    *driver.model.workloads[name].pods() == driver.model.visible(name)
}

#[test]
fn a_source_edited_ten_times_a_second_for_an_hour_makes_fewer_than_twenty_rollouts() {
    let mut driver = adopted(&json!({"reroll/debounce": "0s"}));
    for edit in 0..36_000 {
        driver.model.set(APP, "a", &edit.to_string());
        driver.pass(Duration::from_millis(100));
        driver.catch_up();
        driver.history.clear();
    }
    assert!(
        (6..20).contains(&driver.restarts(WEB)),
        "{}",
        driver.restarts(WEB)
    );
    assert!(driver.request_count < 60, "{}", driver.request_count);

    driver.run_for(901);
    assert!(is_current(&driver, WEB), "the last value goes out");
}

#[test]
fn steady_edits_postpone_a_restart_by_ten_debounce_periods_at_most() {
    let mut driver = adopted(&json!({}));
    let began = driver.model.now;
    for edit in 0..30 {
        driver.model.set(APP, "a", &edit.to_string());
        driver.run_for(1);
    }
    let waited = driver.model.workloads[WEB].restarts[0].duration_since(began);
    assert_eq!(waited.as_secs(), 20);
}

#[test]
fn a_workload_created_just_before_a_change_is_stale_even_if_the_change_arrives_first() {
    let mut driver = adopted(&json!({}));
    driver
        .model
        .create("shop/before", &[("app", "a")], &json!({}));
    driver
        .model
        .create("shop/other-key", &[("app", "b")], &json!({}));
    driver.model.set(APP, "a", "second");
    driver
        .model
        .create("shop/after", &[("app", "a")], &json!({}));
    driver.deliver(&driver.configmaps());
    driver.run_for(60);
    let restarts =
        ["shop/before", "shop/other-key", "shop/after"].map(|name| driver.restarts(name));
    assert_eq!(restarts, [1, 0, 0]);
}

#[test]
fn a_deploy_that_arrives_after_a_change_but_came_before_it_absorbs_nothing() {
    let mut driver = adopted(&json!({}));
    driver.model.deploy(WEB);
    driver.model.set(APP, "a", "second");
    driver.deliver(&driver.configmaps());
    driver.run_for(60);
    assert_eq!(driver.restarts(WEB), 1);
}

#[test]
fn a_change_overtakes_an_adoption_that_has_not_been_written() {
    let mut driver = adopted(&json!({}));
    driver.model.create("shop/new", &[("app", "b")], &json!({}));
    driver.catch_up_with(|| Fate::Refused);
    assert!(!driver.model.workloads["shop/new"].has_record());
    driver.model.set(APP, "b", "second");
    driver.run_for(60);
    assert_eq!(driver.restarts("shop/new"), 1);
}

#[test]
fn a_new_leader_whose_watch_lags_the_record_restarts_nothing() {
    let mut leader = adopted(&json!({}));
    let old_view = leader.model.configmaps.clone();
    leader.model.set(APP, "a", "second");
    leader.run_for(60);

    let new_view = std::mem::replace(&mut leader.model.configmaps, old_view);
    let mut successor = leader;
    successor.start();
    successor
        .model
        .configmap_events
        .push_back(new_view[APP].clone());
    successor.model.configmaps = new_view;
    successor.pass(Duration::from_secs(30));
    while successor.serve(Fate::Answered) {}
    successor.run_for(60);
    assert_eq!(successor.restarts(WEB), 1);
}

#[test]
fn an_interrupted_relist_decides_nothing_and_still_finds_what_was_deleted() {
    let mut driver = adopted(&json!({}));
    driver.model.set("shop/gone", "a", "first");
    driver
        .model
        .create("shop/both", &[("app", "a"), ("gone", "a")], &json!({}));
    driver.run_for(60);

    driver.model.set(APP, "a", "second");
    driver.catch_up();
    driver.model.configmaps.remove("shop/gone");
    let watch = Watch {
        resource: driver.configmaps(),
        namespace: None,
    };
    driver.handle(Input::Feed(watch.into(), Event::Init));
    driver.run_for(60);
    assert_eq!(driver.restarts(WEB), 0);

    driver.list(driver.configmaps());
    driver.run_for(60);
    assert_eq!([driver.restarts(WEB), driver.restarts("shop/both")], [1, 0]);
    let is_missing = |notice: &Notice| matches!(notice, Notice::Waiting { detail, .. } if detail.contains("gone is missing"));
    assert!(driver.notices.iter().any(|(_, notice)| is_missing(notice)));
}

#[test]
fn waiting_makes_no_request_and_wakes_only_at_the_deadline() {
    let mut driver = adopted(&json!({"reroll/window": "22:00-05:00"}));
    driver.model.set(APP, "a", "second");
    driver.run_for(60);
    let requests = driver.request_count;
    assert_eq!(
        driver.engine.next_deadline(),
        "2026-01-05T22:00:00Z".parse().ok()
    );

    driver.run_for(9 * 3600);
    assert_eq!((driver.request_count, driver.restarts(WEB)), (requests, 0));
    driver.run_for(3600);
    assert_eq!(driver.restarts(WEB), 1);
}

#[test]
fn a_record_that_is_stripped_again_and_again_is_written_ever_more_slowly() {
    let mut driver = adopted(&json!({}));
    let mut restorations = 0;
    for _ in 0..3600 {
        if driver.model.workloads[WEB].has_record() {
            restorations += 1;
            driver.model.edit(WEB, |object| {
                json_patch::merge(
                    object,
                    &json!({"metadata": {"annotations": {"reroll/state": null}}}),
                )
            });
        }
        driver.run_for(1);
    }
    assert!((5..25).contains(&restorations), "{restorations}");
    let warnings = driver
        .notices
        .iter()
        .filter(|(_, notice)| matches!(notice, Notice::Contested { .. }));
    // One at the start, and then one every ten minutes or so for `status` to find.
    assert!((5..=8).contains(&warnings.count()));

    driver.model.set(APP, "a", "second");
    driver.run_for(3);
    assert_eq!(
        driver.restarts(WEB),
        1,
        "a restart does not wait for that backoff"
    );
}

#[test]
fn slots_go_round_the_namespaces() {
    let mut driver = Driver::new(Settings {
        max_concurrent_rollouts: 1,
        ..Settings::default()
    });
    let names = ["big/a", "big/b", "big/c", "big/d", "small/a", "small/b"];
    driver.model.set("big/app", "a", "first");
    driver.model.set("small/app", "a", "first");
    for name in names {
        driver.model.create(name, &[("app", "a")], &json!({}));
    }
    driver.start();
    for configmap in ["big/app", "small/app"] {
        driver.run_for(10);
        driver.model.set(configmap, "a", "second");
    }

    let mut order = Vec::new();
    for _ in names {
        driver.run_for(10);
        let rolling = names
            .into_iter()
            .find(|name| driver.model.workloads[*name].is_rolling())
            .unwrap();
        driver.model.finish(rolling);
        order.push(rolling);
    }
    assert_eq!(
        order,
        ["big/a", "small/a", "big/b", "small/b", "big/c", "big/d"]
    );
}

#[test]
fn a_wait_read_from_a_record_does_not_let_an_earlier_deploy_absorb_a_later_change() {
    let mut driver = adopted(&json!({"reroll/window": "22:00-05:00"}));
    driver.model.set(APP, "a", "second");
    driver.run_for(60);
    let before_deploy = driver.model.workloads[WEB].object.clone();
    driver.model.deploy(WEB);
    driver.model.set(APP, "a", "third");

    // The new controller's list of Deployments is older than its list of ConfigMaps.
    let events = driver.model.workload_events.clone();
    let live = std::mem::replace(
        &mut driver.model.workloads.get_mut(WEB).unwrap().object,
        before_deploy,
    );
    driver.start();
    driver.model.workloads.get_mut(WEB).unwrap().object = live;
    driver.model.workload_events = events;
    driver.run_for(24 * 3600);
    assert!(is_current(&driver, WEB));
}

#[test]
fn a_request_is_answered_however_many_absent_sources_the_workload_names() {
    let names = |prefix: &str| {
        (0..600)
            .map(|number| format!("{prefix}{number},"))
            .collect::<String>()
    };
    let mut driver = adopted(&json!({
        "configmap.reloader.stakater.com/reload": names("c"),
        "secret.reloader.stakater.com/reload": names("s"),
    }));
    driver.model.edit(WEB, |object| {
        object["metadata"]["annotations"]["reroll/request"] = "wait:1".into()
    });
    driver.catch_up();
    let record =
        driver.model.workloads[WEB].object["metadata"]["annotations"]["reroll/state"].to_string();
    assert!(record.contains("wait:1"), "{record}");
}

#[test]
fn a_release_that_an_undo_brings_back_lets_nothing_go() {
    let mut driver = adopted(&json!({"reroll/hold": "true"}));
    let request = |driver: &mut Driver, token: &str| {
        driver.model.edit(WEB, |object| {
            object["metadata"]["annotations"]["reroll/request"] = token.into()
        });
        driver.run_for(60);
    };
    request(&mut driver, "release:1");
    driver.model.deploy(WEB);
    request(&mut driver, "wait:2");
    driver.model.set(APP, "a", "second");
    driver.run_for(60);

    assert_eq!(driver.model.undo(WEB), Some(true));
    driver.run_for(60);
    assert_eq!(driver.restarts(WEB), 0);
    request(&mut driver, "release:3");
    assert_eq!(driver.restarts(WEB), 1);
}

#[test]
fn undoing_a_deploy_that_absorbed_a_change_makes_it_due_again() {
    let mut driver = adopted(&json!({}));
    driver.model.set(APP, "a", "second");
    driver.model.deploy(WEB);
    driver.run_for(60);
    assert_eq!(driver.model.undo(WEB), Some(true));
    driver.run_for(60);
    assert_eq!(driver.restarts(WEB), 1);
    assert!(
        driver
            .notices
            .iter()
            .any(|(_, notice)| matches!(notice, Notice::Undone(_)))
    );
}

#[test]
fn a_workload_waits_for_the_lists_that_its_dependency_needs() {
    let mut driver = adopted(&json!({"reroll/after": "deploy/db"}));
    driver.model.create("shop/db", &[("app", "b")], &json!({}));
    driver.run_for(60);
    let secrets = Resource::Source(SourceKind::Secret);
    let watch = Watch {
        resource: secrets.clone(),
        namespace: None,
    };
    driver.handle(Input::Feed(watch.into(), Event::Init));
    driver.model.set(APP, "a", "second");
    driver.run_for(60);
    assert_eq!(driver.restarts(WEB), 0);
    driver.list(secrets);
    driver.run_for(60);
    assert_eq!(driver.restarts(WEB), 1);
}

#[test]
fn an_eviction_that_ends_as_the_next_restart_is_written_does_not_strand_that_one() {
    let mut driver = adopted(&json!({"reroll/strategy": "evict", "reroll/debounce": "0s"}));
    driver.evicts_pods = false;
    driver.model.set(APP, "a", "second");
    driver.run_for(1);
    driver.model.set(APP, "a", "third");
    driver.deliver(&driver.configmaps());
    while !driver.is_about_to_restart() {
        assert!(driver.serve(Fate::Answered));
    }

    driver.finish(WEB);
    driver.catch_up();
    driver.finish(WEB);
    driver.run_for(1);

    let annotations = &driver.model.workloads[WEB].object["metadata"]["annotations"];
    let record = annotations["reroll/state"].as_str().unwrap();
    assert!(record.contains(r#""outcome":"succeeded""#), "{record}");
}

/// With the halt on, and no debounce. Each workload reads these keys of `app`.
fn halting(workloads: &[(&str, &[&str])]) -> Driver {
    let mut driver = Driver::new(Settings {
        halt_on_failure: true,
        debounce: Duration::ZERO,
        ..Settings::default()
    });
    driver.model.set(APP, "a", "first");
    for (name, keys) in workloads {
        let reads = Vec::from_iter(keys.iter().map(|key| ("app", *key)));
        driver.model.create(name, &reads, &json!({}));
    }
    driver.start();
    driver.run_for(60);
    driver
}

impl Driver {
    fn set_and_wait(&mut self, key: &str, value: &str) {
        self.model.set(APP, key, value);
        self.run_for(60);
    }

    fn annotate(&mut self, name: &str, annotations: &Value) {
        self.model.edit(name, |it| {
            json_patch::merge(&mut it["metadata"]["annotations"], annotations)
        });
        self.run_for(60);
    }

    fn status(&self, name: &str) -> &'static str {
        let mut ids = self.engine.fleet.workloads.keys();
        let id = ids.find(|it| name.ends_with(&*it.name)).unwrap();
        self.snapshot().publish_all().report(id).unwrap().reason
    }
}

#[test]
fn content_that_only_the_workload_itself_has_proven_lets_it_go() {
    let mut driver = halting(&[("shop/api", &["a"]), (WEB, &["a"])]);
    driver.set_and_wait("a", "good");
    for name in ["shop/api", WEB] {
        driver.finish(name);
        driver.catch_up();
    }
    // The pods of `web` are so new that they may have started on this.
    driver.set_and_wait("a", "passing");

    driver.set_and_wait("a", "good");

    assert_eq!(driver.restarts(WEB), 2);
}

#[test]
fn status_takes_no_other_workloads_rollout_for_the_fix_of_a_failed_canary() {
    for is_deploy in [true, false] {
        let all: &[&str] = &["a", "b"];
        let mut driver = halting(&[("shop/api", &["a"]), ("shop/db", all), (WEB, all)]);
        driver.set_and_wait("a", "bad");
        driver.model.fail("shop/api");
        driver.set_and_wait("b", "other");

        if is_deploy {
            driver.model.deploy("shop/db");
        } else {
            driver.annotate("shop/db", &json!({"reroll/request": "release:1"}));
        }
        driver.run_for(60);

        assert_eq!((driver.restarts(WEB), driver.status(WEB)), (0, "halted"));
    }
}

#[test]
fn a_failed_canary_goes_on_although_one_that_it_has_halted_would_outrank_it() {
    let (api, hold) = ("shop/api", json!({"reroll/hold": "true"}));
    let mut driver = halting(&[]);
    driver.model.set("shop/own", "a", "first");
    driver.model.set("shop/other", "a", "first");
    let reads = [("app", "a"), ("other", "a"), ("own", "a")];
    driver.model.create(api, &reads, &json!({}));
    driver.model.create(WEB, &reads[..2], &json!({}));
    driver.run_for(60);
    driver.model.set("shop/own", "a", "bad");
    driver.run_for(60);
    driver.model.fail(api);
    driver.annotate(api, &hold);
    driver.set_and_wait("a", "bad");
    driver.model.fail(WEB);
    driver.annotate(api, &json!({"reroll/hold": null}));
    assert_eq!(driver.status(api), "halted");

    driver.model.set("shop/other", "a", "second");
    driver.run_for(60);

    assert_eq!((driver.restarts(api), driver.restarts(WEB)), (1, 2));
}

#[test]
fn a_canary_that_cannot_be_followed_holds_the_others_back_past_the_timeout() {
    let (mut driver, agent) = (halting(&[(WEB, &["a"])]), "shop/agent");
    driver
        .model
        .create_kind("DaemonSet", agent, &[("app", "a")], &json!({}));
    driver.run_for(60);
    driver.set_and_wait("a", "unknown");
    assert_eq!(driver.restarts(WEB), 1);

    let watch = Watch {
        resource: driver.deployments(),
        namespace: None,
    };
    driver.handle(Input::Feed(watch.into(), Event::Init));
    driver.run_for(3600);

    assert_eq!(
        (driver.restarts(agent), driver.engine.rollouts_in_flight()),
        (0, 0)
    );
    driver.list(driver.deployments());
    driver.finish(WEB);
    driver.run_for(60);
    assert_eq!(driver.restarts(agent), 1);
}

#[test]
fn a_lost_reply_keeps_the_others_back_for_a_moment_even_after_many_errors() {
    let (api, second) = ("shop/api", Duration::from_secs(1));
    let paced = |halt_on_failure, max_concurrent_rollouts| Settings {
        halt_on_failure,
        max_concurrent_rollouts,
        debounce: Duration::ZERO,
        ..Settings::default()
    };
    for settings in [paced(true, 0), paced(false, 1)] {
        for (fate, restarts) in [(Fate::ReplyLost, (1, 0)), (Fate::RequestLost, (0, 1))] {
            let mut driver = Driver::new(settings.clone());
            driver.model.set(APP, "a", "first");
            let hold = json!({"reroll/hold": "true"});
            driver.model.create(api, &[("app", "a")], &json!({}));
            driver.model.create(WEB, &[("app", "a")], &hold);
            driver.start();
            driver.run_for(60);
            driver.model.set(APP, "a", "second");
            for _ in 0..5 {
                driver.catch_up_with(|| Fate::RequestLost);
                driver.pass(30 * second);
            }
            driver.model.edit(WEB, |it| {
                it["metadata"]["annotations"]["reroll/hold"] = "false".into();
            });
            driver.deliver(&driver.deployments());
            assert!(driver.is_about_to_restart());

            driver.serve(fate);
            while driver.serve(Fate::Answered) {}

            assert_eq!(driver.restarts(WEB), 0, "the watch has yet to tell");
            driver.run_for(2);
            assert_eq!((driver.restarts(api), driver.restarts(WEB)), restarts);
        }
    }
}

#[test]
fn a_broken_watch_draws_that_moment_out_until_it_is_back_or_the_timeout_has_passed() {
    let second = Duration::from_secs(1);
    let ever_frees_slot = |driver: &mut Driver, seconds| {
        (0..seconds).any(|_| {
            driver.catch_up_with(|| Fate::RequestLost);
            driver.pass(second);
            driver.engine.rollouts_in_flight() == 0
        })
    };
    for comes_back in [true, false] {
        let mut driver = Driver::new(Settings {
            max_concurrent_rollouts: 1,
            debounce: Duration::ZERO,
            rollout_timeout: 60 * second,
            ..Settings::default()
        });
        driver.model.set(APP, "a", "first");
        driver.model.create(WEB, &[("app", "a")], &json!({}));
        driver.start();
        driver.run_for(60);
        let watch = Arc::new(Watch {
            resource: driver.deployments(),
            namespace: None,
        });
        driver.handle(Input::Interrupted(watch.clone()));
        driver.model.set(APP, "a", "second");

        assert!(!ever_frees_slot(&mut driver, 50));

        if comes_back {
            driver.handle(Input::Resumed(watch));
        }
        assert_eq!(ever_frees_slot(&mut driver, 5), comes_back);
        assert!(ever_frees_slot(&mut driver, 10));
    }
}

#[test]
fn a_write_that_hangs_past_the_timeout_must_wait_for_a_slot_before_it_is_sent_again() {
    let (api, second) = ("shop/api", Duration::from_secs(1));
    let mut driver = Driver::new(Settings {
        max_concurrent_rollouts: 1,
        rollout_timeout: 10 * second,
        debounce: Duration::ZERO,
        ..Settings::default()
    });
    driver.model.set(APP, "a", "first");
    driver.model.create(api, &[("app", "a")], &json!({}));
    driver.model.create(WEB, &[("app", "b")], &json!({}));
    driver.start();
    driver.run_for(60);
    driver.model.set(APP, "a", "second");
    driver.deliver(&driver.configmaps());
    assert!(driver.is_about_to_restart());

    driver.pass(11 * second);
    driver.model.set(APP, "b", "second");
    driver.deliver(&driver.configmaps());
    driver.serve(Fate::RequestLost);
    for _ in 0..5 {
        driver.catch_up();
        driver.pass(second);
    }

    let story = driver.history.join("\n");
    assert_eq!(
        (driver.restarts(api), driver.restarts(WEB)),
        (0, 1),
        "{story}"
    );
    driver.finish(WEB);
    driver.catch_up();
    assert_eq!(driver.restarts(api), 1);
}
