//! Reloader's `pause-period`: a Deployment collects changes while paused, then rolls once.

use jiff::{SignedDuration, Timestamp};

use crate::harness::*;

const PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
const PAUSED_AT: &str = "deployment.reloader.stakater.com/paused-at";

fn scene(period: &str) -> (Object, Object, Controller) {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    web.annotate(PERIOD, period);
    let reroll = ns.reroll().start();
    web.await_adoption();
    (config, web, reroll)
}

fn is_paused(deployment: &Value) -> bool {
    deployment["spec"]["paused"] == true
}

fn paused_at(deployment: &Value) -> Option<Timestamp> {
    let text = deployment["metadata"]["annotations"][PAUSED_AT].as_str()?;
    Some(text.parse().unwrap())
}

fn minutes_ago(minutes: i64) -> String {
    format!(
        "{:.0}",
        Timestamp::now() - SignedDuration::from_mins(minutes)
    )
}

#[track_caller]
fn await_resume(web: &Object) {
    web.await_that("the resume", |it| !is_paused(it) && paused_at(it).is_none());
}

#[test]
fn one_patch_pauses_and_marks_and_the_period_ends_it() {
    let (config, web, _reroll) = scene("3s");

    config.set("mode", "b");

    web.await_event("Resumed");
    let resumed = Timestamp::now();
    await_resume(&web);
    web.assert_restarts(1);
    let versions = web.versions();
    let is_marked =
        |it: &&Value| it["spec"]["template"]["metadata"]["annotations"][MARKER].is_string();
    let marked = versions.iter().find(is_marked).unwrap();
    assert_eq!(versions.iter().find(|it| is_paused(it)), Some(marked));
    assert!(resumed >= paused_at(marked).unwrap() + SignedDuration::from_secs(3));
}

#[test]
fn later_changes_join_the_pause_without_moving_its_end() {
    let (config, web, _reroll) = scene("1h");
    config.set("mode", "b");
    web.assert_restarts(1);
    let began = minutes_ago(30);
    web.annotate(PAUSED_AT, began.as_str());

    config.set("mode", "c");

    web.assert_restarts(2);
    assert!(is_paused(&web.get()));
    assert_eq!(web.annotation(PAUSED_AT), Some(began));
    assert_eq!(web.ns.list(REPLICA_SET).len(), 1, "nothing has rolled yet");

    web.annotate(PAUSED_AT, minutes_ago(61).as_str());
    await_resume(&web);
    eventually("one rollout", || web.ns.list(REPLICA_SET).len() == 2);
}

#[test]
fn a_pause_outlives_the_controller() {
    let (config, web, mut reroll) = scene("1h");
    config.set("mode", "b");
    web.await_restarts(1);

    reroll.restart();
    web.settle();
    assert!(is_paused(&web.get()));

    reroll.kill();
    web.annotate(PAUSED_AT, minutes_ago(61).as_str());
    reroll.restart();
    await_resume(&web);
    web.assert_restarts(1);
}

#[test]
fn a_pause_that_reloader_began_is_ended() {
    let ns = Namespace::new();
    let web = deployment("web").auto().spec(json!({"paused": true}));
    let web = ns.create(
        web.annotate(PERIOD, "5m")
            .annotate(PAUSED_AT, &minutes_ago(6)),
    );

    let _reroll = ns.reroll().start();

    await_resume(&web);
    web.assert_restarts(0);
}

#[test]
fn a_deployment_that_its_owner_paused_stays_paused() {
    let (config, web, _reroll) = scene("1ms");
    web.patch(json!({"spec": {"paused": true}}));

    config.set("mode", "b");

    web.assert_restarts(1);
    assert!(is_paused(&web.get()));
    assert!(web.versions().iter().all(|it| paused_at(it).is_none()));
}

#[test]
fn a_resume_by_hand_does_not_spoil_the_next_pause() {
    let (config, web, _reroll) = scene("1h");
    config.set("mode", "b");
    web.assert_restarts(1);
    let first = minutes_ago(59);
    web.patch(json!({"metadata": {"annotations": {PAUSED_AT: first}}, "spec": {"paused": false}}));
    web.settle();

    config.set("mode", "c");

    web.assert_restarts(2);
    assert!(is_paused(&web.get()));
    assert!(paused_at(&web.get()) > first.parse().ok());
}

#[test]
fn an_unreadable_period_holds_the_change_until_it_is_mended() {
    let (config, web, _reroll) = scene("1d");

    config.set("mode", "b");

    web.await_waiting("invalid-annotation");
    assert!(web.await_event_saying("InvalidAnnotation", PERIOD).warning);
    web.assert_restarts(0);
    assert!(!is_paused(&web.get()));

    web.annotate(PERIOD, "1s");
    web.assert_restarts(1);
    await_resume(&web);
}
