//! Decides which watches get a connection of their own, and which share one.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::shared_connection::{SharedConnection, WATCHES_PER_CONNECTION};

/// More than a controller that watches all namespaces has, so it never pages in HTTP/2's code.
const OWN_CONNECTIONS: usize = 32;

/// Where one watch's requests go. Dropping it frees the place.
#[derive(Clone)]
pub(super) enum WatchRoute {
    Own { _counted: Arc<()> },
    Shared(Arc<SharedConnection>),
}

/// The references to a place count its occupants. A request in flight holds one too, which errs on
/// the side of room.
#[derive(Default)]
pub(super) struct WatchPool {
    own: Arc<()>,
    connections: Mutex<Vec<Weak<SharedConnection>>>,
}

impl WatchPool {
    pub fn take(&self) -> WatchRoute {
        if Arc::strong_count(&self.own) <= OWN_CONNECTIONS {
            return WatchRoute::Own {
                _counted: self.own.clone(),
            };
        }
        let mut connections = self
            .connections
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        connections.retain(|connection| connection.strong_count() > 0);
        let has_room = |connection: &&Weak<SharedConnection>| {
            connection.strong_count() < WATCHES_PER_CONNECTION
        };
        let connection = connections.iter().filter(has_room).find_map(Weak::upgrade);
        WatchRoute::Shared(connection.unwrap_or_else(|| {
            let connection = Arc::default();
            connections.push(Arc::downgrade(&connection));
            connection
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_watches_share_nothing_and_no_connection_is_overfilled() {
        let watch_pool = WatchPool::default();
        let take = |count| (0..count).map(|_| watch_pool.take()).collect::<Vec<_>>();
        let occupants = || {
            let connections = watch_pool.connections.lock().unwrap();
            connections
                .iter()
                .map(Weak::strong_count)
                .collect::<Vec<_>>()
        };
        let own = take(OWN_CONNECTIONS);
        assert!(occupants().is_empty());
        let _shared = take(WATCHES_PER_CONNECTION + 1);
        assert_eq!(occupants(), [WATCHES_PER_CONNECTION, 1]);

        drop(own);
        assert!(matches!(watch_pool.take(), WatchRoute::Own { .. }));
    }
}
