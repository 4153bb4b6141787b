//! The key under the digests: made once, and costing no restart when it is lost.

use crate::harness::*;

fn key_of(reroll: &Controller) -> Object {
    reroll.home().object(SECRET, "reroll-key")
}

#[test]
fn replicas_that_start_together_agree_on_one_key_and_keep_it() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let launch = ns.reroll();
    let mut replicas = [launch.clone().spawn(), launch.spawn()];
    replicas.iter().for_each(Controller::await_ready);
    let first = (key_of(&replicas[0]).get(), web.await_adoption());

    replicas[0].restart();
    config.set("mode", "b");

    web.assert_restarts(1);
    assert_eq!(key_of(&replicas[0]).get(), first.0);
    assert_eq!(web.record()["key"], first.1["key"]);
}

#[test]
fn losing_the_key_while_down_costs_a_warning_and_no_restart() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let mut reroll = ns.reroll().adopting([&web]);
    let old = web.record();
    reroll.kill();

    key_of(&reroll).delete();
    reroll.restart();

    web.await_record("a record under the new key", |it| it["key"] != old["key"]);
    assert!(web.await_event("KeyChanged").warning);
    web.assert_restarts(0);
    config.set("mode", "b");
    web.assert_restarts(1);
}

#[test]
fn losing_the_key_while_running_costs_no_restart_and_no_later_change() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let mut reroll = ns.reroll().adopting([&web]);

    key_of(&reroll).delete();
    key_of(&reroll).await_that("the key to be back", |_| true);
    web.assert_restarts(0);

    reroll.restart();
    web.assert_restarts(0);
    config.set("mode", "b");
    web.assert_restarts(1);
}

#[test]
fn a_later_installation_leaves_alone_what_a_running_one_keeps() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(6);
    let _installed = ns.reroll().arg("--halt-on-failure").adopting(&users);
    let key = users[0].record()["key"].take();
    config.set("mode", "bad");
    let (canary, others) = users.split_first().unwrap();
    await_all_waiting(others, "canary");

    let later = ns.reroll().start();

    later.await_log(&["WARN", "Two installations of reroll"]);
    for user in &users {
        user.await_record("the first key", |record| record["key"] == key);
    }
    config.set("mode", "worse");
    canary.assert_restarts(2);
    others.iter().for_each(|it| it.assert_restarts(0));
    let mut writes = later.requests();
    writes.retain(|it| it.is("patch", "deployments") && it.status == 200);
    assert!(writes.len() <= 3, "{writes:?}");
}

#[test]
fn a_later_installation_takes_over_from_one_that_is_gone_and_misses_no_change_meanwhile() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(5);
    ns.reroll().adopting(&users).kill();
    let _later = ns.reroll().start();

    config.set("mode", "b");

    users.iter().for_each(|user| user.assert_restarts(1));
}
