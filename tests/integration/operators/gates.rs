//! An operator's resource among the gates and the commands.

use super::*;
use crate::proxy::{Fault, Match, Verb};

/// Starts reroll with the halt and `flag`, and puts a Deployment that uses `source` behind `main`.
fn as_canary(main: &Database, source: &Object, flag: &str) -> (Object, Controller) {
    let ns = &source.ns;
    main.object.annotate("reroll/canary", "first");
    let web = ns.create(deployment("web").auto().env_from(source));
    web.roll_out_long_ago();
    let launch = launch(ns, main.object.kind, "object").args(&["--halt-on-failure", flag]);
    let reroll = launch.proxied().adopting([&main.object, &web]);
    (web, reroll)
}

#[test]
fn a_failed_resource_halts_the_others_across_a_restart_until_the_fix() {
    let (_ns, tls, main) = scene();
    let (web, mut reroll) = as_canary(&main, &tls, "--bake=1h");

    tls.set("cert", "bad");
    main.assert_requests(1);
    web.await_waiting("canary");
    main.roll_out();
    main.object
        .await_record("the bake", |it| it["last"]["baking"].is_string());
    let ended = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let last_state = json!({"terminated": {"exitCode": 1, "finishedAt": ended}});
    let crashed = json!({"name": "app", "image": "app:1", "imageID": "", "ready": false, "restartCount": 1, "lastState": last_state});
    main.pod(0)
        .patch_status(json!({"containerStatuses": [crashed]}));

    main.object
        .await_event_saying("RolloutFailed", "main-0 has crashed");
    reroll.restart();
    web.await_status("waiting", "halted");
    web.assert_restarts(0);

    tls.set("cert", "good");
    main.assert_requests(2);
    web.assert_restarts(0);
    main.object.annotate("reroll/bake", "0s");
    main.roll_out();
    web.assert_restarts(1);
}

#[test]
fn an_operator_that_ignores_the_request_halts_nobody() {
    ignore_a_request_after(|_| {});
}

#[test]
fn a_scale_down_just_before_an_ignored_request_is_no_verdict_on_the_content() {
    ignore_a_request_after(|main| {
        main.pod(1).delete();
        main.await_pods_seen();
    });
}

#[test]
fn an_operator_that_is_stuck_on_a_broken_pod_keeps_the_halt_until_the_bad_key_changes() {
    let (_ns, tls, main) = scene();
    let (web, _reroll) = as_canary(&main, &tls, "--rollout-timeout=5s");
    tls.set("cert", "bad");
    main.assert_requests(1);
    main.replace_pod(1);
    web.await_status("waiting", "halted");

    tls.set("other", "b");

    main.assert_requests(2);
    main.object.await_outcome("failed");
    web.assert_restarts(0);

    // The operator keeps the fix from every pod, so another workload must try it.
    tls.set("cert", "good");
    web.assert_restarts(1);
}

#[test]
fn a_request_does_not_pass_for_ignored_while_the_watch_of_pods_lags() {
    let (_ns, tls, main) = scene();
    let (web, reroll) = as_canary(&main, &tls, "--rollout-timeout=5s");
    main.await_pods_seen();
    let _lag = reroll.proxy().lag("pods");

    tls.set("cert", "bad");
    main.assert_requests(1);
    main.replace_pod(1);

    main.object.await_outcome("failed");
    web.await_waiting("halted");
    web.assert_restarts(0);
}

#[test]
fn a_pod_that_the_watch_shows_only_after_a_second_request_keeps_the_halt() {
    let (_ns, tls, main) = scene();
    let (web, reroll) = as_canary(&main, &tls, "--rollout-timeout=10s");
    main.await_pods_seen();
    let lag = reroll.proxy().lag("pods");
    tls.set("cert", "bad");
    main.assert_requests(1);
    main.replace_pod(1);

    tls.set("other", "b");
    main.assert_requests(2);
    drop(lag);

    main.object.await_outcome("failed");
    web.assert_restarts(0);
    web.await_status("waiting", "halted");
}

#[test]
fn an_ignored_request_halts_the_others_if_the_pods_cannot_be_read_afresh() {
    let (_ns, tls, main) = scene();
    let (web, reroll) = as_canary(&main, &tls, "--rollout-timeout=1s");
    main.await_pods_seen();
    let lists = Match::verb(Verb::List).on("pods");
    let _failure = reroll.proxy().inject(lists, Fault::Refuse(500));

    tls.set("cert", "b");

    main.object.await_outcome("failed");
    web.assert_restarts(0);
    web.await_status("waiting", "halted");
}

fn ignore_a_request_after(prelude: impl FnOnce(&Database)) {
    let (_ns, tls, main) = scene();
    let (web, _reroll) = as_canary(&main, &tls, "--rollout-timeout=1s");
    prelude(&main);

    tls.set("cert", "b");

    main.object.await_outcome("failed");
    web.assert_restarts(1);
}

#[test]
fn it_holds_a_slot_and_those_after_it_until_its_pods_are_back() {
    let (ns, tls, main) = scene();
    let own = ns.create(secret("own"));
    let second = Database::running(main.object.kind, "second", &own);
    let api = ns.create(
        deployment("api")
            .auto()
            .replicas(0)
            .annotate(AFTER, "database/main")
            .env_from(&tls),
    );
    let launch = launch(&ns, main.object.kind, "object").arg("--max-concurrent-rollouts=1");
    let _reroll = launch.adopting([&main.object, &second.object, &api]);

    tls.set("cert", "b");
    main.assert_requests(1);
    own.set("cert", "b");

    api.await_waiting("after");
    second.object.await_waiting("concurrency");
    second.assert_requests(0);
    main.roll_out();
    second.assert_requests(1);
    second.roll_out();
    api.assert_restarts(1);
}

