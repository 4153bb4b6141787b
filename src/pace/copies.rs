//! `--canary-scope=cluster`: sources of one kind, name and content share a canary across namespaces.
//!
//! That two namespaces hold the same content is known only here, in memory. So the reason for a
//! wait, which goes into a record, names neither the canary nor its namespace.

use std::collections::BTreeMap;

use super::canary::{Canaries, CanaryPart, CanaryRun, Verdict};
use super::{Blocked, Reason, Until};
use crate::commands;
use crate::decide::Change;
use crate::fingerprint::{Digest, Name, Selection, SourceId, WorkloadId};
use crate::index::Sources;

/// How many failed contents are remembered.
const MAX_FAILURES: usize = 1024;

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub(crate) struct CopyCanaries {
    /// Its sources are those of [`shared`].
    canaries: Canaries,
    /// What each workload's runs stood for, by their content. A run outlasts that content.
    posted: BTreeMap<WorkloadId, Vec<(Digest, Change)>>,
    /// Copies change one after the other, so a halt must last until the last has the fix, although
    /// the canary has moved on.
    failures: Vec<Change>,
}

/// The change as one to all the copies that hold what its source holds now.
fn shared(change: &Change, sources: &Sources) -> Option<Change> {
    let content = sources.lookup(&change.source).source()?.copy_digest;
    (content != Digest::default()).then(|| {
        let name = format!("{}/{content}", change.source.name);
        let source = SourceId::new(change.source.kind, Name::default(), name);
        Change {
            source,
            content,
            ..change.clone()
        }
    })
}

impl CopyCanaries {
    /// Takes in a workload's part among the canaries of its own namespace. Returns the shared sources
    /// for which that is news.
    pub fn set(&mut self, id: &WorkloadId, own: &CanaryPart, sources: &Sources) -> Vec<SourceId> {
        let before = self.posted.remove(id).unwrap_or_default();
        let (mut part, mut posted) = (CanaryPart::default(), Vec::new());
        for run in &own.runs {
            let present = sources.lookup(&run.change.source).source();
            // An undone workload is stale already, so its staleness cannot show a correction.
            let has_same_keys = !run.superseded && !own.undone.contains(&run.change.source);
            let is_present = present
                .is_some_and(|it| it.content.digest(&Selection::all()) == run.change.content)
                || (has_same_keys && run.verdict != Verdict::Passed);
            let earlier = || {
                Some(
                    before
                        .iter()
                        .find(|it| it.0 == run.change.content)?
                        .1
                        .clone(),
                )
            };
            let Some(change) = shared(&run.change, sources)
                .filter(|_| is_present)
                .or_else(earlier)
            else {
                continue;
            };
            if run.verdict == Verdict::Failed {
                self.remember_failure(id, &change);
            }
            posted.push((run.change.content, change.clone()));
            part.runs.push(CanaryRun::new(change, run.verdict, false));
        }
        part.offer = own.offer.as_ref().map(|(rank, offered)| {
            let copies = offered
                .iter()
                .filter_map(|it| shared(&Change::of_unknown_keys(it.clone()), sources));
            (*rank, copies.map(|it| it.source).collect())
        });
        if !posted.is_empty() {
            self.posted.insert(id.clone(), posted);
        }
        let news = self.canaries.set(id, part);
        // Content that has come good must not be halted when its passes give way to later ones.
        let is_proven =
            |it: &mut Change| news.contains(&it.source) && self.canaries.have_proven(it);
        let proven: Vec<Change> = self.failures.extract_if(.., is_proven).collect();
        proven.iter().for_each(|it| self.canaries.note_edit(it));
        news
    }

    fn remember_failure(&mut self, id: &WorkloadId, change: &Change) {
        if self.failures.contains(change) {
            return;
        }
        if self.failures.len() == MAX_FAILURES {
            self.canaries.note_edit(&self.failures.remove(0));
        }
        self.failures.push(change.clone());
        self.canaries.outlive_run(id.clone(), change.clone());
    }

    /// Whether a copy has passed with this content, so that its namespace needs no canary of its own.
    pub fn have_proven(&self, change: &Change, sources: &Sources) -> bool {
        shared(change, sources).is_some_and(|it| self.canaries.have_proven(&it))
    }

    pub fn check_halt(
        &self,
        id: &WorkloadId,
        changes: &[Change],
        sources: &Sources,
    ) -> Result<(), Blocked> {
        self.check(changes, sources, |it| self.canaries.check_halt(id, it))
            .map_err(|(source, until)| {
                let release = commands::release(id);
                let detail = format!(
                    "a canary has failed on {source}; correct the source, or run `{release}`"
                );
                Blocked::new(Reason::ClusterHalted, detail).until(until)
            })
    }

    pub fn check_canary(
        &self,
        id: &WorkloadId,
        changes: &[Change],
        sources: &Sources,
    ) -> Result<(), Blocked> {
        self.check(changes, sources, |it| self.canaries.check_canary(id, it))
            .map_err(|(source, until)| {
                Blocked::new(
                    Reason::ClusterCanary,
                    format!("until a canary has rolled out {source}"),
                )
                .until(until)
            })
    }

    fn check<'a>(
        &self,
        changes: &'a [Change],
        sources: &Sources,
        check: impl Fn(&[Change]) -> Result<(), Blocked>,
    ) -> Result<(), (&'a SourceId, Until)> {
        let blocked = changes.iter().find_map(|change| {
            let until = check(&[shared(change, sources)?]).err()?.until?;
            Some((&change.source, until))
        });
        blocked.map_or(Ok(()), Err)
    }
}
