//! Writes that are refused, conflict, hang or lose their reply: each change still restarts once.

use crate::harness::*;
use crate::proxy::{Fault, Match, Verb};

pub fn patches_of(workload: &Object) -> Match {
    let patches = Match::verb(Verb::Patch).on(workload.kind.plural);
    patches.named(&workload.name)
}

#[test]
fn a_write_without_the_right_is_reported_and_retried_until_it_succeeds() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let db = ns.create(stateful_set("db").auto().env_from(&config));
    let mut reroll = ns.reroll().adopting([&web, &db]);
    reroll.revoke("patch", "deployments");

    config.set("mode", "b");
    assert!(web.await_event_saying("ReloadFail", "forbidden").warning);
    db.assert_restarts(1);

    reroll.restore_rights();
    web.assert_restarts(1);
}

#[test]
fn whatever_becomes_of_the_first_patch_there_is_one_restart() {
    let ns = Namespace::new();
    let reroll = ns.reroll().proxied().start();
    let refusals = [409, 422, 429, 500, 503].map(Fault::Refuse);
    let losses = [Fault::Drop, Fault::LoseReply, Fault::ReplaceReply(504)];

    for (index, fault) in refusals.into_iter().chain(losses).enumerate() {
        let (config, web) = ns.app(stateful_set(&format!("db-{index}")));
        web.await_adoption();
        web.roll_out();
        web.settle();
        let injection = reroll.proxy().inject(patches_of(&web).once(), fault);

        config.set("mode", "b");

        injection.await_strike();
        web.assert_restarts(1);
    }
}

#[test]
fn a_revert_during_a_lost_reply_restarts_again() {
    let ns = Namespace::new();
    let (config, db) = ns.app(stateful_set("db"));
    db.roll_out_long_ago();
    let reroll = ns.reroll().proxied().adopting([&db]);
    ns.await_watch_past(stateful_set("later"));
    let lag = reroll.proxy().lag("statefulsets");
    let _loss = reroll
        .proxy()
        .inject(patches_of(&db).once(), Fault::LoseReply);

    config.set("mode", "b");
    db.await_restarts(1);
    config.set("mode", "a");
    ns.barrier();
    drop(lag);

    db.assert_restarts(2);
}

#[test]
fn a_write_that_hangs_delays_no_other_workload() {
    let ns = Namespace::new();
    let (config, stuck) = ns.app(deployment("stuck"));
    let other = ns.create(deployment("other").auto().env_from(&config));
    let reroll = ns.reroll().proxied().adopting([&stuck, &other]);
    let hang = reroll
        .proxy()
        .inject(patches_of(&stuck), Fault::HoldRequest);

    config.set("mode", "b");
    hang.await_strike();
    other.assert_restarts(1);
    config.set("mode", "c");
    other.assert_restarts(2);
    assert_eq!(stuck.restarts(), 0);

    drop(hang);
    stuck.await_restarts(1);
}

#[test]
fn a_patch_of_a_dead_process_that_lands_late_is_not_a_second_restart() {
    let ns = Namespace::new();
    let (config, db) = ns.app(stateful_set("db"));
    db.roll_out();
    let mut reroll = ns.reroll().proxied().adopting([&db]);
    let late = (reroll.proxy()).inject(patches_of(&db).once(), Fault::HoldRequest);
    config.set("mode", "b");
    late.await_strike();

    reroll.restart();
    db.assert_restarts(1);
    let before = reroll.requests().len();
    drop(late);

    eventually("the late patch to be refused", || {
        reroll.requests()[before..]
            .iter()
            .any(|it| it.status == 409)
    });
    db.assert_restarts(1);
}

#[test]
fn refused_events_cost_no_restart() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let reroll = ns.reroll().without("create", "events").adopting([&web]);

    config.set("mode", "b");
    reroll.await_request("the refused Event", |request| request.status == 403);
    config.set("mode", "c");

    web.assert_restarts(2);
}
