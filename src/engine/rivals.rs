//! Keeps two installations from fighting over the same workloads.
//!
//! A record with another key is from a key that was lost, or from an installation that is running.
//! To find out which, we adopt a few such workloads first. A running installation puts its records
//! back, and we then leave all of its workloads alone.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::fingerprint::{Digest, WorkloadId};
use crate::pace::later;

/// More than one, since a write may be refused.
const PROBES: usize = 3;
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a finding holds. An installation may be removed at any time.
const MEMORY: Duration = Duration::from_mins(15);

#[cfg_attr(test, derive(Clone, Debug))]
enum Liveness {
    /// These workloads may be adopted, and the others wait. None may restart.
    Probing(Vec<WorkloadId>),
    Running,
    Gone,
}

/// By the ID of the other key, with the time at which the entry ends.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Rivals(BTreeMap<Digest, (Liveness, Timestamp)>);

impl Rivals {
    /// We are about to decide on a workload that we found with a record of `key`.
    pub fn meet(&mut self, key: Digest, id: &WorkloadId, now: Timestamp) {
        let first = (Liveness::Probing(Vec::new()), later(now, PATIENCE));
        if let (Liveness::Probing(probes), _) = self.0.entry(key).or_insert(first)
            && probes.len() < PROBES
            && !probes.contains(id)
        {
            probes.push(id.clone());
        }
    }

    /// A new record has been written with `key`. Returns whether that is news.
    pub fn note_write(&mut self, key: Digest, now: Timestamp) -> bool {
        let before = self.0.insert(key, (Liveness::Running, later(now, MEMORY)));
        !matches!(before, Some((Liveness::Running, _)))
    }

    pub fn is_probing(&self, key: Digest) -> bool {
        matches!(self.0.get(&key), Some((Liveness::Probing(_), _)))
    }

    /// Whether a workload that carries a record of `key` is ours to write to.
    pub fn permit(&self, key: Digest, id: &WorkloadId) -> bool {
        match self.0.get(&key) {
            Some((Liveness::Probing(probes), _)) => probes.contains(id),
            Some((Liveness::Running, _)) => false,
            Some((Liveness::Gone, _)) | None => true,
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.0.values().map(|(_, ends)| *ends).min()
    }

    /// Returns whether any entry has ended.
    pub fn expire(&mut self, now: Timestamp) -> bool {
        let ended: Vec<_> = self.0.extract_if(.., |_, (_, ends)| *ends <= now).collect();
        for (key, (liveness, _)) in &ended {
            if matches!(liveness, Liveness::Probing(_)) {
                self.0.insert(*key, (Liveness::Gone, later(now, MEMORY)));
            }
        }
        !ended.is_empty()
    }
}
