//! `--canary-scope=cluster`.

use crate::harness::*;

/// In each of three namespaces, a Secret `db` and its user.
fn scene(scope: &str) -> (Vec<Object>, Vec<Object>, Controller) {
    let namespaces = [(); 3].map(|()| Namespace::new());
    let copies = namespaces
        .iter()
        .map(|ns| ns.create(secret("db").data("password", "a")));
    let copies: Vec<_> = copies.collect();
    let user = |copy: &Object| copy.ns.create(deployment("web").auto().env_from(copy));
    let users: Vec<_> = copies.iter().map(user).collect();
    users.iter().for_each(Object::roll_out_long_ago);
    let launch = namespaces[0]
        .reroll()
        .args(&["--halt-on-failure", "--canary-scope", scope]);
    let launch = launch
        .also_watching(&namespaces[1])
        .also_watching(&namespaces[2]);
    let reroll = launch.adopting(&users);
    (copies, users, reroll)
}

#[test]
fn copies_share_one_canary_and_its_halt_lasts_until_each_has_the_fix() {
    let (copies, users, mut reroll) = scene("cluster");
    copies[0].set("password", "bad");
    users[0].await_restarts(1);
    copies[1..].iter().for_each(|it| it.set("password", "bad"));
    users[1].await_status("waiting", "cluster-canary");

    users[0].miss_deadline();
    users[1].await_status("waiting", "cluster-halted");
    reroll.restart();
    for user in &users[1..] {
        user.assert_restarts(0);
        let said = format!("{} {:?}", user.record(), user.events());
        assert!(!said.contains(users[0].ns.name()), "{said}");
        assert_ne!(
            user.record()["pending"]["causes"][0]["content"],
            users[0].record()["last"]["causes"][0]["content"]
        );
    }

    copies[0].set("password", "fixed");
    users[0].await_restarts(2);
    users[0].roll_out();
    users[0].await_outcome("succeeded");
    users[1].assert_restarts(0);
    copies[1..]
        .iter()
        .for_each(|it| it.set("password", "fixed"));
    // Neither waits for the other, whose rollout never ends.
    users[1..].iter().for_each(|it| it.assert_restarts(1));
}

#[test]
fn sources_of_one_name_and_other_content_do_not_wait_for_each_other() {
    let (copies, users, _reroll) = scene("cluster");
    copies
        .iter()
        .for_each(|it| it.set("password", it.ns.name()));
    users.iter().for_each(|it| it.assert_restarts(1));
}

#[test]
fn by_default_each_namespace_has_its_own_canary() {
    let (copies, users, _reroll) = scene("namespace");
    copies.iter().for_each(|it| it.set("password", "b"));
    users.iter().for_each(|it| it.assert_restarts(1));
}

#[test]
fn the_choice_of_the_canary_holds_across_namespaces() {
    let (copies, users, mut reroll) = scene("cluster");
    users[2].annotate("reroll/canary", "first");
    reroll.kill();
    copies.iter().for_each(|it| it.set("password", "b"));
    reroll.restart();

    users[2].assert_restarts(1);
    users[..2].iter().for_each(|it| it.assert_restarts(0));
}

#[test]
fn content_that_failed_and_then_came_good_can_be_returned_to() {
    let (copies, users, _reroll) = scene("cluster");
    for (round, value) in ["slow", "other", "slow"].into_iter().enumerate() {
        copies[0].set("password", value);
        users[0].await_restarts(round + 1);
        if round == 0 {
            users[0].miss_deadline();
            users[0].await_outcome("failed");
        }
        users[0].roll_out();
        users[0].await_outcome("succeeded");
    }
}

#[test]
fn only_the_failed_canary_tries_whether_another_key_mends_it() {
    let (copies, users, _reroll) = scene("cluster");
    copies[0].set("password", "needs a salt");
    users[0].await_restarts(1);
    copies[1].set("password", "needs a salt");
    users[0].miss_deadline();
    users[1].await_status("waiting", "cluster-halted");

    copies[0].set("salt", "x");
    users[0].assert_restarts(2);
    copies[1].set("salt", "x");

    users[1].assert_restarts(0);
    users[0].roll_out();
    users[1].assert_restarts(1);
}
