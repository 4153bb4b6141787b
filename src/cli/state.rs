//! How a workload stands, in words and in JSON. The engine's [`Snapshot`] is the judge of that.

use anstyle::Style;
use jiff::Timestamp;
use serde::Serialize;

use super::cluster::{RecentPods, Session};
use super::output::{ACCENT, BAD, GOOD, Line, PENDING};
use crate::decide::describe;
use crate::decide::exposure::{mounted_live, pods_on_new_content};
use crate::decide::record::{Outcome, Record, RecordError};
use crate::engine::{Report, Snapshot, State, record_of};
use crate::fingerprint::{SourceId, Workload, WorkloadId};
use crate::pace::whole_seconds;

pub const NOT_ADOPTED: &str = "not-adopted";

impl State {
    pub fn word(self) -> (Style, &'static str) {
        match self {
            Self::Current => (GOOD, "current"),
            Self::Waiting => (PENDING, "waiting"),
            Self::Rolling => (ACCENT, "rolling"),
            Self::Failed => (BAD, "failed"),
        }
    }

    pub fn line(self) -> Line {
        let (style, word) = self.word();
        Line::styled(style, word)
    }
}

/// How every JSON answer names an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ObjectRef {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl ObjectRef {
    /// As kubectl writes it: `deployment/web`.
    pub fn short(&self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.name)
    }

    /// Adds the namespace if it is not `home`.
    pub fn seen_from(&self, home: &str) -> String {
        match self.namespace == home || self.namespace.is_empty() {
            true => self.short(),
            false => format!("{} in {}", self.short(), self.namespace),
        }
    }
}

impl From<&WorkloadId> for ObjectRef {
    fn from(id: &WorkloadId) -> Self {
        Self {
            namespace: id.namespace.to_string(),
            kind: id.kind.name.clone(),
            name: id.name.to_string(),
        }
    }
}

