//! The flap guard.

use crate::harness::*;

#[test]
fn the_sixth_restart_in_a_row_waits_across_a_crash_and_then_carries_the_last_value() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").replicas(0));
    let (calm_config, calm) = ns.app(deployment("calm"));
    let mut reroll = ns.reroll().adopting([&web, &calm]);
    // As in the loop where each restart changes the source again.
    for count in 1..=5 {
        config.set("mode", count.to_string().as_str());
        web.await_restarts(count);
    }
    let restarted_at = || web.marker()["observedAt"].as_i64().unwrap();
    let fifth = restarted_at();

    for value in ["6", "7", "last"] {
        config.set("mode", value);
    }
    assert!(web.await_event("Flapping").warning);
    web.await_waiting("flapping");
    calm_config.set("mode", "b");
    calm.assert_restarts(1);
    reroll.restart();

    web.assert_restarts(6);
    assert!(restarted_at() >= fifth + 30);
    assert!(web.record()["wait"].is_null());
}

#[test]
fn the_guard_can_be_switched_off_for_one_workload_or_for_all() {
    for (flag, annotation) in [
        ("true", Some("false")),
        ("false", None),
        ("false", Some("true")),
    ] {
        let ns = Namespace::new();
        let (config, web) = ns.app(deployment("web").replicas(0));
        web.annotate("reroll/flap-guard", annotation);
        let _reroll = ns
            .reroll()
            .arg(format!("--flap-guard={flag}"))
            .adopting([&web]);
        for count in 1..=5 {
            config.set("mode", count.to_string().as_str());
            web.await_restarts(count);
        }

        config.set("mode", "6");

        let is_guarded = annotation.unwrap_or(flag) == "true";
        assert_eq!(web.settle()["wait"]["reason"] == "flapping", is_guarded);
        if is_guarded {
            web.await_event_saying("Flapping", "--flap-guard=false");
        }
    }
}
