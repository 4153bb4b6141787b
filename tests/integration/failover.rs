//! `--enable-ha`: one replica writes, and nothing is lost or repeated when another takes over.

use crate::harness::*;

const ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles");

/// Outlasts any test, so that a takeover proves a release.
const NEVER_EXPIRES: &[&str] = &[
    "--leader-election-lease-duration=1h",
    "--leader-election-renew-deadline=50m",
];
const EXPIRES_SOON: &[&str] = &[
    "--leader-election-lease-duration=8s",
    "--leader-election-renew-deadline=6s",
];

fn replica(ns: &Namespace, timing: &[&str]) -> Launch {
    let launch = ns.reroll().args(timing);
    launch.args(&["--enable-ha=true", "--leader-election-retry-period=500ms"])
}

fn leader_and_standby(launch: Launch) -> (Controller, Controller) {
    let leader = launch.clone().start();
    await_leading(&leader, true);
    let standby = launch.start();
    standby.await_log(&["standing by"]);
    (leader, standby)
}

#[track_caller]
fn await_leading(replica: &Controller, leading: bool) {
    replica.await_metric("reroll_leader", &[], f64::from(leading));
}

#[track_caller]
fn await_edits_seen(replica: &Controller, count: u8) {
    let update = [r#"event_type="update""#];
    replica.await_metric("reloader_events_received_total", &update, count.into());
}

fn lease(replica: &Controller) -> Object {
    replica.home().object(LEASE, "reroll-leader")
}

fn count(replica: &Controller, wanted: impl Fn(&Request) -> bool) -> usize {
    replica.requests().into_iter().filter(wanted).count()
}

/// Its writes to `ns`, counted once it has had two more rounds of the election to make them in.
fn writes(replica: &Controller, ns: &Namespace) -> usize {
    let rounds = || count(replica, |it| it.resource == "leases");
    let so_far = rounds();
    eventually("two rounds of the election", || rounds() >= so_far + 2);
    count(replica, |it| it.is_write() && it.namespace == ns.name())
}

#[test]
fn sigterm_hands_over_to_a_standby_that_lists_nothing_anew() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let (mut leader, standby) = leader_and_standby(replica(&ns, NEVER_EXPIRES));
    web.await_adoption();
    config.set("mode", "b");
    web.await_outcome("succeeded");
    assert_eq!(
        lease(&leader).get()["spec"]["holderIdentity"],
        leader.name()
    );
    assert_eq!(writes(&standby, &ns), 0);
    // A list that selects by name is the read of one source.
    let is_list = |it: &Request| it.verb == "list" && !it.uri.contains("metadata.name%3D");
    let lists = || count(&standby, |it| is_list(it) && it.namespace == ns.name());
    let listed = lists();

    assert_eq!(leader.terminate(), Some(0));
    config.set("mode", "c");

    web.assert_restarts(2);
    assert_eq!(lists(), listed);
    let spec = &lease(&standby).get()["spec"];
    assert_eq!(spec["holderIdentity"], standby.name());
    assert_eq!(spec["leaseTransitions"], 1);
}

#[test]
fn a_change_that_a_killed_leader_had_seen_goes_out_once() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let done = ns.create(cron_job("nightly").auto().env_from(&config));
    let launch = replica(&ns, EXPIRES_SOON);
    web.annotate("reroll/hold", "true");
    let (mut leader, standby) = leader_and_standby(launch);
    web.await_adoption();
    done.await_adoption();
    config.set("mode", "b");
    web.await_waiting("hold");
    done.await_restarts(1);

    leader.kill();
    web.annotate("reroll/hold", None);

    await_leading(&standby, true);
    web.assert_restarts(1);
    done.assert_restarts(1);
}

#[test]
fn a_workload_that_appears_and_goes_stale_between_two_leaders_is_restarted() {
    let ns = Namespace::new();
    let (mut leader, standby) = leader_and_standby(replica(&ns, NEVER_EXPIRES));
    leader.kill();

    let (config, web) = config_and_user(&ns);
    standby.await_metric("reroll_workloads", &[], 1.0);
    config.set("mode", "b");
    lease(&standby).patch(json!({"spec": {"holderIdentity": ""}}));

    web.assert_restarts(1);
}

#[test]
fn a_leader_that_wakes_from_a_freeze_writes_nothing() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let (leader, mut standby) = leader_and_standby(replica(&ns, EXPIRES_SOON));
    web.await_adoption();
    let written = writes(&leader, &ns);

    leader.freeze();
    // This waits in the frozen leader's socket, and is the first thing that it will see.
    config.set("mode", "b");
    web.assert_restarts(1);
    leader.thaw();

    await_edits_seen(&leader, 1);
    leader.await_log(&["standing by", standby.name()]);
    assert_eq!(writes(&leader, &ns), written);

    standby.terminate();
    await_leading(&leader, true);
    web.assert_restarts(1);
    config.set("mode", "c");
    web.assert_restarts(2);
}

