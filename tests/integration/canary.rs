//! `--halt-on-failure`: a bad value breaks one rollout, and the other users keep their pods.

use crate::harness::*;

/// Users of one ConfigMap, whose bad value has broken the canary and halted the others.
pub struct Halt {
    pub config: Object,
    pub canary: Object,
    pub others: Vec<Object>,
    pub reroll: Controller,
}

impl Halt {
    pub fn among(count: usize) -> Self {
        let ns = Namespace::new();
        let (config, mut others) = ns.shared_config(count);
        let reroll = ns.reroll().arg("--halt-on-failure").adopting(&others);

        config.set("mode", "bad");
        let canary = eventually_some("a canary", || restarted(&others).pop().cloned());
        others.retain(|user| user.name != canary.name);
        await_all_waiting(&others, "canary");
        canary.miss_deadline();
        await_all_waiting(&others, "halted");
        Self {
            config,
            canary,
            others,
            reroll,
        }
    }

    #[track_caller]
    pub fn assert_others_restarted(&self, count: usize) {
        for user in &self.others {
            user.await_restarts(count);
        }
        self.others[self.others.len() - 1].settle();
        for user in &self.others {
            assert_eq!(user.restarts(), count, "restarts of {user}");
        }
    }
}

#[test]
fn of_fifty_users_one_breaks_and_the_fix_goes_to_it_first_and_then_to_all() {
    let mut halt = Halt::among(50);
    let event = halt.others[0].await_event_saying("RestartWaiting", "fail");
    assert!(event.warning && event.note.contains(&halt.canary.name));
    halt.reroll.restart();
    halt.assert_others_restarted(0);

    halt.config.set("mode", "fixed");
    halt.canary.assert_restarts(2);
    halt.assert_others_restarted(0);

    halt.canary.roll_out();
    halt.assert_others_restarted(1);
    halt.canary.assert_restarts(2);
}

#[test]
fn a_plain_revert_restarts_the_broken_one_and_spares_the_rest() {
    let halt = Halt::among(4);

    halt.config.set("mode", "a");

    halt.canary.assert_restarts(2);
    halt.canary.roll_out();
    halt.canary.await_outcome("succeeded");
    for user in &halt.others {
        user.await_record("the wait to end", |record| record["wait"].is_null());
    }
    halt.assert_others_restarted(0);
}

#[test]
fn the_failed_one_recovering_lifts_the_halt() {
    let halt = Halt::among(3);

    halt.canary.roll_out();

    halt.assert_others_restarted(1);
}

#[test]
fn a_release_lets_one_halted_workload_go() {
    let halt = Halt::among(3);

    halt.others[0].release();

    halt.others[0].assert_restarts(1);
    halt.others[1].assert_restarts(0);
}

#[test]
fn a_halt_spares_the_users_of_other_sources() {
    let halt = Halt::among(2);
    let (config, unrelated) = halt.config.ns.app(deployment("unrelated"));
    unrelated.await_adoption();

    config.set("mode", "b");

    unrelated.assert_restarts(1);
}

#[test]
fn a_canary_that_times_out_halts_the_others() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(2);
    let flags = ["--halt-on-failure", "--rollout-timeout=1s"];
    let _reroll = ns.reroll().args(&flags).adopting(&users);

    config.set("mode", "bad");

    eventually("the halt", || {
        ns.statuses().iter().any(|it| it["reason"] == "halted")
    });
    assert_eq!(restarted(&users).len(), 1);
}

#[test]
fn only_a_workload_that_would_replace_a_pod_now_is_the_canary() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(2);
    let no_proof = [
        deployment("a-empty").replicas(0),
        deployment("a-held").annotate(HOLD, "true"),
        deployment("a-paused").spec(json!({"paused": true})),
        stateful_set("a-on-delete").spec(json!({"updateStrategy": {"type": "OnDelete"}})),
    ];
    let no_proof = no_proof.map(|it| ns.create(it.auto().env_from(&config)));
    let launch = ns.reroll().arg("--halt-on-failure");
    let _reroll = launch.adopting(users.iter().chain(&no_proof));

    config.set("mode", "b");

    let canary = eventually_some("a canary", || restarted(&users).pop());
    for workload in no_proof.iter().chain(&users) {
        workload.settle();
    }
    assert_eq!(restarted(&users).len(), 1);
    canary.roll_out();
    users.iter().for_each(|user| user.assert_restarts(1));
}

#[test]
fn a_stateful_set_that_its_broken_pod_blocks_is_reported_and_the_fix_is_tried_on_another() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(1);
    let (web, db) = (&users[0], stateful_set("db").auto().env_from(&config));
    let db = ns.create(db);
    db.roll_out_long_ago();
    web.annotate(HOLD, "true");
    let flags = ["--halt-on-failure", "--rollout-timeout=2s"];
    let _reroll = ns.reroll().args(&flags).adopting([web, &db]);
    config.set("mode", "bad");
    db.await_outcome("failed");
    db.await_that("the broken pod", |it| {
        let status = &it["status"];
        status["observedGeneration"] == 2 && status["updatedReplicas"] == 1
    });
    web.annotate(HOLD, None);
    web.await_waiting("halted");

    config.set("mode", "fixed");

    web.assert_restarts(1);
    assert_eq!(db.restarts(), 1);
    web.roll_out();
    assert!(db.await_event_saying("PodBlocksRollout", "db-0").warning);
}

