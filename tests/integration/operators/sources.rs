//! `customSources` and `reroll/sources`.

use super::*;

const SOURCES: &str = "reroll/sources";
const ACCOUNTS: &str =
    r#"--custom-sources=[{group: "", kind: ServiceAccount, content: [/metadata/annotations]}]"#;
const READ: &str = "get list watch";

fn listing(ns: &Namespace, name: &str, sources: &str) -> Object {
    ns.create(deployment(name).replicas(0).annotate(SOURCES, sources))
}

fn launch_for(ns: &Namespace, kind: Kind) -> Launch {
    let entry = json!([{"group": kind.group(), "kind": kind.name, "content": ["/spec"]}]);
    ns.reroll()
        .allowed(READ, kind.group(), kind.plural)
        .arg(format!("--custom-sources={entry}"))
}

#[test]
fn only_the_content_of_a_listed_object_restarts_and_downtime_loses_nothing() {
    let ns = Namespace::new();
    let account = ns.create(manifest(SERVICE_ACCOUNT, "web").annotate("role", "a"));
    let other = ns.create(manifest(SERVICE_ACCOUNT, "other"));
    let license = ns.create(secret("license"));
    let web = listing(&ns, "web", " ServiceAccount/web , secret/license,");
    web.annotate("reroll/ignore-keys", "owner");
    let launch = ns
        .reroll()
        .allowed(READ, "", "serviceaccounts")
        .arg(ACCOUNTS);
    let mut reroll = launch.adopting([&web]);

    account.label("team", "blue");
    account.annotate("owner", "someone");
    account.annotate("kubectl.kubernetes.io/last-applied-configuration", "{}");
    other.annotate("role", "b");
    reroll.restart();
    web.assert_restarts(0);

    account.annotate("role", "hunter2-value");
    web.assert_restarts(1);
    web.await_event_saying("Reloaded", "serviceaccount/web changed (key role)");
    license.set("key", "b");
    web.assert_restarts(2);
    reroll.kill();
    account.annotate("role", "c");
    reroll.restart();
    web.assert_restarts(3);
    let told = format!("{}{:?}{:?}", reroll.log(), web.events(), web.versions());
    assert!(!told.contains("hunter2"));
}

#[test]
fn an_unknown_kind_is_a_warning_and_the_rest_of_the_list_counts() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let web = listing(&ns, "web", "instrumentation/default, cm/app, secret/a&b=c");
    let _reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");

    web.assert_restarts(1);
    web.await_event_saying("InvalidAnnotation", "add it to customSources");
    web.await_event_saying("InvalidAnnotation", "write each source as kind/name");
}

#[test]
fn a_kind_that_comes_late_or_goes_holds_up_nothing() {
    let (ns, kind) = (namespace(), unserved_kind());
    let config = ns.create(config_map("app"));
    let web = listing(&ns, "web", "database/main, configmap/app");
    web.annotate(STRATEGY, "env-vars");
    let reroll = launch_for(&ns, kind).adopting([&web]);
    config.set("mode", "b");
    web.assert_restarts(1);

    ns.cluster().install_crd(kind);
    web.await_record("the absence", |it| {
        it["sources"]["custom:database/main"] == "absent"
    });
    let main = ns.create(manifest(kind, "main").spec(json!({"size": 1})));
    web.assert_restarts(2);
    main.patch_status(json!({"phase": "Running"}));
    web.assert_restarts(2);
    main.patch(json!({"spec": {"size": 2}}));
    web.assert_restarts(3);
    assert_eq!(
        web.template()
            .to_string()
            .matches("STAKATER_DATABASE_MAIN")
            .count(),
        1
    );

    ns.cluster().remove_crd(kind);
    web.assert_restarts(3);
    config.set("mode", "c");
    web.assert_restarts(4);
    reroll.await_ready();
}

#[test]
fn a_cluster_scoped_source_has_one_canary_and_the_commands_know_it() {
    const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
    let namespaces = [namespace(), namespace()];
    let ([ns, other], name) = (&namespaces, namespaces[0].name());
    let class = |text: &str| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": 1, "description": text});
    ns.api().post(CLASSES, &class("a")).ok();
    let users = namespaces.each_ref().map(|ns| {
        ns.label("scope", name);
        let user = ns.create(deployment("web").annotate(SOURCES, &format!("priorityclass/{name}")));
        user.roll_out_long_ago();
        user
    });
    let launch = ns
        .reroll()
        .cluster_wide()
        .arg(format!("--namespace-selector=scope={name}"));
    let launch = launch
        .allowed(READ, "scheduling.k8s.io", "priorityclasses")
        .arg("--halt-on-failure");
    let entry = "--custom-sources=[{group: scheduling.k8s.io, kind: PriorityClass, content: [/description]}]";
    let mut reroll = launch.arg(entry).adopting(&users);
    namespaces
        .iter()
        .for_each(|it| it.ask_through(reroll.home()));

    let plan = ns.ask(&["plan", "-f-"], &class("hunter2").to_string()).ok();
    assert!(
        plan.contains("2 workloads") && plan.contains("description") && !plan.contains("hunter2"),
        "{plan}"
    );
    let explained = ns.ask(&["explain", "deploy/web"], "").ok();
    assert_eq!(
        explained.matches("priorityclass/").count(),
        1,
        "{explained}"
    );
    assert!(
        explained.contains("counts, listed in reroll/sources"),
        "{explained}"
    );
    let explained = ns
        .ask(&["explain", &format!("priorityclass/{name}")], "")
        .ok();
    assert!(explained.contains(other.name()), "{explained}");

    reroll.kill();
    ns.api()
        .patch(&format!("{CLASSES}/{name}"), &class("b"))
        .ok();
    reroll.restart();

    let canary = eventually_some("a canary", || {
        users.iter().position(|it| it.restarts() == 1)
    });
    users[canary].await_event_saying(
        "Reloaded",
        &format!("priorityclass/{name} changed (key description)"),
    );
    users[1 - canary].assert_restarts(0);
    users[canary].roll_out();
    users[1 - canary].assert_restarts(1);
}
