//! Who changed a source and when, as `managedFields` has it.

use crate::harness::*;

/// The time that the server has noted for `manager`.
#[track_caller]
pub fn time_of(source: &Object, manager: &str) -> String {
    let entries = source.get()["metadata"]["managedFields"].take();
    let mut entries = entries.as_array().unwrap().iter();
    let entry = entries.find(|it| it["manager"] == manager).unwrap();
    entry["time"].as_str().unwrap().to_owned()
}

#[test]
fn the_event_the_record_and_explain_name_the_manager_of_the_key_that_counts() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = deployment("web").auto().env_key(&config, "mode");
    let web = ns.create(web.replicas(0).annotate("reroll/hold", "true"));
    let _reroll = ns.reroll().adopting([&web]);

    ns.kubectl(&["patch", "cm/app", "-p", r#"{"data":{"mode":"b"}}"#]);
    await_clock(1);
    config.set_as("bystander", "unused", "x");
    ns.kubectl(&["label", "cm/app", "team=shop"]);
    web.release();

    let at = time_of(&config, "kubectl-patch");
    let by = format!("by kubectl-patch at {at}");
    let cause = format!("configmap/app changed (key mode) {by}");
    let event = web.await_event("Reloaded");
    assert_eq!(event.note, format!("Restarted because {cause}"));
    let author = json!({"manager": "kubectl-patch", "at": at});
    assert_eq!(web.record()["last"]["causes"][0]["by"], author);

    let text = ns.ask(&["explain", "deploy/web"], "").ok();
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.contains(&format!("last written {by}")), "{text}");
    assert!(text.contains("(key mode) by kubectl-patch"), "{text}");
    let source = ns.ask(&["explain", "cm/app", "-o", "json"], "").json();
    assert_eq!(source["lastWrite"]["manager"], "bystander");
    assert_eq!(source["workloads"][0]["lastWrite"], author);
}

#[test]
fn nobody_is_blamed_for_the_removal_of_a_key() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    config.set_as("bystander", "other", "x");
    let _reroll = ns.reroll().adopting([&web]);

    config.set_as("remover", "mode", None);

    let note = web.await_event("Reloaded").note;
    assert_eq!(note, "Restarted because configmap/app changed (key mode)");
}

#[test]
fn a_change_during_downtime_has_its_own_author_and_not_that_of_the_recorded_wait() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    web.annotate("reroll/hold", "true");
    let mut reroll = ns.reroll().adopting([&web]);
    config.set_as("first", "mode", "b");
    web.await_waiting("hold");
    reroll.kill();

    config.set_as("second", "mode", "c");
    web.annotate("reroll/hold", None);
    reroll.restart();

    let note = web.await_event("Reloaded").note;
    assert!(note.contains("(key mode) by second at "), "{note}");
}

#[test]
fn a_secret_that_is_applied_as_string_data_names_its_applier() {
    let ns = Namespace::new();
    let with = |value: &str| secret("db").with(json!({"stringData": {"password": value}}));
    let password = ns.apply(with("a"));
    let web = ns.create(deployment("web").auto().replicas(0).env_from(&password));
    let _reroll = ns.reroll().adopting([&web]);

    ns.apply(with("b"));

    web.await_event_saying("Reloaded", "(key password) by owner at ");
}
