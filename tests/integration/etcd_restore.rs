//! etcd is put back to a backup: versions go back, and so do sources, templates and records.

use crate::harness::*;
use crate::proxy::{Fault, Match, Verb};

const WARNING: &str = "etcd has been restored";

fn version(ns: &Namespace) -> u64 {
    let list = ns.api().get(&CONFIG_MAP.collection(ns.name())).ok();
    let version = list["metadata"]["resourceVersion"].as_str();
    version.unwrap().parse().unwrap()
}

/// Writes to a ConfigMap that nothing uses until etcd has passed `target`.
fn write_past(ns: &Namespace, target: u64) {
    let filler = ns.create(config_map(&format!("filler-{target}")));
    while version(ns) <= target {
        filler.set("at", version(ns).to_string().as_str());
    }
}

fn restarts(replicas: &[&Controller]) -> f64 {
    let count = |it: &&Controller| it.metric("reloader_reload_executed_total", &["true"]);
    replicas.iter().map(count).sum()
}

/// Backs up, then restarts `web` once and takes the versions far ahead. Gives the last of them.
fn back_up_and_go_on(ns: &Namespace, config: &Object, web: &Object) -> u64 {
    web.settle();
    ns.cluster().back_up_etcd();
    write_past(ns, version(ns) + 200);
    config.set("mode", "lost");
    web.await_outcome("succeeded");
    version(ns)
}

#[track_caller]
fn assert_only_a_new_edit_restarts(config: &Object, web: &Object, replicas: &[&Controller]) {
    for replica in replicas {
        replica.await_log(&["WARN", WARNING]);
    }
    web.settle();
    assert_eq!(config.get()["data"]["mode"], "a");
    assert_eq!((web.marker(), restarts(replicas)), (Value::Null, 1.0));

    // The very content that reroll held before the restore must count as new.
    config.set("mode", "lost");
    web.await_outcome("succeeded");
    web.settle();
    assert_eq!(restarts(replicas), 2.0);
    for replica in replicas {
        assert_eq!(replica.log().matches(WARNING).count(), 1);
    }
}

#[test]
fn a_restore_restarts_nothing_and_the_next_edit_restarts_once() {
    let ns = Namespace::on(&Cluster::private());
    let (config, web) = config_and_user(&ns);
    let launch = ns.reroll().arg("--enable-ha=true");
    let leader = launch.clone().adopting([&web]);
    let standby = launch.start();
    let reached = back_up_and_go_on(&ns, &config, &web);

    ns.cluster().restore_etcd();

    assert!(version(&ns) < reached);
    assert_only_a_new_edit_restarts(&config, &web, &[&leader, &standby]);
    eventually("one leader", || {
        leader.metric("reroll_leader", &[]) + standby.metric("reroll_leader", &[]) == 1.0
    });
}

#[test]
fn a_restore_is_noticed_after_etcd_has_passed_the_old_version() {
    let ns = Namespace::on(&Cluster::private());
    let (config, web) = config_and_user(&ns);
    let (early_config, early) = ns.app(deployment("early").replicas(0));
    let reroll = ns.reroll().proxied().adopting([&web, &early]);
    let reached = back_up_and_go_on(&ns, &config, &web);

    let reads = Match::verbs(&[Verb::List, Verb::Watch]);
    let outage = reroll.proxy().inject(reads, Fault::Drop);
    ns.cluster().restore_etcd();
    // A watch that resumed at the old version would skip this edit.
    early_config.set("mode", "b");
    assert!(version(&ns) < reached);
    write_past(&ns, reached + 50);
    drop(outage);

    early.await_outcome("succeeded");
    reroll.await_log(&["WARN", WARNING]);
    web.settle();
    assert_eq!((web.marker(), restarts(&[&reroll])), (Value::Null, 2.0));
    config.set("mode", "lost");
    web.await_outcome("succeeded");
    web.settle();
    assert_eq!(restarts(&[&reroll]), 3.0);
}

#[test]
fn a_cut_connection_is_not_taken_for_a_restore() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let reroll = ns.reroll().proxied().adopting([&web]);
    let checks = || {
        reroll
            .requests()
            .iter()
            .filter(|it| it.is_for_a_version())
            .count()
    };
    let at_start = checks();

    reroll.proxy().cut();
    eventually("the check of the version", || checks() > at_start);
    config.set("mode", "b");

    web.assert_restarts(1);
    assert!(!reroll.log().contains(WARNING));
}
