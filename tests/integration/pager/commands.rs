//! The commands in the Events of waits. Those in alerts are run where the alerts are tested.

use super::*;
use crate::canary::Halt;

#[test]
fn the_release_of_a_hold_works_when_pasted() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    web.annotate("reroll/hold", "true");
    let _reroll = ns.reroll().adopting([&web]);
    config.set("mode", "b");

    paste(&ns, &web.await_event("RestartWaiting").note);

    web.assert_restarts(1);
}

#[test]
fn the_release_of_a_halt_works_when_pasted() {
    let halt = Halt::among(2);
    let held = &halt.others[0];

    paste(
        &held.ns,
        &held.await_event_saying("RestartWaiting", "halted").note,
    );

    held.assert_restarts(1);
}

#[test]
fn a_halted_copy_counts_in_the_alert_alone_and_its_release_works_when_pasted() {
    let (namespaces, receiver) = ([(); 2].map(|()| Namespace::new()), Receiver::new());
    let [(own, canary), (copy, held)] = namespaces.each_ref().map(|it| it.app(deployment("web")));
    let launch = alerting(namespaces[0].reroll(), &receiver).also_watching(&namespaces[1]);
    let flags = ["--halt-on-failure", "--canary-scope=cluster"];
    let _reroll = launch.args(&flags).adopting([&canary, &held]);
    own.set("mode", "bad");
    canary.await_restarts(1);
    copy.set("mode", "bad");
    held.await_waiting("cluster-canary");

    canary.miss_deadline();

    receiver.await_post(1, "1 other workload is held");
    own.await_event_saying("RolloutFailed", "No other workload is held");
    paste(
        &held.ns,
        &held.await_event_saying("RestartWaiting", "halted").note,
    );
    held.assert_restarts(1);
}

#[test]
fn the_release_of_undone_content_works_when_pasted() {
    let Some((release, ns)) = crate::containing::install(json!({"onFailure": "undo"})) else {
        return;
    };
    let _reroll = release.start();
    let (config, users) = crate::containing::running(&ns, [deployment("web")]);
    config.set("mode", "bad");
    new_pod(&users[0]);
    users[0].miss_deadline();

    paste(
        &ns,
        &users[0]
            .await_event_saying("RestartWaiting", "(undone)")
            .note,
    );

    users[0].await_outcome("rolling");
}

#[test]
fn the_deletion_of_a_blocking_pod_works_when_pasted() {
    let ns = Namespace::new();
    let (config, db) = ns.app(stateful_set("db"));
    db.roll_out_long_ago();
    let _reroll = ns.reroll().arg("--rollout-timeout=2s").adopting([&db]);
    config.set("mode", "bad");
    db.await_outcome("failed");
    let broken = new_pod(&db).uid();
    db.await_that("the broken pod", |it| it["status"]["updatedReplicas"] == 1);
    config.set("mode", "fixed");

    paste(&ns, &db.await_event("PodBlocksRollout").note);

    db.roll_out();
    assert_ne!(ns.object(POD, "db-0").uid(), broken);
}
