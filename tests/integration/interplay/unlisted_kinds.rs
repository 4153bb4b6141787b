//! A configured kind that cannot be listed holds up the other kinds only for a while.

use super::*;
use crate::proxy::{Fault, Injection, Match, Proxy, Verb};

fn the_others_go_on(kind: Kind, fault: Fault, flag: &str, reason: &str) {
    let ns = Namespace::new();
    ns.cluster().install_crd(kind);
    let (config, users) = ns.shared_config(2);
    let proxy = Proxy::before(ns.cluster());
    let reads = Match::verbs(&[Verb::List, Verb::Watch]).on(kind.plural);
    let outage = proxy.inject(reads, fault);
    let launch = ns.reroll().with_rights_on(kind).config(&format!(
        "customWorkloads:
          - {{group: {}, version: v1, kind: {}, podTemplate: /spec/template}}",
        kind.group(),
        kind.name,
    ));
    let reroll = launch.through(proxy.connection()).arg(flag).spawn();
    outage.await_strike();
    for user in &users {
        user.await_adoption();
    }

    config.set("mode", "b");

    let first = sole_restart(&users);
    let second = users.iter().find(|it| it.name != first.name).unwrap();
    second.await_status("waiting", reason);
    let warning = first.await_event_saying("KindNotListed", kind.plural);
    assert!(warning.warning);
    let label = format!("kind=\"{}\"", kind.name);
    reroll.await_metric("reroll_unlisted_kinds", &[&label], 1.0);

    drop(outage);
    reroll.await_metric("reroll_unlisted_kinds", &[&label], 0.0);
    first.roll_out();
    users.iter().for_each(|user| user.assert_restarts(1));
}

#[test]
fn a_kind_whose_list_fails_is_reported_and_the_canary_goes_without_it() {
    let kind = Kind::new("failing-list.example.com/v1", "Widget", "widgets");
    the_others_go_on(kind, Fault::Refuse(500), HALT, "canary");
}

#[test]
fn a_kind_whose_list_hangs_is_reported_and_slots_are_given_without_it() {
    let kind = Kind::new("hanging-list.example.com/v1", "Widget", "widgets");
    the_others_go_on(kind, Fault::HoldRequest, ONE_SLOT, "concurrency");
}

#[test]
fn a_kind_whose_list_is_always_throttled_is_reported_and_the_canary_goes_without_it() {
    let kind = Kind::new("throttled-list.example.com/v1", "Widget", "widgets");
    the_others_go_on(kind, Fault::Refuse(429), HALT, "canary");
}

#[test]
fn a_workload_whose_kind_can_no_longer_be_listed_is_not_waited_for_as_the_canary() {
    let ns = Namespace::new();
    let (config, web) = running_app(&ns, deployment("web"));
    let db = stateful_set("db").auto().annotate("reroll/canary", "first");
    let db = ns.create(db.env_from(&config));
    let proxy = Proxy::before(ns.cluster());
    let launch = ns.reroll().through(proxy.connection()).arg(HALT);
    let reroll = launch.adopting([&web, &db]);
    let reads = Match::verbs(&[Verb::List, Verb::Watch]).on("statefulsets");
    let _outage = proxy.inject(reads, Fault::Refuse(403));
    proxy.cut();
    reroll.await_metric("reroll_unlisted_kinds", &["StatefulSet"], 1.0);

    config.set("mode", "b");

    web.await_event("KindNotListed");
    web.assert_restarts(1);
}

/// `db` bakes, and went out of view until its one slot was given to `web`. Now both are in flight.
struct SlotGivenAway {
    db_config: Object,
    db: Object,
    web: Object,
    _reroll: Controller,
    _proxy: Proxy,
}

impl SlotGivenAway {
    fn new(ns: &Namespace) -> Self {
        let (db_config, db) = running_app(ns, stateful_set("db"));
        let (web_config, web) = running_app(ns, deployment("web"));
        let proxy = Proxy::before(ns.cluster());
        let launch = ns.reroll().through(proxy.connection());
        let launch = launch.args(&[ONE_SLOT, "--bake=1h", "--rollout-timeout=1s"]);
        let mut reroll = launch.adopting([&web, &db]);
        db_config.set("mode", "b");
        db.await_restarts(1);
        db.roll_out();
        reroll.kill();
        let reads = Match::verbs(&[Verb::List, Verb::Watch]).on("statefulsets");
        let outage = proxy.inject(reads, Fault::Refuse(403));
        reroll.respawn();
        web_config.set("mode", "b");
        web.await_restarts(1);
        await_clock(2);
        drop(outage);
        reroll.await_metric("reroll_rollouts_in_flight", &[], 2.0);
        Self {
            db_config,
            db,
            web,
            _reroll: reroll,
            _proxy: proxy,
        }
    }

