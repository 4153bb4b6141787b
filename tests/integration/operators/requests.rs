//! How an operator is asked, and what becomes of a request that it ignores.

use super::*;
use crate::proxy::{Fault, Match, Verb};

#[test]
fn one_edit_is_one_request_which_succeeds_when_all_pods_are_new_and_ready() {
    let (ns, tls, main) = scene();
    let bystander = Database::running(main.object.kind, "other", &ns.create(secret("other")));
    let spec = main.object.get()["spec"].take();
    let _reroll =
        launch(&ns, main.object.kind, "object").adopting([&main.object, &bystander.object]);
    main.assert_requests(0);

    tls.set("cert", "b");

    main.assert_requests(1);
    main.object
        .await_event_saying("Reloaded", "secret/tls changed (key cert)");
    let request = main.object.annotation(KEY).unwrap();
    request.parse::<jiff::Timestamp>().unwrap();
    assert_eq!(main.object.get()["spec"], spec);
    main.replace_pod(0);
    ns.start_all_pods();
    main.assert_outcome("rolling");
    // Every pod that is left is new and ready, but one is missing.
    main.pod(1).delete();
    main.assert_outcome("rolling");
    main.create_pod(1);
    main.assert_outcome("rolling");
    ns.start_all_pods();
    main.object.await_event("RolloutSucceeded");

    tls.set("cert", "c");
    main.assert_requests(2);
    assert_ne!(main.object.annotation(KEY).unwrap(), request);
    bystander.assert_requests(0);
}

#[test]
fn a_request_at_a_pointer_changes_nothing_else() {
    let (ns, tls, main) = scene();
    main.object
        .patch(json!({"spec": {"pods": {"annotations": {"team": "blue"}}}}));
    let mut spec = main.object.get()["spec"].take();
    let _reroll = launch(&ns, main.object.kind, "/spec/pods/annotations").adopting([&main.object]);

    tls.set("cert", "b");

    main.assert_requests(1);
    spec["pods"]["annotations"][KEY] = main.object.record()["last"]["marker"].take();
    assert_eq!(main.object.get()["spec"], spec);
}

#[test]
fn an_ignored_request_fails_once_by_name_and_nothing_is_evicted() {
    let (ns, tls, main) = scene();
    let uids = [0, 1].map(|it| main.pod(it).uid());
    let launch = launch(&ns, main.object.kind, "object");
    let reroll = launch
        .args(&["--rollout-timeout=1s", "--reload-strategy=evict"])
        .adopting([&main.object]);

    tls.set("cert", "b");

    let failure = main.object.await_event("RolloutFailed").note;
    assert!(
        failure.contains(KEY) && failure.contains("has not been replaced"),
        "{failure}"
    );
    main.assert_requests(1);
    assert_eq!([0, 1].map(|it| main.pod(it).uid()), uids);
    assert!(
        !reroll
            .requests()
            .iter()
            .any(|it| it.resource == "pods/eviction")
    );
    main.roll_out();
    main.object.await_outcome("succeeded");
}

#[test]
fn a_crash_between_the_record_and_the_pods_loses_nothing_and_asks_each_pod_once() {
    let (ns, tls, main) = scene();
    let mut reroll = launch(&ns, main.object.kind, "pods")
        .proxied()
        .adopting([&main.object]);
    let second = Match::verb(Verb::Patch).on("pods").named("main-1");
    let refusal = reroll.proxy().inject(second, Fault::Refuse(403));

    tls.set("cert", "b");

    main.object
        .await_event_saying("ReloadFail", "cannot annotate pod main-1");
    assert_eq!(main.pod(0).annotation(KEY).as_deref(), Some("true"));
    reroll.kill();
    drop(refusal);
    reroll.restart();
    main.pod(1).await_that("the request", |it| {
        it["metadata"]["annotations"][KEY] == "true"
    });

    // An operator that only wipes the request starts no loop, and a new pod is not asked.
    main.pod(1).annotate(KEY, None);
    main.replace_pod(0);
    main.assert_outcome("rolling");
    main.assert_requests(1);
    assert_eq!([0, 1].map(|it| main.pod(it).annotation(KEY)), [None, None]);
    assert_eq!(
        reroll
            .requests()
            .iter()
            .filter(|it| it.is("patch", "pods"))
            .count(),
        2
    );
    main.replace_pod(1);
    ns.start_all_pods();
    main.object.await_outcome("succeeded");
}

#[test]
fn a_pod_that_takes_an_old_ones_name_is_not_asked() {
    let (ns, tls, main) = scene();
    let reroll = launch(&ns, main.object.kind, "pods")
        .proxied()
        .adopting([&main.object]);
    let hold = reroll.proxy().inject(
        Match::verb(Verb::Patch).on("pods").once(),
        Fault::HoldRequest,
    );
    tls.set("cert", "b");
    hold.await_strike();

    main.roll_out();
    main.object.await_outcome("succeeded");
    drop(hold);

    reroll.await_request("the late patch", |it| it.is("patch", "pods"));
    assert_eq!([0, 1].map(|it| main.pod(it).annotation(KEY)), [None, None]);
    assert!(main.object.events_of("ReloadFail").is_empty());
}

