//! When a restart may go: hold, least interval and window. No wait loses a change.

use jiff::{SignedDuration, Timestamp};

use crate::harness::*;

/// A window in `zone` from `from` to `to` hours after now.
fn window(from: i64, to: i64, zone: &str) -> String {
    let time = |hours| {
        let time = Timestamp::now() + SignedDuration::from_hours(hours);
        time.in_tz(zone).unwrap().strftime("%H:%M").to_string()
    };
    format!("{}-{} {zone}", time(from), time(to))
}

fn restarted_at(workload: &Object) -> i64 {
    workload.marker()["observedAt"].as_i64().unwrap()
}

#[test]
fn a_hold_is_reported_survives_a_crash_and_ends_in_one_restart() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(HOLD, "true"));
    let mut reroll = ns.reroll().adopting([&web]);
    assert!(web.settle()["wait"].is_null());

    config.set("mode", "b");
    web.await_waiting("hold");
    assert!(!web.await_event("RestartWaiting").warning);
    reroll.await_metric("reroll_waits_total", &["hold"], 1.0);
    config.set("mode", "c");

    reroll.restart();
    web.assert_restarts(0);
    reroll.await_metric("reroll_stale_workloads", &["hold"], 1.0);

    web.annotate(HOLD, None);
    web.assert_restarts(1);
    assert!(web.record()["wait"].is_null());
    reroll.await_metric("reroll_stale_workloads", &[], 0.0);
    assert_eq!(web.events_of("RestartWaiting").len(), 1);
}

#[test]
fn a_release_lets_the_waiting_restart_go_once() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate_template(HOLD, "true"));
    let mut reroll = ns.reroll().adopting([&web]);
    web.release();
    config.set("mode", "b");
    web.await_waiting("hold");
    assert_eq!(web.restarts(), 0);

    web.release();
    assert_eq!(web.restarts(), 1);

    config.set("mode", "c");
    web.await_waiting("hold");
    reroll.restart();
    web.assert_restarts(1);
}

#[test]
fn the_least_interval_holds_the_second_restart_across_a_crash() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let mut reroll = ns.reroll().arg("--min-interval=1h").adopting([&web]);
    config.set("mode", "b");
    web.assert_restarts(1);

    config.set("mode", "c");
    web.await_waiting("min-interval");
    reroll.restart();
    web.assert_restarts(1);

    web.annotate(MIN_INTERVAL, "0s");
    web.assert_restarts(2);
}

#[test]
fn the_second_restart_goes_by_itself_when_the_interval_is_over() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(MIN_INTERVAL, "4s"));
    let _reroll = ns.reroll().adopting([&web]);
    config.set("mode", "b");
    web.await_restarts(1);
    let first = restarted_at(&web);

    config.set("mode", "c");

    web.assert_restarts(2);
    assert!(restarted_at(&web) >= first + 4);
}

#[test]
fn a_window_is_read_in_its_zone_and_as_people_type_it() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let user = |name, window: &str| {
        let user = deployment(name).auto().annotate(WINDOW, window);
        ns.create(user.env_from(&config))
    };
    let in_three_days = Timestamp::now() + SignedDuration::from_hours(72);
    let open = [
        user("zone", &window(-2, 2, "Asia/Kolkata")),
        user("nearly-always", &window(-2, 20, "Pacific/Kiritimati")),
        user("typed", " mon\u{2013}sun  0:00 - 24:00 "),
        user(
            "second",
            &[window(3, 4, "UTC"), window(-1, 1, "UTC")].join("; "),
        ),
    ];
    let closed = [
        user("later", &window(3, 5, "America/New_York")),
        user("earlier", &window(-5, -3, "Asia/Kolkata")),
        user(
            "other-day",
            &in_three_days.strftime("%a 00:00-24:00").to_string(),
        ),
        ns.create(deployment("by-flag").auto().env_from(&config)),
    ];
    let launch = ns.reroll().arg(format!("--window={}", window(3, 4, "UTC")));
    let mut reroll = launch.adopting(open.iter().chain(&closed));

    config.set("mode", "b");

    open.iter().for_each(|web| web.assert_restarts(1));
    for web in &closed {
        web.await_waiting("window");
    }
    reroll.restart();
    for web in &closed {
        web.assert_restarts(0);
        web.annotate(WINDOW, "00:00-24:00");
        web.assert_restarts(1);
    }
}

#[test]
fn a_restart_goes_by_itself_when_its_window_opens() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let _reroll = ns.reroll().adopting([&web]);
    let opens = (Timestamp::now().as_second() + 65) / 60 * 60;
    let time = |second| Timestamp::from_second(second).unwrap().strftime("%H:%M");
    web.annotate(WINDOW, &*format!("{}-{}", time(opens), time(opens + 3600)));
    web.settle();

    config.set("mode", "b");

    web.assert_restarts(1);
    assert!(restarted_at(&web) >= opens);
}

#[test]
fn a_wait_survives_a_change_of_leader() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(MIN_INTERVAL, "1h"));
    let launch = ns.reroll().arg("--enable-ha");
    let mut leader = launch.clone().adopting([&web]);
    let standby = launch.start();
    config.set("mode", "b");
    web.assert_restarts(1);
    config.set("mode", "c");
    web.await_waiting("min-interval");

    leader.terminate();
    standby.await_metric("reroll_leader", &[], 1.0);

    web.assert_restarts(1);
    web.annotate(MIN_INTERVAL, None);
    web.assert_restarts(2);
}
