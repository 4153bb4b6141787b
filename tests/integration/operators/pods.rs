//! Which pods describe a resource, and which of their sources count.

use super::*;

#[test]
fn only_pods_whose_owners_lead_to_the_resource_count() {
    let (ns, tls, main) = scene();
    let foreign = ns.create(secret("foreign"));
    let backup = ns.create(owned_by(
        job("backup").spec(json!({"suspend": true})),
        &main.object,
    ));
    let stranger = ns.create(config_map("stranger"));
    let unreadable = ns.create(manifest(new_kind(&ns), "backup"));
    let strangers = [
        owned_by(pod("unreadable", &[&foreign]), &unreadable),
        pod("unowned", &[&foreign]),
        owned_by(pod("backup", &[&foreign]), &backup),
        owned_by(pod("strangers", &[&foreign]), &stranger),
    ];
    let strangers = strangers.map(|it| ns.create(main.labelled(it)));
    let launch = launch(&ns, main.object.kind, "pods");
    let _reroll = launch.adopting([&main.object]);

    foreign.set("key", "b");
    main.assert_requests(0);
    tls.set("cert", "b");

    main.pod(1).await_that("the request", |it| {
        it["metadata"]["annotations"][KEY] == "true"
    });
    main.roll_out();
    main.object.await_outcome("succeeded");
    assert!(strangers.iter().all(|it| it.annotation(KEY).is_none()));
}

#[test]
fn auto_passes_over_what_the_operator_or_kubernetes_made_unless_it_is_named() {
    let (ns, _, mut main) = scene();
    let generated = ns.create(owned(secret("generated"), &main.object, false));
    let root = ns.apply(config_map("kube-root-ca.crt"));
    main.sources.extend([generated.clone(), root.clone()]);
    main.roll_out();
    let _reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);

    generated.set("password", "b");
    root.set("other", "b");
    main.assert_requests(0);
    let explained = ns.ask(&["explain", "database/main"], "").ok();
    assert!(explained.contains("secret/tls counts"), "{explained}");
    assert!(explained.contains("operator has made it"), "{explained}");
    assert!(!explained.contains("kube-root-ca"), "{explained}");

    main.object.annotate("reroll/sources", "secret/generated");
    main.object.settle();
    generated.set("password", "c");
    main.assert_requests(1);
}

#[test]
fn a_change_in_downtime_is_caught_up_and_a_restart_of_reroll_asks_nothing() {
    let (ns, tls, main) = scene();
    let mut reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    reroll.restart();
    main.assert_requests(0);

    reroll.kill();
    tls.set("cert", "b");
    reroll.restart();

    main.assert_requests(1);
    reroll.restart();
    main.roll_out();
    main.object.await_outcome("succeeded");
    main.assert_requests(1);
}

#[test]
fn with_no_pod_the_last_known_sources_stand_even_across_a_restart() {
    let (ns, tls, main) = scene();
    let mut reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    let sources = main.object.record()["sources"].take();
    assert!(sources["secret/tls"].is_object());

    [0, 1].into_iter().for_each(|it| main.pod(it).delete());
    main.await_pods_seen();
    assert_eq!(main.object.settle()["sources"], sources);
    reroll.restart();
    assert_eq!(main.object.settle()["sources"], sources);

    reroll.kill();
    main.create_pod(0);
    tls.set("cert", "b");
    reroll.restart();
    main.assert_requests(1);
}

#[test]
fn pods_that_were_all_created_after_a_change_need_no_restart() {
    let (ns, tls, main) = scene();
    main.object.annotate(HOLD, "true");
    let _reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    tls.set("cert", "b");
    main.object.await_waiting("hold");

    main.replace_pod(0);
    main.await_pods_seen();
    assert_eq!(main.object.settle()["wait"]["reason"], "hold");
    main.replace_pod(1);
    main.object
        .await_record("the end of the wait", |it| it["wait"].is_null());

    main.object.annotate(HOLD, None);
    main.assert_requests(0);
}

#[test]
fn a_source_that_a_new_pod_brings_is_adopted_and_then_counts() {
    let (ns, _, mut main) = scene();
    let _reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    let added = ns.create(config_map("added").data("mode", "a"));
    main.sources.push(added.clone());

    main.replace_pod(0);
    main.await_pods_seen();
    main.assert_requests(0);

    added.set("mode", "b");
    main.assert_requests(1);
}

