//! What ends a halt, and what does not.

use super::*;
use crate::canary::Halt;

#[test]
fn a_healthy_deploy_that_drops_the_canarys_marker_lifts_the_halt() {
    let halt = Halt::among(2);

    let no_marker = json!({"spec": {"template": {"metadata": {"annotations": null}}}});
    (halt.canary).edit(|it| it.image("app:2").with(no_marker.clone()));
    halt.canary.settle();
    halt.assert_others_restarted(0);
    halt.canary.roll_out();

    halt.assert_others_restarted(1);
    halt.canary.await_status("current", "");
    halt.canary.assert_restarts(1);
}

/// Deletes the failed canary, and asserts that the halt outlasts that and a crash.
fn halt_without_its_canary() -> Halt {
    let mut halt = Halt::among(3);
    let assert_halted = |others: &[Object]| {
        for other in others {
            other.assert_restarts(0);
            other.await_status("waiting", "halted");
        }
    };
    halt.canary.delete();
    assert_halted(&halt.others);
    halt.reroll.restart();
    assert_halted(&halt.others);
    halt
}

#[test]
fn a_halt_outlasts_its_deleted_canary_until_there_is_new_content() {
    let halt = halt_without_its_canary();

    halt.config.set("mode", "fixed");

    sole_restart(&halt.others).roll_out();
    halt.assert_others_restarted(1);
}

#[test]
fn a_release_lets_one_workload_past_the_halt_of_a_deleted_canary() {
    let halt = halt_without_its_canary();

    halt.others[0].release();

    halt.others[0].assert_restarts(1);
    halt.others[1].assert_restarts(0);
}

#[test]
fn a_shared_source_has_one_canary_among_workloads_with_many_changes_each() {
    let ns = Namespace::new();
    let shared = ns.create(secret("shared").data("mode", "a"));
    let mut sources = vec![shared.clone()];
    let users = ["one", "two", "three", "four"].map(|name| {
        let mut user = deployment(name).auto().env_from(&shared);
        for index in 0..12 {
            let own = ns.create(config_map(&format!("{name}-{index}")).data("mode", "a"));
            user = user.env_from(&own);
            sources.push(own);
        }
        ns.create(user)
    });
    users.iter().for_each(Object::roll_out_long_ago);
    let mut reroll = ns.reroll().arg(HALT).adopting(&users);

    reroll.kill();
    sources.iter().for_each(|source| source.set("mode", "bad"));
    reroll.restart();

    let canary = sole_restart(&users);
    canary.miss_deadline();
    canary.await_status("failed", "rollout-failed");
    // The next process knows only what the records hold.
    reroll.restart();
    sole_restart(&users);
    for other in users.iter().filter(|it| it.name != canary.name) {
        other.await_status("waiting", "halted");
    }
}

#[test]
fn the_fix_for_a_failed_recreate_deployment_is_judged_on_its_own_rollout() {
    let ns = Namespace::new();
    let recreate = json!({"strategy": {"type": "Recreate"}});
    let (config, web) = running_app(&ns, deployment("web").spec(recreate));
    let reroll = ns.reroll().adopting([&web]);
    config.set("mode", "bad");
    web.await_restarts(1);
    await_new_pod(&web);
    web.miss_deadline();
    web.await_status("failed", "rollout-failed");
    // Until the broken pod has gone there is no new ReplicaSet, and the old condition may stay.
    let broken = pod_handles(&web).remove(0);
    broken.patch(json!({"metadata": {"finalizers": ["example.com/slow"]}}));

    config.set("mode", "fixed");

    web.await_restarts(2);
    await_observed(&web);
    web.settle();
    web.await_status("rolling", "");
    broken.patch(json!({"metadata": {"finalizers": null}}));
    web.roll_out();
    web.await_status("current", "");
    reroll.await_metric("reroll_rollouts_total", &["succeeded"], 1.0);
    assert_eq!(reroll.metric("reroll_rollouts_total", &["failed"]), 1.0);
    web.assert_restarts(2);
}

#[test]
fn an_edit_of_another_key_lets_nobody_past_a_canary_that_is_still_rolling_out() {
    let ns = Namespace::new();
    let config = ns.create(config_map("shared").data("mode", "a"));
    let create = |name| ns.create(deployment(name).auto().env_from(&config));
    let [canary, other] = ["a", "b"].map(create);
    [&canary, &other]
        .iter()
        .for_each(|it| it.roll_out_long_ago());
    let _reroll = ns
        .reroll()
        .arg("--halt-on-failure")
        .adopting([&canary, &other]);
    config.set("mode", "bad");
    canary.await_restarts(1);
    canary.annotate(HOLD, "true");
    canary.settle();

    config.set("unrelated", "x");

    canary.await_waiting("hold");
    other.assert_restarts(0);
    other.await_status("waiting", "canary");
}

#[test]
fn status_sees_a_halt_that_a_leader_recorded_with_a_slow_clock() {
    let mut halt = Halt::among(2);
    await_clock(2);
    halt.config.set("mode", "worse");
    halt.canary.await_restarts(2);
    halt.canary.miss_deadline();
    halt.canary.await_outcome("failed");
    halt.reroll.kill();

    let mut record = halt.canary.record();
    record["last"]["at"] = "2020-01-01T00:00:00Z".into();
    halt.canary.annotate(RECORD, record.to_string().as_str());

    halt.others[0].await_status("waiting", "halted");
}
