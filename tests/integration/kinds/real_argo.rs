//! Beside the real Argo Rollouts controller. `scripts/test-neighbours.sh` runs these.

use super::argo_replay::recorded_rollout;
use super::argo_rollouts::{FLAG, ROLLOUT};
use crate::containing::{await_modes, await_pinned, install, pinned};
use crate::harness::*;

const HALT: &str = "--halt-on-failure";

fn start() -> (Namespace, Neighbour) {
    let ns = Namespace::on(&Cluster::private());
    let argo = argo_in(&ns);
    (ns, argo)
}

fn argo_in(ns: &Namespace) -> Neighbour {
    ns.install_crds_from("ARGO_ROLLOUTS_CRDS");
    let mut argo = ns.cluster().neighbour("ARGO_ROLLOUTS_CONTROLLER");
    Neighbour::spawn(argo.args(["--leader-elect=false", "--metricsPort=0", "--healthzPort=0"]))
}

fn rollout(name: &str, steps: Value) -> Manifest {
    let canary = json!({"strategy": {"canary": {"steps": steps}}});
    workload(ROLLOUT, name).replicas(1).spec(canary)
}

fn by_restart(name: &str) -> Manifest {
    rollout(name, json!([])).annotate("reloader.stakater.com/rollout-strategy", "restart")
}

/// Makes pods ready as they appear, until Argo reports `phase` of the present spec.
#[track_caller]
fn run_until(rollout: &Object, phase: &str) {
    rollout.await_some(phase, || {
        rollout.start_pods();
        let it = rollout.get();
        let generation = it["metadata"]["generation"].to_string();
        let is_observed = it["status"]["observedGeneration"] == generation;
        (is_observed && it["status"]["phase"] == phase).then_some(())
    });
}

#[track_caller]
fn run_until_succeeded(rollout: &Object, recorded_on: &Object) {
    recorded_on.await_some("the success", || {
        rollout.start_pods();
        (recorded_on.record()["last"]["outcome"] == "succeeded").then_some(())
    });
}

fn users(ns: &Namespace, manifests: impl Iterator<Item = Manifest>) -> (Object, Vec<Object>) {
    let config = ns.create(secret("shared").data("mode", "a"));
    let users: Vec<_> = manifests
        .map(|it| ns.create(it.auto().env_from(&config)))
        .collect();
    users.iter().for_each(|it| run_until(it, "Healthy"));
    // Argo restarts only the pods that were created in an earlier second.
    await_clock(1);
    (config, users)
}

#[track_caller]
fn assert_waiting(others: &[Object], reason: &str) {
    for other in others {
        other.assert_restarts(0);
        other.await_status("waiting", reason);
    }
}

#[test]
#[ignore = "needs the Argo Rollouts controller"]
fn a_bad_value_takes_one_restart_rollout_down_and_the_fix_names_the_pod_that_blocks_it() {
    let (ns, _argo) = start();
    let (config, users) = users(&ns, ["a", "b", "c", "d"].into_iter().map(by_restart));
    let (canary, others) = users.split_first().unwrap();
    let _reroll = ns.reroll().args(&[FLAG, HALT]).adopting(&users);

    config.set("mode", "bad");
    canary.await_that("its pod to be down", |it| {
        it["status"]["availableReplicas"].is_null()
    });
    assert_waiting(others, "canary");
    canary.patch(json!({"spec": {"progressDeadlineSeconds": 2}}));
    canary.await_outcome("failed");
    assert_waiting(others, "halted");
    let broken = canary.pods().remove(0)["metadata"]["name"].take();
    let broken = broken.as_str().unwrap();

    config.set("mode", "fixed");
    canary.await_event_saying("PodBlocksRollout", broken);
    canary.await_status("waiting", "owner");
    others[0].await_restarts(1);
    ns.object(POD, broken).delete();
    for user in &users {
        run_until_succeeded(user, user);
    }
    assert_eq!(canary.events_of("RolloutFailed").len(), 1);
    others.iter().for_each(|it| it.assert_restarts(1));
}

#[test]
#[ignore = "needs the Argo Rollouts controller"]
fn only_a_pause_for_a_person_gives_up_the_canarys_turn() {
    let (ns, _argo) = start();
    let (config, users) = users(&ns, ["a", "b", "c"].into_iter().map(recorded_rollout));
    let _reroll = ns.reroll().args(&[FLAG, HALT]).adopting(&users);

    config.set("mode", "b");
    users[0].await_restarts(1);
    run_until(&users[0], "Paused");

    assert_waiting(&users[1..], "canary");
    users[0].await_outcome("owner");
    users[1].assert_restarts(1);
    assert_waiting(&users[2..], "canary");
}

