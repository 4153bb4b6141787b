//! `--halt-on-failure`: new content goes to one workload first, and no further if that one fails.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Blocked, Reason, Until};
use crate::commands;
use crate::decide::Change;
use crate::decide::record::CanaryRef;
use crate::fingerprint::policy::CanaryChoice;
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
    /// One of the keys that it is about has changed again since.
    pub superseded: bool,
    /// It is about to restart for that newer content, and the others wait for it. This is kept for
    /// the released API; the engine makes an offer with a rank instead.
    pub goes_first: bool,
}

impl CanaryRun {
    pub(crate) fn new(change: Change, verdict: Verdict, superseded: bool) -> Self {
        Self {
            change,
            verdict,
            superseded,
            goes_first: false,
        }
    }
}

/// How good a canary a stale workload would make. The best sorts first, field by field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    /// It cannot restart just now. Only a workload that must never be the canary waits for it.
    pub is_held: bool,
    /// False for a workload that earlier content may have broken: a fix goes to it first.
    pub is_sound: bool,
    pub choice: CanaryChoice,
    /// A Job's run may do what cannot be undone.
    pub runs_to_completion: bool,
    /// The others would wait this much longer for its verdict.
    pub delay: Duration,
    /// A pod goes before its replacement is ready, so a failure takes capacity away.
    pub loses_a_pod: bool,
    pub replicas: i64,
}

/// What a workload means for the canaries of its sources.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CanaryPart {
    pub runs: Vec<CanaryRun>,
    /// The sources from whose content it has been rolled back.
    pub undone: Vec<SourceId>,
    /// Set while it is stale and could be the canary of these sources.
    pub offer: Option<(Rank, Vec<SourceId>)>,
}

/// A failed canary that has been deleted. Deleting it says nothing good of the content.
#[cfg_attr(test, derive(Clone, Debug))]
struct DeletedCanary {
    id: WorkloadId,
    change: Change,
    /// Only its rollout is gone. The workload itself may try a fix.
    has_moved_on: bool,
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
struct SourceCanaries {
    running: BTreeMap<WorkloadId, CanaryRun>,
    failed: BTreeMap<WorkloadId, CanaryRun>,
    /// How many have passed with each key of each content. No key stands for unknown keys.
    passes: BTreeMap<(Digest, Option<Name>), usize>,
    offers: BTreeSet<(Rank, WorkloadId)>,
    deleted: Vec<DeletedCanary>,
}

impl SourceCanaries {
    /// A pass proves only the keys that its workload uses.
    fn have_proven(&self, change: &Change) -> bool {
        let has_passed = |key: Option<Name>| self.passes.contains_key(&(change.content, key));
        self.has_pass_of(change.content)
            && (has_passed(None) || change.keys.iter().cloned().map(Some).all(has_passed))
    }

    fn has_pass_of(&self, content: Digest) -> bool {
        let next = self.passes.range((content, None)..).next();
        next.is_some_and(|((passed, _), _)| *passed == content)
    }

    /// The halt stays until one of the keys that the workload failed on changes.
    fn failure(&self, id: &WorkloadId, change: &Change) -> Option<&WorkloadId> {
        let halts = |run: &CanaryRun| {
            run.change.content == change.content || (!run.superseded && run.change.overlaps(change))
        };
        // Two workloads that were rolled back from the same values must not keep each other from a fix.
        let own = self.failed.get(id);
        let own = own.filter(|own| !own.superseded && own.change.overlaps(change));
        let has_had = |run: &CanaryRun| {
            let mut keys = run.change.keys.iter().filter(|it| change.keys.contains(it));
            own.is_some_and(|own| keys.all(|it| own.change.keys.contains(it)))
        };
        let mut failed = self.failed.iter();
        Some(
            failed
                .find(|(other, run)| *other != id && halts(run) && !has_had(run))?
                .0,
        )
    }

    /// Nobody can mend a deleted canary, so another workload's success lifts its halt too.
    fn deleted_failure(&self, id: &WorkloadId, change: &Change) -> Option<&WorkloadId> {
        let halts = |it: &&DeletedCanary| {
            (it.change.content == change.content || it.change.overlaps(change))
                && !(it.has_moved_on && it.id == *id)
        };
        let deleted = self.deleted.iter().find(halts)?;
        (!self.have_proven(change)).then_some(&deleted.id)
    }

    /// The workload that is trying the content, or that should try it before `id` does.
    fn canary(&self, id: &WorkloadId, part: &CanaryPart, change: &Change) -> Option<&WorkloadId> {
        if self.have_proven(change) {
            return None;
        }
        // Those that go first do not wait for each other, or none would go.
        let goes_first = part.runs.iter().any(|run| run.goes_first);
        let is_ahead = |run: &CanaryRun| {
            let is_trying = run.change.content == change.content || !run.superseded;
            (run.verdict == Verdict::Running && is_trying) || (run.goes_first && !goes_first)
        };
        let mut runs = self.failed.iter().chain(&self.running);
        if let Some((other, _)) = runs.find(|(other, run)| *other != id && is_ahead(run)) {
            return Some(other);
        }
        let (best, other) = self.offers.iter().find(|(_, other)| other != id)?;
        let is_better = match &part.offer {
            _ if goes_first => false,
            Some((own, _)) if own.choice == CanaryChoice::Never => true,
            Some((own, _)) => !best.is_held && (best, other) < (own, id),
            None => !best.is_held,
        };
        is_better.then_some(other)
    }

