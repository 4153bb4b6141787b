//! `--halt-on-failure`: new content goes to one workload first, and no further if that one fails.

use std::collections::BTreeMap;

use super::{Blocked, Reason, Until};
use crate::decide::Change;
use crate::fingerprint::{Digest, Name, SourceId, WorkloadId};

// The names that these were released under.
#[doc(hidden)]
#[deprecated]
pub use {Canaries as Board, CanaryRun as Trial};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Running,
    Passed,
    Failed,
}

/// One workload's rollout of one source's content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CanaryRun {
    pub change: Change,
    pub verdict: Verdict,
    /// What the workload uses of the source has changed again since.
    pub superseded: bool,
    /// It is about to restart for that newer content, and should be the first to.
    pub goes_first: bool,
}

#[derive(Default)]
struct CanaryRuns {
    open: BTreeMap<WorkloadId, CanaryRun>,
    failed: BTreeMap<WorkloadId, CanaryRun>,
    /// How many have passed with each key of each content. No key stands for unknown keys.
    passes: BTreeMap<(Digest, Option<Name>), usize>,
}

impl CanaryRuns {
    /// A pass proves only the keys that its workload uses.
    fn have_proven(&self, change: &Change) -> bool {
        let mut of_content = self.passes.range((change.content, None)..);
        let has_any = of_content
            .next()
            .is_some_and(|((content, _), _)| *content == change.content);
        let has_passed = |key: Option<Name>| self.passes.contains_key(&(change.content, key));
        has_any && (has_passed(None) || change.keys.iter().cloned().map(Some).all(has_passed))
    }
}

/// The entries of `passes` that a passed change counts towards.
fn proofs(change: &Change) -> impl Iterator<Item = (Digest, Option<Name>)> {
    let keys = change.keys.iter().cloned().map(Some);
    keys.chain(change.keys.is_empty().then_some(None))
        .map(|key| (change.content, key))
}

#[derive(Default)]
pub struct Canaries {
    by_source: BTreeMap<SourceId, CanaryRuns>,
    by_workload: BTreeMap<WorkloadId, Vec<CanaryRun>>,
}

impl Canaries {
    /// Replaces a workload's trials. Returns the sources for which that is news.
    pub fn update(&mut self, id: &WorkloadId, trials: Vec<CanaryRun>) -> Vec<SourceId> {
        if self
            .by_workload
            .get(id)
            .map_or(trials.is_empty(), |old| *old == trials)
        {
            return Vec::new();
        }
        let old = self.by_workload.remove(id).unwrap_or_default();
        for trial in &old {
            self.withdraw(id, trial);
        }
        for trial in &trials {
            let of_source = self
                .by_source
                .entry(trial.change.source.clone())
                .or_default();
            match trial.verdict {
                Verdict::Running => drop(of_source.open.insert(id.clone(), trial.clone())),
                Verdict::Failed => drop(of_source.failed.insert(id.clone(), trial.clone())),
                Verdict::Passed => {
                    for proof in proofs(&trial.change) {
                        *of_source.passes.entry(proof).or_default() += 1;
                    }
                }
            }
        }
        let news = old
            .iter()
            .chain(&trials)
            .map(|trial| trial.change.source.clone())
            .collect();
        if !trials.is_empty() {
            self.by_workload.insert(id.clone(), trials);
        }
        news
    }

    fn withdraw(&mut self, id: &WorkloadId, trial: &CanaryRun) {
        let Some(of_source) = self.by_source.get_mut(&trial.change.source) else {
            return;
        };
        of_source.open.remove(id);
        of_source.failed.remove(id);
        for proof in proofs(&trial.change).filter(|_| trial.verdict == Verdict::Passed) {
            if let Some(count) = of_source.passes.remove(&proof).filter(|count| *count > 1) {
                of_source.passes.insert(proof, count - 1);
            }
        }
        if of_source.open.is_empty() && of_source.failed.is_empty() && of_source.passes.is_empty() {
            self.by_source.remove(&trial.change.source);
        }
    }

    /// Blocks `id` while another workload's rollout of any of this content has failed. An edit to
    /// keys that the failed one does not use is no new content for the keys that broke it.
    pub fn check_halt(&self, id: &WorkloadId, changes: &[Change]) -> Result<(), Blocked> {
        for (change, trials) in self.trials_of(changes) {
            let halts = |trial: &CanaryRun| {
                trial.change.content == change.content
                    || (!trial.superseded && trial.change.overlaps(change))
            };
            if let Some((other, _)) = trials
                .failed
                .iter()
                .find(|(other, trial)| *other != id && halts(trial))
            {
                let source = &change.source;
                let detail = format!(
                    "the rollout of {source} failed in {}; correct the source, or run `reroll release {id}`",
                    name_for(id, other)
                );
                return Err(
                    Blocked::new(Reason::Halted, detail).until(Until::Canary(source.clone()))
                );
            }
        }
        Ok(())
    }

    /// Blocks `id` while content that nobody has passed with is being tried by another workload, or
    /// is about to be by one that the last content may have broken.
    pub fn check_canary(&self, id: &WorkloadId, changes: &[Change]) -> Result<(), Blocked> {
        // Those that go first do not wait for each other, or none would go.
        let goes_first = self
            .by_workload
            .get(id)
            .is_some_and(|trials| trials.iter().any(|trial| trial.goes_first));
        for (change, trials) in self.trials_of(changes) {
            if trials.have_proven(change) {
                continue;
            }
            let is_ahead = |trial: &CanaryRun| {
                let is_trying = trial.change.content == change.content || !trial.superseded;
                (trial.verdict == Verdict::Running && is_trying)
                    || (trial.goes_first && !goes_first)
            };
            let mut others = trials
                .failed
                .iter()
                .chain(&trials.open)
                .filter(|(other, _)| *other != id);
            if let Some((other, _)) = others.find(|(_, trial)| is_ahead(trial)) {
                let source = &change.source;
                let detail = format!("until {} has rolled out {source}", name_for(id, other));
                return Err(
                    Blocked::new(Reason::Canary, detail).until(Until::Canary(source.clone()))
                );
            }
        }
        Ok(())
    }

    fn trials_of<'a>(
        &'a self,
        changes: &'a [Change],
    ) -> impl Iterator<Item = (&'a Change, &'a CanaryRuns)> {
        changes
            .iter()
            .filter_map(|change| Some((change, self.by_source.get(&change.source)?)))
    }
}

fn name_for(reader: &WorkloadId, other: &WorkloadId) -> String {
    if reader.namespace == other.namespace {
        other.to_string()
    } else {
        format!("{other} in namespace {}", other.namespace)
    }
}
