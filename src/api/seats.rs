//! Decides which watches get a connection of their own, and which share one.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::lane::{Lane, WATCHES_PER_LANE};

/// More than a controller that watches all namespaces has, so it never pages in HTTP/2's code.
const OWN_CONNECTIONS: usize = 32;

/// Where one watch's requests go. Dropping it frees the place.
#[derive(Clone)]
pub(super) enum Seat {
    Own { _counted: Arc<()> },
    Shared(Arc<Lane>),
}

/// The references to a place count its occupants. A request in flight holds one too, which errs on
/// the side of room.
#[derive(Default)]
pub(super) struct Seats {
    own: Arc<()>,
    lanes: Mutex<Vec<Weak<Lane>>>,
}

impl Seats {
    pub fn take(&self) -> Seat {
        if Arc::strong_count(&self.own) <= OWN_CONNECTIONS {
            return Seat::Own {
                _counted: self.own.clone(),
            };
        }
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        lanes.retain(|lane| lane.strong_count() > 0);
        let has_room = |lane: &&Weak<Lane>| lane.strong_count() < WATCHES_PER_LANE;
        let lane = lanes.iter().filter(has_room).find_map(Weak::upgrade);
        Seat::Shared(lane.unwrap_or_else(|| {
            let lane = Arc::default();
            lanes.push(Arc::downgrade(&lane));
            lane
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_watches_share_nothing_and_no_lane_is_overfilled() {
        let seats = Seats::default();
        let take = |count| (0..count).map(|_| seats.take()).collect::<Vec<_>>();
        let occupants = || {
            let lanes = seats.lanes.lock().unwrap();
            lanes.iter().map(Weak::strong_count).collect::<Vec<_>>()
        };
        let own = take(OWN_CONNECTIONS);
        assert!(occupants().is_empty());
        let _shared = take(WATCHES_PER_LANE + 1);
        assert_eq!(occupants(), [WATCHES_PER_LANE, 1]);

        drop(own);
        assert!(matches!(seats.take(), Seat::Own { .. }));
    }
}
