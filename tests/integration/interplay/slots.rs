//! Only a rollout in progress holds a slot, and not for ever.

use super::*;

#[test]
fn a_workload_in_its_pause_period_holds_no_slot() {
    let ns = Namespace::new();
    let period = "deployment.reloader.stakater.com/pause-period";
    let (paused_config, paused) = running_app(&ns, deployment("paused").annotate(period, "24h"));
    let (config, users) = ns.shared_config(2);
    let launch = ns.reroll().arg(ONE_SLOT);
    let _reroll = launch.adopting(users.iter().chain([&paused]));
    paused_config.set("mode", "b");
    paused.assert_restarts(1);

    config.set("mode", "b");

    sole_restart(&users);
    assert_eq!(paused.get()["spec"]["paused"], true);
}

#[test]
fn a_stuck_workload_that_is_edited_again_and_again_loses_its_slot_at_the_timeout() {
    let ns = Namespace::new();
    let (edited, stuck) = running_app(&ns, deployment("stuck"));
    let (config, other) = running_app(&ns, deployment("other"));
    let flags = [ONE_SLOT, "--rollout-timeout=4s"];
    let _reroll = ns.reroll().args(&flags).adopting([&stuck, &other]);
    edited.set("mode", "bad");
    stuck.await_restarts(1);
    config.set("mode", "b");

    // Each edit comes within the timeout of the one before, and all together take longer than it.
    // They are too few for the flap guard, which would free the slot by itself.
    for value in ["worse", "worse still", "worst"] {
        await_clock(2);
        edited.set("mode", value);
        stuck.settle();
    }

    other.settle();
    assert_eq!(other.restarts(), 1);
}
