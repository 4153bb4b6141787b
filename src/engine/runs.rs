//! A CronJob's runs: naming them, finding them, and never starting one twice.

use jiff::Timestamp;

use super::Engine;
use super::plan::Step;
use super::tracked::Tracked;
use crate::decide::record::Outcome;
use crate::fingerprint::{Digest, Name, Workload};
use crate::index::{Resource, Watch, WatchState};

/// A Job's name must fit in a label.
const MAX_JOB_NAME: usize = 63;
const RUN_SUFFIX_LENGTH: usize = 10;

/// The name of the run that follows `runs` others. A retry arrives at the same name, so it cannot
/// start a second run.
pub fn run_name(cronjob: &Workload, runs: u64) -> Name {
    let suffix = Digest::of([cronjob.uid.as_bytes(), &runs.to_be_bytes()]).to_string();
    let prefix: String = cronjob
        .id
        .name
        .chars()
        .take(MAX_JOB_NAME - RUN_SUFFIX_LENGTH - 1)
        .collect();
    format!(
        "{}-{suffix:.RUN_SUFFIX_LENGTH$}",
        prefix.trim_end_matches(['-', '.'])
    )
    .into()
}

impl Engine {
    /// With Jobs switched off, they are watched only where a CronJob has a run to start or follow.
    pub(super) fn feed_of_runs(&mut self, cronjob: &Tracked) -> WatchState {
        let (resource, namespace) = (
            Resource::Workload(self.kinds.job.clone()),
            &cronjob.workload.id.namespace,
        );
        let is_following = cronjob
            .notes
            .last
            .as_ref()
            .is_some_and(|last| last.is_open());
        if !self.kinds.is_enabled(&self.kinds.job) && (cronjob.staleness.is_stale() || is_following)
        {
            self.demand(Watch {
                resource: resource.clone(),
                namespace: Some(namespace.clone()),
            });
        }
        self.sources.feeds.covering(resource, namespace)
    }

    /// A crash or a lost reply may have come between starting a run and recording it. The run says
    /// which content it was for.
    pub(super) fn claim_unrecorded_run(&mut self, tracked: &mut Tracked, now: Timestamp) {
        // Counting from the time keeps the names of runs apart even if the record is lost.
        let first = now.as_second().unsigned_abs();
        tracked.notes.runs.get_or_insert(first);
        while let Some((content, following)) = self.unrecorded_run(tracked) {
            let renewed = tracked.renewed_baseline(&self.sources, self.triggers);
            if tracked.staleness.is_stale()
                && content.as_deref() == Some(&renewed.digest().to_string())
            {
                let (attempt, _) = self.attempt(tracked, Step::Restart, now);
                tracked.commit(attempt, now);
            } else if tracked.awaits_source(&self.sources) {
                // The source may come back with the content that the run was for.
                return;
            }
            tracked.notes.runs = Some(following);
        }
    }

    /// Frees the next name for a run that starts although a source is away.
    pub(super) fn pass_unrecorded_runs(&self, tracked: &mut Tracked) {
        while let Some((_, following)) = self.unrecorded_run(tracked) {
            tracked.notes.runs = Some(following);
        }
    }

    /// If the next run's name is taken: the content that that run was for, and the count after it.
    fn unrecorded_run(&self, cronjob: &Tracked) -> Option<(Option<Name>, u64)> {
        let runs = cronjob.notes.runs?;
        let name = run_name(&cronjob.workload, runs);
        let (_, state) = self
            .bystanders
            .runs_of(&cronjob.workload)
            .find(|(job, _)| **job == name)?;
        Some((state.run.content.clone(), runs.wrapping_add(1)))
    }

    /// A CronJob's unfinished runs, by name and, where known, UID. One that we have only just
    /// started may not have reached the watch yet.
    pub(super) fn active_runs(&self, cronjob: &Tracked) -> Vec<(Name, Option<Name>)> {
        let seen = self
            .bystanders
            .runs_of(&cronjob.workload)
            .filter(|(_, state)| state.is_active());
        let last = cronjob
            .notes
            .last
            .as_ref()
            .filter(|last| cronjob.awaits_run && last.outcome == Outcome::Rolling);
        let awaited = last.and_then(|last| Some((last.marker.clone()?, None)));
        seen.map(|(name, state)| (name.clone(), Some(state.uid.clone())))
            .chain(awaited)
            .collect()
    }
}
