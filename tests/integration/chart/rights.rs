//! The controller as the chart runs it: it works in each RBAC mode, and is refused nothing.

use super::release::Release;
use super::{EVERY_VALUE, items, text};
use crate::harness::*;

const MONITORING: &str = "monitoring.coreos.com/v1";

/// Takes the controller through every kind of request that it makes by default.
#[track_caller]
fn restart_every_kind(ns: &Namespace) {
    let config = ns.create(config_map("app").data("mode", "a"));
    let token = ns.create(secret("token").data("token", "a"));
    let web = ns.create(deployment("web").auto().env_from(&token));
    let others = [
        stateful_set("db"),
        daemon_set("agent"),
        job("once"),
        cron_job("nightly"),
    ];
    let others = others.map(|it| ns.create(it.auto().env_from(&config)));
    let held = deployment("held").auto().annotate("reroll/hold", "true");
    let held = ns.create(held.env_from(&config));
    for workload in others.iter().chain([&web, &held]) {
        workload.await_adoption();
    }

    config.set("mode", "b");
    token.set("token", "b");
    for workload in others.iter().chain([&web]) {
        workload.await_restarts(1);
        workload.await_event("Reloaded");
    }

    // Content that returns makes it list pods.
    held.await_waiting("hold");
    config.set("mode", "a");
    held.await_event("RestartSkipped");
    web.settle();
}

#[track_caller]
pub fn assert_never_refused(mut controller: Controller) {
    assert_eq!(controller.terminate(), Some(0));
    let (refused, allowed): (Vec<_>, Vec<_>) = controller
        .requests()
        .into_iter()
        .partition(|it| it.status == 403);
    assert_eq!(refused, []);
    assert!(!allowed.is_empty(), "the audit log does not show it");
}

#[test]
fn cluster_wide() {
    let cluster = Cluster::private();
    let release = Release::install(&Namespace::on(&cluster), "{}");
    let mut controller = release.start();
    restart_every_kind(&Namespace::on(&cluster));
    // The second start finds the key and the settings there.
    controller.restart();
    assert_never_refused(controller);
}

#[test]
fn selected_namespaces_with_a_lease_elsewhere() {
    let [home, ns, leases] = [(); 3].map(|()| Namespace::new());
    ns.label("chart", home.name());
    let values = json!({
        "reloader": {"namespaceSelector": format!("chart={}", home.name()), "enableHA": true},
        "config": {"leaderElectionId": "ours", "leaderElectionNamespace": leases.name()},
    });
    let controller = Release::install(&home, &values.to_string()).start();
    restart_every_kind(&ns);
    assert!(leases.object(LEASE, "ours").find().is_some());
    assert_never_refused(controller);
}

#[test]
fn listed_namespaces() {
    let [home, listed, other] = [(); 3].map(|()| Namespace::new());
    let values = json!({"watchGlobally": false, "namespaces": [listed.name()], "enableHA": true});
    let release = Release::install(&home, &json!({"reloader": values}).to_string());
    let controller = release.start();
    restart_every_kind(&listed);
    assert!(!release.may("list", "secrets", &other));
    assert_never_refused(controller);
}

#[test]
fn its_own_namespace() {
    let home = Namespace::new();
    let controller = Release::install(&home, "reloader: {watchGlobally: false}").start();
    restart_every_kind(&home);
    assert_never_refused(controller);
}

/// A release that watches one other namespace, which is returned with it.
pub fn scoped(mut values: Value) -> (Release, Namespace) {
    let ns = Namespace::new();
    values["config"]["namespaces"] = json!([ns.name()]);
    (Release::install(&Namespace::new(), &values.to_string()), ns)
}

#[test]
fn it_may_not_write_sources_or_pods() {
    let (release, ns) = scoped(json!({}));
    assert!(release.may("patch", "deployments.apps", &ns));
    for resource in ["secrets", "configmaps", "pods"] {
        for verb in ["create", "update", "patch", "delete"] {
            assert!(!release.may(verb, resource, &ns), "{verb} {resource}");
        }
    }
    assert!(!release.may("create", "pods/eviction", &ns));
    assert!(!release.may("get", "replicasets.apps", &ns));
    assert!(!release.may("delete", "deployments.apps", &ns));
}

#[test]
fn ignored_kinds_lose_their_rights_and_cron_jobs_still_run() {
    let (release, ns) = scoped(json!({"reloader": {"ignoreSecrets": true, "ignoreJobs": true}}));
    let controller = release.start();
    let config = ns.create(config_map("app"));
    let nightly = ns.create(cron_job("nightly").auto().env_from(&config));
    nightly.await_adoption();
    config.set("mode", "b");
    nightly.assert_restarts(1);

    assert!(!release.may("list", "secrets", &ns));
    assert!(!release.may("list", "secrets", &release.home));
    assert!(!release.may("patch", "jobs.batch", &ns));
    assert_never_refused(controller);
}

