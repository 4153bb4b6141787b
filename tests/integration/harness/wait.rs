//! Waiting on conditions.

use std::time::{Duration, Instant};

/// Far more than any wait needs: only a failing test spends it, and a busy machine must not fail one.
const PATIENCE: Duration = Duration::from_secs(90);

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

/// As [`eventually_some`], for callers that have more to say when time runs out.
pub(super) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return Some(value);
        }
        if started.elapsed() > PATIENCE {
            return None;
        }
        let pause = started.elapsed() / 3;
        std::thread::sleep(pause.clamp(Duration::from_millis(15), Duration::from_millis(300)));
    }
}
