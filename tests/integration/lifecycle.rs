//! Starting, being ready, logging and stopping.

use crate::harness::*;
use crate::proxy::{Fault, Match, Verb};

#[test]
fn with_no_cluster_to_find_it_exits_and_says_so() {
    let output = reroll_command().arg("--metrics-addr=0").run();

    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("kubeconfig"), "{output:?}");
}

#[test]
fn a_bad_pacing_flag_ends_the_start_before_any_request() {
    let ns = Namespace::new();
    for (flag, value) in [("window", "someday"), ("min-interval", "1 day")] {
        let mut reroll = ns.reroll().arg(format!("--{flag}={value}")).spawn();

        assert!(reroll.await_exit().is_some_and(|code| code != 0));
        assert!(reroll.log().contains(flag), "{}", reroll.log());
        assert_eq!(reroll.requests(), []);
    }
}

#[test]
fn the_kubeconfig_and_context_flags_choose_the_cluster() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let admin = std::fs::read_to_string(ns.cluster().kubeconfig()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let no_default = admin.replace("current-context: reroll-test", "current-context: absent");
    std::fs::write(&file, no_default).unwrap();
    let launch = ns.reroll().env("KUBECONFIG", "/nonexistent");
    let launch = launch.arg(format!("--kubeconfig={}", file.path().display()));

    let mut lost = launch.clone().spawn();
    assert_eq!(lost.await_exit(), Some(1));
    assert!(lost.log().contains("absent"), "{}", lost.log());

    let _reroll = launch.arg("--context=reroll-test").adopting([&web]);
    config.set("mode", "b");
    web.assert_restarts(1);
}

#[test]
fn a_setting_comes_from_the_file_then_the_environment_then_a_flag() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let file = ns.reroll().config("reloadStrategy: notify");
    let environment = file.clone().env("REROLL_RELOAD_STRATEGY", "env-vars");
    let flag = environment.clone().arg("--reload-strategy=annotations");

    let reroll = file.adopting([&web]);
    config.set("mode", "b");
    web.await_waiting("notify");
    drop(reroll);

    let reroll = environment.start();
    web.assert_restarts(1);
    assert!(
        web.template()
            .to_string()
            .contains("STAKATER_WEB_CONFIGMAP")
    );
    drop(reroll);

    let _reroll = flag.start();
    config.set("mode", "c");
    web.assert_restarts(2);
    assert_eq!(web.marker()["name"], "web");
}

#[test]
fn json_logs_are_one_object_a_line_and_tell_of_the_restart() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let mut reroll = ns.reroll().arg("--log-format=json").adopting([&web]);

    config.set("colour", "red");
    reroll.await_log(&["web", "colour"]);

    assert_eq!(reroll.terminate(), Some(0));
    for line in reroll.log().lines() {
        let entry: Value = serde_json::from_str(line).expect(line);
        assert!(entry["level"].is_string(), "{line}");
    }
}

#[test]
fn sigterm_lets_the_write_in_flight_finish() {
    let ns = Namespace::new();
    let (config, web) = ns.app(stateful_set("db"));
    web.roll_out();
    let mut reroll = ns.reroll().proxied().adopting([&web]);
    let patches = Match::verb(Verb::Patch).on("statefulsets");
    let held = reroll.proxy().inject(patches, Fault::HoldRequest);
    config.set("mode", "b");
    held.await_strike();

    reroll.signal(rustix::process::Signal::TERM);
    reroll.await_log(&["shutting down"]);
    drop(held);

    assert_eq!(reroll.await_exit(), Some(0));
    assert_eq!(web.restarts(), 1);
    assert_eq!(web.events_of("Reloaded").len(), 1);
}

#[test]
fn an_unreachable_server_is_reported_and_tried_until_it_answers() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let mut reroll = ns.reroll().proxied().adopting([&web]);
    reroll.kill();
    config.set("mode", "b");

    let outage = reroll.proxy().inject(Match::any(), Fault::Drop);
    reroll.respawn();
    reroll.await_log(&["cannot reach"]);
    assert_eq!(reroll.http("/readyz").0, 503);
    assert_eq!(reroll.http("/healthz").0, 200);
    assert_eq!(reroll.http("/live").0, 200);

    drop(outage);
    reroll.await_ready();
    web.assert_restarts(1);
}

#[test]
fn sigterm_ends_it_while_the_server_is_unreachable() {
    let ns = Namespace::new();
    let mut reroll = ns.reroll().proxied().start();
    let outage = reroll.proxy().inject(Match::any(), Fault::HoldRequest);
    reroll.respawn();
    outage.await_strike();

    assert_eq!(reroll.terminate(), Some(0));
}

#[test]
fn a_forbidden_kind_is_named_and_the_others_work_meanwhile() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let (db_config, db) = ns.app(stateful_set("db"));
    let mut reroll = ns.reroll().without("list watch", "statefulsets").spawn();

    reroll.await_log(&["statefulsets", "forbidden"]);
    web.await_adoption();
    config.set("mode", "b");
    web.assert_restarts(1);
    let (status, why) = reroll.http("/readyz");
    assert!(status == 503 && why.contains("statefulsets"), "{why}");

    reroll.restore_rights();
    reroll.await_ready();
    db_config.set("mode", "b");
    db.assert_restarts(1);
}

#[test]
fn forbidden_secrets_are_unknown_and_not_missing() {
    let ns = Namespace::new();
    let password = ns.create(secret("password").data("token", "a"));
    let (config, web) = ns.app(deployment("web").env_from(&password));
    let launch = ns.reroll().arg("--reload-on-create=true");
    let mut reroll = launch.without("get list watch", "secrets").spawn();

    web.await_adoption();
    config.set("mode", "b");
    web.assert_restarts(1);

    reroll.restore_rights();
    reroll.await_ready();
    web.assert_restarts(1);
    password.set("token", "b");
    web.assert_restarts(2);
}
