//! Kinds described under `customWorkloads`. Each test has an API group of its own.

use super::{generation, namespace};
use crate::harness::*;

fn launch(ns: &Namespace, kind: Kind) -> Launch {
    let (group, name) = (kind.group(), kind.name);
    ns.reroll().with_rights_on(kind).config(&format!(
        "customWorkloads:
  - group: {group}
    version: v1
    kind: {name}
    podTemplate: /spec/worker/pod
    readyCondition: Ready
"
    ))
}

/// Its pod template is at a place where no built-in kind has one.
fn user_of(config: &Object, kind: Kind) -> Object {
    let pod = deployment("web").env_from(config).json["spec"]["template"].take();
    let spec = json!({"worker": {"pod": pod, "queue": "mail"}});
    config.ns.create(manifest(kind, "web").auto().spec(spec))
}

fn report(object: &Object, ready: &str) {
    let conditions = json!([{"type": "Ready", "status": ready}]);
    object
        .patch_status(json!({"observedGeneration": generation(object), "conditions": conditions}));
}

#[test]
fn a_custom_kind_is_restarted_at_its_pointer_and_followed_by_its_condition() {
    // No rule of English gives this plural: it has to come from discovery.
    let kind = Kind::new("followed.example.com/v1", "Worker", "workforce");
    let ns = namespace();
    ns.cluster().install_crd(kind);
    let config = ns.create(config_map("app"));
    let worker = user_of(&config, kind);
    report(&worker, "True");
    let mut expected = worker.get()["spec"].take();
    let _reroll = launch(&ns, kind).start();
    worker.await_adoption();

    config.set("mode", "b");

    worker.assert_restarts(1);
    let spec = worker.get()["spec"].take();
    let marker = &spec["worker"]["pod"]["metadata"]["annotations"][MARKER];
    expected["worker"]["pod"]["metadata"]["annotations"] = json!({MARKER: marker});
    assert_eq!(spec, expected);

    assert_eq!(worker.record()["last"]["outcome"], "rolling");
    report(&worker, "Unknown");
    assert_eq!(worker.settle()["last"]["outcome"], "rolling");
    report(&worker, "True");
    worker.await_event("RolloutSucceeded");
}

#[test]
fn a_crd_is_picked_up_dropped_and_picked_up_again_while_the_others_work() {
    let kind = Kind::new("transient.example.com/v1", "Worker", "workers");
    let ns = namespace();
    let (config, web) = config_and_user(&ns);
    let reroll = launch(&ns, kind).start();
    web.await_adoption();
    reroll.await_log(&[kind.group()]);

    for round in 1..=2 {
        ns.cluster().install_crd(kind);
        let worker = user_of(&config, kind);
        worker.await_adoption();
        config.set("present", round.to_string().as_str());
        worker.await_event("Reloaded");
        worker.await_that("its marker", |it| it["spec"].to_string().contains(MARKER));

        ns.cluster().remove_crd(kind);
        reroll.await_metric("reroll_workloads", &[], 1.0);
        web.await_restarts(2 * round - 1);
        config.set("absent", round.to_string().as_str());
        web.assert_restarts(2 * round);
        reroll.await_ready();
    }
}

#[test]
fn a_forbidden_kind_is_reported_and_costs_the_others_nothing() {
    let kind = Kind::new("forbidden.example.com/v1", "Worker", "workers");
    let ns = namespace();
    ns.cluster().install_crd(kind);
    let (config, web) = config_and_user(&ns);
    let reroll = launch(&ns, kind).without("list watch", "workers").spawn();
    web.await_adoption();

    config.set("mode", "b");

    web.assert_restarts(1);
    reroll.await_log(&["workers", "forbidden"]);
}

#[test]
fn an_object_of_another_shape_is_named_and_costs_the_others_nothing() {
    let kind = Kind::new("misshapen.example.com/v1", "Worker", "workers");
    let ns = namespace();
    ns.cluster().install_crd(kind);
    let config = ns.create(config_map("app"));
    let listing =
        |name| manifest(kind, name).annotate("configmap.reloader.stakater.com/reload", "app");
    let odd = [
        ns.create(listing("odd-without-a-template").spec(json!({"worker": {}}))),
        ns.create(listing("odd-with-a-number").spec(json!({"worker": {"pod": 7}}))),
    ];
    let specs = odd.each_ref().map(|it| it.get()["spec"].take());
    let worker = user_of(&config, kind);
    let reroll = launch(&ns, kind).start();
    worker.await_adoption();

    config.set("mode", "b");

    worker.assert_restarts(1);
    for (object, spec) in odd.iter().zip(specs) {
        reroll.await_log(&["WARN", &object.name]);
        assert_eq!(object.get()["spec"], spec);
    }
}

#[test]
fn evict_claims_no_success_where_it_cannot_tell_which_pods_are_the_workloads() {
    let kind = Kind::new("evicted.example.com/v1", "Worker", "workers");
    let ns = namespace();
    ns.cluster().install_crd(kind);
    let config = ns.create(config_map("app"));
    let worker = user_of(&config, kind);
    worker.annotate(STRATEGY, "evict");
    let template = worker.get()["spec"]["worker"]["pod"].take();
    let owner = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "name": "app", "uid": config.uid(), "controller": true,
    });
    let pod = ns.create(manifest(POD, "stranger").with(json!({
        "metadata": {"labels": template["metadata"]["labels"], "ownerReferences": [owner]},
        "spec": template["spec"],
    })));
    let _reroll = launch(&ns, kind).adopting([&worker]);

    config.set("mode", "b");

    worker.await_event_saying("ReloadFail", "cannot tell which pods");
    assert_eq!(worker.settle()["last"]["outcome"], "rolling");
    assert!(!is_being_deleted(&pod.get()));

    pod.delete();
    worker.await_event("RolloutSucceeded");
}

#[test]
fn explain_does_not_take_a_custom_kind_named_job_for_a_job() {
    let kind = Kind::new("named.example.com/v1", "Job", "jobs");
    let ns = namespace();
    ns.cluster().install_crd(kind);
    let config = ns.create(config_map("app"));
    let job = user_of(&config, kind);
    let reroll = launch(&ns, kind).adopting([&job]);
    let settings = reroll.home().object(CONFIG_MAP, "reroll-settings");
    settings.await_that("its publication", |_| true);

    let text = ns.ask(&["explain", "configmap/app"], "").ok();

    assert!(text.contains("job/web restarts"), "{text}");
}
