//! A deploy that takes a change out in reroll's place is followed like a restart.

use super::*;

/// Changes `config`, and deploys the held `workload` as a chart with a checksum would.
#[track_caller]
fn absorb_change(config: &Object, workload: &Object) {
    config.set("mode", "b");
    workload.await_waiting("hold");
    workload.edit(|it| it.annotate_template("checksum/config", "b"));
    workload.await_record("the wait to end", |record| record["wait"].is_null());
}

/// Two held users of a source under `--halt-on-failure`. A deploy of the first has absorbed a change.
fn deployed_and_other() -> (Object, Object, Controller) {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(2);
    users.iter().for_each(|user| user.annotate(HOLD, "true"));
    let reroll = ns.reroll().arg(HALT).adopting(&users);
    absorb_change(&config, &users[0]);
    users[0].annotate(HOLD, None);
    (users[0].clone(), users[1].clone(), reroll)
}

#[test]
fn a_deploy_that_absorbs_a_change_is_the_canary_while_it_rolls() {
    let (deployed, other, _reroll) = deployed_and_other();

    other.annotate(HOLD, None);

    other.assert_restarts(0);
    other.await_status("waiting", "canary");
    deployed.roll_out();
    other.assert_restarts(1);
    deployed.assert_restarts(0);
}

#[test]
fn a_deploy_that_absorbs_a_change_and_gets_stuck_has_failed_and_halts_the_others() {
    let (deployed, other, mut reroll) = deployed_and_other();

    deployed.miss_deadline();

    deployed.await_status("failed", "rollout-failed");
    assert!(deployed.await_event("RolloutFailed").warning);
    assert_wait_fails(&deployed);
    other.annotate(HOLD, None);
    other.await_status("waiting", "halted");
    reroll.restart();
    other.assert_restarts(0);

    deployed.roll_out();
    other.assert_restarts(1);
    deployed.assert_restarts(0);
}

/// A held Deployment whose deploy absorbed a change, and was undone with the old pod still running.
fn absorbed_and_undone(strategy: &str) -> (Object, Controller) {
    let ns = Namespace::new();
    let web = deployment("web").annotate(STRATEGY, strategy);
    let (config, web) = running_app(&ns, web.annotate(HOLD, "true"));
    let reroll = ns.reroll().adopting([&web]);
    absorb_change(&config, &web);
    undo(&web);
    web.await_status("waiting", "hold");
    (web, reroll)
}

#[test]
fn a_change_is_due_again_when_the_deploy_that_absorbed_it_is_undone() {
    let (web, _reroll) = absorbed_and_undone("annotations");
    web.assert_restarts(0);

    web.annotate(HOLD, None);

    web.assert_restarts(1);
    web.roll_out();
    assert_wait_passes(&web);
}

#[test]
fn evict_replaces_the_pods_that_an_undone_deploy_left_on_old_content() {
    let (web, _reroll) = absorbed_and_undone("evict");
    let (template, old_pods) = (web.template(), pod_uids(&web));

    web.annotate(HOLD, None);

    web.await_some("the eviction", || {
        (!pod_uids(&web).contains(&old_pods[0])).then_some(())
    });
    await_new_pod(&web);
    let new_pods = pod_uids(&web);
    web.roll_out();
    assert_wait_passes(&web);
    assert_eq!((web.template(), pod_uids(&web)), (template, new_pods));
}

#[test]
fn a_key_that_arrives_after_the_deploy_that_requires_it_causes_no_second_rollout() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = ns.create(deployment("web").auto().env_key(&config, "mode"));
    web.roll_out_long_ago();
    let _reroll = ns.reroll().adopting([&web]);
    web.edit(|web| web.env_key(&config, "colour"));
    await_new_pod(&web);
    web.settle();

    config.set("colour", "red");

    web.assert_restarts(0);
    web.roll_out();
    assert_wait_passes(&web);
    config.set("colour", "blue");
    web.assert_restarts(1);
}

#[test]
fn a_late_key_of_a_source_that_does_not_count_hides_no_later_change() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let token = ns.create(secret("token"));
    let web = deployment("web").annotate("configmap.reloader.stakater.com/reload", "app");
    let web = ns.create(web.env_from(&config));
    web.roll_out_long_ago();
    let _reroll = ns.reroll().adopting([&web]);
    web.edit(|web| web.env_key(&token, "token"));
    web.settle();
    token.set("token", "a");
    web.roll_out();
    web.assert_restarts(0);

    config.set("mode", "b");

    web.assert_restarts(1);
}

#[test]
fn an_init_container_may_have_read_what_changes_with_a_late_key() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let reads_all = json!([{"configMapRef": {"name": "app"}}]);
    let init =
        json!({"initContainers": [{"name": "init", "image": "init:1", "envFrom": reads_all}]});
    let web = ns.create(deployment("web").auto().pod(init));
    web.roll_out_long_ago();
    let _reroll = ns.reroll().adopting([&web]);
    web.edit(|web| web.env_key(&config, "colour"));
    web.settle();

    config.patch(json!({"data": {"mode": "b", "colour": "red"}}));

    web.assert_restarts(1);
}

#[test]
fn undoing_a_failed_deploy_keeps_the_others_halted() {
    let (deployed, other, _reroll) = deployed_and_other();
    deployed.annotate(HOLD, "true");
    deployed.miss_deadline();
    deployed.await_status("failed", "rollout-failed");
    other.annotate(HOLD, None);

    undo(&deployed);

    deployed.await_status("waiting", "hold");
    other.assert_restarts(0);
    other.await_status("waiting", "halted");
}

#[test]
fn a_deploy_of_a_fix_that_never_ends_does_not_hold_up_another_sources_users() {
    let ns = Namespace::new();
    let (config, canary) = running_app(&ns, deployment("a"));
    let second = ns.create(config_map("second").data("level", "1"));
    let both = deployment("b").auto().env_from(&config).env_from(&second);
    let other = deployment("c").auto().env_from(&second);
    let [both, other] = [both, other].map(|it| ns.create(it));
    both.roll_out_long_ago();
    other.roll_out_long_ago();
    let flags = [HALT, "--rollout-timeout=3s"];
    let _reroll = ns.reroll().args(&flags).adopting([&canary, &both, &other]);
    config.set("mode", "bad");
    canary.await_outcome("failed");
    for workload in [&canary, &both] {
        workload.annotate(HOLD, "true");
        workload.settle();
    }
    config.set("mode", "fixed");
    canary.await_waiting("hold");
    canary.edit(|it| it.annotate_template("checksum/config", "fixed"));
    canary.await_record("the deploy", |it| it["deploy"].is_object());
    both.annotate(HOLD, None);
    both.settle();

    second.set("level", "2");

    other.assert_restarts(1);
    both.assert_restarts(0);
}
