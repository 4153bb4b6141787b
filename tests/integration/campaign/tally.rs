//! The figures of a run.

use std::collections::BTreeMap;
use std::fmt;

use super::faults::Trouble;
use super::oracle::{History, Verdict};

#[derive(Default)]
pub struct Tally {
    pub rounds: usize,
    pub edits: usize,
    /// Only those that met a process, a connection or a request.
    pub faults: Vec<Trouble>,
    pub changes: usize,
    pub restarts: usize,
    verdicts: Vec<Verdict>,
    pub violations: Vec<String>,
}

impl Tally {
    pub fn of_round(edits: usize, faults: Vec<Trouble>) -> Self {
        Self {
            rounds: 1,
            edits,
            faults,
            ..Self::default()
        }
    }

    pub fn count(&mut self, title: &str, history: &History) {
        let verdict = history.verdict();
        self.changes += history.changes();
        self.restarts += history.restarts();
        self.verdicts.push(verdict);
        if verdict.is_violation() {
            let violation = format!("{verdict:?} in {title}\n  revision\n{history}");
            self.violations.push(violation);
        }
    }

    pub fn add(&mut self, other: Self) {
        self.rounds += other.rounds;
        self.edits += other.edits;
        self.faults.extend(other.faults);
        self.changes += other.changes;
        self.restarts += other.restarts;
        self.verdicts.extend(other.verdicts);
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
            self.verdicts.len(),
            self.changes,
            self.restarts
        )?;
        write_counts(out, &self.verdicts)
    }
}

fn write_counts<T: Ord + fmt::Debug>(out: &mut fmt::Formatter, items: &[T]) -> fmt::Result {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_insert(0_usize) += 1;
    }
    let mut counts = counts.iter();
    counts.try_for_each(|(item, count)| writeln!(out, "{count:>8} {item:?}"))
}
