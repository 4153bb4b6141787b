//! `reroll cleanup`.

use super::*;
use crate::chart::release::Release;
use crate::containing::pinned;

const PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
const PAUSED_AT: &str = "deployment.reloader.stakater.com/paused-at";

fn is_paused(workload: &Object) -> bool {
    workload.get()["spec"]["paused"] == true
}

#[track_caller]
fn cleanup(ns: &Namespace, args: &[&str]) -> Vec<String> {
    let answer = ns.cli(&[&["cleanup", "-o", "json"], args].concat()).json();
    column(&answer["items"], &["action", "kind", "name"])
}

#[test]
fn it_removes_only_what_reroll_wrote_and_ends_only_its_pauses() {
    let (ns, elsewhere) = (Namespace::new(), Namespace::new());
    let (config, web) = config_and_user(&ns);
    let (_, other) = config_and_user(&elsewhere);
    let user = |manifest: Manifest| ns.create(manifest.auto().env_from(&config));
    let pausing = user(deployment("pausing").annotate(PERIOD, "1h"));
    let by_hand = user(
        deployment("by-hand")
            .annotate(HOLD, "true")
            .spec(json!({"paused": true})),
    );
    let nightly = user(cron_job("nightly"));
    let mut reroll = start(ns.reroll().also_watching(&elsewhere));
    for workload in [&web, &other, &pausing, &by_hand, &nightly] {
        workload.await_adoption();
    }
    config.set("mode", "b");
    for workload in [&web, &pausing, &nightly] {
        workload.assert_restarts(1);
    }
    let refused = ns.cli(&["cleanup"]);
    assert_fails(refused, 1, &["a controller is alive", reroll.home().name()]);
    reroll.terminate();
    // Reloader has taken over, and has begun a pause of its own.
    by_hand.annotate(PAUSED_AT, "2026-01-01T00:00:00Z");
    let workloads = [&web, &pausing, &by_hand, &nightly];
    let (templates, records) = (
        workloads.map(Object::template),
        workloads.map(Object::record),
    );

    let run = format!(
        "clean Job {}",
        nightly.runs()[0]["metadata"]["name"].as_str().unwrap()
    );
    let expected = [
        "clean CronJob nightly",
        "clean Deployment by-hand",
        "resume Deployment pausing",
        "clean Deployment web",
        &run,
    ];
    assert_eq!(cleanup(&ns, &["--dry-run"]), expected);
    assert_eq!(workloads.map(Object::record), records);
    assert!(is_paused(&pausing));

    assert_eq!(cleanup(&ns, &[]), expected);
    assert_eq!(workloads.map(Object::template), templates);
    for workload in workloads {
        assert_eq!(
            [RECORD, "reroll/request"].map(|it| workload.annotation(it)),
            [None, None]
        );
    }
    assert!(!is_paused(&pausing) && pausing.annotation(PAUSED_AT).is_none());
    assert!(is_paused(&by_hand) && by_hand.annotation(PAUSED_AT).is_some());
    assert!(by_hand.annotation(HOLD).is_some() && other.annotation(RECORD).is_some());
    assert!(reroll.home().object(SECRET, "reroll-key").find().is_some());
    assert_says(&ns.cli(&["cleanup"]).ok(), &["nothing to clean"]);
}

#[test]
fn a_controller_without_a_heartbeat_is_found_by_its_answer() {
    let ns = Namespace::new();
    let (_, web) = config_and_user(&ns);
    let reroll = start(ns.reroll());
    web.await_adoption();
    settings_of(&reroll).annotate(HEARTBEAT, None);

    assert_fails(ns.cli(&["cleanup"]), 1, &["a controller is alive"]);

    assert!(
        web.versions()
            .iter()
            .skip_while(|it| it["metadata"]["annotations"][RECORD].is_null())
            .all(|it| it["metadata"]["annotations"][RECORD].is_string())
    );
}

