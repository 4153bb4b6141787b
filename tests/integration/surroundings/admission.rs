//! Mutating admission that is newer than the workloads must not turn a record into a restart.

use serde_json::{Value, json};

use crate::harness::*;

fn mutated(ns: &Namespace, manifest: Manifest) -> (Object, Object) {
    ns.app(manifest.label(MUTATE, "true"))
}

fn dry_runs(reroll: &Controller) -> usize {
    let requests = reroll.requests();
    let is_dry_run = |it: &&Request| it.verb == "patch" && it.uri.contains("dryRun");
    requests.iter().filter(is_dry_run).count()
}

#[test]
fn a_mutating_webhook_turns_no_write_into_a_restart() {
    no_write_becomes_a_restart(Cluster::private(), Cluster::install_mutating_webhook);
}

#[test]
fn a_mutating_policy_turns_no_write_into_a_restart() {
    no_write_becomes_a_restart(
        Cluster::with_mutating_policies(),
        Cluster::install_mutating_policy,
    );
}

/// The cases share a cluster, which costs more than all of them.
fn no_write_becomes_a_restart(cluster: Cluster, install_mutator: fn(&Cluster)) {
    let [early, ns] = [(); 2].map(|()| Namespace::on(&cluster));
    let (held_config, held) = mutated(&early, deployment("held").annotate(HOLD, "true"));
    let earlier_reroll = early.reroll().adopting([&held]);
    assert_eq!(dry_runs(&earlier_reroll), 0);
    let (config, web) = mutated(&ns, deployment("web"));
    let (job_config, seed) = mutated(&ns, job("seed"));
    let (_, unselected) = ns.app(deployment("unselected"));
    web.roll_out_long_ago();
    held.roll_out_long_ago();

    install_mutator(&cluster);

    a_wait_is_told_in_an_event(&held_config, &held);
    let reroll = ns.reroll().adopting([&unselected]);
    adoption_leaves_the_template_and_a_change_restarts_once(&config, &web);
    a_job_is_recreated_for_each_change(&job_config, &seed);
    reroll.await_no_saved_jobs();
}

fn a_wait_is_told_in_an_event(config: &Object, held: &Object) {
    config.set("mode", "b");

    held.await_event_saying("WaitNotRecorded", "mutating admission");
    held.await_status("waiting", "refused");
    let wait = held.ns.ask(&["wait", "deploy/held", "--timeout=5s"], "");
    assert_eq!(wait.code, Some(1), "{wait:?}");
    let release = held.ns.ask(&["release", "deploy/held"], "");
    assert!(release.stderr.contains("mutating admission"), "{release:?}");
    assert!(!held.is_mutated());
}

fn adoption_leaves_the_template_and_a_change_restarts_once(config: &Object, web: &Object) {
    assert!(web.await_event("RecordWouldRestart").warning);
    web.await_status("current", "mutating-admission");
    let wait = web.ns.ask(&["wait", "deploy/web"], "");
    assert!(wait.stderr.contains("mutating admission"), "{wait:?}");
    wait.ok();
    assert!(!web.is_mutated());
    assert_eq!(web.get()["metadata"]["generation"], 1);

    config.set("mode", "b");

    web.await_restarts(1);
    web.roll_out();
    web.await_outcome("succeeded");
    web.ns.ask(&["wait", "deploy/web"], "").ok();
    web.await_status("current", "");
    let mut sets = web.ns.list(REPLICA_SET);
    sets.retain(|it| it["metadata"]["ownerReferences"][0]["name"] == "web");
    assert_eq!(sets.len(), 2);
}

fn a_job_is_recreated_for_each_change(config: &Object, seed: &Object) {
    seed.await_event("RecordWouldRestart");
    for count in 1..=2 {
        config.set("mode", count.to_string().as_str());
        seed.await_restarts(count);
    }
    assert!(seed.events_of("ReloadFail").is_empty());
}

#[test]
fn auto_reload_all_is_quiet_about_a_protected_workload_until_its_restart_is_due() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let protected = ns.create(stateful_set("protected").env_from(&config));
    let sourceless = ns.create(stateful_set("sourceless"));
    let launch = ns.reroll().arg("--auto-reload-all");
    let reroll = launch.without("patch", "statefulsets").start();
    reroll.await_log(&["protected", "forbidden"]);

    // The first two retries would have come by now.
    await_clock(2);
    ns.barrier();
    let mut patches = reroll.requests();
    patches.retain(|it| it.is("patch", "statefulsets"));
    assert_eq!(patches.len(), 1, "{patches:?}");
    assert!(protected.events().iter().all(|it| !it.warning));
    sourceless.await_status("current", "");

    config.set("mode", "b");
    protected.await_event_saying("ReloadFail", "Cannot restart");
}

#[test]
fn a_record_catches_up_soon_after_mutating_admission_has_gone() {
    remove_admission_during_a_wait(|_, _| {}, "waiting", "hold");
}

#[test]
fn a_wait_that_only_an_event_told_of_is_taken_back_when_the_source_changes_back() {
    let change_back = |config: &Object, held: &Object| {
        config.set("mode", "a");
        held.await_event("RestartSkipped");
    };
    remove_admission_during_a_wait(change_back, "current", "");
}

fn remove_admission_during_a_wait(before: fn(&Object, &Object), state: &str, reason: &str) {
    let cluster = Cluster::private();
    let ns = Namespace::on(&cluster);
    let (config, held) = mutated(&ns, deployment("held").annotate(HOLD, "true"));
    let _reroll = ns.reroll().adopting([&held]);
    held.roll_out_long_ago();
    cluster.install_mutating_webhook();
    config.set("mode", "b");
    held.await_status("waiting", "refused");
    before(&config, &held);

    let webhooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    ns.api().delete(webhooks).ok();

    held.await_status(state, reason);
    assert!(!held.is_mutated());
}

#[test]
fn a_warning_about_a_record_that_a_restore_has_erased_does_not_count_for_its_namesake() {
    let ns = Namespace::new();
    let (_, web) = ns.app(deployment("web"));
    let _reroll = ns.reroll().adopting([&web]);
    let counter = web.settle()["n"].to_string();
    let warn = |name: &str, annotations: Value| {
        let event = json!({
            "metadata": {"name": name, "annotations": annotations},
            "eventTime": format!("{:.6}", jiff::Timestamp::now()),
            "reportingController": "reroll", "reportingInstance": "test", "action": "Reloading",
            "type": "Warning", "reason": "WaitNotRecorded", "note": "The pods are stale",
            "regarding": {"namespace": ns.name(), "uid": web.get()["metadata"]["uid"]},
        });
        let events = format!("/apis/events.k8s.io/v1/namespaces/{}/events", ns.name());
        ns.api().post(&events, &event).ok();
    };

    warn(
        "erased",
        json!({"reroll/record": counter, "reroll/record-digest": "0123456789abcdef"}),
    );
    web.await_status("current", "");

    warn("of-an-earlier-release", json!({"reroll/record": counter}));
    web.await_status("waiting", "refused");
}
