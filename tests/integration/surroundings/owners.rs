//! Habits of a workload's owner that reroll cannot mend, and so must name.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::harness::*;

#[test]
fn an_empty_annotations_field_that_would_strip_the_marker_is_reported() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let apply = |name: &str, annotations: Value| {
        let mut manifest = deployment(name).replicas(0).auto().env_from(&config).json;
        manifest["spec"]["template"]["metadata"]["annotations"] = annotations;
        let mut kubectl = ns.cluster().kubectl();
        kubectl.args(["apply", "-n", ns.name(), "-f", "-"]);
        kubectl.run_with_input(&manifest.to_string()).ok();
        ns.object(DEPLOYMENT, name).track()
    };
    let (null, empty) = (apply("null", Value::Null), apply("empty", json!({})));
    let _reroll = ns.reroll().adopting([&null, &empty]);
    let is_found = |name: &str| {
        let output = ns.ask(&["explain", name, "-o", "json"], "");
        output.ok().contains("empty-annotations")
    };
    assert!(is_found("deploy/null") && !is_found("deploy/empty"));

    config.set("mode", "b");

    assert!(null.await_event("ApplyStripsMarker").warning);
    empty.assert_restarts(1);
    assert!(empty.events_of("ApplyStripsMarker").is_empty());
    // The Warning and its advice are both true.
    assert_eq!(apply("null", Value::Null).marker(), Value::Null);
    assert_ne!(apply("empty", json!({})).marker(), Value::Null);
}

#[test]
fn status_and_wait_name_an_owner_that_strips_the_record() {
    let ns = Namespace::new();
    let (_, db) = ns.app(stateful_set("db"));
    let reroll = ns.reroll().adopting([&db]);
    let is_done = AtomicBool::new(false);

    let (shown, wait) = std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually("the end of the test", || {
                let ours = json!({RECORD: null, "reroll/request": null});
                db.patch(json!({"metadata": {"annotations": ours}}));
                is_done.load(Ordering::Relaxed)
            });
        });
        let shown = db.await_status("waiting", "record-contested");
        // This owner is slow enough for an answer to slip through.
        reroll.freeze();
        let wait = ns.ask(&["wait", "sts/db", "--timeout=20s"], "");
        is_done.store(true, Ordering::Relaxed);
        (shown, wait)
    });

    assert!(shown["detail"].to_string().contains("keeps removing"));
    assert!(wait.stderr.contains("keeps removing"), "{wait:?}");
}

#[test]
fn a_bad_annotation_is_reported_when_its_namespace_comes_into_scope() {
    let ns = Namespace::new();
    let typo = ns.create(deployment("typo").annotate(AUTO, "yes"));
    let selector = format!("--namespace-selector=scope={}", ns.name());
    let _reroll = ns.reroll().cluster_wide().arg(selector).start();

    ns.label("scope", ns.name());

    assert!(typo.await_event_saying("InvalidAnnotation", "yes").warning);
}

#[test]
fn a_namespace_selector_that_can_match_nothing_is_reported() {
    let launch = Namespace::new().reroll().cluster_wide();

    let reroll = launch.arg("--namespace-selector=team=a,team=b").spawn();

    reroll.await_log(&["WARN", "namespaceSelector can match nothing"]);
}