#[test]
fn a_ready_condition_without_a_generation_proves_nothing() {
    const SERVICE: Kind = Kind::new("canary.example.com/v1", "Service", "services");
    let ns = Namespace::new();
    ns.cluster().install_crd(SERVICE);
    let (config, users) = ns.shared_config(2);
    for user in &users {
        user.annotate("reroll/after", "service/first");
    }
    let first = ns.create(workload(SERVICE, "first").auto().env_from(&config));
    first.patch_status(json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    let launch = ns.reroll().with_rights_on(SERVICE).config(
        "haltOnFailure: true
customWorkloads:
  - {group: canary.example.com, version: v1, kind: Service,
     podTemplate: /spec/template, readyCondition: Ready}",
    );
    let _reroll = launch.adopting(users.iter().chain([&first]));

    config.set("mode", "bad");

    first.await_outcome("succeeded");
    for user in &users {
        user.settle();
    }
    assert_eq!(restarted(&users).len(), 1);
}

/// An ordered StatefulSet of three whose second new pod is starting, and a held user of its source.
fn half_rolled_set() -> (Object, Object, Object, Launch) {
    let ns = Namespace::new();
    let (config, mut users) = ns.shared_config(1);
    let web = users.remove(0);
    web.annotate(HOLD, "true");
    let db = ns.create(stateful_set("db").replicas(3).auto().env_from(&config));
    db.roll_out_long_ago();
    let launch = ns.reroll().arg("--halt-on-failure");
    let mut reroll = launch.clone().adopting([&web, &db]);
    config.set("mode", "b");
    let await_updated = |count: u32| {
        db.await_that("a new pod", |it| {
            let status = &it["status"];
            status["observedGeneration"] == 2 && status["updatedReplicas"] == count
        })
    };
    await_updated(1);
    db.start_pods();
    await_updated(2);
    reroll.terminate();
    (config, db, web, launch)
}

#[test]
fn a_second_edit_during_a_stateful_sets_healthy_rollout_leaves_it_the_canary() {
    let (config, db, web, launch) = half_rolled_set();
    let _reroll = launch.start();

    config.set("mode", "c");
    db.assert_restarts(2);
    web.annotate(HOLD, None);

    web.assert_restarts(0);
    web.await_status("waiting", "canary");
    db.roll_out();
    web.assert_restarts(1);
    db.await_event("RolloutSucceeded");
    assert!(db.events_of("PodBlocksRollout").is_empty());
}

#[test]
fn a_fix_that_an_earlier_rollouts_pod_keeps_out_names_that_pod_and_halts_nobody() {
    let (config, db, web, launch) = half_rolled_set();
    let mut reroll = launch.clone().start();
    config.set("mode", "fixed");
    db.await_that("the fix", |it| it["status"]["observedGeneration"] == 3);
    reroll.terminate();
    web.annotate(HOLD, None);

    let _reroll = launch.arg("--rollout-timeout=1s").start();

    db.await_event_saying("RolloutFailed", "db-1");
    db.await_event_saying("PodBlocksRollout", "db-1");
    web.assert_restarts(1);
}

#[test]
fn a_halt_and_a_slot_in_use_survive_a_change_of_leader() {
    let ns = Namespace::new();
    let (config, mut others) = ns.shared_config(3);
    let launch = ns
        .reroll()
        .arg("--enable-ha")
        .arg("--halt-on-failure")
        .arg("--max-concurrent-rollouts=1");
    let mut first = launch.clone().adopting(&others);
    let mut second = launch.clone().start();
    config.set("mode", "bad");
    let canary = eventually_some("a canary", || restarted(&others).pop().cloned());
    others.retain(|user| user.name != canary.name);
    canary.miss_deadline();
    await_all_waiting(&others, "halted");

    first.terminate();
    second.await_metric("reroll_leader", &[], 1.0);
    others.iter().for_each(|user| user.assert_restarts(0));

    let third = launch.start();
    canary.roll_out();
    let next = eventually_some("a second rollout", || restarted(&others).pop().cloned());
    others.retain(|user| user.name != next.name);
    await_all_waiting(&others, "concurrency");
    second.terminate();
    third.await_metric("reroll_leader", &[], 1.0);
    others[0].assert_restarts(0);

    next.roll_out();
    others[0].assert_restarts(1);
}

#[test]
fn an_edit_of_another_key_lifts_no_halt_while_the_canary_is_held() {
    let halt = Halt::among(2);
    halt.canary.annotate("reroll/hold", "true");
    halt.canary.settle();

    halt.config.set("other", "b");

    halt.canary.await_waiting("hold");
    halt.others[0].await_status("waiting", "halted");
    halt.assert_others_restarted(0);

    halt.canary.annotate("reroll/hold", None);
    halt.canary.await_restarts(2);
    let keys = &halt.canary.record()["last"]["causes"][0]["keys"];
    assert_eq!(keys, &json!(["mode", "other"]));
    halt.canary.roll_out();
    halt.assert_others_restarted(1);
}
