//! How long one watch request lasts, and what the moment of its end says.

use std::time::Duration;

use tokio::time::Instant;

use crate::api::Api;

/// How far from its time the end of a watch may come.
const TOLERANCE: Duration = Duration::from_secs(5);
/// A watch that ends sooner than this is not renewed at once.
const SHORTEST_HEALTHY_WATCH: Duration = Duration::from_secs(1);

pub(super) struct WatchTerm {
    length: Duration,
    /// The server's clock for the watch started between these two.
    asked: Instant,
    opened: Instant,
}

impl WatchTerm {
    /// After how long the server is to end the next watch. Without pings, nothing but the want of
    /// that end tells of a dead connection. Many watches draw lots, so as not to renew together.
    pub fn seconds(api: &Api) -> u64 {
        if api.is_pinged() {
            fastrand::u64(300..600)
        } else if api.is_crowded() {
            fastrand::u64(40..80)
        } else {
            60
        }
    }

    pub fn begin(seconds: u64, asked: Instant) -> Self {
        Self {
            length: Duration::from_secs(seconds),
            asked,
            opened: Instant::now(),
        }
    }

    pub fn longest_silence(&self) -> Duration {
        self.length + TOLERANCE
    }

    pub fn is_healthy(&self) -> bool {
        self.opened.elapsed() >= SHORTEST_HEALTHY_WATCH
    }

    /// Whether an end at this moment is the one that we asked for.
    pub fn ends_now(&self) -> bool {
        // Two machines' clocks do not run quite alike.
        let is_early = self.asked.elapsed() < self.length - Duration::from_secs(1);
        !is_early && self.opened.elapsed() <= self.longest_silence()
    }

    /// The latest that a watch which has just ended can have been alive. That is long ago if this
    /// process was suspended.
    pub fn heard_until(&self) -> Instant {
        Instant::now().min(self.opened + self.length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_an_end_on_time_needs_no_check() {
        for (after, is_on_time, gap) in [(30, false, 0), (60, true, 0), (600, false, 540)] {
            let term = WatchTerm::begin(60, Instant::now());
            tokio::time::advance(Duration::from_secs(after)).await;
            assert_eq!(term.ends_now(), is_on_time, "after {after} s");
            assert_eq!(term.heard_until().elapsed().as_secs(), gap);
        }
    }
}
