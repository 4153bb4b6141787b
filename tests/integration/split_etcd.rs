//! Deployments are kept in an etcd of their own, so their resourceVersions say nothing about a source's.

use crate::harness::*;

const WARNING: &str = "different etcds";

/// The second cluster only lends its etcd.
fn split() -> (Namespace, Cluster) {
    let lender = Cluster::bare();
    let cluster = Cluster::with_deployments_in_etcd_of(&lender);
    (Namespace::on(&cluster), lender)
}

/// Writes to `filler` until its etcd is far ahead of that of `behind`.
fn run_ahead(filler: &Object, behind: &Object) {
    let version = |it: &Object| -> u64 {
        let metadata = &it.get()["metadata"];
        metadata["resourceVersion"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    behind.label("written", "now");
    let target = version(behind) + 300;
    while version(filler) <= target {
        filler.label("at", version(filler).to_string().as_str());
    }
}

#[test]
fn with_sources_ahead_a_deploy_after_an_edit_is_the_only_rollout() {
    let (ns, _lender) = split();
    let (config, web) = ns.app(deployment("web").annotate(HOLD, "true"));
    run_ahead(&config, &web);
    let reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");
    web.await_waiting("hold");
    web.edit(|it| it.image("app:2"));
    web.settle();
    web.annotate(HOLD, None);
    let late = ns.create(deployment("late").auto().env_from(&config));

    web.assert_restarts(0);
    late.assert_restarts(0);
    config.set("mode", "c");
    web.assert_restarts(1);
    late.assert_restarts(1);
    reroll.await_log(&["WARN", WARNING, "deployments"]);
}

#[test]
fn with_workloads_ahead_an_edit_after_a_deploy_that_reroll_missed_is_not_lost() {
    let (ns, _lender) = split();
    let (config, web) = config_and_user(&ns);
    let extra = ns.create(config_map("extra").data("mode", "a"));
    run_ahead(&web, &config);
    let mut reroll = ns.reroll().adopting([&web]);

    reroll.kill();
    web.edit(|it| it.mount(&extra));
    extra.set("mode", "b");
    reroll.restart();

    web.assert_restarts(1);
}

#[test]
fn one_etcd_is_not_taken_for_two() {
    let ns = Namespace::new();
    let apps = [deployment("web"), stateful_set("db"), job("once")].map(|it| ns.app(it));
    let reroll = ns.reroll().adopting(apps.iter().map(|app| &app.1));
    ns.barrier();

    assert!(!reroll.log().contains(WARNING), "{}", reroll.log());
}
