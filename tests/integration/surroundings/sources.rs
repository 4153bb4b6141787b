//! Sources that are immutable, hooks, synced by the CSI driver, or mounted by an injected sidecar.

use crate::harness::*;
use crate::proxy::{Fault, Match, Verb};

#[test]
fn an_immutable_source_that_is_created_again_restarts_with_a_warning() {
    let ns = Namespace::new();
    let frozen = |mode| (config_map("app").data("mode", mode)).with(json!({"immutable": true}));
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = ns.create(deployment("web").replicas(0).auto().env_from(&config));
    let mut reroll = ns.reroll().adopting([&web]);
    let assert_restart = |count, reason| {
        web.assert_restarts(count);
        web.await_status("current", reason);
    };

    // An edit in place reaches the kubelet, even if it is the last.
    config.patch(frozen("b").json);
    assert_restart(1, "");
    assert!(web.events_of("ImmutableSource").is_empty());

    config.delete();
    ns.create(config_map("app").data("mode", "c"));
    assert_restart(2, "immutable-source");
    assert!(
        web.await_event_saying("ImmutableSource", "configmap/app")
            .warning
    );

    config.patch(frozen("d").json);
    assert_restart(3, "");

    reroll.kill();
    config.delete();
    ns.create(frozen("e"));
    reroll.restart();
    assert_restart(4, "immutable-source");
}

fn hook_and_user(ns: &Namespace, annotation: &str, phases: &str) -> (Object, Object) {
    let hook = ns.create(
        secret("db")
            .annotate(annotation, phases)
            .data("password", "a"),
    );
    let web = ns.create(deployment("web").auto().env_from(&hook));
    web.roll_out_long_ago();
    (hook, web)
}

#[test]
fn a_helm_hook_waits_for_the_deploy_that_follows_it_even_across_a_crash() {
    let (ns, phases) = (Namespace::new(), "pre-install, pre-upgrade");
    let (hook, web) = hook_and_user(&ns, "helm.sh/hook", phases);
    let mut reroll = ns.reroll().adopting([&web]);

    // Helm deletes a hook before it creates it.
    hook.delete();
    ns.create(
        secret("db")
            .annotate("helm.sh/hook", phases)
            .data("password", "b"),
    );
    web.await_status("waiting", "hook");
    reroll.restart();
    web.assert_restarts(0);
    web.edit(|it| it.image("app:2"));

    web.roll_out();
    web.assert_restarts(0);
    web.await_status("current", "");
}

#[test]
fn a_hook_that_no_deploy_follows_restarts_after_the_wait() {
    let ns = Namespace::new();
    let (hook, web) = hook_and_user(&ns, "argocd.argoproj.io/hook", "PreSync");
    let _reroll = ns.reroll().arg("--hook-wait=3s").adopting([&web]);

    hook.set("password", "b");

    web.await_event_saying("RestartWaiting", "secret/db is a hook");
    web.await_restarts(1);
}

#[test]
fn a_hook_that_comes_after_the_deploy_does_not_wait() {
    let ns = Namespace::new();
    let (hook, web) = hook_and_user(&ns, "helm.sh/hook", "post-upgrade");
    let _reroll = ns.reroll().adopting([&web]);

    hook.set("password", "b");

    web.assert_restarts(1);
}

fn synced(value: &str) -> Manifest {
    let synced = secret("synced").label("secrets-store.csi.k8s.io/managed", "true");
    synced.data("token", value)
}

fn syncing(workload: Manifest) -> Manifest {
    let attributes = json!({"secretProviderClass": "vault"});
    let csi = json!({"driver": "secrets-store.csi.k8s.io", "volumeAttributes": attributes});
    let workload = workload.volume(json!({"csi": csi}), json!({}));
    workload.env_from(&secret("synced"))
}

#[test]
fn a_running_job_waits_for_its_synced_secret_and_misses_no_rotation_during_downtime() {
    let ns = Namespace::new();
    let token = ns.create(synced("a"));
    let (config, stream) = ns.app(syncing(job("stream")));
    let mut reroll = ns.reroll().proxied().adopting([&stream]);
    reroll.kill();
    token.set("token", "rotated");
    let secrets = Match::verb(Verb::List).on("secrets");
    let late_list = reroll.proxy().inject(secrets, Fault::HoldRequest);
    reroll.respawn();
    reroll.await_metric("reroll_workloads", &[], 1.0);
    drop(late_list);
    stream.assert_restarts(1);

    token.delete();
    ns.barrier();
    config.set("mode", "b");

    stream.await_waiting("missing-source");
}

#[test]
fn a_secret_that_a_cron_jobs_own_runs_sync_holds_no_run_back_and_starts_none() {
    for flag in [
        "--reload-on-delete=false",
        "--reload-on-delete",
        "--reload-on-create",
    ] {
        let ns = Namespace::new();
        let (config, nightly) = ns.app(syncing(cron_job("nightly")));
        let _reroll = ns.reroll().arg(flag).adopting([&nightly]);

        config.set("mode", "b");
        nightly.assert_restarts(1);

        for value in ["a", "rotated"] {
            let during_run = ns.create(synced(value));
            nightly.assert_restarts(1);
            during_run.delete();
            nightly.assert_restarts(1);
        }
    }
}

#[test]
fn a_volume_that_no_container_mounts_counts_under_waves_opt_in_alone() {
    let ns = Namespace::new();
    let config = ns.create(config_map("sidecar").data("mode", "a"));
    let volumes = json!({"volumes": [
        {"name": "sidecar", "configMap": {"name": "sidecar"}},
        {"name": "absent", "secret": {"secretName": "absent"}},
    ]});
    let wave = deployment("wave").annotate("wave.pusher.com/update-on-config-change", "true");
    let wave = ns.create(wave.pod(volumes.clone()));
    let auto = ns.create(deployment("auto").auto().pod(volumes));
    let _reroll = ns.reroll().adopting([&wave, &auto]);

    config.set("mode", "b");

    wave.assert_restarts(1);
    auto.assert_restarts(0);
}