#[test]
fn a_replaced_pod_is_passed_over_while_the_others_are_still_asked() {
    let (ns, tls, main) = scene();
    let reroll = launch(&ns, main.object.kind, "pods")
        .proxied()
        .adopting([&main.object]);
    let hold = reroll.proxy().inject(
        Match::verb(Verb::Patch).on("pods").once(),
        Fault::HoldRequest,
    );
    tls.set("cert", "b");
    hold.await_strike();

    main.replace_pod(0);
    drop(hold);

    main.pod(1).await_that("the request", |it| {
        it["metadata"]["annotations"][KEY] == "true"
    });
    main.assert_outcome("rolling");
    assert_eq!(main.pod(0).annotation(KEY), None);
    assert!(main.object.events_of("ReloadFail").is_empty());
}

#[test]
fn a_pod_from_just_before_the_request_is_old_though_only_a_list_shows_it() {
    request_during_a_gap_in_the_pods_watch(|| {}, |_| {});
}

#[test]
fn such_a_pod_is_still_old_if_it_was_written_again_before_the_list() {
    // One second is for the controller's idea of the server's time.
    let age = || await_clock(3);
    request_during_a_gap_in_the_pods_watch(age, |main| {
        for ordinal in 0..2 {
            main.pod(ordinal).label("touched", "yes");
        }
    });
}

/// All pods are replaced unseen, before the edit. The rollout must still wait for new ones.
fn request_during_a_gap_in_the_pods_watch(before: fn(), after: fn(&Database)) {
    let (ns, tls, main) = scene();
    let launch = launch(&ns, main.object.kind, "object");
    let reroll = launch.proxied().adopting([&main.object]);
    main.await_pods_seen();
    // Otherwise the request would wait, and the unseen pods would age meanwhile.
    await_clock(2);
    let lag = reroll.proxy().lag("pods");
    main.roll_out();
    before();

    tls.set("cert", "b");
    main.assert_requests(1);
    after(&main);
    crate::relists::in_a_gap(&reroll, "pods", || {});
    drop(lag);

    main.assert_outcome("rolling");
    main.roll_out();
    main.object.await_outcome("succeeded");
}

#[test]
fn pods_that_were_replaced_in_a_gap_are_not_counted_twice() {
    let (ns, tls, main) = scene();
    let launch = launch(&ns, main.object.kind, "object");
    let reroll = launch.proxied().adopting([&main.object]);
    crate::relists::in_a_gap(&reroll, "pods", || main.roll_out());
    main.await_pods_seen();

    tls.set("cert", "b");
    main.assert_requests(1);

    assert_eq!(main.object.record()["last"]["requested"]["pods"], 2);
    main.roll_out();
    main.object.await_outcome("succeeded");
}

#[test]
fn a_lost_reply_asks_once() {
    let (ns, tls, main) = scene();
    let reroll = launch(&ns, main.object.kind, "object")
        .proxied()
        .adopting([&main.object]);
    let write = Match::verb(Verb::Patch).on("databases").for_real().once();
    let loss = reroll.proxy().inject(write, Fault::LoseReply);

    tls.set("cert", "b");

    loss.await_strike();
    main.assert_requests(1);
}

#[test]
fn a_crd_that_comes_late_and_then_changes_its_version_is_followed() {
    let (ns, kind) = (namespace(), unserved_kind());
    let (config, web) = config_and_user(&ns);
    let _reroll = launch(&ns, kind, "object").adopting([&web]);
    config.set("mode", "b");
    web.assert_restarts(1);

    ns.cluster().install_crd(kind);
    let tls = ns.create(secret("tls"));
    Database::running(kind, "main", &tls)
        .object
        .await_adoption();

    let crd = format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/databases.{}",
        kind.group()
    );
    let mut old = ns.api().get(&crd).ok()["spec"]["versions"][0].take();
    let mut new = old.clone();
    (old["served"], old["storage"], new["name"]) = (false.into(), false.into(), "v2".into());
    ns.api()
        .patch(&crd, &json!({"spec": {"versions": [old, new]}}))
        .ok();
    let moved = Kind::new(
        format!("{}/v2", kind.group()).leak(),
        kind.name,
        kind.plural,
    );
    let main = ns.object(moved, "main");
    main.await_that("its new version", |_| true);

    tls.set("cert", "b");
    main.await_that("the request", |it| {
        it["metadata"]["annotations"][KEY].is_string()
    });
    main.await_event("Reloaded");
}

#[test]
fn rollout_restart_sets_only_kubectls_annotation() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(STRATEGY, "rollout-restart"));
    let mut template = web.template();
    let _reroll = ns.reroll().adopting([&web]);

    // Several of these fall into one second.
    for count in 1..=3 {
        config.set("mode", count.to_string().as_str());
        web.await_restarts(count);
    }

    web.assert_restarts(3);
    template["metadata"]["annotations"][RESTARTED_AT] = web.record()["last"]["marker"].take();
    assert_eq!(web.template(), template);
    web.roll_out();
    web.await_outcome("succeeded");
}

#[test]
fn a_request_while_a_pod_is_missing_still_waits_for_all_of_them() {
    let (ns, tls, main) = scene();
    let _reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    tls.set("cert", "b");
    main.assert_requests(1);
    main.pod(0).delete();
    main.await_pods_seen();

    tls.set("cert", "c");
    main.assert_requests(2);

    main.create_pod(0);
    main.pod(1).delete();
    ns.start_all_pods();
    main.assert_outcome("rolling");
    main.create_pod(1);
    ns.start_all_pods();
    main.object.await_outcome("succeeded");
}
