//! Judges one workload's history against the promises. It uses nothing of the `reroll` crate, and
//! reads nothing of the controller's record but the id of its key.
//!
//! Pods are taken to read their sources at the revision of the write that starts them. A *change*
//! is a write that alters what they would read.

use std::fmt;

use super::plan::Kind;

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// A source was written; `view` is all that the pods would read now.
    Content {
        view: Vec<u32>,
        written: String,
        missing_since: Option<u64>,
    },
    Created,
    Deployed,
    RecordStripped,
    DeletedByUser,
    /// The controller changed the pod template, recreated the Job or ran the CronJob.
    Restarted,
    Vanished,
    /// The record was written under this key.
    Recorded(String),
    KeyDeleted,
    /// For the reader only.
    Note(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The pods hold the present content.
    Current,
    /// The user deleted it, or it was never created.
    Gone,
    /// A stated limit: the last change came before the first record under the present key.
    BeforeFirstRecord,
    /// A stated limit: the content returned to what the controller may have on record, and no pod
    /// exists here to show it that one started in between.
    ContentReturned,

    ChangeLost,
    JobLost,
    RestartWithoutChange,
    MoreRestartsThanChanges,
    CronJobRunTwice,
    /// Else a controller could excuse any loss by making a new key.
    KeyChangedUnasked,
}

impl Verdict {
    /// The controller may yet put it right.
    pub fn is_owed(self) -> bool {
        matches!(self, Self::ChangeLost | Self::JobLost)
    }

    pub fn is_violation(self) -> bool {
        self >= Self::ChangeLost
    }
}

pub struct History {
    pub kind: Kind,
    /// By revision. The first `Content` is how things stood at the start.
    pub facts: Vec<(u64, Fact)>,
}

struct Version<'a> {
    view: &'a [u32],
    revision: u64,
    /// The revision of the deletion, if it came by creating the source anew.
    under_way_since: u64,
}

impl History {
    pub fn verdict(&self) -> Verdict {
        let Some(created) = self.last(&Fact::Created) else {
            return Verdict::Gone;
        };
        let versions = self.versions();
        let deleted = self.last(&Fact::DeletedByUser);

        // Give each restart the earliest change that no other restart has used.
        let mut served = 0;
        // After a crash the controller cannot tell a user's deletion of a Job from its own.
        let mut may_repeat = self.kind == Kind::Job && deleted.is_some();
        for restart in self.revisions(&Fact::Restarted) {
            match versions.get(served + 1) {
                Some(change) if change.revision < restart => served += 1,
                _ if served == 0 => return Verdict::RestartWithoutChange,
                _ if may_repeat && deleted < Some(restart) => may_repeat = false,
                _ if self.kind == Kind::CronJob => return Verdict::CronJobRunTwice,
                _ => return Verdict::MoreRestartsThanChanges,
            }
        }
        let (first_record, key_changes) = self.first_record();
        if key_changes > self.revisions(&Fact::KeyDeleted).count() {
            return Verdict::KeyChangedUnasked;
        }
        if deleted.is_some() {
            return Verdict::Gone;
        }
        let restarted = self.last(&Fact::Restarted);
        if self.last(&Fact::Vanished) > restarted {
            return Verdict::JobLost;
        }

        let deployed = self.last(&Fact::Deployed);
        let deployed = deployed.filter(|_| self.kind != Kind::CronJob);
        let started = restarted.max(deployed).unwrap_or(created);
        let covered = first_record.unwrap_or(created);
        let in_pods = versions.iter().rposition(|v| v.revision < started);
        let adopted = versions.iter().rposition(|v| v.under_way_since < covered);
        let (in_pods, adopted) = (in_pods.unwrap_or(0), adopted.unwrap_or(0));
        let present = versions.len() - 1;
        let is_present = |version: &Version| version.view == versions[present].view;
        if is_present(&versions[in_pods]) {
            Verdict::Current
        } else if adopted == present {
            Verdict::BeforeFirstRecord
        } else if versions[served..=in_pods.max(adopted)]
            .iter()
            .any(is_present)
        {
            Verdict::ContentReturned
        } else {
            Verdict::ChangeLost
        }
    }

    pub fn changes(&self) -> usize {
        let created = self.last(&Fact::Created).unwrap_or(u64::MAX);
        let deleted = self.last(&Fact::DeletedByUser).unwrap_or(u64::MAX);
        let lived = |version: &&Version| (created..deleted).contains(&version.revision);
        self.versions().iter().filter(lived).count()
    }

    pub fn restarts(&self) -> usize {
        self.revisions(&Fact::Restarted).count()
    }

    pub fn has_record(&self) -> bool {
        self.first_record().0.is_some()
    }

