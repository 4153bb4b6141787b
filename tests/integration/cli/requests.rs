//! `wait` and `release`.

use super::*;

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
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = ns.create(deployment("web").auto().env_from(&config));
    let _reroll = start(ns.reroll().arg("--rollout-timeout=1s"));
    web.await_adoption();
    config.set("mode", "broken");
    assert_fails(
        ns.cli(&["wait", "deploy/web"]),
        1,
        &["did not finish within 1s"],
    );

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
fn release_lets_one_restart_past_a_hold() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = ns.create(
        deployment("web")
            .auto()
            .replicas(0)
            .env_key(&config, "mode")
            .annotate("reroll/hold", "true"),
    );
    let _reroll = start(ns.reroll());
    web.await_adoption();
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
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = ns.create(
        deployment("web")
            .auto()
            .replicas(0)
            .env_from(&config)
            .annotate("reroll/hold", "true"),
    );
    let mut reroll = start(ns.reroll());
    web.await_adoption();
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
    reroll.restart();
    web.await_waiting("hold");
    web.assert_restarts(0);
}
