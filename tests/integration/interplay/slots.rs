//! Only a rollout in progress holds a slot, and not for ever.

use super::*;
use crate::proxy::{Fault, Match, Verb};
use crate::refused_writes::patches_of;

#[test]
fn a_workload_in_its_pause_period_holds_no_slot() {
    let ns = Namespace::new();
    let (paused_config, paused) =
        running_app(&ns, deployment("paused").annotate(PAUSE_PERIOD, "24h"));
    let (config, users) = ns.shared_config(2);
    let launch = ns.reroll().arg(ONE_SLOT);
    let _reroll = launch.adopting(users.iter().chain([&paused]));
    paused_config.set("mode", "b");
    paused.assert_restarts(1);

    config.set("mode", "b");

    sole_restart(&users);
    assert_eq!(paused.get()["spec"]["paused"], true);
}

#[test]
fn a_stuck_workload_that_is_edited_again_and_again_loses_its_slot_at_the_timeout() {
    let ns = Namespace::new();
    let (edited, stuck) = running_app(&ns, deployment("stuck"));
    let (config, other) = running_app(&ns, deployment("other"));
    let flags = [ONE_SLOT, "--rollout-timeout=4s"];
    let _reroll = ns.reroll().args(&flags).adopting([&stuck, &other]);
    edited.set("mode", "bad");
    stuck.await_restarts(1);
    config.set("mode", "b");

    // Each edit comes within the timeout of the one before, and all together take longer than it.
    // They are too few for the flap guard, which would free the slot by itself.
    for value in ["worse", "worse still", "worst"] {
        await_clock(2);
        edited.set("mode", value);
        stuck.settle();
    }

    other.await_restarts(1);
    // Edits that wait for the slot together make one restart.
    stuck.await_record("its last restart", |it| it["wait"].is_null());
    let versions_with_new_marker = |workload: &Object| {
        let mut versions = workload.versions();
        versions.dedup_by_key(|it| it["spec"]["template"].clone());
        let version = |it: &Value| {
            it["metadata"]["resourceVersion"]
                .as_str()?
                .parse::<u64>()
                .ok()
        };
        versions
            .iter()
            .skip(1)
            .filter_map(version)
            .collect::<Vec<_>>()
    };
    let last = versions_with_new_marker(&stuck).pop().unwrap();
    assert!(versions_with_new_marker(&other)[0] < last);
}

const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";

#[test]
fn a_pause_that_cannot_be_ended_holds_no_slot_and_fails_at_the_timeout() {
    let ns = Namespace::new();
    let (paused_config, paused) =
        running_app(&ns, deployment("paused").annotate(PAUSE_PERIOD, "5s"));
    let (config, db) = running_app(&ns, stateful_set("db"));
    let flags = [ONE_SLOT, "--rollout-timeout=3s"];
    let reroll = ns.reroll().args(&flags).proxied().adopting([&paused, &db]);
    paused_config.set("mode", "b");
    paused.await_restarts(1);
    let refusal = reroll
        .proxy()
        .inject(patches_of(&paused), Fault::Refuse(403));
    paused.await_event("ReloadFail");

    config.set("mode", "b");

    db.assert_restarts(1);
    paused.await_event("RolloutFailed");
    drop(refusal);
    paused.await_event("Resumed");
}

#[test]
fn a_pause_over_a_failed_rollout_ends_like_any_other() {
    let ns = Namespace::new();
    let (config, web) = running_app(&ns, deployment("web"));
    let _reroll = ns.reroll().arg(ONE_SLOT).adopting([&web]);
    config.set("mode", "bad");
    web.await_restarts(1);
    web.miss_deadline();
    web.await_outcome("failed");

    let paused_at = "deployment.reloader.stakater.com/paused-at";
    web.edit(|it| {
        let it = it
            .annotate(PAUSE_PERIOD, "1s")
            .spec(json!({"paused": true}));
        it.annotate(paused_at, "2020-01-01T00:00:00Z")
    });

    web.await_event("Resumed");
}

#[test]
fn a_workload_that_has_made_way_goes_when_another_slot_is_free() {
    let ns = Namespace::new();
    let (edited, stuck) = running_app(&ns, deployment("stuck"));
    let (config, others) = ns.shared_config(2);
    let flags = ["--max-concurrent-rollouts=2", "--rollout-timeout=10s"];
    let launch = ns.reroll().args(&flags);
    let _reroll = launch.adopting(others.iter().chain([&stuck]));
    edited.set("mode", "bad");
    stuck.await_restarts(1);
    await_clock(8);
    edited.set("mode", "worse");
    stuck.await_restarts(2);
    config.set("mode", "b");
    await_clock(4);
    edited.set("mode", "fixed");
    stuck.await_waiting("concurrency");

    for other in &others {
        other.await_restarts(1);
        other.roll_out();
    }

    stuck.assert_restarts(3);
}

#[test]
fn a_restart_whose_reply_is_lost_keeps_its_slot_while_its_watch_is_down() {
    let ns = Namespace::new();
    let (web_config, web) = running_app(&ns, deployment("web"));
    let (db_config, db) = running_app(&ns, stateful_set("db"));
    let reroll = ns.reroll().proxied().arg(ONE_SLOT).adopting([&web, &db]);
    // The restart can land only if reroll has seen the present version.
    ns.await_watch_past(stateful_set("later"));
    let proxy = reroll.proxy();
    let reads = Match::verbs(&[Verb::List, Verb::Watch]).on("statefulsets");
    let outage = proxy.inject(reads, Fault::Refuse(429));
    proxy.cut();
    outage.await_strike();
    let fail_once = |fault| proxy.inject(patches_of(&db).once(), fault);
    let _errors = [500, 500, 500].map(Fault::Refuse).map(fail_once);
    let _loss = fail_once(Fault::LoseReply);
    db_config.set("mode", "b");
    db.await_restarts(1);

    web_config.set("mode", "b");

    await_clock(3);
    web.assert_restarts(0);
    web.await_status("waiting", "concurrency");
    drop(outage);
    db.roll_out();
    web.assert_restarts(1);
    db.assert_restarts(1);
}
