//! The waits that follow from one workload's own annotations and history.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Blocked, Reason, Until, later, whole_seconds};
use crate::accessor::Restart;
use crate::commands;
use crate::decide::record::Notes;
use crate::decide::{Change, ChangeKind, Missing};
use crate::fingerprint::Workload;
use crate::fingerprint::policy::{FLAP_GUARD, HOLD, RUN_WHEN_SUSPENDED};

/// A steady stream of changes postpones a restart by at most this many debounce periods.
const MAX_DEBOUNCE_PERIODS: u32 = 10;

/// When a burst of changes counts as over.
pub fn debounce_ends(debounce: Duration, first: Timestamp, last: Timestamp) -> Timestamp {
    later(last, debounce).min(later(first, debounce.saturating_mul(MAX_DEBOUNCE_PERIODS)))
}

/// New pods could not start. Only a deletion goes ahead, for those who ask for that with
/// `--reload-on-delete`. No release overrides this.
pub fn check_sources(missing: &[Missing], changes: &[Change]) -> Result<(), Blocked> {
    let is_asked_for = |missing: &&Missing| {
        changes
            .iter()
            .any(|change| change.kind == ChangeKind::Deleted && change.source == missing.source)
    };
    match missing.iter().find(|missing| !is_asked_for(missing)) {
        Some(missing) => Err(Blocked::new(
            Reason::MissingSource,
            format!("{missing}, so new pods could not start"),
        )),
        None => Ok(()),
    }
}

/// Some of the engine's gates, as they were released in the library. The engine walks its own table.
pub fn check(workload: &Workload, notes: &Notes, now: Timestamp) -> Result<(), Blocked> {
    check_annotations(workload)?;
    check_hold(workload)?;
    check_suspended(workload)?;
    check_min_interval(workload, notes, now)?;
    check_flapping(workload, notes, now)?;
    check_window(workload, now)
}

pub(crate) fn check_annotations(workload: &Workload) -> Result<(), Blocked> {
    match workload.policy.problems.iter().find(|it| it.holds) {
        Some(problem) => Err(Blocked::new(Reason::InvalidAnnotation, problem.to_string())),
        None => Ok(()),
    }
}

pub(crate) fn check_hold(workload: &Workload) -> Result<(), Blocked> {
    Blocked::when(workload.policy.pacing.hold, Reason::Hold, || {
        format!(
            "remove {HOLD}, or run `{}`",
            commands::release(&workload.id)
        )
    })
}

pub(crate) fn check_suspended(workload: &Workload) -> Result<(), Blocked> {
    let is_suspended = workload.id.kind.restart == Restart::Trigger && workload.status.paused;
    let waits = is_suspended && !workload.policy.run_when_suspended;
    Blocked::when(waits, Reason::Suspended, || {
        format!("it is suspended; resume it, or set {RUN_WHEN_SUSPENDED}: \"true\"")
    })
}

pub(crate) fn check_min_interval(
    workload: &Workload,
    notes: &Notes,
    now: Timestamp,
) -> Result<(), Blocked> {
    let interval = workload.policy.pacing.min_interval;
    let last = notes.last.as_ref().filter(|_| !interval.is_zero());
    let allowed = last.map_or(now, |last| later(last.at, interval));
    not_before(allowed, now, Reason::MinInterval, || {
        format!("restarts are at least {} apart", friendly(interval))
    })
}

pub(crate) fn check_flapping(
    workload: &Workload,
    notes: &Notes,
    now: Timestamp,
) -> Result<(), Blocked> {
    let allowed = notes.flap.next_allowed();
    let allowed = allowed
        .filter(|_| workload.policy.has_flap_guard)
        .unwrap_or(now);
    not_before(allowed, now, Reason::Flapping, || {
        format!(
            "its sources keep changing, so restarts are now {} apart; \
             check whether each restart changes a source again. If the changes are intended, \
             set {FLAP_GUARD}: \"false\" or --flap-guard=false",
            friendly(notes.flap.spacing())
        )
    })
}

pub(crate) fn check_window(workload: &Workload, now: Timestamp) -> Result<(), Blocked> {
    let Some(window) = &workload.policy.pacing.window else {
        return Ok(());
    };
    let opens = window.next_open(now).unwrap_or(Timestamp::MAX);
    not_before(opens, now, Reason::Window, || {
        format!("the window is {window}")
    })
}

pub(crate) fn not_before(
    time: Timestamp,
    now: Timestamp,
    reason: Reason,
    why: impl FnOnce() -> String,
) -> Result<(), Blocked> {
    let detail = || format!("until {}: {}", whole_seconds(time), why());
    Blocked::when(time > now, reason, detail).map_err(|blocked| blocked.until(Until::Time(time)))
}

/// Such as `1h 30m`.
pub fn friendly(duration: Duration) -> String {
    format!(
        "{:#}",
        SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX)
    )
}
