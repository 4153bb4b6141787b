//! Stage 3, pure: what the watches have shown, and who uses what.

mod feeds;
mod rotations;
mod sources;
mod users;

pub use feeds::{Feed, FeedState, Feeds, Resource};
pub use rotations::Rotations;
pub use sources::{Lookup, Sighting, Sources, Transition};
pub use users::Users;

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
