use super::{generation, namespace};
use crate::harness::*;
use crate::proxy::{Fault, Match, Verb};

pub const ROLLOUT: Kind = Kind::new("argoproj.io/v1alpha1", "Rollout", "rollouts");
pub const FLAG: &str = "--is-Argo-Rollouts=true";

fn report(rollout: &Object, phase: &str) {
    rollout.patch_status(json!({
        "observedGeneration": generation(rollout).to_string(), "phase": phase,
        "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1,
    }));
}

fn scene(shape: impl FnOnce(Manifest) -> Manifest) -> (Object, Object, Controller) {
    let ns = namespace();
    let config = ns.create(config_map("app").data("mode", "a"));
    let rollout = ns.create(shape(workload(ROLLOUT, "web").auto().env_from(&config)));
    report(&rollout, "Healthy");
    let reroll = ns.reroll().proxied().arg(FLAG).start();
    rollout.await_adoption();
    (config, rollout, reroll)
}

#[test]
fn a_change_starts_a_rollout_that_is_followed_to_its_end() {
    let (config, rollout, _reroll) = scene(|it| it);

    config.set("mode", "b");

    rollout.assert_restarts(1);
    assert!(rollout.template()["metadata"]["annotations"][MARKER].is_string());
    assert_eq!(rollout.get()["spec"]["restartAt"], Value::Null);
    // The status still describes the generation before ours.
    assert_eq!(rollout.record()["last"]["outcome"], "rolling");
    report(&rollout, "Healthy");
    rollout.await_event("RolloutSucceeded");

    config.set("mode", "c");
    rollout.await_restarts(2);
    report(&rollout, "Degraded");
    rollout.await_event("RolloutFailed");
}

#[test]
fn the_env_vars_strategy_keeps_the_other_containers() {
    let (config, rollout, _reroll) = scene(|mut it| {
        let containers = &mut it.json["spec"]["template"]["spec"]["containers"];
        containers
            .as_array_mut()
            .unwrap()
            .insert(0, json!({"name": "proxy", "image": "proxy:1"}));
        it.annotate("reroll/strategy", "env-vars")
    });
    let mut expected = rollout.template()["spec"]["containers"].take();

    config.set("mode", "b");

    rollout.assert_restarts(1);
    let containers = rollout.template()["spec"]["containers"].take();
    assert_eq!(containers[1]["env"][0]["name"], "STAKATER_APP_CONFIGMAP");
    expected[1]["env"] = containers[1]["env"].clone();
    assert_eq!(containers, expected);
}

#[test]
fn the_restart_strategy_sets_restart_at_and_leaves_the_template() {
    let (config, rollout, _reroll) =
        scene(|it| it.annotate("reloader.stakater.com/rollout-strategy", "restart"));
    let template = rollout.template();

    config.set("mode", "b");
    rollout.await_restarts(1);
    // Within the same second, which is all that Argo keeps of the time.
    config.set("mode", "c");

    rollout.assert_restarts(2);
    assert_eq!(rollout.template(), template);
    report(&rollout, "Healthy");
    rollout.patch_status(json!({"restartedAt": rollout.get()["spec"]["restartAt"]}));
    rollout.await_outcome("succeeded");
}

#[test]
fn lists_of_pods_that_fail_do_not_let_the_phase_decide() {
    /// Three reads, each with six tries, and the first try of a fourth.
    const TRIES: usize = 19;
    let (config, rollout, reroll) =
        scene(|it| it.annotate("reloader.stakater.com/rollout-strategy", "restart"));
    let lists = Match::verb(Verb::List).on("pods");
    let outage = reroll.proxy().inject(lists, Fault::Refuse(500));
    config.set("mode", "b");
    rollout.await_restarts(1);

    report(&rollout, "Healthy");
    rollout.patch_status(json!({"restartedAt": rollout.get()["spec"]["restartAt"]}));

    eventually("a fourth read, or a verdict", || {
        outage.strikes() >= TRIES || rollout.record()["last"]["outcome"] != "rolling"
    });
    assert_eq!(rollout.settle()["last"]["outcome"], "rolling");
    drop(outage);
    rollout.await_outcome("succeeded");
}

