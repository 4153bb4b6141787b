//! The controller, started the way that Reloader's charts start theirs.

use crate::harness::*;

#[test]
fn the_arguments_of_reloaders_chart_have_their_effects() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app-config").data("mode", "a"));
    let web = ns.create(deployment("web").env_from(&config));
    let opted_out = ns.create(
        deployment("opted-out")
            .annotate(AUTO, "false")
            .env_from(&config),
    );
    let reroll = ns.reroll().args(&[
        "--log-format=json",
        "--auto-reload-all=true",
        "--reload-on-delete",
        "true",
        "--reload-on-create=true",
        "--sync-after-restart=true",
        "--is-Argo-Rollouts=true",
        "--enable-csi-integration=true",
        "--reload-strategy=env-vars",
        "--enable-pprof",
    ]);
    let reroll = reroll.start();
    web.await_adoption();

    config.set("mode", "b");
    web.assert_restarts(1);
    let variable = &web.template()["spec"]["containers"][0]["env"][0];
    assert_eq!(variable["name"], "STAKATER_APP_CONFIG_CONFIGMAP");
    config.delete();
    web.assert_restarts(2);
    ns.create(config_map("app-config").data("mode", "b"));
    web.assert_restarts(3);

    assert_eq!(opted_out.restarts(), 0);
    let log = reroll.log();
    let entries = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).expect(line));
    let about_pprof: Vec<_> = entries
        .filter(|it| it.to_string().contains("pprof"))
        .collect();
    assert!(
        matches!(&about_pprof[..], [only] if only["level"] == "WARN"),
        "{about_pprof:?}"
    );
}

#[test]
fn a_renaming_flag_replaces_the_key() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").annotate("acme.io/match", "true"));
    let user = |name| deployment(name).replicas(0).env_from(&config);
    let renamed = [
        user("auto").annotate("acme.io/auto", "true"),
        user("typed").annotate("acme.io/configmaps", "true"),
        user("search").annotate("acme.io/search", "true"),
        deployment("named").annotate("acme.io/reload", "ap+"),
    ];
    let renamed = renamed.map(|it| ns.create(it));
    let excluding = user("excluding").annotate("acme.io/auto", "true");
    let excluding = ns.create(excluding.annotate("acme.io/except", "app"));
    let old_key = ns.create(user("old-key").auto());
    let reroll = ns.reroll().args(&[
        "--auto-annotation",
        "acme.io/auto",
        "--configmap-auto-annotation",
        "acme.io/configmaps",
        "--auto-search-annotation",
        "acme.io/search",
        "--search-match-annotation",
        "acme.io/match",
        "--configmap-annotation",
        "acme.io/reload",
        "--configmap-exclude-annotation",
        "acme.io/except",
        "--ignore-annotation",
        "acme.io/ignore",
    ]);
    let _reroll = reroll.start();
    renamed.iter().for_each(|it| drop(it.await_adoption()));

    config.set("mode", "b");
    renamed.iter().for_each(|it| it.assert_restarts(1));
    excluding.assert_restarts(0);

    config.annotate("acme.io/ignore", "true");
    config.set("mode", "c");
    renamed.iter().for_each(|it| it.assert_restarts(1));
    assert_eq!((old_key.record(), old_key.restarts()), (Value::Null, 0));
}

#[test]
fn reloaders_variables_set_what_no_flag_sets() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let web = ns.create(deployment("web").env_from(&config));
    let launch = ns.reroll().env("AUTO_RELOAD_ALL", "true");
    let launch = launch.env("RELOAD_STRATEGY", "env-vars");
    let _reroll = launch.arg("--reload-strategy=annotations").start();
    web.await_adoption();

    config.set("mode", "b");

    web.assert_restarts(1);
    let template = web.template();
    assert!(template["metadata"]["annotations"][MARKER].is_string());
    assert_eq!(template["spec"]["containers"][0]["env"], Value::Null);
}

#[test]
fn a_bad_value_ends_the_start_with_a_message_that_names_it() {
    let no_pointer = "[{group: acme.io, version: v1, kind: App, podTemplate: spec.template}]";
    let into_a_list = no_pointer.replace("spec.template", "/spec/groups/0/template");
    let secret_url = format!("htps://127.0.0.1/{URL_TOKEN}");
    for (flag, value, also_named) in [
        ("--namespace-selector", "team in (a", "team in (a"),
        ("--resource-label-selector", "a=b=c", "a=b=c"),
        ("--namespaces", "shop,Not_A_Name", "Not_A_Name"),
        ("--ignored-workload-types", "pods", "pods"),
        ("--alert-sink", "pager", "slack"),
        ("--alert-webhook-url", &secret_url, "http"),
        ("--webhook-url", &secret_url, "http"),
        ("--custom-workloads", no_pointer, "podTemplate"),
        ("--custom-workloads", &into_a_list, "list indexes"),
    ] {
        let output = reroll_command().args([flag, value]).run();
        let said = output.stdout + &output.stderr;
        assert_eq!(output.code, Some(1), "{flag}: {said}");
        assert!(said.contains(flag) && said.contains(also_named), "{said}");
        assert!(!said.contains(URL_TOKEN), "{said}");
    }
}

#[test]
fn an_address_in_use_ends_the_start() {
    let taken = Receiver::new();
    let flag = format!("--metrics-addr={}", taken.address());
    let mut reroll = Namespace::new().reroll().arg(flag).spawn();

    assert_eq!(reroll.await_exit(), Some(1));
    reroll.await_log(&["--metrics-addr", &taken.address()]);
}