#[test]
fn everywhere_it_deletes_the_key_the_settings_and_the_lease_but_no_saved_job_and_nothing_of_another_installation()
 {
    let cluster = Cluster::private();
    let (ns, theirs) = (Namespace::on(&cluster), Namespace::on(&cluster));
    let (config, migrate) = ns.app(job("migrate"));
    let ((_, web), (_, their_web)) = (config_and_user(&ns), config_and_user(&theirs));
    let mut reroll = start(
        ns.reroll()
            .args(&["--enable-ha", "--leader-election-id=lock"]),
    );
    let other = start(theirs.reroll());
    for workload in [&web, &their_web, &migrate] {
        workload.await_adoption();
    }
    // The old Job never quite goes, so the controller dies while it holds the only copy.
    migrate.patch(json!({"metadata": {"finalizers": ["example.com/keep"]}}));
    config.set("mode", "b");
    migrate.await_that("its deletion", is_being_deleted);
    let home = reroll.home().clone();
    let args = ["cleanup", "-A", "--controller-namespace", home.name()];
    assert_fails(
        ns.cli(&["cleanup", "-A"]),
        1,
        &["choose one with --controller-namespace"],
    );
    reroll.kill();
    assert_fails(
        ns.cli(&args),
        1,
        &["a controller is alive", "try again after"],
    );
    kill_long_ago(&mut reroll);
    let saved = reroll.saved_jobs();
    let own = [
        home.object(LEASE, "lock"),
        home.object(SECRET, "reroll-key"),
        settings_of(&reroll),
    ];

    assert_says(
        &ns.cli(&[&args[..], &["--dry-run"]].concat()).ok(),
        &["secret/reroll-key", "dry run"],
    );
    assert!(own.iter().all(|it| it.find().is_some()));

    let said = ns.cli(&args).ok();
    assert_says(
        &said,
        &[
            "keep",
            &format!("the only copy of the Job {}/migrate", ns.name()),
        ],
    );
    assert!(own.iter().all(|it| it.find().is_none()), "{said}");
    assert_eq!((saved.len(), &reroll.saved_jobs()), (1, &saved));
    assert_eq!(web.annotation(RECORD), None);
    assert!(their_web.annotation(RECORD).is_some() && settings_of(&other).find().is_some());
}

#[test]
fn it_leaves_a_workload_that_a_write_would_restart_and_keeps_the_settings_for_the_next_run() {
    let ns = Namespace::on(&Cluster::private());
    let (_, web) = ns.app(deployment("web").label(MUTATE, "true"));
    let mut reroll = start(ns.reroll());
    web.await_adoption();
    reroll.terminate();
    ns.cluster().install_mutating_webhook();

    let output = ns.cli(&["cleanup", "-A"]);

    assert_says(
        &output.stdout,
        &["fail", "deployment/web", "mutating admission"],
    );
    assert_fails(output, 1, &["not everything was cleaned"]);
    assert!(!web.is_mutated() && settings_of(&reroll).find().is_some());
}

#[test]
fn right_after_an_uninstall_it_deletes_only_the_snapshots_that_no_pod_uses() {
    let cluster = Cluster::with_mutating_policies();
    if cluster.minor_version() < 34 {
        return;
    }
    let (ns, home) = (Namespace::on(&cluster), Namespace::on(&cluster));
    let release = Release::install(&home, "config: {pinning: all}");
    let mut reroll = release.start();
    crate::containing::await_policy(&ns);
    let (config, web) = ns.app(pinned(deployment("web")));
    web.await_adoption();
    web.roll_out();
    let snapshots = || {
        let names = column(&ns.list(CONFIG_MAP).into(), &["metadata"]);
        names
            .iter()
            .filter(|it| it.contains("reroll/snapshot"))
            .count()
    };
    eventually("the first snapshot", || snapshots() == 1);
    config.set("mode", "b");
    web.await_restarts(1);
    web.roll_out();
    eventually("the second, and the old pod's end", || {
        snapshots() == 2 && web.pods().len() == 1
    });
    reroll.terminate();
    ns.cli(&["cleanup"]).ok();
    assert_eq!(snapshots(), 2, "a rollback would wait for ever");

    let stopped = settings_of(&reroll).annotation(HEARTBEAT);
    reroll.restart();
    eventually("a heartbeat", || {
        settings_of(&reroll).annotation(HEARTBEAT) != stopped
    });
    cluster
        .helm()
        .args(["uninstall", home.name(), "-n", home.name()])
        .run()
        .ok();
    reroll.kill();
    ns.cli(&["cleanup", "-A"]).ok();

    assert_eq!(snapshots(), 1);
    let used = web.pods()[0]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"].clone();
    assert_eq!(
        ns.object(CONFIG_MAP, used.as_str().unwrap()).get()["data"]["mode"],
        "b"
    );
    assert!(config.find().is_some() && home.object(SECRET, "reroll-key").find().is_none());
}