    /// What the pods would read, from one change to the next. Changes before the workload's
    /// creation count: a controller that cannot tell which came first must restart.
    fn versions(&self) -> Vec<Version<'_>> {
        let mut versions = Vec::new();
        for (revision, fact) in &self.facts {
            if let Fact::Content {
                view,
                missing_since,
                ..
            } = fact
            {
                versions.push(Version {
                    view,
                    revision: *revision,
                    under_way_since: missing_since.unwrap_or(*revision),
                });
            }
        }
        versions.dedup_by_key(|version| version.view);
        versions
    }

    /// Since when there has been a record under the present key, and how often the key changed.
    fn first_record(&self) -> (Option<u64>, usize) {
        let (mut since, mut present_key, mut key_changes) = (None, None, 0);
        for (revision, fact) in &self.facts {
            match fact {
                Fact::RecordStripped => since = None,
                Fact::Recorded(key) => {
                    if present_key.replace(key).is_some_and(|former| former != key) {
                        key_changes += 1;
                        since = None;
                    }
                    since.get_or_insert(*revision);
                }
                _ => {}
            }
        }
        (since, key_changes)
    }

    fn revisions<'a>(&'a self, wanted: &'a Fact) -> impl Iterator<Item = u64> + 'a {
        let matching = self.facts.iter().filter(move |(_, fact)| fact == wanted);
        matching.map(|(revision, _)| *revision)
    }

    fn last(&self, wanted: &Fact) -> Option<u64> {
        self.revisions(wanted).last()
    }
}

impl fmt::Display for History {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (revision, fact) in &self.facts {
            write!(out, "  {revision:>8}  ")?;
            match fact {
                Fact::Content {
                    view,
                    written,
                    missing_since,
                } => {
                    let how = missing_since.map_or("written", |_| "deleted and created");
                    writeln!(out, "{written} {how}: pods would read {view:?}")?;
                }
                Fact::Recorded(key) => writeln!(out, "Recorded under key {key}")?,
                Fact::Note(note) => writeln!(out, "    ({note})")?,
                fact => writeln!(out, "{fact:?}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A digit is new content, `c` the creation, `d` a deploy, `r` a restart, `v` a Job vanishing,
    /// `x` a user's deletion, `K` and `L` records under two keys, and `-` the key's deletion.
    fn judge(kind: Kind, story: &str) -> Verdict {
        let fact = |letter: char| match letter {
            'c' => Fact::Created,
            'd' => Fact::Deployed,
            'r' => Fact::Restarted,
            'v' => Fact::Vanished,
            'x' => Fact::DeletedByUser,
            '-' => Fact::KeyDeleted,
            'K' | 'L' => Fact::Recorded(letter.into()),
            digit => Fact::Content {
                view: vec![digit.to_digit(10).unwrap()],
                written: "config".into(),
                missing_since: None,
            },
        };
        let facts = (1..).zip(story.chars().map(fact)).collect();
        History { kind, facts }.verdict()
    }

    #[test]
    fn the_oracle_tells_kept_promises_from_broken_ones() {
        use Kind::{CronJob, Deployment, Job};
        use Verdict::*;
        for (kind, story, expected) in [
            (Deployment, "0cK", Current),
            (Deployment, "0cK12r", Current),
            (Deployment, "0cK12rr", Current),
            (Deployment, "0cK1d", Current),
            (Deployment, "0cK10", Current),
            (Deployment, "0cK1", ChangeLost),
            (Deployment, "0c1", ChangeLost),
            (Deployment, "0cKd1", ChangeLost),
            (Deployment, "0cK1r2", ChangeLost),
            (Deployment, "0cK1r0", ChangeLost),
            (Deployment, "0cK-L1", ChangeLost),
            (Deployment, "0c1K", BeforeFirstRecord),
            (Deployment, "0cK-1L", BeforeFirstRecord),
            (Deployment, "0cK1d0", ContentReturned),
            (Deployment, "0cK1L", KeyChangedUnasked),
            (Deployment, "0cK0r", RestartWithoutChange),
            (Deployment, "0cKr1", RestartWithoutChange),
            (Deployment, "0cK1rr", MoreRestartsThanChanges),
            (Deployment, "0cK1rr2", MoreRestartsThanChanges),
            (Job, "0cK1vr", Current),
            (Job, "0cK1v", JobLost),
            (Job, "0cK1vrvr", MoreRestartsThanChanges),
            (Job, "0cK1vrxvr", Gone),
            (Job, "0cKxvr", RestartWithoutChange),
            (CronJob, "0cK1r", Current),
            (CronJob, "0cK1d", ChangeLost),
            (CronJob, "0cK1rr", CronJobRunTwice),
        ] {
            assert_eq!(judge(kind, story), expected, "{kind:?} {story}");
        }
    }
}
