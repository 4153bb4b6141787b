use super::*;

#[test]
fn status_shows_each_state_with_its_reason_and_cause() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let user = |manifest: Manifest| ns.create(manifest.auto().env_from(&config));
    let held = user(
        deployment("held")
            .annotate("reroll/hold", "true")
            .label("team", "shop"),
    );
    let rolling = user(deployment("rolling"));
    let done = user(stateful_set("done").replicas(0));
    let failing = user(job("failing").spec(json!({"backoffLimit": 0})));
    ns.create(deployment("bystander").env_from(&config));
    let _reroll = start(ns.reroll());
    for workload in [&held, &rolling, &done, &failing] {
        workload.await_adoption();
    }

    config.set("mode", "b");
    held.await_waiting("hold");
    rolling.await_outcome("rolling");
    done.await_outcome("succeeded");
    failing.await_restarts(1);
    failing.fail();
    failing.await_outcome("failed");

    let status = ns.cli(&["status", "-o", "json"]).json();
    assert_eq!(
        column(&status["items"], &["kind", "name", "state", "reason"]),
        [
            "Deployment held waiting hold",
            "Deployment rolling rolling",
            "Job failing failed rollout-failed",
            "StatefulSet done current"
        ]
    );
    assert_eq!(
        status["items"][3]["lastRestart"]["cause"],
        "configmap/app changed (key mode)"
    );
    let yaml: Value = serde_saphyr::from_str(&ns.cli(&["status", "-oyaml"]).ok()).unwrap();
    assert_eq!(yaml, status);

    let table = ns.cli(&["status"]).ok();
    let lines: Vec<_> = table.lines().collect();
    assert!(lines[1].starts_with("job/failing "), "{table}");
    assert_eq!(
        lines[5..],
        ["", "4 workloads: 1 failed, 1 waiting, 1 rolling, 1 current"]
    );
    assert_eq!(
        status["counts"],
        json!({"failed": 1, "waiting": 1, "rolling": 1, "current": 1})
    );
    assert_says(
        &table,
        &[
            "NAME",
            "deployment/held",
            "reroll release deployment/held",
            "BackoffLimitExceeded",
        ],
    );
    assert!(!table.contains('\x1b'));
    assert_says(
        &ns.cli(&["status", "-o", "wide"]).ok(),
        &["STRATEGY", "annotations"],
    );
    let names = |args: &[&str]| {
        column(
            &ns.cli(&[&["status", "-ojson"], args].concat()).json()["items"],
            &["name"],
        )
    };
    assert_eq!(names(&["-l", "team in (shop)"]), ["held"]);
    assert_eq!(names(&["--state", "Failed,waiting"]), ["held", "failing"]);
    assert_fails(
        ns.cli(&["status", "--state=broken"]),
        2,
        &["failed, waiting"],
    );
    assert_eq!(names(&["sts"]), ["done"]);
    assert_eq!(names(&["deploy", "rolling"]), ["rolling"]);
    let everywhere = ns.cli(&["status", "-A", "-o", "json"]).json();
    assert!(
        column(&everywhere["items"], &["namespace", "name"])
            .contains(&format!("{} held", ns.name()))
    );
}

#[test]
fn status_watch_prints_a_row_for_each_change() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = ns.create(deployment("web").auto().env_from(&config));
    let _reroll = start(ns.reroll());
    web.await_adoption();

    let mut watch = Running::spawn(ns.cli_command().args(["status", "--watch"]));
    watch.await_line(&["deployment/web", "current"]);
    config.set("mode", "b");
    watch.await_line(&["deployment/web", "rolling"]);
    web.roll_out();
    watch.await_line(&["deployment/web", "current", "key mode"]);
}

#[test]
fn a_workload_that_no_controller_has_seen_is_not_called_current() {
    let ns = Namespace::new();
    ns.create(deployment("web").auto());
    let status = ns
        .cli(&["status", "-o", "json", "--controller-namespace", ns.name()])
        .json();
    assert_eq!(
        column(&status["items"], &["state", "reason"]),
        ["waiting not-adopted"]
    );
}
