use crate::harness::*;
use crate::proxy::{Fault, Match, Verb};

const BAKE: &str = "reroll/bake";
const HALT: &str = "--halt-on-failure";

#[track_caller]
fn restart_and_roll_out(config: &Object, workload: &Object) {
    config.set("mode", "b");
    workload.await_restarts(1);
    workload.roll_out();
    workload.await_record("the bake", |it| it["last"]["baking"].is_string());
}

#[test]
fn a_crash_after_the_rollout_is_complete_halts_the_others_even_if_reroll_was_down() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(2);
    let mut reroll = ns.reroll().args(&[HALT, "--bake=1h"]).adopting(&users);
    restart_and_roll_out(&config, &users[0]);
    users[1].await_status("waiting", "canary");
    assert!(
        users[0].await_status("rolling", "")["detail"]
            .to_string()
            .contains("baking until")
    );

    reroll.kill();
    let pod = users[0].crash_a_pod();
    reroll.restart();

    users[0].await_event_saying("RolloutFailed", &format!("container app of pod {pod}"));
    users[1].await_status("waiting", "halted");
    assert_eq!(users[0].settle()["last"]["outcome"], "failed");
    users[1].assert_restarts(0);
}

#[test]
fn each_kind_succeeds_only_after_its_bake_and_no_pod_is_looked_at_before_it() {
    let ns = Namespace::new();
    let kinds = [
        deployment("web"),
        stateful_set("db"),
        deployment("evicted").annotate(STRATEGY, "evict"),
    ];
    let apps = kinds.map(|it| ns.app(it.annotate(BAKE, "1h")));
    apps.iter().for_each(|it| it.1.roll_out_long_ago());
    let reroll = ns.reroll().adopting(apps.iter().map(|it| &it.1));
    assert!(!reroll.requests().iter().any(|it| it.is("list", "pods")));

    for (config, workload) in &apps {
        config.set("mode", "b");
        workload.await_some("the bake", || {
            workload.start_pods();
            workload.record()["last"]["baking"]
                .is_string()
                .then_some(())
        });
        assert_eq!(workload.settle()["last"]["outcome"], "rolling");
        workload.annotate(BAKE, "1s");
        workload.await_outcome("succeeded");
    }
}

#[test]
fn a_crash_fails_a_rollout_at_once_and_an_old_pods_past_does_not() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(BAKE, "1s"));
    web.roll_out_long_ago();
    web.crash_a_pod();
    await_clock(1);
    let _reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");
    web.await_restarts(1);
    web.roll_out();
    web.await_outcome("succeeded");

    web.annotate(BAKE, "1h");
    config.set("mode", "c");
    web.await_some("a new pod", || (web.pods().len() == 2).then_some(()));
    web.crash_a_pod();
    web.await_outcome("failed");
}

#[test]
fn a_pod_that_stops_being_ready_starts_the_bake_again() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(BAKE, "1h"));
    web.roll_out_long_ago();
    let _reroll = ns.reroll().adopting([&web]);
    restart_and_roll_out(&config, &web);

    let pod = ns.object(POD, super::name_of(&web.pods()[0]));
    pod.patch_status(json!({"conditions": [{"type": "Ready", "status": "False"}]}));

    let record = web.await_record("the bake to stop", |it| it["last"]["baking"].is_null());
    assert_eq!(record["last"]["outcome"], "rolling");
}

#[test]
fn without_the_right_to_watch_it_lists_and_without_either_it_says_that_it_is_blind() {
    for (verbs, is_blind) in [("watch", false), ("list watch", true)] {
        let ns = Namespace::new();
        let (config, web) = ns.app(deployment("web").annotate(BAKE, "1h"));
        web.roll_out_long_ago();
        let _reroll = ns.reroll().without(verbs, "pods").adopting([&web]);
        restart_and_roll_out(&config, &web);

        if is_blind {
            web.await_event("BakeIsBlind");
        } else {
            web.crash_a_pod();
            web.await_outcome("failed");
        }
    }
}

#[test]
fn a_rollout_that_completes_while_reroll_is_down_past_the_timeout_is_baked_and_not_failed() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(BAKE, "1s"));
    web.roll_out_long_ago();
    let launch = ns.reroll();
    let mut reroll = launch.clone().adopting([&web]);
    config.set("mode", "b");
    web.await_restarts(1);
    reroll.kill();
    web.roll_out();
    await_clock(3);

    let _reroll = launch.arg("--rollout-timeout=1s").start();

    web.await_event("RolloutSucceeded");
    assert!(web.events_of("RolloutFailed").is_empty());
}

#[test]
fn a_bake_whose_pods_the_server_fails_to_list_waits_and_says_so() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(BAKE, "1s"));
    web.roll_out_long_ago();
    let reroll = ns.reroll().proxied().adopting([&web]);
    let lists = Match::verb(Verb::List).on("pods");
    let outage = reroll.proxy().inject(lists, Fault::Refuse(500));
    config.set("mode", "b");
    web.await_restarts(1);
    web.roll_out();

    reroll.await_log(&["WARN", "the bake waits"]);

    assert_eq!(web.settle()["last"]["outcome"], "rolling");
    drop(outage);
    web.await_outcome("succeeded");
}

#[test]
fn a_bake_does_not_pass_on_a_watch_that_has_missed_the_crash() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(2);
    let launch = ns.reroll().proxied().args(&[HALT, "--bake=1h"]);
    let reroll = launch.adopting(&users);
    restart_and_roll_out(&config, &users[0]);
    let _lag = reroll.proxy().lag("pods");
    users[0].crash_a_pod();

    users[0].annotate(BAKE, "1s");

    assert_eq!(users[0].await_verdict(), "failed");
    users[1].await_status("waiting", "halted");
    users[1].assert_restarts(0);
}
