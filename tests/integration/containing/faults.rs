//! Whatever keeps a snapshot from being made has a Warning, and harms no running pod.

use super::*;

#[test]
fn a_revision_made_while_reroll_is_down_gets_the_content_of_its_return_and_no_second_restart() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let mut reroll = release.start();
    let token = ns.create(secret("token").data("key", "a"));
    let (config, web) = running(&ns, [deployment("web").mount(&token)]);
    let web = &web[0];
    // The quota stops reroll between the restart's two snapshots.
    let quota = ns.create(manifest(QUOTA, "full").spec(json!({"hard": {"count/configmaps": "2"}})));
    quota.await_that("its count", |it| {
        it["status"]["used"]["count/configmaps"] == "2"
    });

    config.set("mode", "decided");
    web.await_event_saying("SnapshotMissing", "exceeded quota");
    assert_eq!(snapshots(&ns, SECRET).len(), 2);
    reroll.kill();
    config.set("mode", "moved on");
    quota.delete();
    reroll.restart();

    await_modes(web, &["a", "moved on"]);
    web.roll_out();
    web.assert_restarts(1);
    web.await_status("current", "");
    config.set("mode", "decided");
    web.assert_restarts(2);
}

#[test]
fn a_deleted_snapshot_is_made_again_and_other_content_makes_the_workload_stale() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let mut reroll = release.start();
    let (config, web) = running(&ns, [deployment("web").annotate(HOLD, "true")]);
    let (web, snapshot) = (
        &web[0],
        ns.object(CONFIG_MAP, name_of(&snapshots(&ns, CONFIG_MAP)[0])),
    );
    snapshot.delete();
    await_modes(web, &["a"]);
    assert_eq!(web.settle()["wait"], Value::Null);
    assert!(web.events_of("SnapshotChanged").is_empty());

    config.set("mode", "b");
    web.await_waiting("hold");
    reroll.kill();
    snapshot.delete();
    reroll.restart();

    web.await_event_saying("SnapshotChanged", "configmap/shared");
    web.annotate(HOLD, None);
    web.assert_restarts(1);
}

#[test]
fn what_cannot_be_copied_is_named_and_is_copied_once_it_can_be() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let late = config_map("late");
    let web = ns.create(pinned(deployment("web")).env_key(&late, "mode"));
    let account = json!({"type": "kubernetes.io/service-account-token"});
    let token = ns.create(
        secret("token")
            .annotate("kubernetes.io/service-account.name", "x")
            .with(account),
    );
    let robot = ns.create(pinned(deployment("robot")).mount(&token));
    let (_, squatted) = ns.app(pinned(deployment("squatted")));
    let pod = eventually_some("its pod", || squatted.pods().pop());
    let name = pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"]
        .as_str()
        .unwrap();
    let squatter = ns.create(config_map(name).data("mode", "theirs"));
    let before = squatter.get();
    let _reroll = release.start();

    robot.await_event_saying("SnapshotMissing", "never copied");
    squatted.await_event_saying("SnapshotMissing", "is not reroll's");
    web.await_event_saying("SnapshotMissing", "does not exist");
    let late = ns.create(late);
    web.await_event_saying("SnapshotMissing", "no key mode");
    late.set("mode", "a");

    eventually("the snapshot", || snapshots(&ns, CONFIG_MAP).len() == 1);
    assert_eq!((squatter.get(), snapshots(&ns, SECRET).len()), (before, 0));
}

#[test]
fn a_label_or_a_list_that_cannot_be_read_leaves_the_pods_live_with_a_warning() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let _reroll = release.start();
    for (workload, words) in [
        (
            labelled(deployment("label"), "true"),
            "write configmaps or all",
        ),
        (
            pinned(deployment("list")).annotate_template("reroll/pin-except", "tls"),
            "write each as",
        ),
        (pinned(job("once")), "can be pinned"),
    ] {
        let (config, workload) = ns.app(workload);
        workload.await_event_saying("InvalidAnnotation", words);
        await_modes(&workload, &["a"]);
        workload.await_adoption();
        config.set("mode", "b");
        workload.assert_restarts(1);
    }
    assert_eq!(snapshots(&ns, CONFIG_MAP), [] as [Value; 0]);
}

#[test]
fn without_the_policy_it_warns_and_goes_by_the_record_and_an_uninstall_harms_no_pod() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let mut reroll = release.start();
    let (config, web) = running(&ns, [deployment("web").annotate(HOLD, "true")]);
    let (web, first) = (&web[0], web[0].pods());
    ns.kubectl(&[
        "delete",
        "mutatingadmissionpolicybindings",
        "-l",
        &format!("release={}", release.home.name()),
    ]);
    eventually("the policy to end", || {
        admit(&ns, &web.template(), "ReplicaSet", "pod-template-hash", "x")["metadata"]["labels"]["reroll/pinned"].is_null()
    });

    web.patch(json!({"spec": {"replicas": 2}}));
    web.await_event("NotPinned");
    web.await_status("current", "not-pinned");
    config.set("mode", "b");
    web.await_waiting("hold");

    reroll.kill();
    let home = release.home.name();
    ns.cluster()
        .helm()
        .args(["uninstall", home, "-n", home])
        .run()
        .ok();
    await_modes(web, &["a", "b"]);
    assert!(web.pods().contains(&first[0]));
}

#[test]
fn the_chart_refuses_pinning_where_no_snapshot_or_no_policy_would_be_made() {
    let home = Namespace::new();
    let refusal = |values: &str| Release::refusal(&home, values);
    assert!(refusal("config: {pinning: all, dryRun: true}").contains("does not go with dryRun"));
    assert!(
        refusal("{config: {pinning: all}, reloader: {ignoreSecrets: true}}")
            .contains("which are ignored")
    );
    if home.cluster().minor_version() < 36 {
        assert!(refusal("config: {pinning: all}").contains("needs MutatingAdmissionPolicies"));
    }
}