#[test]
fn evict_and_custom_kinds_get_their_rights() {
    const PROXY: Kind = Kind::new("chart.example.com/v1", "Proxy", "proxies");
    Cluster::shared().install_crd(PROXY);
    let custom = json!({
        "group": PROXY.group(), "version": "v1", "kind": "Proxy", "podTemplate": "/spec/template",
    });
    let (release, ns) = scoped(json!({
        "reloader": {"rbac": {"evict": true}},
        "config": {"customWorkloads": [custom], "ignoredWorkloadTypes": ["daemonsets"]},
    }));
    assert!(release.may("get", "daemonsets.apps", &ns));
    assert!(!release.may("list", "daemonsets.apps", &ns));
    let controller = release.start();
    let config = ns.create(config_map("app"));
    let proxy = ns.create(workload(PROXY, "edge").auto().env_from(&config));
    let db = deployment("db").auto().annotate("reroll/strategy", "evict");
    let db = ns.create(db.env_from(&config));
    db.roll_out_long_ago();
    db.await_adoption();
    proxy.await_adoption();

    config.set("mode", "b");

    proxy.assert_restarts(1);
    controller.await_request("an eviction", |it| it.is("create", "pods/eviction"));
    assert_never_refused(controller);
}

#[test]
fn a_dry_run_needs_and_has_no_right_to_write() {
    let (release, ns) = scoped(json!({"config": {"dryRun": true}}));
    let config = ns.create(config_map("app"));
    ns.create(deployment("would-restart").auto().env_from(&config));
    let controller = release.start();
    config.set("mode", "b");
    controller.await_log(&["would-restart", "configmap/app"]);

    assert!(!release.may("patch", "deployments.apps", &ns));
    assert!(!release.may("create", "secrets", &release.home));
    assert_never_refused(controller);
}

#[test]
fn a_webhook_url_alone_turns_restarts_into_posts() {
    let receiver = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    receiver.set_nonblocking(true).unwrap();
    let url = format!("http://{}/", receiver.local_addr().unwrap());
    let (release, ns) = scoped(json!({"reloader": {"webhookUrl": url}}));
    let config = ns.create(config_map("app"));
    ns.create(deployment("web").auto().env_from(&config));
    let controller = release.start();
    config.set("mode", "b");
    eventually("a post", || receiver.accept().is_ok());
    drop(receiver);

    assert!(!release.may("patch", "deployments.apps", &ns));
    assert_never_refused(controller);
}

#[test]
fn the_default_pod_passes_the_restricted_level() {
    let home = Namespace::new();
    home.label("pod-security.kubernetes.io/enforce", "restricted");
    Release::install(&home, "reloader: {watchGlobally: false}");
    eventually("the pod to be admitted", || !home.list(POD).is_empty());
}

#[test]
fn every_value_is_accepted_by_the_server_and_reaches_the_controller() {
    let home = Namespace::new();
    for kind in [
        Kind::new(MONITORING, "PodMonitor", "podmonitors"),
        Kind::new(MONITORING, "ServiceMonitor", "servicemonitors"),
        Kind::new(MONITORING, "PrometheusRule", "prometheusrules"),
    ] {
        home.cluster().install_crd(kind);
    }
    home.create(secret("alerting").data("cluster", "staging"));
    let release = Release::install(&home, EVERY_VALUE);
    let controller = release.start();

    let published = home.object(CONFIG_MAP, "reroll-settings");
    let published = eventually_some("the settings", || published.find());
    let settings: Value = serde_json::from_str(text(&published["data"]["settings.json"])).unwrap();
    let expected = json!({
        "autoReloadAll": true, "reloadOnCreate": true, "reloadOnDelete": true,
        "isArgoRollouts": true, "enableCsiIntegration": true, "reloadStrategy": "env-vars",
        "resourcesToIgnore": ["secrets"], "namespacesToIgnore": ["kube-public", "kube-system"],
        "maxConcurrentRollouts": 1_000_000, "haltOnFailure": true, "allowCrossNamespace": true,
        "autoSearchAnnotation": "example.com/search", "searchMatchAnnotation": "example.com/match",
        "pauseDeploymentAnnotation": "example.com/pausePeriod",
        "pauseDeploymentTimeAnnotation": "example.com/pauseTime",
        "secretproviderclassExcludeAnnotation": "example.com/secretproviderclass_exclude",
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(settings[name], *value, "{name}");
    }
    assert_eq!(settings.to_string().matches("example.com/").count(), 15);

    let (_, served) = controller.http("/metrics");
    let rules = &release.objects.one("PrometheusRule")["spec"]["groups"][0]["rules"];
    let mut queries: String = items(rules).iter().map(|it| text(&it["expr"])).collect();
    queries += include_str!("../../../charts/reroll/files/dashboard.json");
    let metric = regex_lite::Regex::new(r"(\w+?)(_total|_bucket)?\{namespace").unwrap();
    let families: Vec<_> = metric.captures_iter(&queries).collect();
    assert!(families.len() > items(rules).len());
    // A family without a series yet is not served, but the manual lists it.
    let known = served + include_str!("../../../docs/metrics.md");
    for family in families {
        assert!(known.contains(&family[1]), "no metric {}", &family[1]);
    }
    assert_never_refused(controller);
}