#[test]
#[ignore = "needs the Argo Rollouts controller"]
fn a_deployment_behind_a_workload_ref_is_judged_by_its_rollout() {
    let (ns, _argo) = start();
    let (config, base) = ns.app(deployment("web").replicas(0));
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"workloadRef": reference, "template": null});
    let rollout = ns.create(rollout("web", json!([])).spec(spec));
    run_until(&rollout, "Healthy");
    let mut reroll = ns.reroll().arg(FLAG).adopting([&base]);

    config.set("mode", "b");
    base.await_restarts(1);
    rollout.await_that("a new pod", |it| it["status"]["replicas"] == 2);
    reroll.restart();

    assert_eq!(base.settle()["last"]["outcome"], "rolling");
    let wait = ns.ask(&["wait", "deploy/web", "--timeout=2s"], "");
    assert_eq!(wait.code, Some(1), "{wait:?}");
    run_until_succeeded(&rollout, &base);
    base.assert_restarts(1);
}

/// Saves the statuses of `rollout` for `argo_replay`, from the last one before its restart.
fn record(rollout: &Object, name: &str) {
    let Ok(folder) = std::env::var("RECORD_INTO") else {
        return;
    };
    let versions = rollout.versions();
    let is_marked =
        |it: &Value| it["spec"]["template"]["metadata"]["annotations"][MARKER].is_string();
    let restart = versions.iter().position(is_marked).unwrap();
    let mut lines: Vec<_> = versions[restart..]
        .iter()
        .map(|it| format!("{}\n", it["status"]))
        .collect();
    lines.dedup();
    std::fs::write(format!("{folder}/{name}.jsonl"), lines.concat()).unwrap();
}

/// Restarts a Rollout of [`recorded_rollout`], and runs it into its timed pause.
fn paused_canary(ns: &Namespace) -> (Object, Controller) {
    let (config, mut users) = users(ns, [recorded_rollout("a")].into_iter());
    let reroll = ns.reroll().args(&[FLAG, HALT]).adopting(&users);
    config.set("mode", "b");
    users[0].await_restarts(1);
    run_until(&users[0], "Paused");
    (users.remove(0), reroll)
}

#[test]
#[ignore = "needs the Argo Rollouts controller"]
fn a_restart_succeeds_once_a_person_promotes_it() {
    let (ns, _argo) = start();
    let (rollout, _reroll) = paused_canary(&ns);
    rollout.await_outcome("owner");

    rollout.patch_status(json!({"pauseConditions": null}));

    run_until_succeeded(&rollout, &rollout);
    rollout.assert_restarts(1);
    record(&rollout, "promoted");
}

#[test]
#[ignore = "needs the Argo Rollouts controller"]
fn a_restart_that_is_aborted_fails_and_is_not_sent_again() {
    let (ns, _argo) = start();
    let (rollout, _reroll) = paused_canary(&ns);

    rollout.patch_status(json!({"abort": true}));

    rollout.await_outcome("failed");
    rollout.await_that("the new pod to go", |it| it["status"]["replicas"] == 1);
    rollout.assert_restarts(1);
    record(&rollout, "aborted");
}

#[test]
#[ignore = "needs the Argo Rollouts controller"]
fn an_apply_in_mid_rollout_disturbs_neither_argo_nor_reroll() {
    let (ns, _argo) = start();
    let config = ns.create(config_map("app").data("mode", "a"));
    let manifest = rollout("web", json!([])).auto().env_from(&config);
    let web = ns.apply(manifest.clone());
    run_until(&web, "Healthy");
    let _reroll = ns.reroll().arg(FLAG).adopting([&web]);

    config.set("mode", "b");
    web.await_restarts(1);
    ns.apply(manifest.clone());
    run_until_succeeded(&web, &web);
    ns.apply(manifest);

    web.assert_restarts(1);
    assert_eq!(ns.list(REPLICA_SET).len(), 2);
}

#[test]
#[ignore = "needs the Argo Rollouts controller"]
fn a_pinned_rollout_that_is_aborted_is_put_back_and_an_aborted_deploy_causes_no_loop() {
    let config = json!({"isArgoRollouts": true, "onFailure": "undo"});
    let Some((release, ns)) = install(config) else {
        return;
    };
    let _argo = argo_in(&ns);
    let _reroll = release.start();
    let roles = json!({"canaryMetadata": {"labels": {"role": "canary"}}, "stableMetadata": {"labels": {"role": "stable"}}});
    let web = rollout("web", json!([{"setWeight": 50}, {"pause": {}}]))
        .spec(json!({"strategy": {"canary": roles}}));
    let (config, web) = ns.app(pinned(web));
    run_until(&web, "Healthy");
    await_pinned(&web);
    let (template, abort) = (web.template(), || web.patch_status(json!({"abort": true})));

    config.set("mode", "bad");
    await_modes(&web, &["a", "bad"]);
    abort();
    web.await_status("waiting", "undone");
    assert_eq!(web.template(), template);
    run_until(&web, "Healthy");
    await_modes(&web, &["a"]);

    web.annotate(HOLD, "true");
    config.set("mode", "other");
    web.await_waiting("hold");
    web.edit(|it| it.image("app:2"));
    await_modes(&web, &["a", "other"]);
    web.await_record("the deploy", |it| it["deploy"].is_object());
    abort();
    web.await_status("waiting", "pinned");
    let writes = web.settle()["n"].as_u64().unwrap();
    ns.barrier();
    assert_eq!(web.record()["n"], writes);
}
