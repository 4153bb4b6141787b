//! What Prometheus sees of a running controller.

use crate::canary::Halt;
use crate::harness::*;

const FAILED: &str = "reroll_failed_workloads";
const RELOADS: &str = "reloader_reload_executed_total";

#[test]
fn a_restart_shows_in_the_series_that_reloaders_dashboards_read() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let reroll = ns
        .reroll()
        .env("METRICS_COUNT_BY_NAMESPACE", "enabled")
        .start();
    web.await_adoption();
    let (_, text) = reroll.http("/metrics");
    assert!(
        text.contains(&format!("\n{RELOADS}{{success=\"true\"}} 0\n")),
        "{text}"
    );

    config.label("content", "unchanged");
    config.set("mode", "b");

    web.await_outcome("succeeded");
    let namespace = format!("namespace=\"{}\"", ns.name());
    let deployment = r#"workload_kind="Deployment""#;
    for (name, labels, value) in [
        (RELOADS, &[r#"success="true""#][..], 1.0),
        (RELOADS, &[r#"success="false""#], 0.0),
        (
            "reloader_reload_executed_total_by_namespace",
            &[&namespace],
            1.0,
        ),
        (
            "reloader_action_total",
            &[deployment, r#"result="success""#],
            1.0,
        ),
        (
            "reloader_action_latency_seconds_bucket",
            &[deployment, r#"le="60""#],
            1.0,
        ),
        (
            "reloader_events_received_total",
            &[r#"event_type="update""#, r#"resource_type="configmaps""#],
            2.0,
        ),
        (
            "reloader_skipped_total",
            &[r#"reason="no_data_change""#],
            1.0,
        ),
        (
            "reloader_workloads_matched_total",
            &[r#"kind="Deployment""#],
            1.0,
        ),
        ("reloader_workqueue_depth", &[], 0.0),
        ("reroll_rollouts_total", &[r#"outcome="succeeded""#], 1.0),
        ("reroll_workloads", &[], 1.0),
        ("reroll_leader", &[], 1.0),
        ("reroll_watch_up", &[r#"resource="secrets""#], 1.0),
    ] {
        reroll.await_metric(name, labels, value);
    }
    for (name, labels) in [
        ("reloader_reconcile_total", &[r#"result="success""#][..]),
        ("reloader_reconcile_duration_seconds_count", &[]),
        ("reloader_events_processed_total", &[r#"result="success""#]),
        ("reloader_workloads_scanned_total", &[]),
        ("reloader_workqueue_adds_total", &[]),
        ("reloader_workqueue_latency_seconds_count", &[]),
        (
            "rest_client_requests_total",
            &[r#"code="200""#, r#"method="PATCH""#],
        ),
        (
            "rest_client_request_duration_seconds_count",
            &[r#"verb="GET""#],
        ),
        ("process_start_time_seconds", &[]),
    ] {
        assert!(reroll.metric(name, labels) > 0.0, "{name}{labels:?}");
    }
}

#[test]
fn a_held_workload_is_stale_and_ages_until_it_is_let_go() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let web = ns.create(
        deployment("web")
            .auto()
            .env_from(&config)
            .annotate("reroll/hold", "true"),
    );
    let reroll = ns.reroll().start();
    web.await_adoption();
    let age = || reroll.metric("reroll_oldest_stale_seconds", &[]);

    config.set("mode", "b");

    reroll.await_metric("reroll_stale_workloads", &[r#"reason="hold""#], 1.0);
    reroll.await_metric("reroll_waits_total", &[r#"reason="hold""#], 1.0);
    let first = age();
    eventually("the wait to age", || age() > first);

    web.annotate("reroll/hold", None);
    reroll.await_metric("reroll_stale_workloads", &[], 0.0);
    reroll.await_metric("reroll_oldest_stale_seconds", &[], 0.0);
    reroll.await_metric("reroll_rollouts_in_flight", &[], 1.0);
    web.roll_out();
    reroll.await_metric("reroll_rollouts_in_flight", &[], 0.0);
}

#[test]
fn a_failure_counts_for_as_long_as_it_lasts_and_across_a_restart() {
    let mut halt = Halt::among(3);
    halt.canary.await_outcome("failed");
    halt.reroll.await_metric(FAILED, &[], 1.0);

    halt.reroll.restart();
    halt.reroll
        .await_metric("reroll_stale_workloads", &[r#"reason="halted""#], 2.0);
    assert_eq!(halt.reroll.metric(FAILED, &[]), 1.0);

    halt.config.set("mode", "also bad");
    halt.canary.await_restarts(2);
    halt.reroll.await_metric(FAILED, &[], 0.0);
    halt.canary.miss_deadline();
    halt.reroll.await_metric(FAILED, &[], 1.0);

    halt.canary.delete();
    halt.reroll.await_metric(FAILED, &[], 0.0);
}

#[test]
fn only_the_leader_counts_a_failure_and_the_next_one_takes_it_over() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let election = ["--enable-ha=true", "--leader-election-retry-period=500ms"];
    let launch = ns.reroll().args(&election);
    let mut first = launch.clone().start();
    web.await_adoption();
    config.set("mode", "bad");
    web.await_restarts(1);
    web.miss_deadline();
    web.await_outcome("failed");

    let second = launch.start();
    second.await_metric("reroll_workloads", &[], 1.0);
    assert_eq!(
        [&first, &second].map(|it| it.metric(FAILED, &[])),
        [1.0, 0.0]
    );

    first.terminate();
    second.await_metric(FAILED, &[], 1.0);
    web.roll_out();
    second.await_metric(FAILED, &[], 0.0);
}

#[test]
fn refused_writes_and_watches_are_counted() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let mut reroll = ns.reroll().without("list watch", "daemonsets").spawn();
    web.await_adoption();
    reroll.revoke("patch", "deployments");

    config.set("mode", "b");

    let daemon_sets = r#"resource="daemonsets""#;
    for (name, labels) in [
        (RELOADS, &[r#"success="false""#][..]),
        ("reloader_errors_total", &[]),
        ("reloader_retries_total", &[]),
        ("rest_client_requests_total", &[r#"code="403""#]),
        ("reroll_watch_errors_total", &[daemon_sets]),
    ] {
        eventually(name, || reroll.metric(name, labels) > 0.0);
    }
    let down = format!("reroll_watch_up{{{daemon_sets}}} 0\n");
    assert!(reroll.http("/metrics").1.contains(&down));

    reroll.restore_rights();
    reroll.await_metric("reroll_watch_up", &[daemon_sets], 1.0);
    reroll.await_metric(RELOADS, &[r#"success="true""#], 1.0);
}

#[test]
fn no_label_names_an_object() {
    let ns = Namespace::new();
    let config = ns.create(secret("unbounded-source"));
    let web = ns.create(deployment("unbounded-workload").auto().env_from(&config));
    let reroll = ns.reroll().start();
    web.await_adoption();

    config.set("mode", "b");

    web.await_event("Reloaded");
    let (_, text) = reroll.http("/metrics");
    assert!(
        !text.contains("unbounded") && !text.contains(ns.name()),
        "{text}"
    );
}
