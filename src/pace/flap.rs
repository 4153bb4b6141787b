//! The flap guard: slows a workload that restarts again and again.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::later;

const RESTARTS: usize = 5;
const PERIOD_SECONDS: i64 = 600;
const FIRST_SPACING_SECONDS: u32 = 30;
const LONGEST_SPACING_SECONDS: u32 = 900;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flap {
    /// The latest restarts, oldest first, in Unix seconds.
    #[serde(default)]
    recent: Vec<i64>,
    /// Seconds that must follow the last of them; zero while the workload is calm.
    #[serde(default, skip_serializing_if = "is_zero")]
    spacing: u32,
}

fn is_zero(spacing: &u32) -> bool {
    *spacing == 0
}

impl Flap {
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty()
    }

    pub fn spacing(&self) -> Duration {
        Duration::from_secs(self.spacing.min(LONGEST_SPACING_SECONDS).into())
    }

    /// The earliest time for the next restart, if the guard is engaged.
    pub fn next_allowed(&self) -> Option<Timestamp> {
        let last = Timestamp::from_second(self.recent.last()?.saturating_add(1)).ok()?;
        (self.spacing > 0).then(|| later(last, self.spacing()))
    }

    /// Counts a restart. The guard lets go once a whole period has passed without one beyond the
    /// spacing.
    pub fn note_restart(&mut self, now: Timestamp) {
        let is_recent = |second: i64| now.as_second().saturating_sub(second) < PERIOD_SECONDS;
        let is_engaged = self
            .next_allowed()
            .is_some_and(|allowed| is_recent(allowed.as_second()));
        self.recent.retain(|second| is_recent(*second));
        self.recent.push(now.as_second());
        self.recent
            .drain(..self.recent.len().saturating_sub(RESTARTS));
        self.spacing = if is_engaged {
            self.spacing.saturating_mul(2).min(LONGEST_SPACING_SECONDS)
        } else if self.recent.len() == RESTARTS {
            FIRST_SPACING_SECONDS
        } else {
            0
        };
    }
}
