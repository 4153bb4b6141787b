//! One restart for changes that come together, and none for a change that is taken back.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::harness::*;

#[test]
fn sources_that_change_together_restart_once() {
    let ns = Namespace::new();
    let password = ns.create(secret("password"));
    let (config, web) = ns.app(deployment("web").env_from(&password));
    let reroll = ns.reroll().env("REROLL_DEBOUNCE", None).adopting([&web]);

    // Frozen, it gets the edits together however slowly the test makes them.
    reroll.freeze();
    config.set("mode", "b");
    password.set("token", "b");
    config.set("colour", "red");
    reroll.thaw();

    web.assert_restarts(1);
    let note = web.await_event("Reloaded").note;
    for word in ["password", "token", "mode", "colour"] {
        assert!(note.contains(word), "{note}");
    }
}

#[test]
fn the_annotation_overrides_the_flag_and_the_debounce_is_never_written() {
    let ns = Namespace::new();
    let (config, patient) = ns.app(deployment("patient"));
    let hasty = deployment("hasty").annotate_template(DEBOUNCE, "0s");
    let hasty = ns.create(hasty.auto().env_from(&config));
    let _reroll = ns
        .reroll()
        .arg("--debounce=1h")
        .adopting([&patient, &hasty]);
    let record = patient.record();

    for (done, value) in ["b", "c"].into_iter().enumerate() {
        config.set("mode", value);
        hasty.assert_restarts(done + 1);
    }
    assert_eq!(patient.restarts(), 0);
    assert_eq!(patient.record(), record);

    patient.annotate(DEBOUNCE, "0s");
    patient.assert_restarts(1);
}

#[test]
fn steady_edits_do_not_put_the_restart_off_for_ever() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(DEBOUNCE, "1s"));
    let _reroll = ns.reroll().adopting([&web]);

    // The edits have their own thread: the pauses of a wait grow until the debounce fits in one.
    std::thread::scope(|scope| {
        let (_keep_editing, stop) = mpsc::channel::<()>();
        scope.spawn(move || {
            for edit in 0.. {
                config.set("mode", edit.to_string().as_str());
                if stop.recv_timeout(Duration::from_millis(50)) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        });
        web.await_restarts(1);
    });
}

#[test]
fn a_change_that_was_still_in_its_debounce_survives_a_crash() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let launch = ns.reroll();
    let crashing = launch.clone().arg("--debounce=1h").adopting([&web]);
    config.set("mode", "b");
    crashing.await_metric("reloader_events_received_total", &["update"], 1.0);

    drop(crashing);
    let _reroll = launch.start();

    web.assert_restarts(1);
}

/// Changes the source and takes the change back within the debounce, with `meanwhile` in between.
fn change_and_return(meanwhile: impl Fn(&Object)) -> (Object, Controller) {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(DEBOUNCE, "1h"));
    web.roll_out_long_ago();
    let reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");
    ns.barrier();
    meanwhile(&web);
    config.set("mode", "a");
    ns.barrier();
    web.annotate(DEBOUNCE, "0s");
    (web, reroll)
}

#[test]
fn content_that_returns_before_any_pod_saw_it_restarts_nothing() {
    let (web, reroll) = change_and_return(|_| {});

    assert!(!web.await_event("RestartSkipped").warning);
    web.assert_restarts(0);
    let requests = reroll.requests();
    let pod_lists = requests.iter().filter(|it| it.resource == "pods");
    assert_eq!(pod_lists.count(), 1);
}

#[test]
fn content_that_returns_after_a_pod_started_on_it_restarts() {
    let (web, _reroll) = change_and_return(|web| {
        web.edit(|web| web.replicas(2));
        web.roll_out();
    });

    web.assert_restarts(1);
}
