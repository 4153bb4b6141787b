//! The flap guard, which is always on.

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
