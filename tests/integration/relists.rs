//! Watches that break: what happened in the gap is found, and nothing else restarts.

use crate::harness::*;
use crate::proxy::{Fault, Match, Verb};

/// Runs `edits` unseen by the watch on `resource`, then forces a new list.
pub fn in_a_gap(reroll: &Controller, resource: &str, edits: impl FnOnce()) {
    let proxy = reroll.proxy();
    let lists = proxy.inject(Match::verb(Verb::List).on(resource), Fault::HoldRequest);
    // A watch that is only just opening would miss a single 410.
    eventually("the new list", || {
        proxy.expire(resource);
        lists.strikes() > 0
    });
    edits();
}

#[test]
fn sources_edited_deleted_and_made_in_a_gap_are_found() {
    let ns = Namespace::new();
    let [edited, deleted, unchanged] =
        ["edited", "deleted", "unchanged"].map(|name| ns.app(deployment(name)));
    let late = config_map("late").data("mode", "a");
    let made = ns.create(deployment("made").auto().env_from_optional(&late));
    let launch = ns.reroll().proxied().arg("--reload-on-delete=true");
    let reroll = launch.adopting([&edited.1, &deleted.1, &unchanged.1, &made]);

    in_a_gap(&reroll, "configmaps", || {
        edited.0.set("mode", "b");
        deleted.0.delete();
        ns.create(late);
    });

    edited.1.assert_restarts(1);
    deleted.1.assert_restarts(1);
    made.assert_restarts(1);
    unchanged.1.assert_restarts(0);
}

#[test]
fn workloads_deleted_and_made_in_a_gap_are_found() {
    let ns = Namespace::new();
    let (config, kept) = ns.app(deployment("kept"));
    let user = |name| deployment(name).auto().env_from(&config);
    let [deleted, replaced] = ["deleted", "replaced"].map(|name| ns.create(user(name)));
    let reroll = ns.reroll().proxied().adopting([&kept, &deleted, &replaced]);

    in_a_gap(&reroll, "deployments", || {
        deleted.delete();
        replaced.delete();
        ns.create(user("replaced"));
    });
    replaced.await_adoption();
    reroll.await_metric("reroll_workloads", &[], 2.0);

    config.set("mode", "b");
    kept.assert_restarts(1);
    replaced.assert_restarts(1);
}

#[test]
fn a_relist_that_fails_and_starts_again_still_finds_a_deletion() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let (_, unchanged) = ns.app(deployment("unchanged"));
    let launch = ns.reroll().proxied().arg("--reload-on-delete=true");
    let reroll = launch.adopting([&web, &unchanged]);
    let (proxy, lists) = (reroll.proxy(), Match::verb(Verb::List).on("configmaps"));

    let stalled = proxy.inject(lists.clone(), Fault::Lag);
    eventually("the new list", || {
        proxy.expire("configmaps");
        stalled.strikes() > 0
    });
    config.delete();
    let refused = proxy.inject(lists.once(), Fault::Refuse(500));
    proxy.cut();
    refused.await_strike();
    drop(stalled);

    web.assert_restarts(1);
    unchanged.assert_restarts(0);
}

#[test]
fn a_410_as_the_status_of_the_watch_request_leads_to_a_new_list() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let reroll = ns.reroll().proxied().adopting([&web]);
    let watches = Match::verb(Verb::Watch).on("configmaps");
    let gone = reroll.proxy().inject(watches, Fault::Refuse(410));
    eventually("a refused watch", || {
        reroll.proxy().cut();
        gone.strikes() > 0
    });

    config.set("mode", "b");

    web.assert_restarts(1);
}

#[test]
fn nothing_is_decided_until_the_sources_are_listed() {
    let ns = Namespace::new();
    let (_, web) = ns.app(deployment("web"));
    let flags = ["--reload-on-delete=true", "--reload-on-create=true"];
    let mut reroll = ns.reroll().proxied().args(&flags).adopting([&web]);
    let record = web.record();
    reroll.kill();

    let lists = Match::verb(Verb::List).on("configmaps");
    let slow = reroll.proxy().inject(lists, Fault::HoldRequest);
    reroll.respawn();
    reroll.await_metric("reroll_watch_up", &["deployments"], 1.0);
    assert_eq!(reroll.http("/readyz").0, 503);
    drop(slow);

    web.assert_restarts(0);
    assert_eq!(web.record()["sources"], record["sources"]);
}

#[test]
fn a_whole_cluster_is_watched_across_a_restart_of_the_api_server() {
    let cluster = Cluster::private();
    let (first, second) = (Namespace::on(&cluster), Namespace::on(&cluster));
    let (config, web) = first.app(deployment("web"));
    let (_, unchanged) = second.app(deployment("web"));
    let reroll = first.reroll().cluster_wide().adopting([&web, &unchanged]);

    reroll.freeze();
    cluster.restart_apiserver();
    config.set("mode", "b");
    reroll.thaw();

    web.assert_restarts(1);
    unchanged.assert_restarts(0);
    let (config, late) = Namespace::on(&cluster).app(deployment("late"));
    late.await_adoption();
    config.set("mode", "b");
    late.assert_restarts(1);
}

#[test]
fn a_list_that_expires_between_pages_takes_no_source_for_deleted() {
    let ns = Namespace::new();
    // A page holds 500, in the order of their names.
    for number in 0..500 {
        ns.create(config_map(&format!("a-{number}")));
    }
    let (config, edited) = ns.app(deployment("edited"));
    let (_, unchanged) = ns.app(deployment("unchanged"));
    let launch = ns.reroll().proxied().arg("--reload-on-delete=true");
    let reroll = launch.adopting([&edited, &unchanged]);
    let second_page = Match::verb(Verb::List).on("configmaps").later_pages();
    let expired = reroll
        .proxy()
        .inject(second_page.once(), Fault::Refuse(410));

    in_a_gap(&reroll, "configmaps", || config.set("mode", "b"));

    expired.await_strike();
    edited.assert_restarts(1);
    unchanged.assert_restarts(0);
}
