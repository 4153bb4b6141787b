//! StatefulSets whose status or creation says less about their pods than it seems to.

use super::*;

#[test]
fn a_stateful_set_canary_passes_when_its_pod_is_available_and_not_when_it_is_ready() {
    let ns = Namespace::new();
    let (config, db) = running_app(
        &ns,
        stateful_set("db").spec(json!({"minReadySeconds": 600})),
    );
    let web = deployment("web").auto().annotate(HOLD, "true");
    let web = ns.create(web.env_from(&config));
    let _reroll = ns.reroll().arg(HALT).adopting([&db, &web]);
    config.set("mode", "b");
    db.await_restarts(1);
    await_new_pod(&db);

    db.start_pods();
    db.await_that("a ready pod", |it| it["status"]["readyReplicas"] == 1);
    db.settle();
    web.annotate(HOLD, None);

    web.assert_restarts(0);
    web.await_status("waiting", "canary");
    let long_ready =
        json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    pod_handles(&db)[0].patch_status(json!({"conditions": [long_ready]}));
    web.assert_restarts(1);
}

#[test]
fn a_stateful_set_whose_partition_covers_every_pod_waits_for_its_owner() {
    let ns = Namespace::new();
    let partition =
        |at: u32| json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": at}}}});
    let (config, db) = running_app(&ns, stateful_set("db").with(partition(1)));
    let _reroll = ns.reroll().adopting([&db]);
    let old_pods = pod_uids(&db);

    config.set("mode", "b");

    db.await_restarts(1);
    await_observed(&db);
    db.settle();
    db.await_status("waiting", "owner");
    assert!(db.events_of("RolloutSucceeded").is_empty());
    assert_eq!(pod_uids(&db), old_pods);

    db.patch(partition(0));
    db.roll_out();
    db.await_status("current", "");
    db.assert_restarts(1);
}

#[test]
fn a_stateful_set_that_is_created_again_replaces_the_pods_that_it_adopts_only_if_they_are_stale() {
    let ns = Namespace::new();
    let names = ["edited", "unedited"];
    let secrets = names.map(|name| ns.create(secret(name).data("password", "a")));
    let set = |name| stateful_set(name).auto().env_from(&secret(name));
    let sets = names.map(|name| ns.create(set(name).annotate(DEBOUNCE, "1h")));
    sets.iter().for_each(Object::roll_out_long_ago);
    let _reroll = ns.reroll().adopting(&sets);
    let old_pods = sets.each_ref().map(pod_uids);
    await_clock(2);

    secrets[0].set("password", "b");
    ns.barrier();
    ns.kubectl(&["delete", "statefulsets", "--all", "--cascade=orphan"]);
    let [edited, unedited] = names.map(|name| ns.create(set(name)));

    edited.assert_restarts(1);
    edited.roll_out();
    assert_ne!(pod_uids(&edited), old_pods[0]);
    unedited.assert_restarts(0);
    assert_eq!(pod_uids(&unedited), old_pods[1]);
}

#[test]
fn a_deploy_of_the_fix_that_a_broken_pod_blocks_lets_another_workload_try_it() {
    let ns = Namespace::new();
    let (config, db) = running_app(&ns, stateful_set("db").annotate("reroll/canary", "first"));
    let web = ns.create(deployment("web").auto().env_from(&config));
    let flags = [HALT, "--rollout-timeout=3s"];
    let _reroll = ns.reroll().args(&flags).adopting([&db, &web]);
    config.set("mode", "bad");
    db.await_outcome("failed");
    for workload in [&db, &web] {
        workload.annotate(HOLD, "true");
        workload.settle();
    }

    config.set("mode", "fixed");
    db.await_waiting("hold");
    db.edit(|it| it.annotate_template("checksum/config", "fixed"));

    db.await_event_saying("PodBlocksRollout", "db-0");
    web.annotate(HOLD, None);
    web.assert_restarts(1);
}

#[test]
fn a_job_that_is_created_again_after_an_orphaning_deletion_owes_nothing() {
    let ns = Namespace::new();
    let (config, old) = ns.app(job("seed"));
    let _reroll = ns.reroll().adopting([&old]);
    config.set("mode", "b");
    old.assert_restarts(1);

    ns.kubectl(&["delete", "job", "seed", "--cascade=orphan"]);
    let new = ns.create(job("seed").auto().annotate(HOLD, "true").env_from(&config));

    assert_eq!(new.settle()["wait"], Value::Null);
}

#[test]
fn a_rollout_does_not_pass_for_untried_while_the_watch_of_stateful_sets_lags() {
    let ns = Namespace::new();
    let (config, db) = running_app(&ns, stateful_set("db").annotate("reroll/canary", "first"));
    let web = ns.create(deployment("web").auto().env_from(&config));
    web.roll_out();
    let unready = json!({"conditions": [{"type": "Ready", "status": "False"}]});
    pod_handles(&db)[0].patch_status(unready);
    db.await_that("an unready pod", |it| it["status"]["readyReplicas"] != 1);
    let flags = [HALT, "--rollout-timeout=10s"];
    let reroll = ns.reroll().proxied().args(&flags).adopting([&db, &web]);
    config.set("mode", "bad");
    db.await_restarts(1);
    await_observed(&db);
    db.settle();

    let lag = reroll.proxy().lag("statefulsets");
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    pod_handles(&db)[0].patch_status(ready);
    await_new_pod(&db);

    db.await_event("RolloutFailed");
    web.assert_restarts(0);
    drop(lag);
    db.await_outcome("failed");
    web.await_status("waiting", "halted");
    web.assert_restarts(0);
}
