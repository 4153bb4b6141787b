//! Pods that reroll has left on old content, after an undo or under `notify`, count as stale until
//! someone replaces them.

use super::*;

/// Deletes the only pod, as an operator would, and starts its successor.
#[track_caller]
fn replace_pod(workload: &Object) {
    await_clock(2);
    pod_handles(workload).iter().for_each(Object::delete);
    // The successor then changes the workload's status by becoming ready.
    await_new_pod(workload);
    workload.roll_out();
}

#[test]
fn a_workload_waits_for_one_whose_restart_was_undone_until_its_pods_are_replaced() {
    let ns = Namespace::new();
    let (config, db) = running_app(&ns, deployment("db"));
    let api = deployment("api").auto().annotate(AFTER, "deployment/db");
    let api = ns.create(api.env_from(&config));
    let _reroll = ns.reroll().adopting([&db, &api]);
    config.set("mode", "b");
    db.await_restarts(1);

    undo(&db);

    db.await_event("RestartReverted");
    db.settle();
    api.assert_restarts(0);
    let status = api.await_status("waiting", "after");
    assert!(status["detail"].to_string().contains("undone"), "{status}");

    replace_pod(&db);
    api.assert_restarts(1);
    db.assert_restarts(1);
}

/// A Deployment whose restart was undone after the rollout timeout had passed.
fn undone_late() -> (Object, Controller) {
    let ns = Namespace::new();
    let (config, web) = running_app(&ns, deployment("web"));
    let reroll = ns.reroll().arg("--rollout-timeout=1s").adopting([&web]);
    config.set("mode", "b");
    web.await_event("RolloutFailed");
    undo(&web);
    web.await_status("failed", "reverted");
    (web, reroll)
}

#[test]
fn wait_fails_on_an_undone_restart_however_late_it_is_asked() {
    let (web, _reroll) = undone_late();

    assert_wait_fails(&web);

    web.assert_restarts(1);
}

#[test]
fn an_undone_restart_is_cleared_once_the_pods_are_replaced() {
    let (web, _reroll) = undone_late();

    replace_pod(&web);

    web.await_status("current", "");
    assert_wait_passes(&web);
    web.assert_restarts(1);
}

#[test]
fn a_notified_workload_is_cleared_once_the_pods_are_replaced() {
    let ns = Namespace::new();
    let (config, web) = running_app(&ns, deployment("web").annotate(STRATEGY, "notify"));
    let reroll = ns.reroll().adopting([&web]);
    config.set("mode", "b");
    web.await_status("waiting", "notify");

    replace_pod(&web);

    web.await_status("current", "");
    reroll.await_metric("reroll_stale_workloads", &[], 0.0);
    web.assert_restarts(0);

    config.set("mode", "c");
    web.await_status("waiting", "notify");
}
