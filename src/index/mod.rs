//! Stage 3, pure: what the watches have shown, and who uses what.

mod packing;
mod pins;
mod pods;
mod rotations;
mod sources;
mod users;
mod watches;

use packing::Packing;
pub(crate) use pins::Pins;
pub use pins::{PinObject, PinResource};
pub use pods::OwnerTrace;
pub(crate) use pods::{
    FirstSight, OperatedPods, PodGroup, RequestMoment, SCALE_DOWN_PATIENCE, Traced,
};
pub use rotations::Rotations;
pub use sources::{Lookup, Sources, Transition, WatchEvent};
pub use users::Users;
pub use watches::{Resource, Watch, WatchState, Watches};

// The names that these were released under.
#[doc(hidden)]
#[deprecated]
pub use {Watch as Feed, WatchEvent as Sighting, WatchState as FeedState, Watches as Feeds};

/// Places a fact in time, twice. Kubernetes orders neither the watches nor the resourceVersions
/// of different kinds, so one fact counts as earlier than another only when both orders agree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The position at which it reached us.
    pub arrival: u64,
    pub version: u64,
}

impl Stamp {
    pub fn precedes(self, other: Self) -> bool {
        self.arrival < other.arrival && self.version < other.version
    }
}