#[test]
fn a_request_leaves_a_second_to_spare_after_the_newest_pod_for_a_clock_that_is_ahead() {
    let (ns, tls, main) = scene();
    let _reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    main.replace_pod(0);
    main.await_pods_seen();

    tls.set("cert", "b");

    main.assert_requests(1);
    let last = &main.object.record()["last"];
    let at: jiff::Timestamp = last["at"].as_str().unwrap().parse().unwrap();
    let newest = last["requested"]["until"].as_i64().unwrap();
    assert!(at.as_second() >= newest + 2, "{last}");
}

#[test]
fn pods_that_are_missing_at_the_request_must_be_back_before_the_rollout_is_over() {
    for missing in [&[1][..], &[0, 1]] {
        let (ns, tls, main) = scene();
        let _reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
        missing.iter().for_each(|it| main.pod(*it).delete());
        main.await_pods_seen();

        tls.set("cert", "b");
        main.assert_requests(1);
        match missing.contains(&0) {
            true => drop(main.create_pod(0)),
            false => main.replace_pod(0),
        }
        ns.start_all_pods();

        main.assert_outcome("rolling");
        main.create_pod(1);
        ns.start_all_pods();
        main.object.await_outcome("succeeded");
        assert!(main.object.events_of("NoPods").is_empty());
    }
}

#[test]
fn the_commands_know_it() {
    let (ns, tls, main) = scene();
    main.object.annotate(HOLD, "true");
    let _reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    let edit = secret("tls").data("cert", "b").json.to_string();

    let plan = ns.ask(&["plan", "-f-"], &edit).ok();
    assert!(
        plan.contains("database/main") && plan.contains("reroll/hold"),
        "{plan}"
    );
    let unchanged = ns
        .ask(&["plan", "-f-"], &main.object.get().to_string())
        .ok();
    assert!(!unchanged.contains("template changes"), "{unchanged}");

    tls.set("cert", "b");
    main.object.await_status("waiting", "hold");
    let users = ns.ask(&["explain", "secret/tls"], "").ok();
    assert!(users.contains("database/main"), "{users}");
    ns.ask(&["release", "database/main"], "").ok();
    main.assert_requests(1);
    main.object.await_status("rolling", "");
    assert_ne!(
        ns.ask(&["wait", "secret/tls", "--timeout=2s"], "").code,
        Some(0)
    );
    main.roll_out();
    let waited = ns.ask(&["wait", "secret/tls"], "");
    assert_eq!(waited.code, Some(0), "{waited:?}");
    main.object.await_status("current", "");
}

#[test]
fn notify_asks_nothing_and_ends_when_the_pods_are_new() {
    let (ns, tls, main) = scene();
    main.object.annotate(STRATEGY, "notify");
    let mut reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);

    tls.set("cert", "b");

    main.object.await_status("waiting", "notify");
    reroll.kill();
    await_clock(1);
    main.roll_out();
    reroll.restart();
    main.object.await_status("current", "");
    main.assert_requests(0);
}

#[test]
fn a_canary_whose_pods_go_and_do_not_come_back_halts_the_others() {
    let (ns, tls, main) = scene();
    main.object.annotate("reroll/canary", "first");
    let web = ns.create(deployment("web").auto().env_from(&tls));
    web.roll_out_long_ago();
    let launch = launch(&ns, main.object.kind, "object").arg("--halt-on-failure");
    let mut reroll = launch.clone().adopting([&main.object, &web]);
    tls.set("cert", "bad");
    main.assert_requests(1);
    reroll.kill();

    [0, 1].into_iter().for_each(|it| main.pod(it).delete());
    let _reroll = launch.arg("--rollout-timeout=1s").start();

    main.object.await_outcome("failed");
    web.await_status("waiting", "halted");
    web.assert_restarts(0);
}

#[test]
fn after_downtime_the_choice_of_a_canary_waits_for_the_pods_to_be_traced() {
    let ns = namespace();
    let (kind, tls) = (new_kind(&ns), ns.create(secret("tls")));
    let main = ns.create(
        manifest(kind, "main")
            .auto()
            .annotate("reroll/canary", "first"),
    );
    let labels = json!({"template": {"metadata": {"labels": {LABEL: "db-main"}}}});
    ns.create(owned_by(
        stateful_set("below").env_from(&tls).spec(labels),
        &main,
    ))
    .roll_out();
    let web = ns.create(deployment("web").auto().env_from(&tls));
    web.roll_out_long_ago();
    let launch = launch(&ns, kind, "object").arg("--halt-on-failure");
    let mut reroll = launch.proxied().adopting([&main, &web]);
    reroll.kill();
    tls.set("cert", "b");

    let trace = Match::verb(Verb::Get).on("statefulsets");
    let hold = reroll.proxy().inject(trace, Fault::HoldReply);
    reroll.restart();
    hold.await_strike();
    await_clock(2);
    drop(hold);

    main.await_event("Reloaded");
    web.assert_restarts(0);
}

#[test]
fn a_pod_that_a_lagging_watch_hides_does_not_pass_for_a_scale_down() {
    let (ns, tls, main) = scene();
    let (web, reroll) = as_canary(&main, &tls, "--rollout-timeout=75s");
    tls.set("cert", "bad");
    main.assert_requests(1);
    main.replace_pod(0);
    ns.start_all_pods();
    main.pod(1).delete();
    main.await_pods_seen();
    let _lag = reroll.proxy().lag("pods");

    await_clock(2);
    main.create_pod(1);

    assert_eq!(main.object.await_verdict(), "failed");
    web.assert_restarts(0);
}
