use super::*;

fn launch(ns: &Namespace, receiver: &Receiver, mode: &str) -> Launch {
    alerting(ns.reroll(), receiver).args(&["--alert-structured", "--alert-mode", mode])
}

/// Twelve Deployments share a ConfigMap. A bad value breaks the canary, and is reverted. Meanwhile
/// pods of the others have started on it, so the revert restarts all twelve.
fn bad_value_and_revert(mode: &str) -> Vec<Value> {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let (config, users) = ns.shared_config(12);
    let launch = launch(&ns, &receiver, mode).arg("--halt-on-failure");
    let mut reroll = launch.adopting(&users);
    let (canary, others) = users.split_first().unwrap();

    config.set_as("helm", "mode", "bad");
    crash_loop(&new_pod(canary));
    canary.miss_deadline();
    let failure = receiver.await_post(1, "rollout-failed").json();
    assert_eq!(failure["held"], 11, "{failure}");
    assert_eq!(failure["changes"][0]["manager"], "helm");
    assert_eq!(failure["pod"]["reason"], "CrashLoopBackOff");
    for other in others {
        other.crash_a_pod();
    }

    config.set("mode", "a");
    canary.await_restarts(2);
    for user in &users {
        user.await_restarts(1);
        user.roll_out();
    }
    for user in &users {
        user.await_outcome("succeeded");
    }
    all_alerts(&mut reroll, &receiver)
}

#[test]
fn each_tells_every_restart_and_every_outcome() {
    let alerts = bad_value_and_revert("each");
    let count = |event| events(&alerts).iter().filter(|it| **it == event).count();
    assert_eq!(events(&alerts)[..2], ["reload", "rollout-failed"]);
    assert_eq!(
        [count("reload"), count("rollout-succeeded"), alerts.len()],
        [13, 12, 26]
    );
}

#[test]
fn summary_tells_the_start_and_the_end_of_each_change() {
    let alerts = bad_value_and_revert("summary");
    let expected = [
        "change-started",
        "rollout-failed",
        "change-started",
        "change-ended",
    ];
    assert_eq!(events(&alerts), expected);
    assert_eq!(alerts[0]["workloads"]["underWay"], 12);
    let counts = json!({"succeeded": 12, "failed": 0, "underWay": 0, "waiting": 0});
    assert_eq!(alerts[3]["workloads"], counts);
}

#[test]
fn failures_tells_the_failure_and_its_recovery() {
    let alerts = bad_value_and_revert("failures");
    assert_eq!(events(&alerts), ["rollout-failed", "rollout-succeeded"]);
    assert_eq!(alerts[1]["workloadName"], alerts[0]["workloadName"]);
}

#[test]
fn a_summary_does_not_wait_for_a_held_or_a_deleted_workload() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let (config, users) = ns.shared_config(3);
    users[2].annotate("reroll/hold", "true");
    let launch = alerting(ns.reroll(), &receiver).arg("--alert-mode=summary");
    let _reroll = launch.adopting(&users);

    config.set("mode", "b");
    users[0].await_restarts(1);
    users[0].roll_out();
    users[0].await_outcome("succeeded");
    users[1].delete();

    let end = receiver.await_post(2, "").text;
    assert!(
        end.contains("has ended. Cause: configmap/shared changed (key mode)"),
        "{end}"
    );
    assert!(end.ends_with("Workloads: 1 succeeded, 1 waiting"), "{end}");
}

#[test]
fn many_failures_of_one_change_make_one_summary_and_one_warning_on_the_source() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let (config, users) = ns.shared_config(3);
    let launch = launch(&ns, &receiver, "summary").arg("--rollout-timeout=2s");
    let mut reroll = launch.adopting(&users);

    config.set("mode", "bad");

    for user in &users {
        user.await_outcome("failed");
    }
    let alerts = all_alerts(&mut reroll, &receiver);
    assert_eq!(events(&alerts), ["change-started", "rollout-failed"]);
    assert_eq!(alerts[1]["held"], 0);
    assert_eq!(config.events_of("RolloutFailed").len(), 1);
}

#[test]
fn a_new_controller_tells_the_recovery_and_not_the_failure_again() {
    for (mode, before, after) in [
        ("failures", &["rollout-failed"][..], "rollout-succeeded"),
        (
            "summary",
            &["change-started", "rollout-failed"],
            "change-ended",
        ),
    ] {
        let (ns, receiver) = (Namespace::new(), Receiver::new());
        let (config, users) = ns.shared_config(1);
        let launch = launch(&ns, &receiver, mode).arg("--rollout-timeout=1s");
        let mut reroll = launch.adopting(&users);
        config.set("mode", "slow");
        users[0].await_outcome("failed");
        reroll.terminate();
        reroll.restart();
        users[0].settle();

        users[0].roll_out();

        let last = receiver.await_post(before.len() + 1, "").json();
        assert_eq!(last["event"], after);
        let alerts = all_alerts(&mut reroll, &receiver);
        assert_eq!(events(&alerts), [before, &[after]].concat());
    }
}
