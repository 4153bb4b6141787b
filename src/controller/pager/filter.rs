//! `--alert-mode`: which news is worth a message. Pure.
//!
//! It remembers only what has been told. How the workloads stand is asked of the engine each time,
//! so a workload that is deleted, spared or overtaken by a deploy cannot keep a summary open.

use std::collections::BTreeMap;

use crate::controller::reporter::subject;
use crate::decide::Change;
use crate::engine::ChangeStage;
use crate::fingerprint::{Workload, WorkloadId};
use crate::report::Subject;
use crate::report::background::StageCounts;
use crate::settings::AlertMode;

pub(super) type Stages = BTreeMap<WorkloadId, ChangeStage>;

pub(super) struct AlertFilter {
    mode: AlertMode,
    spreads: Vec<Spread>,
    /// The workloads whose failure has been told, and whose recovery has not.
    failing: BTreeMap<WorkloadId, Subject>,
}

/// Under `summary`: changes that are on their way to their workloads.
struct Spread {
    changes: Vec<Change>,
    /// The first workload to roll them out. There is none while only `notify` workloads have them.
    first: Option<Subject>,
    has_told_stale: bool,
    /// The workload whose failure stood for all.
    failed: Option<WorkloadId>,
}

/// News that no single notice brings.
#[derive(Debug)]
pub(super) enum Conclusion {
    Ended(Subject, Vec<Change>, StageCounts),
    Recovered(Subject),
}

/// Each method that takes in news returns whether to send it.
impl AlertFilter {
    pub fn new(mode: AlertMode) -> Self {
        Self {
            mode,
            spreads: Vec::new(),
            failing: BTreeMap::new(),
        }
    }

    pub fn restarted(&mut self, workload: &Workload, changes: &[Change]) -> bool {
        if self.mode != AlertMode::Summary {
            return self.mode == AlertMode::Each;
        }
        // Another try is a new start, and its end is the news of the recovery.
        self.failing.remove(&workload.id);
        self.spreads.retain(|it| {
            it.failed.as_ref() != Some(&workload.id) || !Change::any_shared(&it.changes, changes)
        });
        self.join(changes).is_some_and(|it| it.begin(workload))
    }

    pub fn went_stale(&mut self, changes: &[Change]) -> bool {
        if self.mode != AlertMode::Summary {
            return self.mode == AlertMode::Each;
        }
        let spread = self.join(changes);
        spread.is_none_or(|it| !std::mem::replace(&mut it.has_told_stale, true))
    }

    pub fn failed(&mut self, workload: &Workload, changes: &[Change]) -> bool {
        if self.mode == AlertMode::Each {
            return true;
        }
        if self.mode == AlertMode::Summary && self.join(changes).is_some() {
            // A fix that fails too is in a spread of its own, beside the one that it was to mend.
            let is_news =
                |it: &&mut Spread| it.failed.is_none() && Change::any_shared(&it.changes, changes);
            let mut unfailed = self.spreads.iter_mut().filter(is_news).peekable();
            if unfailed.peek().is_none() {
                return false;
            }
            for spread in unfailed {
                spread.begin(workload);
                spread.failed = Some(workload.id.clone());
            }
        }
        self.failing.insert(workload.id.clone(), subject(workload));
        true
    }

    /// For a person's undo. After a failure that has been told, it is no second failure.
    pub fn reverted(&mut self, workload: &Workload, changes: &[Change]) -> bool {
        !self.failing.contains_key(&workload.id) && self.failed(workload, changes)
    }

    /// A rollout may have begun under the last leader, or have waited long for its owner.
    pub fn succeeded(
        &mut self,
        workload: &Workload,
        changes: impl FnOnce() -> Vec<Change>,
    ) -> bool {
        if self.mode == AlertMode::Summary
            && !self.failing.contains_key(&workload.id)
            && let Some(spread) = self.join(&changes())
        {
            spread.begin(workload);
        }
        self.mode == AlertMode::Each
    }