    fn assert_db_restarts_only_after_web(&self) {
        self.db.assert_restarts(1);
        self.db.await_status("waiting", "concurrency");
        self.web.roll_out();
        for workload in [&self.web, &self.db] {
            workload.annotate("reroll/bake", "1s");
        }
        self.db.await_restarts(2);
    }
}

#[test]
fn a_slot_that_was_given_away_meanwhile_is_not_kept_for_the_next_restart() {
    let ns = Namespace::new();
    let it = SlotGivenAway::new(&ns);

    it.db_config.set("mode", "c");

    let has_moved = |it: &Value| it["wait"].is_object() || it["last"]["slotSince"].is_string();
    it.db.await_record("a decision", has_moved);
    it.assert_db_restarts_only_after_web();
}

#[test]
fn a_slot_that_was_given_away_is_not_kept_by_a_rollout_that_ends_as_the_next_restart_falls_due() {
    let ns = Namespace::new();
    let it = SlotGivenAway::new(&ns);
    it.db.annotate("reroll/hold", "true");
    it.db_config.set("mode", "c");
    it.db.await_status("waiting", "hold");

    let annotations = json!({"reroll/hold": null, "reroll/bake": "0s"});
    it.db
        .patch(json!({"metadata": {"annotations": annotations}}));

    let has_moved = |it: &Value| it["wait"]["reason"] != "hold";
    it.db.await_record("a decision", has_moved);
    it.assert_db_restarts_only_after_web();
}

/// A halt that reroll has kept through two starts without the kind of the failed canary.
struct UnseenCanary {
    config: Object,
    db: Object,
    web: Object,
    outage: Injection,
    reroll: Controller,
    proxy: Proxy,
}

fn unseen_canary() -> UnseenCanary {
    let ns = Namespace::new();
    let (config, db) = running_app(&ns, stateful_set("db").annotate("reroll/canary", "first"));
    let web = ns.create(deployment("web").auto().env_from(&config));
    let proxy = Proxy::before(ns.cluster());
    let launch = ns.reroll().through(proxy.connection());
    let mut reroll = launch.args(&[HALT, "--bake=1h"]).adopting([&web, &db]);
    config.set("mode", "bad");
    db.await_restarts(1);
    db.roll_out();
    db.crash_a_pod();
    db.await_outcome("failed");
    web.await_record("its canary", |it| it["pending"]["behind"].is_object());
    reroll.kill();
    let reads = Match::verbs(&[Verb::List, Verb::Watch]).on("statefulsets");
    let outage = proxy.inject(reads, Fault::Refuse(403));

    for _ in 0..2 {
        reroll.respawn();
        web.assert_restarts(0);
    }
    UnseenCanary {
        config,
        db,
        web,
        outage,
        reroll,
        proxy,
    }
}

fn the_halt_shows_after(end_of_outage: impl FnOnce(&Object, &Proxy) -> Option<Injection>) {
    let it = unseen_canary();
    let _absence = end_of_outage(&it.db, &it.proxy);
    drop(it.outage);

    it.reroll
        .await_metric("reroll_stale_workloads", &["halted"], 1.0);
    it.web.assert_restarts(0);
}

#[test]
fn a_halt_outlasts_a_start_at_which_its_canarys_kind_cannot_be_listed() {
    the_halt_shows_after(|_, _| None);
}

#[test]
fn a_canary_that_is_deleted_while_its_kind_cannot_be_listed_counts_as_failed() {
    the_halt_shows_after(|db, _| {
        db.delete();
        None
    });
}

#[test]
fn an_unseen_canary_whose_kind_is_removed_counts_as_failed() {
    let reads = Match::verbs(&[Verb::List, Verb::Watch]).on("statefulsets");
    the_halt_shows_after(|_, proxy| Some(proxy.inject(reads, Fault::Refuse(404))));
}

#[test]
fn only_an_edit_of_its_keys_gets_past_an_unseen_canary() {
    let it = unseen_canary();

    it.config.set("other", "b");
    it.web.assert_restarts(0);

    it.config.set("mode", "fixed");
    it.web.assert_restarts(1);
}
