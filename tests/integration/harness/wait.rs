//! Waiting on conditions.

use std::time::{Duration, Instant};

/// Far more than any wait needs: only a failing test spends it, and a busy machine must not fail one.
/// `TEST_PATIENCE_SECONDS` shortens it while you work on a failure.
fn patience() -> Duration {
    let seconds = std::env::var("TEST_PATIENCE_SECONDS");
    Duration::from_secs(seconds.map_or(120, |seconds| seconds.parse().unwrap()))
}

/// Waits until `condition` holds. `what` completes "timed out waiting for …".
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    eventually_some(what, || condition().then_some(()));
}

/// Waits until `probe` gives a value.
#[track_caller]
pub fn eventually_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(probe) {
        Some(value) => value,
        None => panic!("timed out waiting for {what}"),
    }
}

/// Waits until the clock's second is `seconds` higher. The API server dates objects in whole
/// seconds, so this is how a test puts one date after another.
#[track_caller]
pub fn await_clock(seconds: i64) {
    let now = || jiff::Timestamp::now().as_second();
    let target = now() + seconds;
    eventually("the clock", || now() >= target);
}

/// As [`eventually_some`], for callers that have more to say when time runs out.
pub(super) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return Some(value);
        }
        if started.elapsed() > patience() {
            return None;
        }
        // Polling must not take the CPU from what it waits for.
        let pause = started.elapsed() / 3;
        std::thread::sleep(pause.clamp(Duration::from_millis(25), Duration::from_secs(1)));
    }
}
