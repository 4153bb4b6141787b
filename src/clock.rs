//! The present time, as the API server has it.
//!
//! We compare our times with those that it gives to pods, and with those that other replicas record.
//! So the `Date` of each reply corrects this machine's clock, by no more than it proves to be needed.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

/// A `Date` further off than this is more likely wrong than our clock is.
const MOST_CORRECTION: SignedDuration = SignedDuration::from_hours(24);
/// A correction that changes by this much is logged.
const NOTEWORTHY: SignedDuration = SignedDuration::from_secs(2);

/// The correction, and what the wall clock and the monotonic clock showed when it was learnt.
static LEARNT: Mutex<Option<(SignedDuration, Timestamp, Instant)>> = Mutex::new(None);

pub fn now() -> Timestamp {
    let local = Timestamp::now();
    local.checked_add(correction_at(local)).unwrap_or(local)
}

/// Takes in the `Date` of a reply that has just come, to a request `sent` at that local time.
pub fn learn(date: &http::HeaderValue, sent: Timestamp) {
    let parse = || httpdate::parse_http_date(date.to_str().ok()?).ok();
    let Some(date) = parse().and_then(|it| it.try_into().ok()) else {
        return;
    };
    let received = Timestamp::now();
    let after = corrected(correction_at(received), date, sent, received);
    *LEARNT.lock().unwrap_or_else(PoisonError::into_inner) =
        (!after.is_zero()).then(|| (after, received, Instant::now()));
}

/// Warns if the correction has moved away from the one that was `reported` last.
pub fn report(reported: &mut SignedDuration) {
    let correction = correction_at(Timestamp::now());
    if (correction - *reported).abs() >= NOTEWORTHY {
        *reported = correction;
        tracing::warn!(
            correction_seconds = correction.as_secs(),
            "this machine's clock differs from the API server's; going by the server's"
        );
    }
}

fn correction_at(local: Timestamp) -> SignedDuration {
    let learnt = *LEARNT.lock().unwrap_or_else(PoisonError::into_inner);
    learnt.map_or(SignedDuration::ZERO, |(correction, then, instant)| {
        let elapsed = instant.elapsed().try_into().unwrap_or_default();
        after_step(correction, local.duration_since(then) - elapsed)
    })
}

/// A `step` that sets this machine's clock right must not add to the correction until the next reply.
/// Any other step may be the end of a suspension, which the monotonic clock does not count.
fn after_step(correction: SignedDuration, step: SignedDuration) -> SignedDuration {
    let zero = SignedDuration::ZERO;
    correction - step.clamp(correction.min(zero), correction.max(zero))
}

/// The server wrote `date`, in whole seconds, at some moment from `sent` to `received`. Returns the
/// correction nearest to `before` that fits this, so a slow reply or a right clock changes nothing.
fn corrected(
    before: SignedDuration,
    date: Timestamp,
    sent: Timestamp,
    received: Timestamp,
) -> SignedDuration {
    let least = date.duration_since(received);
    let most = date.duration_since(sent) + SignedDuration::from_secs(1);
    let after = before.max(least).min(most);
    let is_credible = sent <= received && after.abs() <= MOST_CORRECTION;
    if is_credible { after } else { before }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The correction, in milliseconds, after each of 200 requests to a server that is `ahead`.
    fn corrections(ahead: i64, seed: u64) -> Vec<i64> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let at = |milliseconds| Timestamp::from_millisecond(milliseconds).unwrap();
        let (mut local, mut correction) = (1_800_000_000_000, SignedDuration::ZERO);
        let mut request = |_| {
            let mut delay = || if rng.u8(..10) == 0 { 60_000 } else { 2 };
            let (sent, answered) = (local, local + delay());
            let received = answered + delay();
            local = received + rng.i64(0..5_000);
            let date = at((answered + ahead) / 1000 * 1000);
            correction = corrected(correction, date, at(sent), at(received));
            correction.as_millis() as i64
        };
        (0..200).map(&mut request).collect()
    }

    #[test]
    fn a_right_clock_is_never_corrected_however_slow_the_replies() {
        for seed in 0..50 {
            assert_eq!(corrections(0, seed), [0; 200], "seed {seed}");
        }
    }

    #[test]
    fn a_wrong_clock_is_corrected_and_never_by_too_much() {
        for (seed, ahead) in (0..50).zip([30_000, -30_000, 700, -3_600_000].into_iter().cycle()) {
            let seen = corrections(ahead, seed);
            assert!(seen.iter().all(|it| it.abs() <= ahead.abs()), "seed {seed}");
            assert!((seen[199] - ahead).abs() < 100, "seed {seed}: {seen:?}");
        }
    }

    #[test]
    fn a_step_that_sets_the_clock_right_is_not_made_twice() {
        let cases = [(60, 60, 0), (-60, -45, -15), (60, 90, 0), (60, -5, 60)];
        for (correction, step, left) in cases {
            let [correction, step, left] = [correction, step, left].map(SignedDuration::from_secs);
            assert_eq!(after_step(correction, step), left);
        }
    }

    #[test]
    fn an_absurd_date_or_a_clock_that_was_set_back_meanwhile_changes_nothing() {
        let (before, second) = (SignedDuration::from_secs(5), SignedDuration::from_secs(1));
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        for date in [Timestamp::UNIX_EPOCH, Timestamp::MAX] {
            assert_eq!(corrected(before, date, now, now), before);
        }
        assert_eq!(corrected(before, now, now + second, now), before);
    }
}
