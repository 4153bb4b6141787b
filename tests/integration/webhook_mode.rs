//! `--webhook-url`: a post in place of every write.

use crate::harness::*;

fn posting(ns: &Namespace, receiver: &Receiver) -> Launch {
    ns.reroll().args(&["--webhook-url", &receiver.url()])
}

#[test]
fn a_change_is_posted_once_and_nothing_is_written() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let (config, web) = config_and_user(&ns);
    ns.create(stateful_set("db").auto().env_from(&config));
    let mut reroll = posting(&ns, &receiver).start();

    config.label("content", "unchanged");
    config.set("mode", "b");

    let mut body = receiver.await_post(1, "").json();
    body["timestamp"]
        .take()
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap();
    assert!(!body["hash"].take().as_str().unwrap().is_empty());
    body["workloads"]
        .as_array_mut()
        .unwrap()
        .sort_by_key(|it| it["kind"].to_string());
    let expected = json!({
        "webhook": "update successful", "kind": "configmap", "resourceType": "configmap",
        "namespace": ns.name(), "resourceName": "app", "timestamp": null, "hash": null,
        "workloads": [
            {"kind": "Deployment", "name": "web", "namespace": ns.name()},
            {"kind": "StatefulSet", "name": "db", "namespace": ns.name()},
        ],
    });
    assert_eq!(body, expected);

    assert_eq!(reroll.terminate(), Some(0));
    assert_eq!(receiver.posts_with("").len(), 1);
    assert_eq!(web.record(), Value::Null);
    let mut writes = reroll.requests();
    writes.retain(|it| it.is_write() && it.namespace == ns.name());
    assert_eq!(writes, []);
}

#[test]
fn a_source_without_users_is_posted_under_a_hash_that_cannot_be_guessed() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let twins = ["left", "right"].map(|name| ns.create(secret(name).data("pin", "0000")));
    let _reroll = posting(&ns, &receiver).start();

    let [left, right] = twins.map(|twin| {
        twin.set("pin", "1234");
        receiver.await_post(1, &twin.name).json()
    });

    assert_eq!(left["workloads"], json!([]));
    assert_ne!(left["hash"], right["hash"]);
}

#[test]
fn any_reply_but_success_is_reported_and_tried_again() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    receiver.answer(Answer::Status(404));
    let config = ns.create(config_map("app"));
    let reroll = posting(&ns, &receiver).start();

    config.set("mode", "b");
    let refused = receiver.await_post(1, "");
    receiver.answer(Answer::Status(200));

    assert_eq!(receiver.await_post(2, "").text, refused.text);
    let labels = [r#"workload_kind="webhook""#, r#"result="success""#];
    reroll.await_metric("reloader_action_total", &labels, 1.0);
    reroll.await_log(&["cannot notify", "404"]);
    assert!(!reroll.log().contains(URL_TOKEN));
}

#[test]
fn a_dry_run_posts_nothing() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let config = ns.create(config_map("app"));
    let mut reroll = posting(&ns, &receiver).arg("--dry-run").start();

    config.set("mode", "b");

    reroll.await_log(&["would call the webhook", "app"]);
    reroll.terminate();
    assert!(receiver.posts_with("").is_empty());
}

#[test]
fn the_controllers_own_settings_are_not_posted() {
    let receiver = Receiver::new();
    let launch = posting(&Namespace::new(), &receiver).cluster_wide();
    let home = launch.home().clone();
    let config = home.create(config_map("app"));
    let only_home = format!(
        "--namespace-selector=kubernetes.io/metadata.name={}",
        home.name()
    );
    let mut reroll = launch.arg(only_home).start();
    let settings = home.object(CONFIG_MAP, "reroll-settings");
    settings.await_that("its creation", |_| true);

    settings.set("settings.json", "{}");
    config.set("mode", "b");

    receiver.await_post(1, "app");
    reroll.terminate();
    assert_eq!(receiver.posts_with("").len(), 1);
}
