//! Which namespaces, sources and kinds the controller looks at, and what it never asks about.

use crate::harness::*;

fn asked_about(reroll: &Controller, ns: &Namespace, resource: &str) -> Vec<Request> {
    let mut requests = reroll.requests();
    requests.retain(|it| it.resource == resource && [ns.name(), ""].contains(&&*it.namespace));
    requests
}

/// For a workload out of scope, once a later change within the scope has had its effect.
#[track_caller]
fn assert_never_written(workload: &Object) {
    assert_eq!((workload.record(), workload.restarts()), (Value::Null, 0));
}

#[test]
fn a_list_of_namespaces_needs_no_request_outside_them() {
    let [first, second, outside] = [(); 3].map(|()| Namespace::new());
    let (outside_config, outside_web) = config_and_user(&outside);
    let scenes = [&first, &second].map(config_and_user);
    let reroll = first.reroll().also_watching(&second).start();

    outside_config.set("mode", "b");
    for (config, web) in &scenes {
        web.await_adoption();
        config.set("mode", "b");
        web.assert_restarts(1);
    }

    assert_never_written(&outside_web);
    let allowed = [first.name(), second.name(), reroll.home().name()];
    for request in reroll.requests() {
        let is_discovery = request.resource.is_empty();
        // It asks who it is and whether it may watch mutating admission, and does without if not.
        let is_optional =
            request.resource.starts_with("selfsubject") || request.resource.starts_with("mutating");
        assert!(
            is_discovery || is_optional || allowed.contains(&&*request.namespace),
            "{request:?}"
        );
        assert_ne!(request.status, 403, "{request:?}");
    }
}

#[test]
fn kubernetes_namespace_is_the_scope_when_no_list_is_given() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let launch = ns.reroll().env("REROLL_NAMESPACES", None);
    // It has rights in this namespace alone, so it could not get ready with a wider scope.
    let _reroll = launch.env("KUBERNETES_NAMESPACE", ns.name()).start();
    web.await_adoption();

    config.set("mode", "b");

    web.assert_restarts(1);
}

#[test]
fn by_default_every_namespace_counts_but_the_ignored_ones() {
    let cluster = Cluster::private();
    let [watched, ignored] = [(); 2].map(|()| Namespace::on(&cluster));
    let (ignored_config, ignored_web) = config_and_user(&ignored);
    let ignore = format!("--namespaces-to-ignore=kube-system,{}", ignored.name());
    let reroll = watched.reroll().cluster_wide().arg(ignore).start();
    let later = Namespace::on(&cluster);

    ignored_config.set("mode", "b");
    for (config, web) in [&watched, &later].map(config_and_user) {
        web.await_adoption();
        config.set("mode", "b");
        web.assert_restarts(1);
    }

    assert_never_written(&ignored_web);
    let list = reroll.await_request("the list of ConfigMaps", |it| it.is("list", "configmaps"));
    assert!(
        list.uri.contains(ignored.name()),
        "not filtered by the server: {list:?}"
    );
    assert_eq!(asked_about(&reroll, &watched, "namespaces"), []);
}

#[test]
fn the_namespace_selector_follows_label_changes() {
    let [steady, moving] = [(); 2].map(|()| Namespace::new());
    let team = steady.name();
    steady.label("team", team);
    let (config, web) = config_and_user(&moving);
    // As Reloader's chart renders it, with the quotes inside the argument.
    let selector = format!("--namespace-selector=\"team in ({team},nobody)\"");
    let reroll = steady.reroll().cluster_wide().arg(selector).start();
    config.set("mode", "before");
    steady.barrier();
    assert_never_written(&web);

    moving.label("team", team);
    web.await_adoption();
    web.assert_restarts(0);
    config.set("mode", "inside");
    web.assert_restarts(1);

    // The other one is the sentinel of the barrier.
    reroll.await_metric("reroll_workloads", &[], 2.0);
    moving.label("team", None);
    reroll.await_metric("reroll_workloads", &[], 1.0);
    config.set("mode", "outside");
    steady.barrier();
    assert_eq!(web.restarts(), 1);

    // The record is still there, so the change made meanwhile is not lost.
    moving.label("team", team);
    web.assert_restarts(2);
}

