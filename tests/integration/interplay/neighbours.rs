//! reroll's bookkeeping does not disturb Kubernetes' own controllers.

use super::*;
use crate::proxy::{Fault, Match};

/// Points a Deployment at another ConfigMap, as kustomize does for each edit.
fn pointed_at(deployment: Manifest, config: &Object) -> Manifest {
    deployment
        .container(json!({"envFrom": null}))
        .env_from(config)
}

/// The Deployment controller starts the deadline's clock in the status write that follows its
/// creation of the ReplicaSet. It does not repeat that write after a conflict.
///
/// `REROLL_TEST_DEPLOYS` sets the number of Deployments.
#[test]
fn every_stuck_deploy_of_an_opted_in_deployment_reaches_its_progress_deadline() {
    let count = std::env::var("REROLL_TEST_DEPLOYS").map_or(16, |count| count.parse().unwrap());
    let ns = Namespace::new();
    let (_, users) = ns.shared_config(count);
    let _reroll = ns.reroll().adopting(&users);
    let bad = ns.create(config_map("shared-8d2b4").data("mode", "bad"));

    for user in &users {
        await_observed(user);
        user.edit(|it| pointed_at(it, &bad).spec(json!({"progressDeadlineSeconds": 3})));
        // One at a time: on a busy machine reroll's write would come too late to do harm.
        await_new_pod(user);
    }

    let mut reported = None;
    eventually("every deploy to fail", || {
        let mut deployments = ns.list(DEPLOYMENT);
        deployments.retain(|it| {
            !it["status"]
                .to_string()
                .contains("ProgressDeadlineExceeded")
        });
        if reported.replace(deployments.len()) != Some(deployments.len()) {
            println!("{} of {count} have not failed", deployments.len());
        }
        deployments.is_empty()
    });
    for user in &users {
        user.await_record("the new source", |it| {
            !it["sources"]["configmap/shared-8d2b4"].is_null()
        });
    }
    assert!(restarted(&users).is_empty());
}

#[test]
fn a_crash_between_a_deploy_and_its_record_loses_no_change_to_the_new_source() {
    let ns = Namespace::new();
    let (_, users) = ns.shared_config(2);
    let configs = ["edited", "unedited"].map(|name| ns.create(config_map(name).data("mode", "a")));
    let mut reroll = ns.reroll().proxied().adopting(&users);
    let writes = Match::writes().on("deployments");
    let unrecorded = reroll.proxy().inject(writes, Fault::Drop);
    for (user, config) in users.iter().zip(&configs) {
        user.edit(|it| pointed_at(it, config));
        user.roll_out();
    }
    unrecorded.await_strike();
    reroll.kill();

    await_clock(3);
    configs[0].set("mode", "b");
    drop(unrecorded);
    reroll.restart();

    users[0].assert_restarts(1);
    users[1].assert_restarts(0);
}

#[test]
fn a_canarys_failure_writes_nothing_to_the_workloads_that_wait_for_it() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(2);
    let _reroll = ns.reroll().arg(HALT).adopting(&users);
    config.set("mode", "bad");
    let canary = sole_restart(&users);
    let other = users.iter().find(|it| it.name != canary.name).unwrap();
    other.await_waiting("canary");
    let before = await_observed(other);

    canary.miss_deadline();

    other.await_status("waiting", "halted");
    other.await_event_saying("RestartWaiting", "fail");
    ns.barrier();
    let after = other.get();
    for field in ["generation", "resourceVersion"] {
        assert_eq!(
            after["metadata"][field], before["metadata"][field],
            "{field}"
        );
    }
}

#[test]
fn a_hold_that_gives_way_to_a_window_writes_nothing_to_the_workload() {
    let ns = Namespace::new();
    let in_three_days = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(72);
    let window = in_three_days.strftime("%a 00:00-24:00").to_string();
    let web = deployment("web").annotate(WINDOW, &window);
    let (config, web) = running_app(&ns, web.annotate(HOLD, "true"));
    let reroll = ns.reroll().adopting([&web]);
    config.set("mode", "b");
    let before = web.await_waiting("hold");

    web.annotate(HOLD, None);

    web.await_status("waiting", "window");
    reroll.await_metric("reroll_stale_workloads", &["window"], 1.0);
    await_observed(&web);
    ns.barrier();
    assert_eq!(web.record(), before);
    assert_eq!(web.restarts(), 0);
}