impl From<&SourceId> for ObjectRef {
    fn from(id: &SourceId) -> Self {
        let (singular, name) = id.kind_and_name();
        let is_custom = id.kind == crate::fingerprint::SourceKind::Custom;
        Self {
            namespace: id.namespace.to_string(),
            kind: if is_custom { singular } else { id.kind.name() }.into(),
            name: name.into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub state: State,
    /// Stable, for scripts; empty when there is nothing to say.
    pub reason: &'static str,
    pub detail: String,
    pub waiting_since: Option<Timestamp>,
    pub last_restart: Option<RestartSummary>,
    pub strategy: &'static str,
    /// The sources that the record names.
    pub sources: Vec<String>,
    /// While it waits: in how many pods a container has started since the change, if we have looked.
    pub pods_on_new_content: Option<usize>,
    /// While it waits: the changed sources that have reached its running pods as files.
    pub mounted_live: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RestartSummary {
    pub at: Timestamp,
    pub outcome: Outcome,
    pub cause: String,
}

/// Whether a controller looks after it. A record shows that one does, whatever settings we assume.
pub fn is_managed(session: &Session, workload: &Workload) -> bool {
    workload.is_opted_in()
        || (workload.record.is_some()
            && session.installation.home().is_none()
            && record_of(workload).is_some())
}

impl Standing {
    pub fn of(session: &Session, snapshot: &Snapshot, workload: &Workload) -> Self {
        let (home, record) = (&workload.id.namespace, record_of(workload));
        let notes = record.as_ref().map(|record| &record.body.notes);
        let wait = notes.and_then(|notes| notes.wait.as_deref());
        let last = notes.and_then(|notes| notes.last.as_deref());
        let report = snapshot.report(&workload.id).filter(|_| record.is_some());
        let Report {
            state,
            reason,
            detail,
        } = match (report, workload.policy.problems.first()) {
            (None, _) => unrecorded(session, workload),
            (Some(report), Some(problem)) if report.state == State::Current => {
                Report::new(State::Current, "invalid-annotation", problem.to_string())
            }
            (Some(report), _) => report,
        };
        let baseline = record
            .as_ref()
            .map(|record| record.baseline(home))
            .unwrap_or_default();
        Self {
            object: (&workload.id).into(),
            state,
            reason,
            detail,
            waiting_since: wait.map(|wait| whole_seconds(wait.since)),
            last_restart: last.map(|last| RestartSummary {
                at: whole_seconds(last.at),
                outcome: last.outcome,
                cause: describe(&last.causes(home), home),
            }),
            strategy: workload.policy.strategy.as_str(),
            sources: baseline.ids().map(|id| id.relative_to(home)).collect(),
            pods_on_new_content: None,
            mounted_live: mounted_live(
                workload,
                snapshot.pending(&workload.id),
                snapshot.is_pinned(&workload.id),
            )
            .map(ToString::to_string)
            .collect(),
        }
    }

    #[must_use]
    pub fn amended(
        self,
        Report {
            state,
            reason,
            detail,
        }: Report,
    ) -> Self {
        Self {
            state,
            reason,
            detail,
            ..self
        }
    }

    /// Lets an Event speak where the record could not be written. A recorded wait says more.
    #[must_use]
    pub fn warned(self, warning: Option<Report>) -> Self {
        match warning.filter(|_| self.waiting_since.is_none()) {
            // What the record says of a rollout that is not over still holds.
            Some(it) if it.state == State::Current && self.is_unsettled() => self,
            Some(warning) => self.amended(warning),
            None => self,
        }
    }

    #[must_use]
    pub fn exposed(mut self, pods: &RecentPods, snapshot: &Snapshot, workload: &Workload) -> Self {
        let count = |(since, pods)| {
            pods_on_new_content(workload, snapshot.pending(&workload.id), since, pods)
        };
        self.pods_on_new_content = self
            .waiting_since
            .zip(pods.of(&workload.id.namespace))
            .map(count);
        self
    }

    /// How far the change has got all the same, in words; `None` if nowhere.
    pub fn exposure(&self) -> Option<String> {
        let pods = match self.pods_on_new_content {
            None | Some(0) => None,
            Some(1) => Some("1 pod has started on the new content".to_owned()),
            Some(count) => Some(format!("{count} pods have started on the new content")),
        };
        let files = (!self.mounted_live.is_empty()).then(|| {
            format!(
                "running pods get the new files of {}",
                self.mounted_live.join(", ")
            )
        });
        pods.into_iter()
            .chain(files)
            .reduce(|pods, files| format!("{pods}, and {files}"))
    }

    fn is_unsettled(&self) -> bool {
        self.last_restart.is_some() && self.state != State::Current
    }

    pub fn cause(&self) -> &str {
        self.last_restart.as_ref().map_or("", |last| &last.cause)
    }

    /// `waiting (hold): remove …`, after `lead`.
    pub fn summary(&self, lead: Line) -> Line {
        let (style, word) = self.state.word();
        let mut line = lead.then(style, word);
        if !self.reason.is_empty() {
            line = line.plain(&format!(" ({})", self.reason));
        }
        match (self.detail.as_str(), self.state) {
            ("", State::Rolling) if !self.cause().is_empty() => {
                line.plain(&format!(": {}", self.cause()))
            }
            ("", _) => line,
            (detail, _) => line.plain(&format!(": {detail}")),
        }
    }
}

fn unrecorded(session: &Session, workload: &Workload) -> Report {
    let (reason, detail) = if let Some(Err(newer @ RecordError::Newer(_))) =
        workload.record.as_deref().map(Record::parse)
    {
        (
            "newer-record",
            format!("its record cannot be read: {newer}"),
        )
    } else if let Some(finding) = session.out_of_scope(&workload.id) {
        ("out-of-scope", finding.message)
    } else if workload.has_nothing_to_record() {
        return Report::new(State::Current, "", "");
    } else {
        (
            NOT_ADOPTED,
            "it has no record; is reroll running, and may it write to this workload?".into(),
        )
    };
    Report::new(State::Waiting, reason, detail)
}

/// As kubectl shortens ages: `45s`, `12m`, `5h`, `3d`.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    match now.as_second().saturating_sub(then.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