#[test]
fn a_workload_ref_is_followed_to_the_deployments_template() {
    let ns = namespace();
    let [first, second] = ["first", "second"].map(|name| ns.create(config_map(name)));
    let base = ns.create(deployment("base").replicas(0).env_from(&first));
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "base"});
    let rollout = ns.create(
        manifest(ROLLOUT, "web")
            .auto()
            .spec(json!({"workloadRef": reference})),
    );
    let _reroll = ns.reroll().arg(FLAG).start();
    let knows = |source: &str| {
        rollout.await_record(source, |record| !record["sources"][source].is_null());
    };
    knows("configmap/first");

    second.set("mode", "b");
    rollout.assert_restarts(0);
    first.set("mode", "b");
    rollout.assert_restarts(1);

    base.edit(|it| it.env_from(&second));
    knows("configmap/second");
    second.set("mode", "c");
    rollout.assert_restarts(2);

    let spec = &rollout.get()["spec"];
    assert!(
        spec["restartAt"].is_string() && spec["template"].is_null(),
        "{spec}"
    );
    base.assert_untouched();
}

#[test]
fn rollouts_are_left_alone_without_the_flag() {
    let ns = namespace();
    let config = ns.create(config_map("app"));
    let rollout = ns.create(workload(ROLLOUT, "web").auto().env_from(&config));
    let reroll = ns.reroll().start();

    config.set("mode", "b");

    rollout.assert_untouched();
    assert!(
        !reroll
            .requests()
            .iter()
            .any(|it| it.uri.contains("argoproj"))
    );
}

/// Deploys an image, of which one pod starts beside the stable one.
fn deploy(rollout: &Object) {
    rollout.edit(|it| it.image("app:rejected"));
    rollout.patch_status(json!({
        "observedGeneration": generation(rollout).to_string(), "phase": "Progressing",
        "replicas": 2, "updatedReplicas": 1,
    }));
}

/// Only the stable pod is left, and the template keeps the rejected image.
fn abort(rollout: &Object) {
    rollout.patch_status(json!({
        "observedGeneration": generation(rollout).to_string(), "phase": "Degraded", "abort": true,
        "message": "RolloutAborted", "replicas": 1, "updatedReplicas": 0,
    }));
}

#[track_caller]
fn assert_restarted_in_place(rollout: &Object) {
    rollout.assert_restarts(1);
    assert_eq!(rollout.marker(), Value::Null);
    assert!(rollout.get()["spec"]["restartAt"].is_string());
}

#[test]
fn a_change_that_an_aborted_deploy_had_absorbed_is_due_again() {
    let (config, rollout, _reroll) = scene(|it| it.annotate(HOLD, "true"));
    config.set("mode", "b");
    rollout.await_waiting("hold");
    deploy(&rollout);
    rollout.await_record("the wait to end", |record| record["wait"].is_null());
    rollout.annotate(HOLD, None);
    rollout.assert_restarts(0);

    abort(&rollout);

    assert_restarted_in_place(&rollout);
}

#[test]
fn an_aborted_rollout_gets_no_marker_and_is_no_canary() {
    let ns = namespace();
    let (config, users) = ns.shared_config(2);
    users.iter().for_each(|user| user.annotate(HOLD, "true"));
    let rollout = ns.create(workload(ROLLOUT, "web").auto().env_from(&config));
    deploy(&rollout);
    abort(&rollout);
    let launch = ns.reroll().args(&[FLAG, "--halt-on-failure"]);
    let _reroll = launch.adopting(users.iter().chain([&rollout]));

    config.set("mode", "b");

    assert_restarted_in_place(&rollout);
    abort(&rollout);
    rollout.patch_status(json!({"restartedAt": rollout.get()["spec"]["restartAt"]}));
    rollout.settle();
    // It has neither halted the others nor proved the content for them.
    users[0].annotate(HOLD, None);
    users[0].assert_restarts(1);
    users[1].annotate(HOLD, None);
    users[1].assert_restarts(0);
    users[1].await_status("waiting", "canary");
}

#[test]
fn a_deploy_through_a_workload_ref_is_a_canary_only_by_argos_report_on_it() {
    let ns = namespace();
    let (config, users) = ns.shared_config(1);
    users[0].annotate(HOLD, "true");
    let base = ns.create(deployment("base").replicas(0).env_from(&config));
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "base"});
    let rollout = manifest(ROLLOUT, "web").auto().annotate(HOLD, "true");
    let rollout = ns.create(rollout.spec(json!({"workloadRef": reference})));
    let report_on_base = |phase: &str| {
        let seen = generation(&base).to_string();
        rollout.patch_status(json!({"workloadObservedGeneration": seen, "phase": phase}));
    };
    report(&rollout, "Healthy");
    report_on_base("Healthy");
    let launch = ns.reroll().args(&[FLAG, "--halt-on-failure"]);
    let _reroll = launch.adopting([&users[0], &rollout]);
    config.set("mode", "b");
    rollout.await_waiting("hold");

    base.edit(|it| it.image("app:2"));
    rollout.await_record("the wait to end", |record| record["wait"].is_null());
    users[0].annotate(HOLD, None);

    users[0].assert_restarts(0);
    report_on_base("Degraded");
    users[0].await_status("waiting", "halted");
    report_on_base("Healthy");
    users[0].assert_restarts(1);
}