#[test]
fn without_a_right_that_it_needs_it_says_which_and_the_others_go_on() {
    let ns = namespace();
    let (config, web) = config_and_user(&ns);
    let (kind, tls) = (new_kind(&ns), ns.create(secret("tls")));
    let direct = Database::running(kind, "direct", &tls);
    let indirect = ns.create(manifest(kind, "indirect").auto());
    let labels = json!({"template": {"metadata": {"labels": {LABEL: "db-indirect"}}}});
    ns.create(owned_by(
        stateful_set("below").env_from(&tls).spec(labels),
        &indirect,
    ))
    .roll_out();
    let blind = launch(&ns, kind, "object")
        .without("list watch", "pods")
        .arg("--halt-on-failure");

    let mut reroll = blind.without("get", "statefulsets").adopting([&web]);

    direct
        .object
        .await_event_saying("CannotSeePods", "cannot list and watch pods");
    config.set("mode", "b");
    web.assert_restarts(1);
    reroll.restore_rights();
    reroll.revoke("get", "statefulsets");
    reroll.restart();
    indirect.await_event_saying("CannotSeePods", "`get` on statefulsets.apps");
    direct.object.await_adoption();
    reroll.restore_rights();
    indirect.await_record("its source", |it| it["sources"]["secret/tls"].is_object());
}

#[test]
fn pods_are_watched_only_by_the_labels_and_only_with_such_a_kind() {
    let (ns, _, main) = scene();
    // Too long for a label, so no pod can be its own.
    let long = ns.create(
        manifest(main.object.kind, &"a".repeat(100))
            .auto()
            .annotate("reroll/sources", "secret/tls"),
    );
    let with = launch(&ns, main.object.kind, "object").adopting([&main.object, &long]);
    let other = namespace();
    let without = other.reroll().start();
    other.barrier();

    let on_pods = |it: &Controller| {
        it.requests()
            .into_iter()
            .filter(|it| it.resource == "pods")
            .collect::<Vec<_>>()
    };
    assert_eq!(on_pods(&without), []);
    with.await_request("the watch", |it| it.is("watch", "pods"));
    assert!(
        on_pods(&with)
            .iter()
            .all(|it| it.uri.contains("labelSelector=example.com%2Fdatabase"))
    );

    ns.object(SECRET, "tls").set("cert", "b");
    long.await_event("NoPods");
}

#[test]
fn a_change_waits_while_no_pod_is_owned_and_goes_once_the_operator_has_adopted_them() {
    let ns = namespace();
    let (kind, tls) = (new_kind(&ns), ns.create(secret("tls")));
    let main = ns.create(manifest(kind, "main").auto());
    let labels = json!({"template": {"metadata": {"labels": {LABEL: "db-main"}}}});
    let below = owned_by(stateful_set("below").env_from(&tls).spec(labels), &main);
    let owners = below.json["metadata"]["ownerReferences"].clone();
    let below = ns.create(below);
    below.roll_out();
    let mut reroll = launch(&ns, kind, "pods").adopting([&main]);
    reroll.kill();
    below.patch(json!({"metadata": {"ownerReferences": null}}));
    tls.set("cert", "b");

    reroll.restart();

    main.await_event_saying("CannotSeePods", "the owners of none lead to it");
    assert!(main.record()["last"].is_null());
    below.patch(json!({"metadata": {"ownerReferences": owners}}));
    ns.object(POD, "below-0").await_that("the request", |it| {
        it["metadata"]["annotations"][KEY] == "true"
    });
}

#[test]
fn a_pod_that_is_without_an_owner_for_a_moment_keeps_its_change_pending() {
    let (ns, _, mut main) = scene();
    let own = ns.create(secret("own"));
    main.sources.push(own.clone());
    let pod = main.create_pod(2);
    main.object.annotate(HOLD, "true");
    let _reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    own.set("key", "b");
    main.object.await_waiting("hold");

    let owners = pod.get()["metadata"]["ownerReferences"].take();
    for owners in [Value::Null, owners] {
        pod.patch(json!({"metadata": {"ownerReferences": owners}}));
        main.await_pods_seen();
    }

    main.object.annotate(HOLD, None);
    main.assert_requests(1);
}

#[test]
fn a_source_that_begins_to_count_in_downtime_is_adopted() {
    let (ns, tls, main) = scene();
    tls.annotate("reloader.stakater.com/ignore", "true");
    let mut reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    reroll.kill();

    tls.annotate("reloader.stakater.com/ignore", None);
    reroll.restart();

    main.assert_requests(0);
    assert!(main.object.record()["sources"]["secret/tls"].is_object());
}