#[test]
fn a_leader_that_cannot_renew_writes_nothing_until_it_can() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let leader = replica(&ns, EXPIRES_SOON).start();
    web.await_adoption();
    let role = leader.home().object(ROLE, leader.home().name());
    let rules = role.get()["rules"].take();
    let mut fewer = rules.as_array().unwrap().clone();
    fewer.retain(|rule| rule["resources"][0] != "leases");

    role.patch(json!({"rules": fewer}));
    leader.await_log(&["Lease", "forbidden"]);
    await_leading(&leader, false);
    let written = writes(&leader, &ns);
    config.set("mode", "b");

    await_edits_seen(&leader, 1);
    assert_eq!(writes(&leader, &ns), written);
    role.patch(json!({"rules": rules}));
    web.assert_restarts(1);
}

#[test]
fn two_processes_of_one_name_do_not_both_lead() {
    let ns = Namespace::new();
    let launch = replica(&ns, NEVER_EXPIRES).env("POD_NAME", "twin");
    let (_leader, twin) = leader_and_standby(launch);
    let (_config, web) = config_and_user(&ns);

    web.await_adoption();

    assert_eq!(writes(&twin, &ns), 0);
    await_leading(&twin, false);
}

#[test]
fn the_leader_keeps_a_lease_that_someone_edits_or_deletes() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let (leader, standby) = leader_and_standby(replica(&ns, NEVER_EXPIRES));
    let lease = lease(&leader);
    web.await_adoption();

    lease.label("team", "platform");
    let renewed = lease.get()["spec"]["renewTime"].take();
    let edited = lease.await_that("a renewal", |it| it["spec"]["renewTime"] != renewed);
    assert_eq!(edited["metadata"]["labels"]["team"], "platform");
    lease.delete();
    lease.await_that("its old holder", |it| {
        it["spec"]["holderIdentity"] == leader.name()
    });

    config.set("mode", "b");
    web.assert_restarts(1);
    assert_eq!(writes(&standby, &ns), 0);
}

#[test]
fn the_flags_name_the_lease_and_can_keep_it_at_shutdown() {
    let ns = Namespace::new();
    let launch = replica(&ns, NEVER_EXPIRES).args(&[
        "--leader-election-id=custom",
        &format!("--leader-election-namespace={}", ns.name()),
        "--leader-election-release-on-cancel=false",
    ]);
    let group = format!("--group=system:serviceaccounts:{}", launch.home().name());
    ns.kubectl(&[
        "create",
        "role",
        "lease",
        "--verb=get,create,update",
        "--resource=leases",
    ]);
    ns.kubectl(&["create", "rolebinding", "lease", "--role=lease", &group]);
    let mut leader = launch.start();
    await_leading(&leader, true);

    assert_eq!(leader.terminate(), Some(0));

    let spec = &ns.object(LEASE, "custom").get()["spec"];
    assert_eq!(spec["holderIdentity"], leader.name());
    assert_eq!(spec["leaseDurationSeconds"], 3600);
}

#[test]
fn a_dry_run_does_not_take_the_lease_from_a_replica_that_acts() {
    let ns = Namespace::new();
    let reroll = replica(&ns, NEVER_EXPIRES).arg("--dry-run");
    let (config, _web) = config_and_user(&ns);
    let mut reroll = reroll.start();

    config.set("mode", "b");

    reroll.await_log(&["would", "web"]);
    reroll.terminate();
    assert_eq!(count(&reroll, Request::is_write), 0);
}

#[test]
fn a_standby_whose_watch_lags_keeps_the_halt() {
    let ns = Namespace::new();
    let once = json!({"jobTemplate": {"spec": {"backoffLimit": 0}}});
    let (config, canary) = ns.app(cron_job("a").spec(once));
    let held = ns.create(cron_job("b").auto().env_from(&config));
    let launch = replica(&ns, NEVER_EXPIRES).arg("--halt-on-failure=true");
    let mut leader = launch.clone().adopting([&canary, &held]);
    let standby = launch.proxied().start();
    config.set("mode", "good");
    for cron_job in [&canary, &held] {
        let last = cron_job.await_outcome("rolling")["last"].take();
        ns.object(JOB, last["marker"].as_str().unwrap()).complete();
        cron_job.await_outcome("succeeded");
    }

    let _lag = standby.proxy().lag("jobs");
    config.set("mode", "bad");
    let last = canary.await_outcome("rolling")["last"].take();
    held.await_waiting("canary");
    assert_eq!(leader.terminate(), Some(0));
    await_leading(&standby, true);

    held.assert_restarts(1);
    assert_eq!(canary.settle()["last"], last);
}
