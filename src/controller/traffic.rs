//! Bounds the writes in flight. Pure.
//!
//! A write that hangs, as behind a dead admission webhook, soon stops counting against the usual
//! bound, so that it slows no other workload. A hard bound protects a server that is slow for all.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::engine::Capacity;

const MAX_RESTARTS: usize = 16;
const MAX_RECORDS: usize = 8;
const MAX_WRITES: usize = 128;
const HANGING_AFTER: Duration = Duration::from_secs(1);

struct InFlight {
    began: Instant,
    restarts: bool,
    /// A Job may wait for a finalizer for days, and sends nothing meanwhile.
    may_idle: bool,
}

#[derive(Default)]
pub struct Traffic {
    flights: BTreeMap<u64, InFlight>,
    begun: u64,
}

impl Traffic {
    /// Returns the ticket for [`Self::end`].
    pub fn begin(&mut self, restarts: bool, may_idle: bool, now: Instant) -> u64 {
        self.begun += 1;
        self.flights.insert(
            self.begun,
            InFlight {
                began: now,
                restarts,
                may_idle,
            },
        );
        self.begun
    }

    pub fn end(&mut self, ticket: u64) {
        self.flights.remove(&ticket);
    }

    pub fn capacity(&self, now: Instant) -> Capacity {
        let restarts = self.fresh(now).filter(|flight| flight.restarts).count();
        let records = self.fresh(now).count() - restarts;
        let busy = self
            .flights
            .values()
            .filter(|flight| !flight.may_idle)
            .count();
        let left = MAX_WRITES.saturating_sub(busy);
        Capacity {
            restarts: MAX_RESTARTS.saturating_sub(restarts).min(left),
            // Hanging records leave half of the hard bound to restarts.
            records: MAX_RECORDS
                .saturating_sub(records)
                .min(left.saturating_sub(MAX_WRITES / 2)),
        }
    }

    pub fn has_restarts(&self, now: Instant) -> bool {
        self.fresh(now).any(|flight| flight.restarts)
    }

    /// When a write will begin to count as hanging, which makes room.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        self.fresh(now)
            .map(|flight| flight.began + HANGING_AFTER)
            .last()
    }

    /// Newest first.
    fn fresh(&self, now: Instant) -> impl Iterator<Item = &InFlight> {
        self.flights
            .values()
            .rev()
            .take_while(move |flight| now < flight.began + HANGING_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hanging_writes_make_way_up_to_the_hard_bound_and_records_never_take_it_all() {
        let (mut traffic, mut now) = (Traffic::default(), Instant::now());
        let mut hang = |restarts: bool| {
            let mut begun = 0;
            for _ in 0..100 {
                let places = |capacity: Capacity| {
                    if restarts {
                        capacity.restarts
                    } else {
                        capacity.records
                    }
                };
                for _ in 0..places(traffic.capacity(now)) {
                    traffic.begin(restarts, false, now);
                    begun += 1;
                }
                assert_eq!(places(traffic.capacity(now)), 0);
                now = traffic.next_change(now).unwrap_or(now);
            }
            begun
        };
        assert_eq!([hang(false), hang(true)], [MAX_WRITES / 2, MAX_WRITES / 2]);
    }
}
