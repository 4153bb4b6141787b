//! Every way for a pod to use a source, and the keys that each of them lets it see.

use crate::harness::*;

/// Each form of reference to the source `app` of `kind`: those that see all of it, then those
/// that see only its key `seen`.
fn forms(kind: Kind) -> (Vec<Manifest>, Vec<Manifest>) {
    let source = manifest(kind, "app");
    let (field, name) = match kind {
        SECRET => ("secret", "secretName"),
        _ => ("configMap", "name"),
    };
    let items = json!([{"key": "seen", "path": "renamed"}]);
    let projected = |source: Value| json!({"projected": {"sources": [{field: source}]}});
    let volume = |workload: &str, volume, mount| deployment(workload).volume(volume, mount);
    // Moves the references of the only container to an init container.
    let in_init = |workload: Manifest, restart_policy: Value| {
        let mut init = workload.json["spec"]["template"]["spec"]["containers"][0].clone();
        init["name"] = "init".into();
        init["restartPolicy"] = restart_policy;
        let main = json!({"name": "app", "image": "app:1"});
        workload.pod(json!({"initContainers": [init], "containers": [main]}))
    };

    let whole = vec![
        deployment("env-from").env_from(&source),
        deployment("volume").mount(&source),
        volume("projected", projected(json!({"name": "app"})), json!({})),
        in_init(deployment("init-env-from").env_from(&source), Value::Null),
        in_init(deployment("sidecar").mount(&source), "Always".into()),
        (deployment("second-volume"))
            .pod(json!({"volumes": [{"name": "unmounted", field: {name: "app"}}]}))
            .mount(&source),
        (deployment("key-and-whole").env_key(&source, "seen")).mount(&source),
    ];
    let with_items = projected(json!({"name": "app", "items": items}));
    let one_key = vec![
        deployment("value-from").env_key(&source, "seen"),
        in_init(deployment("init-key").env_key(&source, "seen"), Value::Null),
        volume(
            "items",
            json!({field: {name: "app", "items": items}}),
            json!({}),
        ),
        volume(
            "sub-path",
            json!({field: {name: "app"}}),
            json!({"subPath": "seen"}),
        ),
        volume("projected-items", with_items.clone(), json!({})),
        volume(
            "sub-path-of-items",
            with_items,
            json!({"subPath": "renamed"}),
        ),
    ];
    (whole, one_key)
}

fn check_every_form(kind: Kind) {
    let ns = Namespace::new();
    let source = ns.create(manifest(kind, "app").data("seen", "a").data("unseen", "a"));
    let create = |forms: Vec<Manifest>| -> Vec<Object> {
        let forms = forms.into_iter();
        forms.map(|it| ns.create(it.auto().replicas(0))).collect()
    };
    let (whole, one_key) = forms(kind);
    let (whole, one_key) = (create(whole), create(one_key));
    let _reroll = ns.reroll().adopting(whole.iter().chain(&one_key));

    source.set("unseen", "b");
    whole.iter().for_each(|user| user.assert_restarts(1));
    one_key.iter().for_each(|user| user.assert_restarts(0));

    source.set("seen", "b");
    whole.iter().for_each(|user| user.assert_restarts(2));
    one_key.iter().for_each(|user| user.assert_restarts(1));
}

#[test]
fn every_form_of_reference_to_a_config_map_counts_for_the_keys_it_sees() {
    check_every_form(CONFIG_MAP);
}

#[test]
fn every_form_of_reference_to_a_secret_counts_for_the_keys_it_sees() {
    check_every_form(SECRET);
}

#[test]
fn what_no_container_can_see_does_not_count() {
    let ns = Namespace::new();
    let password = ns.create(secret("app"));
    let web = ns.create(deployment("web").auto().pod(json!({
        "imagePullSecrets": [{"name": "app"}],
        "volumes": [{"name": "unmounted", "secret": {"secretName": "app"}}],
    })));
    let _reroll = ns.reroll().adopting([&web]);

    password.set("mode", "b");

    web.assert_restarts(0);
}

#[test]
fn the_whole_source_counts_on_request_and_for_a_named_list() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("seen", "a"));
    let user = |name| deployment(name).auto().env_key(&config, "seen");
    let by_flag = ns.create(user("by-flag"));
    let narrow = |name| user(name).annotate("reroll/keys", "referenced");
    let by_list = narrow("by-list").annotate("configmap.reloader.stakater.com/reload", "app");
    let (by_list, narrow) = (ns.create(by_list), ns.create(narrow("narrow")));
    let launch = ns.reroll().arg("--keys=all");
    let _reroll = launch.adopting([&by_flag, &by_list, &narrow]);

    config.set("unseen", "b");
    by_flag.assert_restarts(1);
    by_list.assert_restarts(1);
    narrow.assert_restarts(0);

    narrow.annotate("reroll/keys", "all");
    narrow.assert_restarts(0);
    config.set("unseen", "c");
    narrow.assert_restarts(1);
}

#[test]
fn ignored_keys_never_count() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate("reroll/ignore-keys", "x, stamp"));
    config.annotate("reroll/ignore-keys", "revision");
    let other = ns.create(deployment("other").auto().env_from(&config));
    let _reroll = ns.reroll().adopting([&web, &other]);

    config.set("revision", "2");
    other.assert_restarts(0);
    config.set("stamp", "2");
    other.assert_restarts(1);
    web.assert_restarts(0);

    config.set("mode", "b");
    web.assert_restarts(1);
}

#[test]
fn a_change_of_policy_alone_restarts_nothing() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let extra = ns.create(config_map("extra").data("mode", "a"));
    let _reroll = ns.reroll().adopting([&web]);

    for (key, value) in [
        ("configmap.reloader.stakater.com/reload", "extra"),
        ("reroll/ignore-keys", "mode"),
        ("configmaps.exclude.reloader.stakater.com/reload", "web"),
    ] {
        web.annotate(key, value);
        web.assert_restarts(0);
    }
    for annotation in [Some("other"), None] {
        extra.annotate("reroll/ignore-keys", annotation);
        web.annotate("reroll/ignore-keys", annotation);
        web.assert_restarts(0);
    }

    config.set("mode", "b");
    web.assert_restarts(0);
    extra.set("mode", "b");
    web.assert_restarts(1);
}
