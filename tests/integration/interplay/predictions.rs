//! `plan` says what the controller then does, whatever else is configured.

use super::*;

/// The items of the plan for setting `mode` in `config`.
#[track_caller]
fn plan(reroll: &Controller, config: &Object, mode: &str) -> Value {
    let settings = reroll.home().object(CONFIG_MAP, "reroll-settings");
    settings.await_that("its publication", |_| true);
    let input = config_map(&config.name).data("mode", mode).json.to_string();
    let output = config.ns.ask(&["plan", "-f", "-", "-o", "json"], &input);
    output.json()["items"].take()
}

#[test]
fn plan_predicts_a_wait_for_the_after_workload_only_if_that_is_not_settled() {
    let ns = Namespace::new();
    let (db_config, db) = running_app(&ns, stateful_set("db"));
    let api = deployment("api")
        .replicas(0)
        .annotate(AFTER, "statefulset/db");
    let (config, api) = ns.app(api.env_from(&db_config));
    let reroll = ns.reroll().adopting([&db, &api]);

    let items = plan(&reroll, &config, "b");
    assert_eq!(
        (&items[0]["name"], &items[0]["holds"]),
        (&json!("api"), &json!([]))
    );
    config.set("mode", "b");
    api.assert_restarts(1);
    db.assert_restarts(0);

    let items = plan(&reroll, &db_config, "b");
    assert_eq!(items[0]["name"], "api");
    assert_eq!(items[0]["holds"][0]["reason"], "after");
    db_config.set("mode", "b");
    api.await_status("waiting", "after");
    api.assert_restarts(1);
}

#[test]
fn plan_predicts_no_new_pods_in_webhook_only_mode() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let (config, web) = config_and_user(&ns);
    let reroll = ns
        .reroll()
        .args(&["--webhook-url", &receiver.url()])
        .start();

    assert_eq!(plan(&reroll, &config, "b"), json!([]));

    config.set("mode", "b");
    receiver.await_post(1, "");
    assert_eq!(web.restarts(), 0);
}

#[test]
fn plan_makes_nobody_wait_for_a_workload_that_the_apply_creates() {
    let ns = Namespace::new();
    let (config, web) = running_app(&ns, deployment("web"));
    let reroll = ns.reroll().arg(HALT).adopting([&web]);
    let settings = reroll.home().object(CONFIG_MAP, "reroll-settings");
    settings.await_that("its publication", |_| true);
    let new = deployment("new").auto().annotate("reroll/canary", "first");
    let edit = config_map(&config.name).data("mode", "b");
    let input = format!("{}\n---\n{}", edit.json, new.env_from(&config).json);

    let plan = ns.ask(&["plan", "-f", "-", "-o", "json"], &input).json();

    let item = &plan["items"][0];
    assert_eq!((&item["name"], &item["holds"]), (&json!("web"), &json!([])));
}