const BY_RESTART: [&str; 2] = ["reloader.stakater.com/rollout-strategy", "restart"];

fn pod_of(rollout: &Object, name: &str) -> Object {
    let spec = json!({"containers": [{"name": "app", "image": "app:1"}]});
    let pod = manifest(POD, name).label("app", &rollout.name);
    rollout.ns.create(pod.spec(spec))
}

fn report_restarted(rollout: &Object) {
    rollout.patch_status(json!({"restartedAt": rollout.get()["spec"]["restartAt"]}));
    report(rollout, "Healthy");
}

#[test]
fn a_restart_succeeds_only_with_a_ready_pod_whatever_the_phase() {
    let (config, rollout, reroll) = scene(|it| it.annotate(BY_RESTART[0], BY_RESTART[1]));
    config.set("mode", "b");
    rollout.await_restarts(1);
    pod_of(&rollout, "new");

    report_restarted(&rollout);

    reroll.await_request("a list of the pods", |it| it.is("list", "pods"));
    assert_eq!(rollout.settle()["last"]["outcome"], "rolling");
    rollout.start_pods();
    rollout.await_outcome("succeeded");
}

#[test]
fn the_fix_for_a_degraded_restart_is_not_judged_by_the_old_phase_and_names_the_pod() {
    let (config, rollout, _reroll) = scene(|it| it.annotate(BY_RESTART[0], BY_RESTART[1]));
    pod_of(&rollout, "broken");
    let timed_out = json!([{"type": "Progressing", "lastUpdateTime": "2020-01-01T00:00:00Z"}]);
    rollout.patch_status(json!({"phase": "Degraded", "conditions": timed_out}));
    await_clock(1);

    config.set("mode", "fixed");
    rollout.await_restarts(1);
    report(&rollout, "Degraded");

    rollout.await_event_saying("PodBlocksRollout", "pod broken");
    rollout.await_status("waiting", "owner");
    rollout.start_pods();
    report_restarted(&rollout);
    rollout.await_outcome("succeeded");
    assert!(rollout.events_of("RolloutFailed").is_empty());
}

#[test]
fn a_timed_pause_is_part_of_the_rollout_and_adds_to_its_timeout() {
    let ns = namespace();
    let steps = json!([{"pause": {"duration": "1h"}}, {"pause": {}}]);
    let strategy = json!({"strategy": {"canary": {"steps": steps}}});
    let (config, rollout) = ns.app(workload(ROLLOUT, "web").spec(strategy));
    let launch = ns.reroll().args(&[FLAG, "--rollout-timeout=1s"]);
    let _reroll = launch.adopting([&rollout]);
    config.set("mode", "b");
    rollout.await_restarts(1);

    let pauses = json!([{"reason": "CanaryPauseStep"}]);
    rollout.patch_status(json!({"currentStepIndex": 0, "pauseConditions": pauses}));
    report(&rollout, "Paused");
    await_clock(2);

    assert_eq!(rollout.settle()["last"]["outcome"], "rolling");
    rollout.patch_status(json!({"currentStepIndex": 1}));
    rollout.await_outcome("owner");
}

#[test]
fn a_deployment_that_lends_its_template_has_the_outcome_of_its_rollout() {
    let ns = namespace();
    let (config, base) = ns.app(deployment("base").replicas(0));
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "base"});
    let rollout = ns.create(manifest(ROLLOUT, "web").spec(json!({"workloadRef": reference})));
    let report_on_base = |phase: &str| {
        let seen = generation(&base).to_string();
        rollout.patch_status(json!({"workloadObservedGeneration": seen, "phase": phase}));
    };
    report_on_base("Healthy");
    let mut reroll = ns.reroll().arg(FLAG).adopting([&base]);

    config.set("mode", "b");
    base.await_restarts(1);
    reroll.restart();

    assert_eq!(base.settle()["last"]["outcome"], "rolling");
    report_on_base("Degraded");
    base.await_outcome("failed");
    report_on_base("Healthy");
    base.await_outcome("succeeded");
}
