//! Records that a later release wrote, or a replica with a wrong clock.

use jiff::{SignedDuration, Timestamp};

use super::*;

/// Merges `patch` into the record while no controller runs, as another replica's write would.
#[track_caller]
fn rewrite(reroll: &mut Controller, workload: &Object, patch: Value) {
    reroll.kill();
    let mut record = workload.record();
    json_patch::merge(&mut record, &patch);
    record["n"] = (record["n"].as_u64().unwrap() + 1).into();
    workload.annotate(RECORD, &*record.to_string());
    reroll.restart();
}

/// A Deployment that has been restarted once, and whose next restart is held.
fn restarted_and_held() -> (Object, Controller) {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let reroll = ns.reroll().adopting([&web]);
    config.set("mode", "b");
    web.await_outcome("succeeded");
    web.annotate(HOLD, "true");
    web.settle();
    config.set("mode", "c");
    web.await_waiting("hold");
    (web, reroll)
}

/// `unknown` gives the patch for a record.
fn unknown_values_are_carried(unknown: impl FnOnce(Value) -> Value) {
    let (web, mut reroll) = restarted_and_held();
    let patch = unknown(web.record());

    rewrite(&mut reroll, &web, patch.clone());

    let written = web.settle();
    web.await_status("waiting", "hold");
    assert_eq!(web.restarts(), 1);
    let mut expected = written.clone();
    json_patch::merge(&mut expected, &patch);
    assert_eq!(written, expected);
    web.annotate(HOLD, None);
    web.assert_restarts(2);
}

#[test]
fn an_unknown_outcome_is_kept_and_loses_no_pending_change() {
    unknown_values_are_carried(|_| json!({"last": {"outcome": "quarantined"}}));
}

#[test]
fn an_unknown_kind_of_change_is_kept_and_loses_no_pending_change() {
    unknown_values_are_carried(|mut record| {
        record["last"]["causes"][0]["change"] = "resealed".into();
        json!({"last": {"causes": record["last"]["causes"]}})
    });
}

#[test]
fn unknown_fields_are_kept_and_lose_no_pending_change() {
    unknown_values_are_carried(|_| json!({"novel": {"list": [1, "two"]}, "last": {"novel": true}}));
}

fn tomorrow() -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(24)
}

#[track_caller]
fn assert_past(time: &Value) {
    let time: Timestamp = time.as_str().unwrap().parse().unwrap();
    assert!(time <= Timestamp::now(), "{time} is in the future");
}

#[test]
fn the_least_interval_after_a_restart_in_the_future_runs_from_now() {
    let (web, mut reroll) = restarted_and_held();
    web.annotate(MIN_INTERVAL, "1h");
    rewrite(&mut reroll, &web, json!({"last": {"at": tomorrow()}}));
    web.annotate(HOLD, None);
    web.assert_restarts(1);

    web.annotate(MIN_INTERVAL, "2s");

    web.assert_restarts(2);
}

#[test]
fn the_flap_guards_spacing_after_restarts_in_the_future_runs_from_now() {
    let (web, mut reroll) = restarted_and_held();
    let flap = json!({"recent": vec![tomorrow().as_second(); 5], "spacing": 2});
    rewrite(&mut reroll, &web, json!({"flap": flap}));

    web.annotate(HOLD, None);

    web.assert_restarts(2);
}

#[test]
fn a_wait_that_begins_in_the_future_is_dated_now_once() {
    let (web, mut reroll) = restarted_and_held();

    rewrite(&mut reroll, &web, json!({"wait": {"since": tomorrow()}}));

    web.settle();
    let since = web.await_status("waiting", "hold")["waitingSince"].take();
    assert_past(&since);
    await_clock(1);
    reroll.restart();
    web.assert_restarts(1);
    assert_eq!(web.await_status("waiting", "hold")["waitingSince"], since);
}

#[test]
fn a_rollout_that_begins_in_the_future_times_out_from_now_and_frees_its_slot() {
    let ns = Namespace::new();
    let (stuck_config, stuck) = running_app(&ns, deployment("stuck"));
    let (config, other) = running_app(&ns, deployment("other"));
    let flags = [ONE_SLOT, "--rollout-timeout=2s"];
    let mut reroll = ns.reroll().args(&flags).adopting([&stuck, &other]);
    stuck_config.set("mode", "bad");
    stuck.await_restarts(1);
    let last = json!({"at": tomorrow(), "outcome": "rolling", "detail": null});
    rewrite(&mut reroll, &stuck, json!({"last": last}));

    config.set("mode", "b");

    other.assert_restarts(1);
    assert_past(&stuck.await_status("failed", "rollout-failed")["lastRestart"]["at"]);
    stuck.assert_restarts(1);
}

#[test]
fn an_eviction_of_pods_created_up_to_a_future_time_replaces_each_pod_once() {
    let ns = Namespace::new();
    let web = deployment("web").replicas(2).annotate(STRATEGY, "evict");
    let (config, web) = running_app(&ns, web);
    let mut reroll = ns.reroll().adopting([&web]);
    let assert_each_pod_replaced_once = |mut seen: Vec<String>| {
        web.await_some("the last eviction", || {
            let is_done = web.record()["last"]["outcome"] == "succeeded";
            seen.extend(pod_uids(&web));
            seen.sort();
            seen.dedup();
            assert!(seen.len() <= 4, "a new pod was evicted");
            web.start_pods();
            is_done.then_some(())
        });
        assert_eq!(seen.len(), 4);
    };
    let old_pods = pod_uids(&web);
    config.set("mode", "b");
    assert_each_pod_replaced_once(old_pods);

    let old_pods = pod_uids(&web);
    let last =
        json!({"at": tomorrow(), "evictUntil": tomorrow().as_second(), "outcome": "rolling"});
    rewrite(&mut reroll, &web, json!({"last": last}));

    assert_each_pod_replaced_once(old_pods);
}

#[test]
fn a_replica_with_a_wrong_clock_goes_by_the_api_servers() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let mut reroll = ns.reroll().proxied().adopting([&web]);
    let hour = SignedDuration::from_hours(1);
    reroll.proxy().set_clock_ahead(hour.unsigned_abs());
    reroll.restart();
    let before = Timestamp::now();

    config.set("mode", "b");

    web.await_outcome("succeeded");
    let at: Timestamp = serde_json::from_value(web.record()["last"]["at"].take()).unwrap();
    let slack = SignedDuration::from_secs(2);
    assert!(
        (before + hour - slack..=Timestamp::now() + hour).contains(&at),
        "{at}"
    );
    reroll.await_log(&["clock differs from the API server's"]);
    web.assert_restarts(1);
}