    fn is_empty(&self) -> bool {
        self.running.is_empty()
            && self.failed.is_empty()
            && self.passes.is_empty()
            && self.offers.is_empty()
            && self.deleted.is_empty()
    }
}

/// The entries of `passes` that a passed change counts towards.
fn proofs(change: &Change) -> impl Iterator<Item = (Digest, Option<Name>)> {
    let keys = change.keys.iter().cloned().map(Some);
    keys.chain(change.keys.is_empty().then_some(None))
        .map(|key| (change.content, key))
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Canaries {
    by_source: BTreeMap<SourceId, SourceCanaries>,
    by_workload: BTreeMap<WorkloadId, CanaryPart>,
    /// Those whose runs we only assume.
    unseen: BTreeSet<WorkloadId>,
}

static NO_PART: CanaryPart = CanaryPart {
    runs: Vec::new(),
    undone: Vec::new(),
    offer: None,
};

impl Canaries {
    /// Replaces a workload's runs. Returns the sources for which that is news.
    pub fn update(&mut self, id: &WorkloadId, runs: Vec<CanaryRun>) -> Vec<SourceId> {
        let part = CanaryPart {
            runs,
            ..CanaryPart::default()
        };
        self.set(id, part)
    }

    /// Replaces a workload's part. Returns the sources for which that is news.
    pub(crate) fn set(&mut self, id: &WorkloadId, part: CanaryPart) -> Vec<SourceId> {
        self.unseen.remove(id);
        if *self.part_of(id) == part {
            return Vec::new();
        }
        let old = self.by_workload.remove(id).unwrap_or_default();
        let mut news = self.file(id, &old, false);
        news.extend(self.file(id, &part, true));
        for source in &news {
            self.drop_if_empty(source);
        }
        if part != NO_PART {
            self.by_workload.insert(id.clone(), part);
        }
        news
    }

    /// Enters a part under its sources, or takes it out. Returns those sources.
    fn file(&mut self, id: &WorkloadId, part: &CanaryPart, enters: bool) -> Vec<SourceId> {
        let mut sources = Vec::new();
        for run in &part.runs {
            sources.push(run.change.source.clone());
            let of_source = self.by_source.entry(run.change.source.clone()).or_default();
            let runs = match run.verdict {
                Verdict::Running => &mut of_source.running,
                Verdict::Failed => &mut of_source.failed,
                Verdict::Passed => {
                    for proof in proofs(&run.change) {
                        let count = of_source.passes.remove(&proof).unwrap_or(0);
                        let count = count.saturating_add_signed(if enters { 1 } else { -1 });
                        of_source
                            .passes
                            .extend((count > 0).then_some((proof, count)));
                    }
                    continue;
                }
            };
            runs.remove(id);
            runs.extend(enters.then(|| (id.clone(), run.clone())));
        }
        let offer = part.offer.iter();
        for (rank, offered) in offer.filter(|(rank, _)| rank.choice != CanaryChoice::Never) {
            for source in offered {
                sources.push(source.clone());
                let offers = &mut self.by_source.entry(source.clone()).or_default().offers;
                offers.remove(&(*rank, id.clone()));
                offers.extend(enters.then(|| (*rank, id.clone())));
            }
        }
        sources
    }

    fn drop_if_empty(&mut self, source: &SourceId) {
        if self.by_source.get(source).is_some_and(|it| it.is_empty()) {
            self.by_source.remove(source);
        }
    }

    fn part_of(&self, id: &WorkloadId) -> &CanaryPart {
        self.by_workload.get(id).unwrap_or(&NO_PART)
    }

    /// Keeps the halts of a workload that is being deleted.
    pub(crate) fn outlive(&mut self, id: &WorkloadId) {
        for run in self.part_of(id).runs.clone() {
            if run.verdict == Verdict::Failed && !run.superseded {
                self.note_deleted(id.clone(), run.change);
            }
        }
    }

    /// For a canary that cannot be seen. Its own part replaces this run, once there is one.
    pub(crate) fn assume_running(&mut self, id: &WorkloadId, change: Change) {
        let mut part = self.part_of(id).clone();
        if part.runs.iter().all(|it| it.change.source != change.source) {
            part.runs
                .push(CanaryRun::new(change, Verdict::Running, false));
            self.set_unseen(id, part);
        }
    }

    fn set_unseen(&mut self, id: &WorkloadId, part: CanaryPart) {
        self.set(id, part);
        self.unseen.insert(id.clone());
    }

    pub(crate) fn note_deleted(&mut self, id: WorkloadId, change: Change) {
        self.keep_halt(id, change, false);
    }

    /// Keeps the others halted, though the workload that failed may go on to other content.
    pub(crate) fn outlive_run(&mut self, id: WorkloadId, change: Change) {
        self.keep_halt(id, change, true);
    }

    fn keep_halt(&mut self, id: WorkloadId, change: Change, has_moved_on: bool) {
        let of_source = self.by_source.entry(change.source.clone()).or_default();
        if of_source
            .deleted
            .iter()
            .all(|it| it.change.keys != change.keys)
        {
            of_source.deleted.push(DeletedCanary {
                id,
                change,
                has_moved_on,
            });
        }
    }

    /// Ends the wait for a deleted or unseen canary if `edit` concerns the keys that it tried.
    pub(crate) fn note_edit(&mut self, edit: &Change) {
        for id in self.unseen.clone() {
            let mut part = self.part_of(&id).clone();
            part.runs
                .retain(|run| !run.change.touches_same_content(edit));
            self.set_unseen(&id, part);
        }
        if let Some(of_source) = self.by_source.get_mut(&edit.source) {
            of_source.deleted.retain(|it| !it.change.overlaps(edit));
            self.drop_if_empty(&edit.source);
        }
    }

    pub(crate) fn have_proven(&self, change: &Change) -> bool {
        self.of(change).is_some_and(|it| it.have_proven(change))
    }

    /// Whether some workload is trying this content, or has tried it.
    pub(crate) fn has_run_of(&self, change: &Change) -> bool {
        self.by_source.get(&change.source).is_some_and(|of_source| {
            let mut runs = of_source.running.values().chain(of_source.failed.values());
            of_source.has_pass_of(change.content)
                || runs.any(|run| run.change.content == change.content)
        })
    }

    /// Blocks `id` while another workload's rollout of any of this content has failed.
    pub fn check_halt(&self, id: &WorkloadId, changes: &[Change]) -> Result<(), Blocked> {
        let failed = self.find(changes, |of_source, change| of_source.failure(id, change));
        let deleted = || self.find(changes, |it, change| it.deleted_failure(id, change));
        let Some((Change { source, .. }, other)) = failed.or_else(deleted) else {
            return Ok(());
        };
        let other = name_for(id, other);
        let cause = match failed {
            Some(_) => format!("the rollout of {source} failed in {other}"),
            None => {
                format!("{other} was deleted, and its rollout of {source} was not seen to succeed")
            }
        };
        let release = commands::release(id);
        let detail = format!("{cause}; correct the source, or run `{release}`");
        Err(Blocked::new(Reason::Halted, detail).until(Until::Canary(source.clone())))
    }

    /// Blocks `id` while content that nobody has passed with is being tried by another workload, or
    /// is about to be by a better canary.
    pub fn check_canary(&self, id: &WorkloadId, changes: &[Change]) -> Result<(), Blocked> {
        let part = self.part_of(id);
        let canary = self.find(changes, |it, change| it.canary(id, part, change));
        canary.map_or(Ok(()), |(Change { source, .. }, other)| {
            let detail = format!("until {} has rolled out {source}", name_for(id, other));
            Err(Blocked::new(Reason::Canary, detail).until(Until::Canary(source.clone())))
        })
    }

    /// The canary that `id` is behind, whatever else it waits for.
    pub(crate) fn ahead_of(&self, id: &WorkloadId, changes: &[Change]) -> Option<CanaryRef> {
        let part = self.part_of(id);
        let deleted = self.find(changes, |it, change| it.deleted_failure(id, change));
        let (change, other) = deleted.or_else(|| {
            self.find(changes, |of_source, change| {
                let failure = of_source.failure(id, change);
                failure.or_else(|| of_source.canary(id, part, change))
            })
        })?;
        Some(CanaryRef {
            namespace: other.namespace.clone(),
            workload: other.to_string(),
            source: change.source.relative_to(&id.namespace),
            content: change.content,
            deleted: deleted.is_some(),
        })
    }

    /// The first of `changes` for which `pick` names a workload.
    fn find<'a>(
        &'a self,
        changes: &'a [Change],
        pick: impl Fn(&'a SourceCanaries, &Change) -> Option<&'a WorkloadId>,
    ) -> Option<(&'a Change, &'a WorkloadId)> {
        let picked = |change| Some((change, pick(self.of(change)?, change)?));
        changes.iter().find_map(picked)
    }

    fn of(&self, change: &Change) -> Option<&SourceCanaries> {
        self.by_source.get(&change.source)
    }
}

fn name_for(reader: &WorkloadId, other: &WorkloadId) -> String {
    if reader.namespace == other.namespace {
        other.to_string()
    } else {
        format!("{other} in namespace {}", other.namespace)
    }
}
