//! `wait` and `release`.

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// A ConfigMap, a Deployment that uses it, and the controller that has adopted that.
fn adopted(ns: &Namespace, web: Manifest, flags: &[&str]) -> (Object, Object, Controller) {
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = ns.create(web.auto().env_key(&config, "mode"));
    let reroll = start(ns.reroll().args(flags));
    web.await_adoption();
    (config, web, reroll)
}

fn held() -> Manifest {
    deployment("web")
        .replicas(0)
        .annotate("reroll/hold", "true")
}

#[test]
fn wait_returns_only_when_the_content_just_applied_is_rolled_out_in_every_user() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let [web, migrate] = [deployment("web"), job("migrate")]
        .map(|manifest| ns.create(manifest.auto().env_from(&config)));
    let legacy = ns.create(deployment("legacy").env_from(&config));
    let reroll = start(ns.reroll());
    web.roll_out();
    migrate.complete();
    ns.cli(&["wait", "configmap/app"]).ok();

    // The records still say "current" when the command starts.
    reroll.freeze();
    config.set("mode", "b");
    let before = web.annotation("reroll/request");
    let mut wait = Running::spawn(ns.cli_command().args(["wait", "configmap/app"]));
    eventually("the request", || web.annotation("reroll/request") != before);
    reroll.thaw();
    wait.await_line(&["deployment/web rolling", "key mode"]);
    web.roll_out();
    wait.await_line(&["deployment/web current"]);
    migrate.await_restarts(1);
    assert_eq!(wait.child.try_wait().unwrap(), None);
    migrate.complete();
    assert_says(&wait.finish().ok(), &["job/migrate current"]);
    web.assert_restarts(1);
    assert_eq!(legacy.annotation("reroll/request"), None);
    assert_fails(ns.cli(&["wait", "deploy/legacy"]), 1, &["has not opted in"]);
    assert_fails(ns.cli(&["wait", "cm/apq"]), 1, &["did you mean app?"]);
}

#[test]
fn wait_fails_as_soon_as_one_rollout_fails() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let migrate = ns.create(
        job("migrate")
            .auto()
            .env_from(&config)
            .spec(json!({"backoffLimit": 0})),
    );
    let held = ns.create(
        deployment("held")
            .auto()
            .env_from(&config)
            .annotate("reroll/hold", "true"),
    );
    let _reroll = start(ns.reroll());
    migrate.await_adoption();
    held.await_adoption();

    config.set("mode", "b");
    migrate.await_restarts(1);
    let mut wait = Running::spawn(ns.cli_command().args(["wait", "cm", "app", "--timeout=0"]));
    wait.await_line(&["job/migrate rolling"]);
    migrate.fail();
    assert_fails(
        wait.finish(),
        1,
        &["job/migrate failed", "BackoffLimitExceeded"],
    );
}

#[test]
fn wait_follows_a_deploy_that_fixes_a_failed_rollout() {
    let ns = Namespace::new();
    let (config, web, _reroll) = adopted(&ns, deployment("web"), &[]);
    config.set("mode", "broken");
    web.await_restarts(1);
    web.miss_deadline();
    web.await_outcome("failed");
    assert_fails(ns.cli(&["wait", "deploy/web"]), 1, &["rollout-failed"]);

    web.annotate("reroll/hold", "true");
    web.settle();
    config.set("mode", "fixed");
    web.await_waiting("hold");
    web.edit(|manifest| manifest.image("app:2"));
    let mut wait = Running::spawn(ns.cli_command().args(["wait", "deploy/web"]));
    wait.await_line(&["rolling (not-ready)"]);
    web.roll_out();
    wait.finish().ok();
}

#[test]
fn wait_follows_a_fix_to_the_image_alone() {
    let ns = Namespace::new();
    let (config, web, _reroll) = adopted(&ns, deployment("web"), &[]);
    config.set("mode", "needs-a-newer-image");
    web.await_restarts(1);
    web.miss_deadline();
    let record = web.await_outcome("failed");
    let restarted: Timestamp = record["last"]["at"].as_str().unwrap().parse().unwrap();
    // The server dates a write in whole seconds.
    eventually("the next second", || {
        Timestamp::now().as_second() > restarted.as_second()
    });

    ns.kubectl(&["set", "image", "deployment/web", "*=app:2"]);
    web.await_that("the new rollout", |it| {
        !it["status"]
            .to_string()
            .contains("ProgressDeadlineExceeded")
    });
    let mut wait = Running::spawn(ns.cli_command().args(["wait", "deploy/web"]));
    wait.await_line(&["rolling (not-ready)"]);
    web.roll_out();
    wait.finish().ok();
}

#[test]
fn release_lets_one_restart_past_a_hold() {
    let ns = Namespace::new();
    let (config, web, _reroll) = adopted(&ns, held(), &[]);
    assert_says(
        &ns.cli(&["release", "deploy/web"]).ok(),
        &["no restart waiting"],
    );

    config.set("mode", "b");
    web.await_waiting("hold");
    let mut wait = Running::spawn(ns.cli_command().args(["wait", "deploy/web"]));
    wait.await_line(&["waiting (hold)"]);
    assert_says(
        &ns.cli(&["release", "deploy/web"]).ok(),
        &["deployment/web released", "key mode"],
    );
    wait.finish().ok();
    web.assert_restarts(1);

    config.set("mode", None);
    assert_fails(
        ns.cli(&["release", "configmap/app"]),
        1,
        &["missing-source"],
    );
    config.set("mode", "c");
    web.await_waiting("hold");
    web.assert_restarts(1);
}

#[test]
fn a_stopped_controller_is_noticed_and_an_unanswered_release_is_taken_back() {
    let ns = Namespace::new();
    let (config, web, mut reroll) = adopted(&ns, held(), &[]);
    reroll.kill();

    config.set("mode", "b");
    assert_fails(
        ns.cli(&["wait", "deploy/web", "--timeout=2s"]),
        1,
        &["timed out after 2s", "has not answered"],
    );
    assert_fails(
        ns.cli(&["release", "deploy/web", "--timeout=2s"]),
        1,
        &["timed out"],
    );
    for signal in [Signal::INT, Signal::TERM] {
        assert_eq!(web.annotation("reroll/request"), None);
        let release =
            Running::spawn(
                ns.cli_command()
                    .args(["release", "deploy/web", "--timeout=0"]),
            );
        eventually("the request", || web.annotation("reroll/request").is_some());
        kill_process(Pid::from_child(&release.child), signal).unwrap();
        assert_fails(release.finish(), 1, &["interrupted"]);
    }
    reroll.restart();
    web.await_waiting("hold");
    web.assert_restarts(0);
}
