//! The little that is kept of workloads that have not opted in: others may wait for them, borrow
//! their template or, if they are a CronJob's runs, be held up by them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::accessor::{Kind, Progress};
use crate::fingerprint::{Digest, Name, Operator, Run, Template, Workload, WorkloadId};

#[cfg_attr(test, derive(Clone, Debug))]
pub struct UnmanagedWorkload {
    pub arrival: u64,
    pub uid: Digest,
    pub is_settled: bool,
    /// Which unreadable annotations have been reported.
    pub problems: Digest,
    /// Kept only where a Rollout could borrow it.
    pub template: Option<Arc<Template>>,
    cronjob: Option<Name>,
}

#[cfg_attr(test, derive(Clone, Debug))]
pub struct RunState {
    pub uid: Name,
    pub run: Run,
    pub progress: Progress,
    pub deleting: bool,
}

impl RunState {
    pub fn is_active(&self) -> bool {
        !self.deleting && !self.has_ended()
    }

    fn has_ended(&self) -> bool {
        matches!(self.progress, Progress::Complete | Progress::Failed(_))
    }
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct UnmanagedWorkloads {
    all: BTreeMap<WorkloadId, UnmanagedWorkload>,
    /// By namespace, CronJob and Job.
    runs: BTreeMap<(Name, Name, Name), RunState>,
}

impl UnmanagedWorkloads {
    pub fn get(&self, id: &WorkloadId) -> Option<&UnmanagedWorkload> {
        self.all.get(id)
    }

    pub fn insert(&mut self, workload: &Workload, arrival: u64, lends_template: bool) {
        let id = &workload.id;
        self.remove(id);
        let progress = workload.status.progress(workload.generation);
        let unmanaged = UnmanagedWorkload {
            arrival,
            uid: Digest::of([&*workload.uid]),
            is_settled: progress == Progress::Complete,
            problems: problems_digest(workload),
            template: lends_template.then(|| workload.template.clone()),
            cronjob: workload.run.as_ref().map(|run| run.cronjob.clone()),
        };
        self.all.insert(id.clone(), unmanaged);
        if let Some(run) = workload.run.as_deref().cloned() {
            let key = (id.namespace.clone(), run.cronjob.clone(), id.name.clone());
            self.runs.insert(
                key,
                RunState {
                    uid: workload.uid.clone(),
                    run,
                    progress,
                    deleting: workload.deleting,
                },
            );
        }
    }

    /// How this Job has ended, if it is a CronJob's run.
    pub fn end_of_run(&self, id: &WorkloadId) -> Option<&Progress> {
        let cronjob = self.all.get(id)?.cronjob.clone()?;
        let run = self
            .runs
            .get(&(id.namespace.clone(), cronjob, id.name.clone()))?;
        run.has_ended().then_some(&run.progress)
    }

    /// Returns the name of the CronJob whose run it was.
    pub fn remove(&mut self, id: &WorkloadId) -> Option<Name> {
        let cronjob = self.all.remove(id)?.cronjob?;
        self.runs
            .remove(&(id.namespace.clone(), cronjob.clone(), id.name.clone()));
        Some(cronjob)
    }

    /// A CronJob's runs, by name.
    pub fn runs_of<'a>(
        &'a self,
        cronjob: &'a Workload,
    ) -> impl Iterator<Item = (&'a Name, &'a RunState)> {
        let WorkloadId {
            namespace, name, ..
        } = &cronjob.id;
        self.runs
            .range((namespace.clone(), name.clone(), Name::default())..)
            .take_while(move |((in_namespace, owner, _), _)| {
                in_namespace == namespace && owner == name
            })
            .filter(|(_, state)| state.run.cronjob_uid == cronjob.uid)
            .map(|((_, _, job), state)| (job, state))
    }

    pub fn of_kind<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = (&'a WorkloadId, u64)> {
        let all = self.all.iter().filter(move |(id, _)| id.kind == *kind);
        all.map(|(id, unmanaged)| (id, unmanaged.arrival))
    }
}

pub fn problems_digest(workload: &Workload) -> Digest {
    match (workload.problems(), workload.misplaced_under()) {
        ([], None) => Digest::default(),
        (problems, operator) => {
            let problems = problems.iter().map(ToString::to_string);
            Digest::of(problems.chain(operator.map(Operator::advice)))
        }
    }
}
