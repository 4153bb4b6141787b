//! The waits that follow from one workload's own annotations and history.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Blocked, Reason, Until, later, whole_seconds};
use crate::accessor::Restart;
use crate::decide::record::Notes;
use crate::decide::{Change, ChangeKind, Missing};
use crate::fingerprint::Workload;
use crate::fingerprint::policy::{HOLD, RUN_WHEN_SUSPENDED};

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

/// The first wait, if any, that the workload's annotations and past restarts impose at `now`.
pub fn check(workload: &Workload, notes: &Notes, now: Timestamp) -> Result<(), Blocked> {
    let (policy, pacing) = (&workload.policy, &workload.policy.pacing);
    if let Some(problem) = policy.problems.iter().find(|problem| problem.holds) {
        return Err(Blocked::new(Reason::InvalidAnnotation, problem.to_string()));
    }
    if pacing.hold {
        return Err(Blocked::new(
            Reason::Hold,
            format!("remove {HOLD}, or run `reroll release {}`", workload.id),
        ));
    }
    if workload.id.kind.restart == Restart::Trigger
        && workload.status.paused
        && !policy.run_when_suspended
    {
        let detail = format!("it is suspended; resume it, or set {RUN_WHEN_SUSPENDED}: \"true\"");
        return Err(Blocked::new(Reason::Suspended, detail));
    }

    let not_before = |time: Timestamp, reason, why: &dyn Fn() -> String| {
        if time <= now {
            return Ok(());
        }
        let detail = format!("until {}: {}", whole_seconds(time), why());
        Err(Blocked::new(reason, detail).until(Until::Time(time)))
    };
    if let Some(last) = notes
        .last
        .as_ref()
        .filter(|_| !pacing.min_interval.is_zero())
    {
        let why = || {
            format!(
                "restarts are at least {} apart",
                friendly(pacing.min_interval)
            )
        };
        not_before(
            later(last.at, pacing.min_interval),
            Reason::MinInterval,
            &why,
        )?;
    }
    if let Some(allowed) = notes.flap.next_allowed() {
        let spacing = friendly(notes.flap.spacing());
        let why = || {
            format!(
                "its sources keep changing, so restarts are now {spacing} apart; \
                 check whether each restart changes a source again"
            )
        };
        not_before(allowed, Reason::Flapping, &why)?;
    }
    if let Some(window) = &pacing.window {
        let opens = window.next_open(now).unwrap_or(Timestamp::MAX);
        not_before(opens, Reason::Window, &|| format!("the window is {window}"))?;
    }
    Ok(())
}

/// Such as `1h 30m`.
pub fn friendly(duration: Duration) -> String {
    format!(
        "{:#}",
        SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX)
    )
}