    /// For our undo after a failure, whose alert `has_said_so` or has not.
    pub fn undone(&self, id: &WorkloadId, has_said_so: bool) -> bool {
        self.mode == AlertMode::Each || (!has_said_so && self.failing.contains_key(id))
    }

    /// Takes over the failures that an earlier leader has told.
    pub fn inherit<'a>(&mut self, failed: impl Iterator<Item = &'a Workload>) {
        for workload in failed.take_while(|_| self.mode == AlertMode::Failures) {
            if !self.failing.contains_key(&workload.id) {
                self.failing.insert(workload.id.clone(), subject(workload));
            }
        }
    }

    pub fn awaits_an_ending(&self) -> bool {
        !self.spreads.is_empty() || !self.failing.is_empty()
    }

    pub fn review(
        &mut self,
        stages: impl Fn(&[Change]) -> Stages,
        stage_of: impl Fn(&WorkloadId) -> Option<ChangeStage>,
    ) -> Vec<Conclusion> {
        let mut endings = Vec::new();
        self.spreads.retain_mut(|spread| {
            let stages = stages(&spread.changes);
            let counts = count(&stages);
            if let Some(failed) = spread.failed.take_if(|_| counts.failed == 0) {
                // Unless it has come good with this content, the failure was the last word.
                if stages.get(&failed) != Some(&ChangeStage::Succeeded) {
                    return false;
                }
                self.failing.remove(&failed);
            }
            if spread.failed.is_some() || counts.under_way > 0 {
                return true;
            }
            let first = spread.first.take().filter(|_| !stages.is_empty());
            endings.extend(first.map(|it| Conclusion::Ended(it, spread.changes.clone(), counts)));
            false
        });
        self.failing.retain(|id, subject| match stage_of(id) {
            Some(ChangeStage::Succeeded) => {
                endings.push(Conclusion::Recovered(subject.clone()));
                false
            }
            stage => stage.is_some(),
        });
        endings
    }

    /// Changes that reach a workload together are told together.
    fn join(&mut self, changes: &[Change]) -> Option<&mut Spread> {
        let is_open = |it: &Spread| Change::any_shared(&it.changes, changes);
        if !changes.is_empty() && !self.spreads.iter().any(is_open) {
            self.spreads.push(Spread {
                changes: changes.to_vec(),
                first: None,
                has_told_stale: false,
                failed: None,
            });
        }
        let spread = self.spreads.iter_mut().find(|it| is_open(it))?;
        for change in changes {
            if !Change::any_shared(&spread.changes, std::slice::from_ref(change)) {
                spread.changes.push(change.clone());
            }
        }
        Some(spread)
    }
}

impl Spread {
    /// Returns whether `workload` is the first.
    fn begin(&mut self, workload: &Workload) -> bool {
        let is_first = self.first.is_none();
        self.first.get_or_insert_with(|| subject(workload));
        is_first
    }
}

