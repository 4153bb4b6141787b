//! `--max-concurrent-rollouts`.

use std::collections::{HashMap, HashSet};

use crate::harness::*;

/// The most Deployments that were ever between their restart and the end of its rollout at once.
fn most_in_flight(ns: &Namespace) -> usize {
    let (mut begun, mut ended) = (HashMap::new(), HashSet::new());
    let in_flight = ns.versions(DEPLOYMENT).into_iter().map(|version| {
        let name = version["metadata"]["name"].to_string();
        if version["spec"].to_string().contains(MARKER) {
            let (generation, status) = (&version["metadata"]["generation"], &version["status"]);
            let restart = *begun.entry(name.clone()).or_insert(generation.as_u64());
            let pods = ["replicas", "updatedReplicas", "availableReplicas"].map(|it| &status[it]);
            if status["observedGeneration"].as_u64() >= restart && pods == [&json!(1); 3] {
                ended.insert(name);
            }
        }
        begun.len() - ended.len()
    });
    in_flight.max().unwrap_or(0)
}

/// Waits until `count` of `users` have restarted and the others wait for a slot.
#[track_caller]
fn await_restarted(users: &[Object], count: usize) -> Vec<&Object> {
    eventually(&format!("{count} restarts"), || {
        restarted(users).len() >= count
    });
    users[0].settle();
    for user in users.iter().filter(|user| user.restarts() == 0) {
        user.await_waiting("concurrency");
    }
    let done = restarted(users);
    assert_eq!(done.len(), count);
    done
}

#[test]
fn the_cap_holds_across_a_crash_and_everyone_gets_a_turn() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(6);
    let launch = ns.reroll().arg("--max-concurrent-rollouts=2");
    let mut reroll = launch.adopting(&users);

    config.set("mode", "b");
    await_restarted(&users, 2);
    reroll.restart();

    for count in [2, 4, 6] {
        await_restarted(&users, count)
            .into_iter()
            .for_each(Object::roll_out);
    }
    users.iter().for_each(|user| user.assert_restarts(1));
    assert_eq!(most_in_flight(&ns), 2);
}

#[test]
fn a_rollout_that_fails_or_is_deleted_frees_its_slot() {
    let ns = Namespace::new();
    let (config, mut users) = ns.shared_config(3);
    let _reroll = ns
        .reroll()
        .arg("--max-concurrent-rollouts=1")
        .adopting(&users);
    config.set("mode", "b");

    for end in [Object::miss_deadline, Object::delete] {
        let first = await_restarted(&users, 1)[0].clone();
        end(&first);
        users.retain(|user| user.name != first.name);
    }

    users[0].assert_restarts(1);
}

#[test]
fn a_fix_does_not_wait_for_the_slot_of_the_rollout_that_it_fixes() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(2);
    let _reroll = ns
        .reroll()
        .arg("--max-concurrent-rollouts=1")
        .adopting(&users);
    config.set("mode", "bad");
    let stuck = await_restarted(&users, 1)[0];

    config.set("mode", "fixed");

    stuck.assert_restarts(2);
    await_restarted(&users, 1);
}

#[test]
fn a_namespace_with_many_waiting_does_not_starve_another() {
    let (crowded, small) = (Namespace::new(), Namespace::new());
    let (config, crowd) = crowded.shared_config(6);
    let (small_config, latecomer) = small.app(deployment("latecomer"));
    let launch = crowded.reroll().also_watching(&small);
    let launch = launch.arg("--max-concurrent-rollouts=1");
    let _reroll = launch.adopting(crowd.iter().chain([&latecomer]));
    config.set("mode", "b");
    let first = await_restarted(&crowd, 1)[0];
    small_config.set("mode", "b");
    latecomer.await_waiting("concurrency");

    first.roll_out();

    latecomer.assert_restarts(1);
    await_restarted(&crowd, 1);
    latecomer.roll_out();
    await_restarted(&crowd, 2);
}

#[test]
fn status_blames_no_cap_while_every_slot_is_free() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(HOLD, "true"));
    let launch = ns.reroll().arg("--max-concurrent-rollouts=1");
    let mut reroll = launch.adopting([&web]);
    config.set("mode", "b");
    web.await_waiting("hold");
    reroll.kill();

    web.annotate(HOLD, None);

    web.await_status("waiting", "due");
}
