//! The delay before trying again.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(250);
    const LONGEST: Duration = Duration::from_secs(30);

    /// Counts a failure, and returns the delay: it doubles from 250 ms to 30 s.
    pub fn fail(&mut self) -> Duration {
        self.fail_up_to(Self::LONGEST)
    }

    pub fn fail_up_to(&mut self, longest: Duration) -> Duration {
        let delay = Self::FIRST.saturating_mul(2u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        delay.min(longest)
    }

    pub fn failures(self) -> u32 {
        self.failures
    }
}
