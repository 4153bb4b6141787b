//! Says when two states are the same, so that the search goes on from only one of them.
//!
//! The derived `Debug` text of a state holds every field, also one that is added later. Two things
//! in it are made alike, as neither can change a decision:
//!
//! - The engine numbers its inputs, and only compares those numbers. Each gives way to its rank.
//! - The number of a workload's latest `view`, and those in `Pins`, are compared only with the start
//!   of a list. No event arrives during a list here, so they are below that of every list to come,
//!   and are left out.

use std::fmt::{self, Debug, Write};

use sha2::{Digest, Sha256};

use super::world::EditSet;

/// Where the engine starts counting, so that its numbers look like no others.
pub const FIRST_ARRIVAL: u64 = 7_770_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StateKey {
    /// All but what matters only to a later incident.
    pub present: u128,
    pub standby: Option<u128>,
    pub happened: EditSet,
}

impl StateKey {
    /// The same state, with the incidents `crash_and_takeover` used up. It has no move that this one
    /// lacks, so it needs no search of its own.
    pub fn without_spare_leaders(self, crash_and_takeover: EditSet) -> Self {
        Self {
            standby: None,
            happened: self.happened | crash_and_takeover,
            ..self
        }
    }
}

#[derive(Default)]
struct Transcript {
    text: String,
    arrivals: Vec<u64>,
    /// Where the value of the latest field `view` begins.
    view_value_at: Option<usize>,
    is_in_pins: bool,
}

impl Write for Transcript {
    /// A number, and the name of a field, each come in one piece.
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if piece.len() == 13
            && piece.starts_with("777")
            && let Ok(arrival) = piece.parse()
        {
            if self.view_value_at != Some(self.text.len()) && !self.is_in_pins {
                self.arrivals.push(arrival);
            }
            self.text.push('#');
        } else {
            match piece {
                // Half of all pieces are these, and copying one byte needs no call.
                ": " => self.text.push(':'),
                ", " => self.text.push(','),
                _ => self.text.push_str(piece),
            }
            match piece {
                "view" => self.view_value_at = Some(self.text.len() + ":".len()),
                "Pins" => self.is_in_pins = true,
                "packings" => self.is_in_pins = false,
                _ => {}
            }
        }
        Ok(())
    }
}

pub fn digest(state: &impl Debug) -> u128 {
    let mut transcript = Transcript::default();
    transcript.text.reserve(1 << 16);
    write!(transcript, "{state:?}").unwrap();
    assert!(
        !transcript.is_in_pins,
        "`Pins` no longer ends with `packings`"
    );
    let mut sorted = transcript.arrivals.clone();
    sorted.sort_unstable();
    sorted.dedup();
    let mut hasher = Sha256::new_with_prefix(&transcript.text);
    for arrival in &transcript.arrivals {
        hasher.update(sorted.binary_search(arrival).unwrap().to_be_bytes());
    }
    u128::from_be_bytes(hasher.finalize()[..16].try_into().unwrap())
}

#[test]
fn only_the_order_of_arrivals_tells_states_apart() {
    let of = |offsets: [u64; 2], other: u64| {
        digest(&(offsets.map(|offset| FIRST_ARRIVAL + offset), other))
    };
    assert_eq!(of([1, 2], 0), of([5, 9], 0));
    assert_ne!(of([1, 2], 0), of([2, 1], 0));
    assert_ne!(of([1, 2], 0), of([2, 2], 0));
    assert_ne!(of([1, 2], 0), of([1, 2], 1));
}
