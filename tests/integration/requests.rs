//! What reroll costs the API server, counted from the audit log.

use crate::harness::*;

/// Stops the controller, so that the count is final, and gives its requests in the users'
/// namespace as `verb resource`, sorted. Watches are left out, as the server ends them at will.
fn final_requests(reroll: &mut Controller, ns: &Namespace) -> Vec<String> {
    assert_eq!(reroll.terminate(), Some(0));
    let mut requests = reroll.requests();
    requests.retain(|it| it.namespace == ns.name() && it.verb != "watch");
    // At start, each kind but the first is compared with that one, to see whether they share an etcd.
    assert!(requests.extract_if(.., |it| it.is_for_a_version()).count() <= 6 * 3);
    // A conflict comes of Kubernetes writing a status at that instant.
    requests.retain(|it| it.status != 409);
    let describe = |it: &Request| format!("{} {}", it.verb, it.resource);
    let mut requests: Vec<_> = requests.iter().map(describe).collect();
    requests.sort();
    requests
}

/// One list of each kind, and then `others`.
fn start_and(others: &[&str]) -> Vec<String> {
    let kinds = "configmaps secrets deployments statefulsets daemonsets jobs cronjobs";
    let lists = kinds.split(' ').map(|kind| format!("list {kind}"));
    let mut requests: Vec<_> = lists.chain(others.iter().map(|&it| it.into())).collect();
    requests.sort();
    requests
}

const ADOPTION: &str = "patch statefulsets";
const RESTART: &str = "patch statefulsets";
const OUTCOME: &str = "patch statefulsets";
const ITS_EVENT: &str = "create events";

/// A StatefulSet at rest: unlike a Deployment's, its status is not rewritten after an adoption.
fn app_at_rest(ns: &Namespace, manifest: Manifest) -> (Object, Object) {
    let (config, db) = ns.app(manifest);
    db.roll_out();
    (config, db)
}

#[test]
fn a_restart_costs_one_patch_and_one_event_and_no_read() {
    let ns = Namespace::new();
    let (config, db) = app_at_rest(&ns, stateful_set("db"));
    let mut reroll = ns.reroll().adopting([&db]);

    config.set("mode", "b");
    db.await_event("Reloaded");

    let expected = start_and(&[ADOPTION, RESTART, ITS_EVENT]);
    assert_eq!(final_requests(&mut reroll, &ns), expected);
}

#[test]
fn the_outcome_adds_one_patch_and_one_event() {
    let ns = Namespace::new();
    let (config, db) = app_at_rest(&ns, stateful_set("db"));
    let mut reroll = ns.reroll().adopting([&db]);

    config.set("mode", "b");
    db.await_event("Reloaded");
    db.roll_out();
    db.await_event("RolloutSucceeded");

    let expected = start_and(&[ADOPTION, RESTART, ITS_EVENT, OUTCOME, ITS_EVENT]);
    assert_eq!(final_requests(&mut reroll, &ns), expected);
}

#[test]
fn edits_that_no_opted_in_workload_uses_cost_nothing() {
    let ns = Namespace::new();
    let (config, db) = app_at_rest(&ns, stateful_set("db"));
    let unused = ns.create(config_map("unused"));
    let other = ns.create(stateful_set("not-opted-in").env_from(&unused));
    let mut reroll = ns.reroll().adopting([&db]);

    for round in 0..10 {
        let round = round.to_string();
        unused.set("mode", round.as_str());
        config.label("round", round.as_str());
        other.edit(|it| it.image(&format!("app:{round}")));
        ns.create(secret(&format!("new-{round}"))).delete();
    }
    // Once this has had its effect, the edits before it have been seen.
    config.set("mode", "b");
    db.await_event("Reloaded");

    let expected = start_and(&[ADOPTION, RESTART, ITS_EVENT]);
    assert_eq!(final_requests(&mut reroll, &ns), expected);
}

#[test]
fn a_start_with_nothing_changed_writes_and_reads_nothing() {
    let ns = Namespace::new();
    let (_, idle) = app_at_rest(&ns, stateful_set("idle"));
    let (config, db) = app_at_rest(&ns, stateful_set("db"));
    let launch = ns.reroll();
    drop(launch.clone().adopting([&idle, &db]));

    let mut reroll = launch.start();
    config.set("mode", "b");
    db.await_event("Reloaded");

    let mut requests = final_requests(&mut reroll, &ns);
    // The record is another process's, so the changed source may be read afresh.
    requests.retain(|request| request != "get configmaps");
    assert_eq!(requests, start_and(&[RESTART, ITS_EVENT]));
    assert!(reroll.requests().iter().all(|it| it.name != "idle"));
}

#[test]
fn a_wait_is_written_once() {
    let ns = Namespace::new();
    let (held_config, held) = app_at_rest(&ns, stateful_set("held").annotate(HOLD, "true"));
    let (config, db) = app_at_rest(&ns, stateful_set("db"));
    let mut reroll = ns.reroll().adopting([&held, &db]);

    held_config.set("mode", "b");
    held.await_waiting("hold");
    held.await_event("RestartWaiting");
    for value in ["c", "d", "e"] {
        held_config.set("mode", value);
    }
    config.set("mode", "b");
    db.await_event("Reloaded");

    let the_wait = "patch statefulsets";
    let expected = start_and(&[ADOPTION, ADOPTION, the_wait, ITS_EVENT, RESTART, ITS_EVENT]);
    assert_eq!(final_requests(&mut reroll, &ns), expected);
}

#[test]
fn helm_releases_are_left_on_the_server() {
    let ns = Namespace::new();
    let release = secret("sh.helm.release.v1.web.v1").with(json!({"type": "helm.sh/release.v1"}));
    let release = ns.create(release);
    let used = ns.create(secret("used"));
    let reroll = ns.reroll().start();

    let list = reroll.await_request("the list of Secrets", |request| {
        request.is("list", "secrets") && request.namespace == ns.name()
    });

    let listed = Value::from(ns.api().list(&list.uri)).to_string();
    assert!(listed.contains(&used.name) && !listed.contains(&release.name));
}
