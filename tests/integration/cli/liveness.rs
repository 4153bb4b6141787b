//! What the commands say of a controller that is not running.

use super::*;

const ABSENCE: &str = "no controller is alive";

/// What `status` and `plan` say on standard error, and the `controller` of `status`.
#[track_caller]
fn assert_shown(ns: &Namespace, state: &str, why: Option<&str>) {
    let status = ns.ask(&["status", "-o", "json"], "");
    let plan = ns.ask(
        &["plan", "-f", "-"],
        &documents(&[config_map("app").data("mode", "b")]),
    );
    for output in [&status, &plan] {
        match why {
            Some(why) => assert_says(&output.stderr, &[ABSENCE, why]),
            None => assert_eq!(output.stderr, ""),
        }
    }
    plan.ok();
    assert_eq!(status.json()["controller"], state);
}

#[test]
fn status_and_plan_say_when_the_controller_has_stopped_or_fallen_silent() {
    let ns = Namespace::new();
    let (_, web) = config_and_user(&ns);
    let mut reroll = start(ns.reroll());
    web.await_adoption();
    assert_shown(&ns, "alive", None);

    reroll.terminate();
    assert_shown(&ns, "gone", Some("it was shut down at"));

    let settings = settings_of(&reroll);
    let last = settings.annotation(HEARTBEAT);
    reroll.restart();
    eventually("a heartbeat", || settings.annotation(HEARTBEAT) != last);
    assert_shown(&ns, "alive", None);

    kill_long_ago(&mut reroll);
    assert_shown(&ns, "gone", Some("its last heartbeat was at 2020"));

    // As an earlier release leaves it.
    settings.annotate(HEARTBEAT, None);
    assert_shown(&ns, "unknown", None);
}

#[test]
fn a_controller_that_stops_does_not_speak_for_its_successor() {
    let ns = Namespace::new();
    let launch = ns.reroll();
    let mut old = start(launch.clone());
    let settings = settings_of(&old);
    let first = settings.annotation("reroll/process");
    let _new = launch.start();
    eventually("the successor", || {
        settings.annotation("reroll/process") != first
    });

    old.terminate();

    assert_shown(&ns, "alive", None);
}

#[test]
fn the_heartbeat_goes_on_and_restarts_no_workload_that_follows_every_config_map() {
    let ns = Namespace::new();
    let launch = ns.reroll();
    let home = launch.home().clone();
    let only_home = format!(
        "--namespace-selector=kubernetes.io/metadata.name={}",
        home.name()
    );
    let reroll = start(launch.cluster_wide().arg(only_home));
    let follower = deployment("follower").replicas(0);
    let follower = home.create(follower.annotate("configmap.reloader.stakater.com/reload", ".*"));
    follower.await_record("the settings", |it| {
        it["sources"]["configmap/reroll-settings"].is_object()
    });
    let settings = settings_of(&reroll);
    let first = settings.annotation(HEARTBEAT);

    eventually("the next heartbeat", || {
        settings.annotation(HEARTBEAT) != first
    });

    follower.assert_restarts(0);
}
