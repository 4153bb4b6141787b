//! Each rollout is followed to its end.

use crate::harness::*;

const ROLLOUTS: &str = "reroll_rollouts_total";

/// A workload whose pods were ready, and whose restart has just been written.
fn restarted(manifest: Manifest, flags: &[&str]) -> (Object, Object, Controller) {
    let ns = Namespace::new();
    let (config, workload) = ns.app(manifest);
    workload.roll_out();
    let reroll = ns.reroll().args(flags).adopting([&workload]);
    config.set("mode", "b");
    workload.await_restarts(1);
    (config, workload, reroll)
}

#[test]
fn a_rollout_succeeds_when_its_pods_are_ready_and_not_before() {
    for manifest in [deployment("web"), stateful_set("db")] {
        let (_, workload, reroll) = restarted(manifest.replicas(2), &[]);
        assert_eq!(workload.settle()["last"]["outcome"], "rolling");
        reroll.await_metric("reroll_rollouts_in_flight", &[], 1.0);

        workload.roll_out();

        workload.await_outcome("succeeded");
        assert!(!workload.await_event("RolloutSucceeded").warning);
        reroll.await_metric(ROLLOUTS, &[workload.kind.name, "succeeded"], 1.0);
        reroll.await_metric("reroll_rollouts_in_flight", &[], 0.0);
    }
}

#[test]
fn a_rollout_with_no_pods_to_replace_succeeds_by_itself() {
    for manifest in [deployment("web").replicas(0), daemon_set("agent")] {
        let (_, workload, _reroll) = restarted(manifest, &[]);

        workload.await_outcome("succeeded");
    }
}

#[test]
fn a_partitioned_rollout_succeeds_when_the_pods_above_the_partition_are_new() {
    let partition = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}});
    let (_, db, _reroll) = restarted(stateful_set("db").replicas(2).spec(partition), &[]);

    db.roll_out();

    db.await_outcome("succeeded");
    assert_eq!(db.get()["status"]["updatedReplicas"], 1);
}

#[test]
fn a_rollout_fails_when_its_kind_says_so_and_the_fix_does_not_wait_for_it() {
    let (config, web, reroll) = restarted(deployment("web"), &[]);

    web.miss_deadline();

    web.await_outcome("failed");
    assert!(web.await_event_saying("RolloutFailed", "eadline").warning);
    reroll.await_metric(ROLLOUTS, &["Deployment", "failed"], 1.0);

    config.set("mode", "fixed");
    web.assert_restarts(2);
    assert_eq!(web.record()["last"]["outcome"], "rolling");
    web.roll_out();
    web.await_outcome("succeeded");
}

#[test]
fn a_rollout_fails_after_the_timeout() {
    let (_, db, _reroll) = restarted(stateful_set("db"), &["--rollout-timeout=1s"]);

    db.await_outcome("failed");
    db.await_event("RolloutFailed");
    db.assert_restarts(1);
}

#[test]
fn a_rollout_that_ends_while_it_is_down_gets_its_outcome() {
    let (_, web, mut reroll) = restarted(deployment("web"), &[]);
    reroll.kill();

    web.roll_out();
    reroll.restart();

    web.await_outcome("succeeded");
    web.assert_restarts(1);
}

#[test]
fn paused_and_on_delete_workloads_wait_for_their_owner() {
    let ns = Namespace::new();
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
    let apps = [deployment("web"), stateful_set("db").spec(on_delete)].map(|it| ns.app(it));
    apps.iter().for_each(|app| app.1.roll_out());
    apps[0].1.patch(json!({"spec": {"paused": true}}));
    let launch = ns.reroll().arg("--max-concurrent-rollouts=1");
    let _reroll = launch.adopting(apps.iter().map(|app| &app.1));

    for (config, workload) in &apps {
        config.set("mode", "b");
        workload.await_outcome("owner");
        assert!(!workload.await_event("RolloutWaiting").warning);
        workload.assert_restarts(1);
    }
    assert_eq!(apps[0].1.get()["spec"]["paused"], true);
}

#[test]
fn a_failed_job_is_a_failed_rollout() {
    let ns = Namespace::new();
    let (config, migrate) = ns.app(job("migrate").spec(json!({"backoffLimit": 0})));
    let _reroll = ns.reroll().adopting([&migrate]);
    config.set("mode", "b");
    migrate.assert_restarts(1);

    migrate.fail();

    migrate.await_outcome("failed");
    migrate.await_event("RolloutFailed");
    migrate.assert_restarts(1);
}

#[test]
fn a_configured_kind_succeeds_by_its_ready_condition_for_the_new_generation() {
    const SERVICE: Kind = Kind::new("rollouts.example.com/v1", "Service", "services");
    let ns = Namespace::new();
    ns.cluster().install_crd(SERVICE);
    let (config, service) = ns.app(workload(SERVICE, "web"));
    let report_ready = || {
        service.patch_status(json!({
            "observedGeneration": service.get()["metadata"]["generation"],
            "conditions": [{"type": "Ready", "status": "True"}],
        }));
    };
    report_ready();
    let launch = ns.reroll().with_rights_on(SERVICE).config(
        "customWorkloads:
          - {group: rollouts.example.com, version: v1, kind: Service,
             podTemplate: /spec/template, readyCondition: Ready}",
    );
    let _reroll = launch.adopting([&service]);

    config.set("mode", "b");
    service.assert_restarts(1);
    assert_eq!(service.record()["last"]["outcome"], "rolling");

    report_ready();
    service.await_outcome("succeeded");
}

#[test]
fn a_marker_that_is_removed_mid_rollout_is_reported_and_not_written_again() {
    let (config, web, mut reroll) = restarted(deployment("web"), &[]);

    web.patch(json!({"spec": {"template": {"metadata": {"annotations": null}}}}));

    assert!(web.await_event_saying("RestartReverted", "evict").warning);
    web.await_outcome("reverted");
    reroll.restart();
    web.assert_restarts(1);

    config.set("mode", "c");
    web.assert_restarts(2);
}

#[test]
fn an_undo_mid_rollout_is_respected() {
    let (_, web, _reroll) = restarted(deployment("web"), &[]);
    eventually("the new ReplicaSet", || web.pods().len() == 2);

    web.ns.kubectl(&["rollout", "undo", "deployment/web"]);

    web.await_event("RestartReverted");
    web.assert_restarts(1);
    assert_eq!(web.marker(), Value::Null);
}