#[test]
fn the_source_selector_is_applied_by_the_server_and_hides_without_blocking() {
    let ns = Namespace::new();
    let selected = ns.create(config_map("selected").label("reload", "yes").data("k", "a"));
    let hidden = ns.create(secret("hidden").data("k", "a"));
    let web = ns.create(
        deployment("web")
            .auto()
            .env_from(&selected)
            .env_from(&hidden),
    );
    let reroll = ns
        .reroll()
        .arg("--resource-label-selector=reload:yes")
        .start();
    web.await_adoption();

    hidden.set("k", "b");
    web.assert_restarts(0);
    selected.set("k", "b");
    web.assert_restarts(1);

    for resource in ["configmaps", "secrets"] {
        let mut requests = asked_about(&reroll, &ns, resource);
        requests.retain(|it| it.verb != "get");
        assert!(!requests.is_empty());
        assert!(
            requests
                .iter()
                .all(|it| it.uri.contains("labelSelector=reload")),
            "{requests:?}"
        );
    }
}

#[test]
fn a_source_that_enters_or_leaves_the_selector_restarts_nothing() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("k", "a"));
    let web = ns.create(deployment("web").auto().env_from(&config));
    let _reroll = ns.reroll().arg("--resource-label-selector=reload").start();
    web.await_adoption();

    config.label("reload", "yes");
    web.assert_restarts(0);
    config.set("k", "b");
    web.assert_restarts(1);
    config.label("reload", None);
    web.assert_restarts(1);
}

#[test]
fn an_ignored_kind_of_source_is_never_requested_and_holds_nothing_back() {
    for (ignored, kept) in [(SECRET, CONFIG_MAP), (CONFIG_MAP, SECRET)] {
        let ns = Namespace::new();
        let [unseen, seen] = [ignored, kept].map(|kind| ns.create(manifest(kind, "app")));
        let web = ns.create(deployment("web").auto().env_from(&unseen).env_from(&seen));
        let launch = ns.reroll().without("get list watch", ignored.plural);
        let reroll = launch
            .args(&["--resources-to-ignore", ignored.plural])
            .start();
        web.await_adoption();

        unseen.set("k", "b");
        web.assert_restarts(0);
        seen.set("k", "b");
        web.assert_restarts(1);

        assert_eq!(asked_about(&reroll, &ns, ignored.plural), []);
    }
}

#[test]
fn kinds_that_are_off_are_never_requested() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let off = [job("once"), cron_job("nightly"), stateful_set("db")];
    let off = off.map(|it| ns.create(it.auto().env_from(&config)));
    let flags = [
        "--ignored-workload-types=jobs,cronjobs,StatefulSet",
        "--is-openshift=false",
    ];
    let reroll = ns.reroll().args(&flags).start();
    web.await_adoption();

    config.set("mode", "b");

    web.assert_restarts(1);
    off.iter().for_each(assert_never_written);
    let unwanted = [
        "/apis/batch",
        "statefulsets",
        "openshift",
        "argoproj",
        "secrets-store",
        "leases",
    ];
    for request in reroll.requests() {
        assert!(
            !unwanted.iter().any(|it| request.uri.contains(it)),
            "{request:?}"
        );
    }
}

#[test]
fn cron_jobs_still_run_when_jobs_are_ignored() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let once = ns.create(job("once").auto().env_from(&config));
    let nightly = ns.create(cron_job("nightly").auto().env_from(&config));
    let _reroll = ns.reroll().arg("--ignored-workload-types=jobs").start();
    nightly.await_adoption();

    config.set("mode", "b");

    nightly.assert_restarts(1);
    assert_never_written(&once);
}

#[test]
fn a_forbidden_namespace_is_named_and_costs_the_others_nothing() {
    let [forbidden, allowed] = [(); 2].map(|()| Namespace::new());
    let (config, web) = config_and_user(&allowed);
    let both = format!("--namespaces={},{}", forbidden.name(), allowed.name());
    let reroll = allowed.reroll().arg(both).spawn();
    web.await_adoption();

    config.set("mode", "b");

    web.assert_restarts(1);
    reroll.await_log(&[forbidden.name(), "forbidden"]);
    let (status, why) = reroll.http("/readyz");
    assert_eq!(status, 503);
    assert!(why.contains(forbidden.name()), "{why}");
    assert_eq!(reroll.http("/live"), (200, "alive".into()));
}
