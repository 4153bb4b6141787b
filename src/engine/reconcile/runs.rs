//! A CronJob's runs: naming them, finding them, and never starting one twice.

use super::{Need, Pass, Step, deliver};
use crate::accessor::{Concurrency, Progress};
use crate::decide::record::{LastRestart, Outcome};
use crate::engine::cluster::Cluster;
use crate::engine::state::WorkloadState;
use crate::engine::unmanaged::RunState;
use crate::fingerprint::{Digest, Name, Workload};
use crate::index::{Resource, Watch, WatchState};

/// A Job's name must fit in a label.
const MAX_JOB_NAME: usize = 63;
const RUN_SUFFIX_LENGTH: usize = 10;

/// The name of the run that follows `count` others. A retry arrives at the same name, so it cannot
/// start a second run.
pub fn name(cronjob: &Workload, count: u64) -> Name {
    let suffix = Digest::of([cronjob.uid.as_bytes(), &count.to_be_bytes()]).to_string();
    let room = MAX_JOB_NAME - RUN_SUFFIX_LENGTH - 1;
    let prefix: String = cronjob.id.name.chars().take(room).collect();
    let prefix = prefix.trim_end_matches(['-', '.']);
    format!("{prefix}-{suffix:.RUN_SUFFIX_LENGTH$}").into()
}

/// A CronJob's unfinished runs, by name and, where known, UID. One that we have only just started
/// may not have reached the watch yet.
pub fn active(cronjob: &WorkloadState, cluster: &Cluster) -> Vec<(Name, Option<Name>)> {
    let seen = cluster.unmanaged.runs_of(&cronjob.workload);
    let last = cronjob.notes.last.as_ref();
    let last =
        last.filter(|last| cronjob.delivering.awaits_run && last.outcome == Outcome::Rolling);
    seen.filter(|(_, run)| run.is_active())
        .map(|(name, run)| (name.clone(), Some(run.uid.clone())))
        .chain(last.and_then(|last| Some((last.marker.clone()?, None))))
        .collect()
}

impl Pass<'_> {
    fn is_cronjob(&self) -> bool {
        self.state.workload.id.kind == self.cluster.kinds.cronjob
    }

    fn watch_of_jobs(&self) -> WatchState {
        let namespace = &self.state.workload.id.namespace;
        self.cluster.watch_of(&self.cluster.kinds.job, namespace)
    }

    fn run(&self, name: &Name) -> Option<&RunState> {
        let mut runs = self.cluster.unmanaged.runs_of(&self.state.workload);
        runs.find(|(job, _)| *job == name).map(|(_, run)| run)
    }

    /// With Jobs switched off, they are watched only where a CronJob has a run to start or follow.
    pub(super) fn has_watch_of_runs(&mut self) -> bool {
        let state = &*self.state;
        let is_lacking = self.is_cronjob()
            && self.cluster.follows(state)
            && (state.staleness.is_stale() || state.notes.last.iter().any(|last| last.is_open()))
            && self.watch_of_jobs() == WatchState::default();
        self.decision.needs.extend(is_lacking.then(|| {
            Need::Watch(Watch {
                resource: Resource::Workload(self.cluster.kinds.job.clone()),
                namespace: Some(state.workload.id.namespace.clone()),
            })
        }));
        !is_lacking
    }

    /// Whether a run has completed since `last` began, on the same content.
    fn has_later_success(&self, last: &LastRestart) -> bool {
        let mut runs = self.cluster.unmanaged.runs_of(&self.state.workload);
        !self.state.staleness.is_stale()
            && runs.any(|(_, it)| {
                it.progress == Progress::Complete && it.run.created > last.at.as_second()
            })
    }

    pub(super) fn progress_of_run(&mut self, last: &LastRestart) -> Progress {
        // A run that has failed never recovers, but its CronJob does.
        if last.outcome == Outcome::Failed && self.has_later_success(last) {
            return Progress::Complete;
        }
        let name = last.marker.as_ref();
        let progress = name.and_then(|name| Some(&self.run(name)?.progress));
        let progress = progress
            .or(self.state.delivering.end_of_deleted_run.as_deref())
            .cloned();
        // While Jobs cannot be listed, a run that we do not see has not been deleted.
        let is_awaited = self.state.delivering.awaits_run || self.watch_of_jobs().refused;
        self.state.delivering.awaits_run = is_awaited && progress.is_none();
        match progress {
            Some(progress) => progress,
            None if is_awaited => Progress::Rolling,
            None => self.progress_of_vanished_run(last),
        }
    }

    /// A run on which a halt depends may have failed, and counts so, as a deleted canary does.
    fn progress_of_vanished_run(&self, last: &LastRestart) -> Progress {
        let why = "its run was deleted before it was seen to end";
        let halts = last.telling && self.cluster.settings.halt_on_failure;
        let is_being_replaced = self.state.workload.status.concurrency == Concurrency::Replace
            && self.state.staleness.is_stale();
        if !halts || last.outcome != Outcome::Rolling {
            Progress::AwaitsOwner(why)
        } else if self.has_later_success(last) {
            Progress::Complete
        } else if is_being_replaced {
            Progress::Rolling
        } else {
            Progress::Failed(why.into())
        }
    }

    /// A crash or a lost reply may have come between starting a run and recording it. The run says
    /// which content it was for.
    pub(super) fn claim_unrecorded_run(&mut self) {
        if !self.is_cronjob() {
            return;
        }
        // Counting from the time keeps the names of runs apart even if the record is lost.
        let first = self.now.as_second().unsigned_abs();
        self.state.notes.runs.get_or_insert(first);
        while let Some((content, following)) = self.unrecorded_run() {
            let present = self.state.renewed_baseline(self.cluster).digest();
            if self.state.staleness.is_stale() && content.as_deref() == Some(&present.to_string()) {
                let (attempt, _) =
                    deliver::write(self.state, self.cluster, Step::Restart, self.now);
                self.state.commit(attempt, None, self.now);
            } else if self.state.awaits_source(self.cluster) {
                // The source may come back with the content that the run was for.
                return;
            }
            self.state.notes.runs = Some(following);
        }
    }

    /// Frees the next name for a run that starts although a source is away.
    pub(super) fn pass_unrecorded_runs(&mut self) {
        while let Some((_, following)) = self.unrecorded_run() {
            self.state.notes.runs = Some(following);
        }
    }

    /// If the next run's name is taken: the content that that run was for, and the count after it.
    fn unrecorded_run(&self) -> Option<(Option<Name>, u64)> {
        let count = self.state.notes.runs?;
        let taken = self.run(&name(&self.state.workload, count))?;
        Some((taken.run.content.clone(), count.wrapping_add(1)))
    }
}
