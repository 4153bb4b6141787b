//! Finds what the controller could not write into a record, and told of in an Event.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Event;

use super::Session;
use crate::accessor::collection;
use crate::clock;
use crate::engine::{Notice, Report, State, record_of};
use crate::fingerprint::Workload;
use crate::pace::Reason;

pub const MUTATING_ADMISSION: &str = "mutating-admission";
pub const CONTESTED: &str = "record-contested";

/// An Event that the controller repeats while its cause lasts, and how `status` shows it.
struct WarningKind {
    event_reason: &'static str,
    repeat_seconds: i64,
    state: State,
    reason: &'static str,
}

/// The first that applies is shown.
const KINDS: [WarningKind; 3] = [
    WarningKind {
        event_reason: Notice::UNRECORDED_REASON,
        repeat_seconds: Notice::UNRECORDED_REPEAT_SECONDS,
        state: State::Waiting,
        reason: Reason::Refused.as_str(),
    },
    WarningKind {
        event_reason: Notice::WOULD_RESTART_REASON,
        repeat_seconds: Notice::WOULD_RESTART_REPEAT_SECONDS,
        state: State::Current,
        reason: MUTATING_ADMISSION,
    },
    WarningKind {
        event_reason: Notice::CONTESTED_REASON,
        repeat_seconds: Notice::UNRECORDED_REPEAT_SECONDS,
        state: State::Waiting,
        reason: CONTESTED,
    },
];

struct RecordWarning {
    /// The counter at which the record is stuck; zero for a workload without one.
    counter: u64,
    /// Of that record's text. Earlier releases give none.
    digest: Option<String>,
    report: Report,
}

/// By the workload's UID.
#[derive(Default)]
pub struct RecordWarnings(BTreeMap<String, Vec<RecordWarning>>);

impl RecordWarnings {
    /// A user who may not list Events learns of none.
    pub async fn find(session: &Session, scope: Option<&str>) -> Self {
        let lists = join_all(KINDS.iter().map(|kind| list(session, scope, kind))).await;
        let mut warnings = Self::default();
        for (uid, warning) in lists.into_iter().flatten() {
            warnings.0.entry(uid).or_default().push(warning);
        }
        warnings
    }

    /// What is said of `workload`, unless its record has been written since.
    pub fn of(&self, workload: &Workload) -> Option<Report> {
        let warnings = self.0.get(&*workload.uid)?;
        let counter = record_of(workload).map_or(0, |record| record.counter);
        let digest = workload.record_digest().map(|it| it.to_string());
        let is_about_it = |it: &&RecordWarning| {
            it.counter == counter && (it.digest.is_none() || it.digest == digest)
        };
        Some(warnings.iter().find(is_about_it)?.report.clone())
    }
}

/// The newest comes first.
async fn list(
    session: &Session,
    scope: Option<&str>,
    kind: &WarningKind,
) -> Vec<(String, RecordWarning)> {
    #[derive(serde::Deserialize)]
    struct EventList {
        items: Vec<Event>,
    }
    let events = collection("v1", "events", scope);
    let path = format!("{events}?fieldSelector=reason%3D{}", kind.event_reason);
    let events = session.api.get::<EventList>(&path).await;
    let mut events = events.map(|list| list.items).unwrap_or_default();
    events.sort_by(|a, b| b.event_time.cmp(&a.event_time));
    let read = |event: Event| {
        let age = clock::now().as_second() - event.event_time?.0.as_second();
        let annotations = event.metadata.annotations.unwrap_or_default();
        let counter = annotations.get(Notice::UNRECORDED_COUNTER_ANNOTATION);
        let warning = RecordWarning {
            counter: counter.and_then(|it| it.parse().ok()).unwrap_or(0),
            digest: annotations
                .get(Notice::UNRECORDED_DIGEST_ANNOTATION)
                .cloned(),
            report: Report::new(kind.state, kind.reason, event.message?),
        };
        (age < kind.repeat_seconds * 3 / 2).then_some((event.involved_object.uid?, warning))
    };
    events.into_iter().filter_map(read).collect()
}
