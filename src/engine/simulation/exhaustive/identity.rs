//! Says when two states are the same, so that the search goes on from only one of them.
//!
//! The derived `Debug` text of a state holds every field, also one that is added later. The tables
//! here take out of it what no later decision can depend on. They go by the names of fields, so a
//! renamed field only makes the search longer. A test shows that they hide no state of the cluster.

use std::fmt::{Debug, Write};
use std::ops::Range;

use memchr::memmem;
use sha2::{Digest, Sha256};

use super::world::EditSet;

/// Where the engine starts counting its inputs, so that those numbers look like no others.
pub const FIRST_ARRIVAL: u64 = 7_770_000_000_000;
const ARRIVAL_PREFIX: &str = "777000000";
const ARRIVAL_LENGTH: usize = 13;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StateKey {
    /// The cluster, and what the oracle remembers.
    pub cluster: u128,
    /// The leader, and what is under way.
    pub leader: u128,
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

/// The text before a value that is left out, and the text after it.
pub type Omission = (&'static str, &'static str);

const NEVER_READ: [Omission; 4] = [
    // Only metrics are made of it.
    ("counts: Counts {", "effects: "),
    // It orders namespaces, and there is one.
    ("served: ", " "),
    // It is read only for StatefulSets, and there is none.
    ("has_landed: ", ","),
    // The arrival before it already names the event.
    ("foreign_record: Some(Stamp { arrival: #, version: ", " "),
];

/// These are read only while a write, or its controller's report on it, is under way.
pub const SPENT_AT_REST: [Omission; 3] = [
    ("Writes { began: ", ","),
    ("spec_generation: ", ","),
    ("last_reports: {", "}"),
];

pub const ONLY_FOR_OPERATORS: Omission = ("landed_as: ", ",");

/// What the number of an input stands for. The engine only compares these numbers.
#[derive(Clone, Copy, PartialEq)]
enum ArrivalRole {
    /// It is compared only with the start of a list. No event arrives during a list here.
    Spent,
    /// When a source changed, or the latest input of all.
    Change,
    /// When a source was last read afresh.
    Confirmation,
    /// Since when a workload needs its sources read afresh.
    Need,
    Other,
}

impl ArrivalRole {
    fn between(before: &str, after: &str) -> Self {
        let follows = |names: &[&str]| names.iter().any(|it| before.ends_with(it));
        if follows(&["view: ", "list_began: "]) {
            Self::Spent
        } else if follows(&["confirmed: "]) {
            Self::Confirmation
        } else if follows(&["request: ", "foreign_record: Some(Stamp { arrival: "]) {
            Self::Need
        } else if follows(&["PendingChange { stamp: Stamp { arrival: "])
            || after.starts_with(", confirmed: ")
            || after.starts_with(", has_one_etcd: ")
        {
            Self::Change
        } else {
            Self::Other
        }
    }

    fn is_compared_with(self, other: Self) -> bool {
        let includes = |role| self == role || other == role;
        includes(Self::Other) || (includes(Self::Confirmation) && includes(Self::Need))
    }
}

/// `omitted` is left out besides [`NEVER_READ`]. With `None` nothing is, and the order of all
/// arrivals counts.
pub fn digest(state: &impl Debug, omitted: Option<&[Omission]>) -> u128 {
    let mut full = String::with_capacity(1 << 16);
    write!(full, "{state:?}").unwrap();

    let (mut text, mut arrivals) = (String::with_capacity(full.len()), Vec::new());
    let pins = places_of(("pins: Pins {", "packings: "), &full).next();
    let mut copied = 0;
    for start in memmem::find_iter(full.as_bytes(), ARRIVAL_PREFIX) {
        let (before, end) = (&full[copied..start], start + ARRIVAL_LENGTH);
        let role = match omitted {
            Some(_) if pins.iter().any(|it| it.contains(&start)) => ArrivalRole::Spent,
            Some(_) => ArrivalRole::between(before, &full[end..]),
            None => ArrivalRole::Other,
        };
        if role != ArrivalRole::Spent {
            arrivals.push((role, full[start..end].parse::<u64>().unwrap()));
        }
        text.extend([before, "#"]);
        copied = end;
    }
    text.push_str(&full[copied..]);

    let omissions = omitted
        .into_iter()
        .flat_map(|it| it.iter().chain(&NEVER_READ));
    let mut gaps = Vec::from_iter(omissions.flat_map(|it| places_of(*it, &text)));
    gaps.sort_unstable_by_key(|gap| gap.start);
    let (mut hasher, mut hashed) = (Sha256::new(), 0);
    for gap in gaps {
        hasher.update(&text[hashed..gap.start]);
        hashed = gap.end;
    }
    hasher.update(&text[hashed..]);

    for (place, (role, arrival)) in arrivals.iter().enumerate() {
        let earlier = arrivals[..place].iter();
        for (_, other) in earlier.filter(|it| role.is_compared_with(it.0)) {
            hasher.update([arrival.cmp(other) as u8]);
        }
    }
    u128::from_be_bytes(hasher.finalize()[..16].try_into().unwrap())
}

fn places_of((before, after): Omission, text: &str) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text.as_bytes(), before).map(move |at| {
        let start = at + before.len();
        start..start + memmem::find(&text.as_bytes()[start..], after.as_bytes()).unwrap()
    })
}

#[test]
fn only_the_order_of_arrivals_tells_states_apart() {
    let of = |offsets: [u64; 2], other: u64| {
        let arrivals = offsets.map(|offset| FIRST_ARRIVAL + offset);
        digest(&(arrivals, other), Some(&[]))
    };
    assert_eq!(of([1, 2], 0), of([5, 9], 0));
    assert_ne!(of([1, 2], 0), of([2, 1], 0));
    assert_ne!(of([1, 2], 0), of([2, 2], 0));
    assert_ne!(of([1, 2], 0), of([1, 2], 1));
}