pub(super) fn count(stages: &Stages) -> StageCounts {
    let at = |stage| stages.values().filter(|it| **it == stage).count();
    StageCounts {
        succeeded: at(ChangeStage::Succeeded),
        failed: at(ChangeStage::Failed),
        under_way: at(ChangeStage::UnderWay),
        waiting: at(ChangeStage::Waiting),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::ChangeStage::{Failed, Succeeded, UnderWay, Waiting};
    use crate::fixtures::{Shop, configmap};

    fn scene(mode: AlertMode) -> (AlertFilter, [Workload; 2], Vec<Change>) {
        let named = |name| Shop::default().workload("deploy", &json!({"metadata": {"name": name}}));
        let change = Change::of_unknown_keys(configmap("app"));
        (AlertFilter::new(mode), ["a", "b"].map(named), vec![change])
    }

    /// With every workload on the change.
    fn review(filter: &mut AlertFilter, stages: &[(&Workload, ChangeStage)]) -> Vec<Conclusion> {
        let stages: Stages = stages.iter().map(|(it, at)| (it.id.clone(), *at)).collect();
        filter.review(|_| stages.clone(), |id| stages.get(id).copied())
    }

    #[test]
    fn a_summary_ends_when_nothing_is_under_way_and_counts_those_that_wait() {
        let (mut filter, [a, b], changes) = scene(AlertMode::Summary);
        assert!(filter.restarted(&a, &changes));
        assert!(review(&mut filter, &[(&a, Succeeded), (&b, UnderWay)]).is_empty());
        let endings = review(&mut filter, &[(&a, Succeeded), (&b, Waiting)]);
        assert!(matches!(&endings[..], [Conclusion::Ended(_, _, counts)] if counts.waiting == 1));
        assert!(!filter.awaits_an_ending());
    }

    #[test]
    fn a_summary_tells_one_failure_and_ends_only_when_all_have_recovered() {
        let (mut filter, [a, b], changes) = scene(AlertMode::Summary);
        assert_eq!(
            [&a, &b].map(|it| filter.restarted(it, &changes)),
            [true, false]
        );
        assert_eq!(
            [&a, &b].map(|it| filter.failed(it, &changes)),
            [true, false]
        );
        assert!(review(&mut filter, &[(&a, Failed), (&b, Succeeded)]).is_empty());
        let endings = review(&mut filter, &[(&a, Succeeded), (&b, Succeeded)]);
        assert!(
            matches!(&endings[..], [Conclusion::Ended(..)]),
            "{endings:?}"
        );
    }

    #[test]
    fn a_change_that_failed_does_not_end_well_when_the_failed_workload_is_deleted() {
        let (mut filter, [a, b], changes) = scene(AlertMode::Summary);
        assert!(filter.failed(&a, &changes));
        assert!(review(&mut filter, &[(&b, Succeeded)]).is_empty());
        assert!(!filter.awaits_an_ending());
    }

    #[test]
    fn a_fix_that_fails_is_told_although_another_workload_keeps_the_first_failure_open() {
        let (mut filter, [a, b], first) = scene(AlertMode::Summary);
        assert_eq!([&b, &a].map(|it| filter.failed(it, &first)), [true, false]);
        let fix = [Change::of_unknown_keys(configmap("fix"))];
        assert!(filter.restarted(&a, &fix));
        assert!(filter.failed(&a, &[&fix[..], &first].concat()));
        assert!(review(&mut filter, &[(&a, Failed), (&b, Failed)]).is_empty());
    }

    #[test]
    fn an_undo_pages_only_if_no_failure_came_before_it() {
        let (mut filter, [a, b], changes) = scene(AlertMode::Failures);
        assert!(filter.failed(&a, &changes));
        assert_eq!(
            [&a, &b].map(|it| filter.reverted(it, &changes)),
            [false, true]
        );
    }

    #[test]
    fn stale_workloads_share_a_summary_that_has_no_end() {
        let (mut filter, [a, _], changes) = scene(AlertMode::Summary);
        assert_eq!([(); 2].map(|()| filter.went_stale(&changes)), [true, false]);
        assert!(review(&mut filter, &[(&a, Waiting)]).is_empty());
    }

    #[test]
    fn only_a_workload_that_failed_recovers_and_not_before_its_fix_has_rolled_out() {
        let (mut filter, [a, b], changes) = scene(AlertMode::Failures);
        assert!(filter.failed(&a, &changes));
        assert!(!filter.restarted(&a, &changes) && !filter.went_stale(&changes));
        assert!(review(&mut filter, &[(&a, UnderWay), (&b, Succeeded)]).is_empty());
        let endings = review(&mut filter, &[(&a, Succeeded), (&b, Succeeded)]);
        assert!(matches!(&endings[..], [Conclusion::Recovered(it)] if it.name == "a"));
    }
}
