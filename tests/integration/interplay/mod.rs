//! Features in pairs: what one safety feature does while another is at work, or while someone else
//! deploys, undoes or deletes.

mod absorbed;
mod canary_choice;
mod foreign_records;
mod halts;
mod neighbours;
mod predictions;
mod refusals;
mod slots;
mod stateful_sets;
mod undone;
mod unlisted_kinds;
mod upgrade;

use crate::harness::*;

const HALT: &str = "--halt-on-failure";
const ONE_SLOT: &str = "--max-concurrent-rollouts=1";

/// As [`Namespace::app`], with pods that have long been running.
#[track_caller]
fn running_app(ns: &Namespace, manifest: Manifest) -> (Object, Object) {
    let (config, workload) = ns.app(manifest);
    workload.roll_out_long_ago();
    (config, workload)
}

#[track_caller]
fn pod_uids(workload: &Object) -> Vec<String> {
    let uid = |pod: &Value| pod["metadata"]["uid"].as_str().unwrap().to_owned();
    workload.pods().iter().map(uid).collect()
}

#[track_caller]
fn pod_handles(workload: &Object) -> Vec<Object> {
    let handle = |pod: &Value| (workload.ns).object(POD, pod["metadata"]["name"].as_str().unwrap());
    workload.pods().iter().map(handle).collect()
}

/// Waits until the workload's controller has reported on its present generation, and gives it.
#[track_caller]
fn await_observed(workload: &Object) -> Value {
    workload.await_that("its controller's report", is_observed)
}

fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
}

/// Waits until the status counts a pod of the present template, which is not ready.
#[track_caller]
fn await_new_pod(workload: &Object) {
    workload.await_that("a new pod", |it| {
        let count = |field: &str| it["status"][field].as_u64().unwrap_or(0);
        is_observed(it)
            && count("updatedReplicas") == 1
            && count("readyReplicas") < count("replicas")
    });
}

/// Takes a Deployment back to its first template, which had no annotations and whose pods still run.
#[track_caller]
fn undo(deployment: &Object) {
    await_new_pod(deployment);
    deployment.patch(json!({"spec": {"template": {"metadata": {"annotations": null}}}}));
    deployment.await_that("the new pod to go", |it| {
        is_observed(it) && it["status"]["replicas"] == it["spec"]["replicas"]
    });
}

/// Waits for a restart among `workloads`, asserts that it stays the only one, and gives that workload.
#[track_caller]
fn sole_restart(workloads: &[Object]) -> &Object {
    let restarted = || workloads.iter().filter(|it| it.restarts() > 0);
    let first = eventually_some("a restart", || restarted().next());
    for workload in workloads {
        workload.settle();
    }
    let names: Vec<_> = restarted().map(Object::to_string).collect();
    assert_eq!(names, [first.to_string()]);
    first
}

#[track_caller]
fn assert_wait_passes(workload: &Object) {
    run_wait(workload).ok();
}

/// `wait` must fail by its verdict, and not by running out of time.
#[track_caller]
fn assert_wait_fails(workload: &Object) {
    let output = run_wait(workload);
    assert_eq!(output.code, Some(1), "{output:?}");
    assert!(!output.stderr.contains("timed out after"), "{output:?}");
}

fn run_wait(workload: &Object) -> Output {
    (workload.ns).ask(&["wait", &workload.to_string(), "--timeout=2m"], "")
}
