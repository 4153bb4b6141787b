use super::*;
use crate::proxy::{Fault, Match, Verb};

#[test]
fn a_revision_keeps_its_content_through_a_scale_up_and_a_revert_restarts_nothing() {
    let Some((release, ns)) = install(json!({"debounce": "0s"})) else {
        return;
    };
    let _reroll = release.start();
    let (config, users) = running(
        &ns,
        [deployment("web"), stateful_set("db")].map(|it| it.annotate(HOLD, "true")),
    );

    config.set("mode", "bad");
    for user in &users {
        user.await_waiting("hold");
        user.patch(json!({"spec": {"replicas": 2}}));
        user.roll_out();
        await_modes(user, &["a", "a"]);
        assert_eq!(user.await_status("waiting", "hold")["podsOnNewContent"], 0);
    }
    config.set("mode", "a");
    for user in &users {
        user.await_status("current", "");
        user.annotate(HOLD, None);
        user.assert_restarts(0);
    }

    config.set("mode", "b");
    for user in &users {
        user.await_restarts(1);
        user.roll_out();
        await_modes(user, &["b", "b"]);
        user.await_outcome("succeeded");
        user.assert_restarts(1);
    }
}

#[test]
fn a_daemon_sets_revision_gets_the_snapshot_that_its_pods_would_name() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let _reroll = release.start();
    let (config, agent) = running(&ns, [daemon_set("agent")]);
    config.set("mode", "b");
    agent[0].await_outcome("succeeded");
    await_pinned(&agent[0]);

    let revisions = ns.list(Kind::new(
        "apps/v1",
        "ControllerRevision",
        "controllerrevisions",
    ));
    for revision in &revisions {
        let label = "controller-revision-hash";
        let hash = revision["metadata"]["labels"][label].as_str().unwrap();
        let pod = admit(&ns, &agent[0].template(), "DaemonSet", label, hash);
        assert_eq!(
            mode_of(&ns, &pod),
            if revision["revision"] == 1 { "a" } else { "b" }
        );
    }
    assert_eq!(revisions.len(), 2);
    agent[0].assert_restarts(1);
}

#[test]
fn a_deploy_takes_the_present_content_in_one_rollout_and_tests_it_for_the_others() {
    let Some((release, ns)) = install(json!({"haltOnFailure": true})) else {
        return;
    };
    let _reroll = release.start();
    let (config, users) = running(
        &ns,
        [deployment("a"), deployment("b")].map(|it| it.annotate(HOLD, "true")),
    );
    config.set("mode", "b");
    await_all_waiting(&users, "hold");

    users[0].edit(|it| it.image("app:2"));
    await_modes(&users[0], &["a", "b"]);
    users[0].settle();
    users.iter().for_each(|it| it.annotate(HOLD, None));

    users[1].await_status("waiting", "canary");
    users[0].roll_out();
    users[1].assert_restarts(1);
    users[0].assert_restarts(0);
}

#[test]
fn a_deploy_is_followed_even_if_its_snapshot_shows_the_change_before_the_source_does() {
    let Some((release, ns)) = install(json!({"haltOnFailure": true})) else {
        return;
    };
    let reroll = release.launch().proxied().start();
    let (config, users) = running(&ns, [deployment("other"), deployment("web")]);
    let (other, web) = (&users[0], &users[1]);
    let sources = Match::verb(Verb::Watch).on("configmaps").except_snapshots();
    let lag = reroll.proxy().inject(sources, Fault::Lag);
    config.set("mode", "bad");
    let before = web.record()["pinned"].take();

    web.edit(|it| it.image("app:2"));
    await_modes(web, &["a", "bad"]);
    web.await_record("the new revision", |it| it["pinned"] != before);
    drop(lag);

    web.await_status("rolling", "not-ready");
    web.miss_deadline();
    web.await_status("failed", "rollout-failed");
    other.await_status("waiting", "halted");
    other.assert_restarts(0);
    web.assert_restarts(0);
}

#[test]
fn a_snapshot_is_no_source_keeps_no_label_and_goes_with_its_revision() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let reroll = release.start();
    let any = deployment("any").annotate("secret.reloader.stakater.com/reload", ".*");
    let token = ns.create(
        secret("token")
            .data("key", "hunter2")
            .label("replicate", "yes"),
    );
    let any = ns.create(any.replicas(0));
    any.await_adoption();

    let never_restarted = ns.create(pinned(deployment("web")).mount(&token));

    let snapshot = eventually_some("the snapshot", || snapshots(&ns, SECRET).pop());
    assert_eq!(
        (&snapshot["data"], &snapshot["immutable"]),
        (&token.get()["data"], &json!(true))
    );
    assert_eq!(
        snapshot["metadata"]["labels"],
        json!({"reroll/snapshot": "true"})
    );
    assert_eq!(any.settle()["sources"].as_object().unwrap().len(), 1);
    any.assert_restarts(0);
    let edit = secret("token").data("key", "other").json.to_string();
    assert!(
        ns.ask(&["plan", "-f", "-", "-o", "json"], &edit)
            .json()
            .to_string()
            .contains("pins secret/token")
    );
    never_restarted.delete();
    eventually("the snapshot to go", || snapshots(&ns, SECRET).is_empty());
    assert!(!reroll.log().contains("hunter2") && !reroll.log().contains("aHVudGVyMg"));
}

#[test]
fn evict_cannot_deliver_a_pinned_source_and_says_so_but_delivers_an_excepted_one() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let _reroll = release.start();
    let live = ns.create(secret("tls").data("key", "a"));
    let web = deployment("web").annotate(STRATEGY, "evict").mount(&live);
    let (config, web) = running(
        &ns,
        [web.annotate_template("reroll/pin-except", "secret/tls")],
    );
    let web = &web[0];
    assert_eq!(
        web.pods()[0]["spec"]["volumes"][0]["secret"]["secretName"],
        "tls"
    );
    let explained = ns.ask(&["explain", "deploy/web", "-o", "json"], "").json();
    assert_eq!(
        (
            &explained["sources"][0]["pinned"],
            &explained["sources"][1]["pinned"]
        ),
        (&json!(true), &json!(false))
    );

    live.set("key", "b");
    web.await_some("the eviction", || {
        web.start_pods();
        (web.record()["last"]["outcome"] == "succeeded").then_some(())
    });
    let edit = config_map("shared").data("mode", "b").json.to_string();
    let plan = ns.ask(&["plan", "-f", "-", "-o", "json"], &edit).json();
    assert!(plan.to_string().contains(r#""reason":"pinned""#), "{plan}");
    config.set("mode", "b");

    web.await_status("waiting", "pinned");
    assert_eq!(web.release()["wait"]["reason"], "pinned");
}

#[test]
fn a_second_releases_policy_leaves_a_pinned_pod_alone() {
    let Some((_first, ns)) = install(json!({"pinning": "configmaps"})) else {
        return;
    };
    let (home, own) = (namespace(), namespace());
    Release::install(
        &home,
        &json!({"config": {"pinning": "all", "namespaces": [ns.name(), own.name()]}}).to_string(),
    );
    let template =
        pinned(deployment("web")).env_from(&config_map("app")).json["spec"]["template"].take();
    let name_in = |ns| {
        admit(ns, &template, "ReplicaSet", "pod-template-hash", "x")["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"].take()
    };
    eventually("the second policy to be in force", || {
        name_in(&own) != "app"
    });

    assert_eq!(name_in(&ns), "app.x");
}
