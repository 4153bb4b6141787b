//! The record: adoption, catching up, and records that are copied, stripped or broken.

use std::time::{Duration, Instant};

use crate::harness::*;

#[test]
fn installing_and_restarting_the_controller_restart_nothing() {
    let ns = Namespace::new();
    let manifests = [deployment, stateful_set, daemon_set, job, cron_job];
    let workloads = manifests.map(|manifest| {
        let name = manifest("any").kind.plural;
        ns.app(manifest(name)).1
    });
    let templates = workloads.each_ref().map(Object::template);

    let mut reroll = ns.reroll().adopting(&workloads);
    reroll.restart();

    for (workload, template) in workloads.iter().zip(templates) {
        workload.assert_restarts(0);
        assert_eq!(workload.template(), template);
        assert_eq!(workload.record()["uid"], workload.uid());
        assert!(workload.events().is_empty(), "{:?}", workload.events());
    }
}

#[test]
fn opting_in_restarts_nothing_and_opting_out_removes_the_record() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let web = ns.create(deployment("web").env_from(&config));
    let _reroll = ns.reroll().start();
    config.set("mode", "before opting in");
    ns.barrier();

    web.annotate(AUTO, "true");
    let record = web.await_adoption();
    assert!(record["sources"].get("configmap/app").is_some(), "{record}");
    web.assert_restarts(0);

    web.annotate(AUTO, None);
    web.await_record("the removal of the record", Value::is_null);
    config.set("mode", "after opting out");
    ns.barrier();
    assert_eq!(web.restarts(), 0);
}

#[test]
fn changes_made_while_it_was_down_restart_once() {
    let ns = Namespace::new();
    let password = ns.create(secret("password"));
    let (config, web) = ns.app(deployment("web").env_from(&password));
    let (returned, unchanged) = ns.app(deployment("unchanged"));
    let mut reroll = ns.reroll().adopting([&web, &unchanged]);
    reroll.kill();

    config.set("mode", "b");
    password.set("value", "b");
    returned.set("mode", "b");
    returned.set("mode", "a");
    reroll.restart();

    web.assert_restarts(1);
    unchanged.assert_restarts(0);
    reroll.restart();
    web.assert_restarts(1);
}

#[test]
fn a_change_that_comes_before_the_record_could_be_written_still_restarts() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let mut reroll = ns.reroll().without("patch", "deployments").start();
    reroll.await_request("the refused adoption", |request| request.status == 403);

    config.set("mode", "b");
    reroll.restore_rights();

    web.assert_restarts(1);
}

#[test]
fn a_record_that_vanishes_is_restored_with_the_change_it_was_holding() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(HOLD, "true"));
    let _reroll = ns.reroll().adopting([&web]);
    config.set("mode", "b");
    web.await_waiting("hold");

    web.annotate(RECORD, None);
    web.await_waiting("hold");
    web.annotate(HOLD, None);

    web.assert_restarts(1);
}

#[test]
fn an_old_copy_of_the_record_restarts_nothing() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let _reroll = ns.reroll().adopting([&web]);
    let exported = web.annotation(RECORD);
    config.set("mode", "b");
    web.assert_restarts(1);
    let counter = web.record()["n"].as_u64();

    web.annotate(RECORD, exported.as_deref());

    web.assert_restarts(1);
    assert!(web.record()["n"].as_u64() > counter);
}

#[test]
fn a_record_copied_from_another_workload_is_replaced_without_a_restart() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let mut reroll = ns.reroll().adopting([&web]);
    reroll.kill();
    config.set("mode", "b");
    let copy = deployment("copy").auto().env_from(&config);
    let copy = ns.create(copy.annotate(RECORD, &web.annotation(RECORD).unwrap()));

    reroll.restart();

    web.assert_restarts(1);
    copy.assert_restarts(0);
    assert_eq!(copy.record()["uid"], copy.uid());
}

#[test]
fn an_unreadable_record_is_reported_and_replaced_without_a_restart() {
    let ns = Namespace::new();
    let records = ["", "{", "[]", "null", r#"{"v":1,"sources":7}"#].iter();
    let apps: Vec<_> = (records.enumerate())
        .map(|(index, text)| ns.app(deployment(&format!("web-{index}")).annotate(RECORD, text)))
        .collect();
    let _reroll = ns.reroll().start();

    for (config, web) in apps {
        assert!(web.await_event("InvalidRecord").warning);
        web.assert_restarts(0);
        config.set("mode", "b");
        web.assert_restarts(1);
    }
}

#[test]
fn a_record_of_a_newer_format_is_left_alone() {
    let ns = Namespace::new();
    let newer = r#"{"v":2,"sources":"in a shape to come"}"#;
    let (config, web) = ns.app(deployment("web").annotate(RECORD, newer));
    let _reroll = ns.reroll().start();

    config.set("mode", "b");
    ns.barrier();

    assert_eq!(web.annotation(RECORD).as_deref(), Some(newer));
    assert_eq!(web.restarts(), 0);
}

#[test]
fn the_record_stays_small_whatever_a_pattern_matches() {
    let ns = Namespace::new();
    let long = "long-".repeat(40);
    let sources: Vec<_> = (0..60)
        .map(|index| ns.create(config_map(&format!("{long}{index}")).data("mode", "a")))
        .collect();
    let many_keys = (0..1000).map(|index| (format!("key-{index}"), json!("a")));
    let many_keys = json!({"data": many_keys.collect::<Value>()});
    sources[0].patch(many_keys);
    let web = deployment("web").annotate("configmap.reloader.stakater.com/reload", "long-.*");
    let web = ns.create(web);
    let mut reroll = ns.reroll().adopting([&web]);

    sources[59].set("mode", "b");
    web.assert_restarts(1);
    reroll.kill();
    sources[30].set("mode", "b");
    reroll.restart();
    web.assert_restarts(2);
    ns.create(config_map("long-new").data("mode", "a"));
    sources[50].delete();
    web.assert_restarts(2);

    for version in web.versions() {
        let record = version["metadata"]["annotations"][RECORD].as_str();
        assert!(record.map_or(0, str::len) < 6 * 1024, "{record:?}");
    }
}

#[test]
fn a_record_that_is_stripped_again_and_again_is_written_ever_more_slowly() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let _reroll = ns.reroll().adopting([&web]);

    // However fast it is stripped, the spacing soon passes two seconds.
    eventually("reroll to back off", || {
        let stripped = Instant::now();
        web.annotate(RECORD, None);
        web.await_adoption();
        stripped.elapsed() > Duration::from_secs(2) && !web.events_of("RecordContested").is_empty()
    });

    web.annotate(RECORD, None);
    config.set("mode", "b");
    web.assert_restarts(1);
}
