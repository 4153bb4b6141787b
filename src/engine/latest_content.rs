//! What the sources hold, as far as the records tell. The command line goes by this.
//!
//! A waiting workload's record is not written when only the content changes, so the record that has
//! seen a source last is the best guide.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::state::WorkloadState;
use crate::decide::Change;
use crate::decide::record::{LastRestart, Outcome};
use crate::fingerprint::SourceId;
use crate::pace::{Reason, later};

/// The API server dates an edit in whole seconds.
const PRECISION_OF_EDITS: Duration = Duration::from_secs(1);

/// One record's word on one source.
pub struct RecordedContent {
    pub change: Change,
    /// When the source had this content.
    pub at: Timestamp,
    /// The workload was halted on it.
    pub is_halted: bool,
}

pub fn latest_content<'a>(
    states: impl Iterator<Item = &'a WorkloadState>,
) -> BTreeMap<SourceId, RecordedContent> {
    let mut latest = BTreeMap::<SourceId, RecordedContent>::new();
    for mut recorded in states.flat_map(recorded_content) {
        // This corrects a leader whose clock was behind.
        recorded.at = (recorded.change.author.iter()).fold(recorded.at, |at, it| at.max(it.at));
        let source = &recorded.change.source;
        if latest
            .get(source)
            .is_none_or(|known| known.at <= recorded.at)
        {
            latest.insert(source.clone(), recorded);
        }
    }
    latest
}

fn recorded_content(state: &WorkloadState) -> Vec<RecordedContent> {
    let home = &state.workload.id.namespace;
    let mut all = Vec::new();
    for rollout in state.notes.last.iter().chain(&state.annex.deploy) {
        all.extend(
            rollout
                .causes
                .known(home)
                .into_iter()
                .map(|change| RecordedContent {
                    at: date_of_cause(&change, rollout, state.annex.pinned.is_some()),
                    change,
                    is_halted: false,
                }),
        );
    }
    if let Some(pending) = &state.annex.pending {
        let is_halted = (state.notes.wait.iter()).any(|it| it.reason == Reason::Halted);
        all.extend(
            pending
                .causes
                .known(home)
                .into_iter()
                .map(|change| RecordedContent {
                    change,
                    at: pending.at,
                    is_halted,
                }),
        );
    }
    all
}

/// A rollout may be much later than its content: it carries unproven causes on, and a snapshot may be
/// seen late. Only a failed one gets the benefit of the doubt. If that is wrong, those that seem
/// halted restart, and the error ends by itself.
fn date_of_cause(change: &Change, rollout: &LastRestart, is_pinned: bool) -> Timestamp {
    match &change.author {
        _ if matches!(rollout.outcome, Outcome::Failed | Outcome::Reverted) => rollout.at,
        Some(author) => rollout.at.min(later(author.at, PRECISION_OF_EDITS)),
        None if is_pinned => Timestamp::MIN,
        None => rollout.at,
    }
}

#[test]
fn only_a_failed_rollout_dates_its_content_later_than_the_edit() {
    use crate::fingerprint::SourceKind;
    let time = |second| Timestamp::from_second(second).unwrap();
    let mut change = Change::of_unknown_keys(SourceId::new(SourceKind::Secret, "shop", "db"));
    let mut rollout = LastRestart::new(time(100), &[], "shop");
    assert_eq!(date_of_cause(&change, &rollout, false), time(100));
    assert_eq!(date_of_cause(&change, &rollout, true), Timestamp::MIN);

    let author = serde_json::json!({"manager": "helm", "at": time(10)});
    change.author = serde_json::from_value(author).unwrap();
    assert_eq!(date_of_cause(&change, &rollout, false), time(11));
    rollout.outcome = Outcome::Failed;
    assert_eq!(date_of_cause(&change, &rollout, false), time(100));
}
