//! The figures of a run.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct Tally {
    pub rounds: usize,
    pub edits: usize,
    /// Only those that met a process, a connection or a request.
    pub faults: Vec<String>,
    pub changes: usize,
    pub restarts: usize,
    /// One for each workload.
    pub endings: Vec<String>,
    /// The occasions on which a promise could have been broken, and those that a limit excuses.
    pub occasions: Vec<String>,
    pub violations: Vec<String>,
}

impl Tally {
    pub fn of_round(edits: usize, faults: Vec<String>) -> Self {
        Self {
            rounds: 1,
            edits,
            faults,
            ..Self::default()
        }
    }

    pub fn add(&mut self, other: Self) {
        self.rounds += other.rounds;
        self.edits += other.edits;
        self.faults.extend(other.faults);
        self.changes += other.changes;
        self.restarts += other.restarts;
        self.endings.extend(other.endings);
        self.occasions.extend(other.occasions);
        self.violations.extend(other.violations);
    }

    pub fn headline(&self) -> String {
        let (faults, violations) = (self.faults.len(), self.violations.len());
        let Self { rounds, edits, .. } = self;
        format!("{rounds} rounds, {edits} edits, {faults} faults, {violations} violations")
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.headline())?;
        writeln!(out, "faults")?;
        write_counts(out, &self.faults)?;
        writeln!(
            out,
            "{} workloads saw {} changes and {} restarts, and ended as",
            self.endings.len(),
            self.changes,
            self.restarts
        )?;
        write_counts(out, &self.endings)?;
        if !self.occasions.is_empty() {
            writeln!(out, "the oracle met")?;
        }
        write_counts(out, &self.occasions)
    }
}

fn write_counts(out: &mut fmt::Formatter, items: &[String]) -> fmt::Result {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_insert(0_usize) += 1;
    }
    let mut counts = counts.iter();
    counts.try_for_each(|(item, count)| writeln!(out, "{count:>8} {item}"))
}
