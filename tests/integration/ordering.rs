//! `reroll/after`: one workload's restart waits for others.

use crate::harness::*;

#[test]
fn a_chain_restarts_in_order_each_after_the_last_is_rolled_out() {
    let ns = Namespace::new();
    let (config, db) = ns.app(stateful_set("db"));
    let after = |name, others| {
        let web = deployment(name).auto().annotate(AFTER, others);
        ns.create(web.env_from(&config))
    };
    let api = after("api", "statefulset/db");
    let web = after("web", " sts/db ,\n deploy/api ");
    [&db, &api, &web].into_iter().for_each(Object::roll_out);
    let mut reroll = ns.reroll().adopting([&db, &api, &web]);

    config.set("mode", "b");
    db.assert_restarts(1);
    let status = api.await_status("waiting", "after");
    assert!(status["detail"].to_string().contains("db"));
    reroll.restart();
    api.assert_restarts(0);

    db.roll_out();
    api.assert_restarts(1);
    web.assert_restarts(0);

    api.roll_out();
    web.assert_restarts(1);
}

#[test]
fn a_workload_that_is_stale_or_has_failed_holds_those_after_it() {
    let ns = Namespace::new();
    let (config, api) = ns.app(deployment("api").annotate(HOLD, "true"));
    let web = deployment("web").auto().annotate(AFTER, "Deployment/api");
    let web = ns.create(web.env_from(&config));
    api.roll_out();
    let _reroll = ns.reroll().adopting([&api, &web]);

    config.set("mode", "b");
    web.await_waiting("after");
    api.release();
    api.miss_deadline();
    api.await_outcome("failed");
    web.assert_restarts(0);

    api.roll_out();
    web.assert_restarts(1);
}

#[test]
fn a_workload_that_has_not_opted_in_is_waited_for_until_it_is_rolled_out() {
    let ns = Namespace::new();
    let db = ns.create(stateful_set("db"));
    let (config, web) = ns.app(deployment("web").annotate(AFTER, "statefulset/db"));
    let _reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");
    web.await_waiting("after");
    db.roll_out();

    web.assert_restarts(1);
    db.assert_untouched();
}

#[test]
fn an_unknown_name_is_reported_and_holds_the_restart() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(AFTER, "deployment/absent"));
    let _reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");
    web.await_waiting("after-unknown");
    assert!(web.await_event_saying("RestartWaiting", "absent").warning);
    web.assert_restarts(0);

    ns.create(deployment("absent")).roll_out();
    web.assert_restarts(1);
}

#[test]
fn a_cycle_is_reported_and_holds_its_members_until_it_is_broken() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let after = |name, other| {
        let web = deployment(name).auto().annotate(AFTER, other);
        ns.create(web.replicas(0).env_from(&config))
    };
    let members = [
        after("hen", "deployment/egg"),
        after("egg", "deployment/hen"),
        after("itself", "deployment/itself"),
    ];
    let _reroll = ns.reroll().adopting(&members);

    config.set("mode", "b");
    for member in &members {
        member.await_waiting("after-cycle");
        assert!(member.await_event_saying("RestartWaiting", "cycle").warning);
        member.assert_restarts(0);
    }

    members[0].annotate(AFTER, None);
    members[0].assert_restarts(1);
    members[1].assert_restarts(1);
}
