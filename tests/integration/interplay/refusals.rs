//! Writes that never get through are paced and reported.

use std::time::{Duration, Instant};

use super::*;
use crate::proxy::Fault;
use crate::refused_writes::patches_of;

#[test]
fn a_release_does_not_switch_off_the_backoff_after_server_errors() {
    let ns = Namespace::new();
    let (config, db) = running_app(&ns, stateful_set("db").annotate(HOLD, "true"));
    let reroll = ns.reroll().proxied().adopting([&db]);
    config.set("mode", "b");
    db.await_waiting("hold");
    let errors = reroll.proxy().inject(patches_of(&db), Fault::Refuse(503));

    let released = Instant::now();
    db.annotate("reroll/request", "release:once");

    errors.await_strike();
    let first_error = Instant::now();
    db.await_some("some seconds of retries, and a Warning", || {
        let patches = errors.strikes();
        // The delay doubles from 250 ms, for the restart and for the record apart.
        let doublings = (released.elapsed().as_millis() / 250 + 1).ilog2() as usize;
        assert!(
            patches <= 2 * (doublings + 3),
            "{patches} patches in {:?}",
            released.elapsed()
        );
        let is_reported = db.events_of("ReloadFail").iter().any(|it| it.warning);
        (is_reported && first_error.elapsed() > Duration::from_secs(3)).then_some(())
    });
    drop(errors);
    db.assert_restarts(1);
}

fn a_lasting_refusal_is_reported(code: u16) {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let reroll = ns.reroll().proxied().adopting([&web]);
    let refusal = reroll.proxy().inject(patches_of(&web), Fault::Refuse(code));

    config.set("mode", "b");

    assert!(web.await_event("ReloadFail").warning);
    drop(refusal);
    web.assert_restarts(1);
}

#[test]
fn a_write_that_is_never_found_is_reported() {
    a_lasting_refusal_is_reported(404);
}

#[test]
fn a_write_that_always_conflicts_is_reported() {
    a_lasting_refusal_is_reported(409);
}

#[test]
fn a_workload_with_no_room_for_a_larger_record_is_shown_as_refused() {
    const LIMIT: usize = 256 * 1024;
    const FILLER: &str = "example.com/filler";
    let ns = Namespace::new();
    let (config, db) = ns.app(stateful_set("db").replicas(0));
    let _reroll = ns.reroll().adopting([&db]);
    let annotations = db.get()["metadata"]["annotations"].take();
    let size = |(key, value): (&String, &Value)| key.len() + value.as_str().unwrap().len();
    let used: usize = annotations.as_object().unwrap().iter().map(size).sum();
    db.annotate(FILLER, &*"x".repeat(LIMIT - used - FILLER.len()));

    config.set("mode", "b");

    let status = db.await_status("waiting", "refused");
    assert!(
        status["detail"].to_string().contains(&LIMIT.to_string()),
        "{status}"
    );
    assert_eq!(db.restarts(), 0);

    db.annotate(FILLER, None);
    db.assert_restarts(1);
    db.await_status("current", "");
}
