//! The writes that are out for one workload, and what became of them.
//!
//! Each is conditional on one resourceVersion, so of all that were sent against it at most one can
//! land, and the next watch event tells which. That makes a lost reply harmless without a read.

use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::record::RecordVersion;
use crate::decide::record::Notes;
use crate::decide::{Baseline, Change};
use crate::engine::outages::LANDING_PATIENCE;
use crate::engine::{Action, Notice, Reply};
use crate::fingerprint::{Digest, Name, Workload};
use crate::pace::{Backoff, later};

/// Beyond these, a write that lands late is read like another leader's.
const MAX_UNANSWERED: usize = 4;
/// A server error may hide a write that landed. This many in a row mean that none is landing.
const ERRORS_THAT_MEAN_REFUSAL: u32 = 3;
/// A conflict is a lost race. This many in a row, over this long, mean that something answers so
/// every time.
const CONFLICTS_THAT_MEAN_REFUSAL: (u32, Duration) = (6, Duration::from_secs(5));
const ENDLESS_CONFLICTS: &str = "the API server answers every write with 404 or 409";
const ADMISSION_WOULD_RESTART: &str = "mutating admission would change the pod template with it";
/// When to try a record again that is not expected to land.
const LONG_DELAY: Duration =
    Duration::from_secs(Notice::WOULD_RESTART_REPEAT_SECONDS.unsigned_abs());
/// Makes the usual backoff begin at 8 s.
const SLOWER_BACKOFF: u32 = 32;

/// One write, with the state that holds once it has landed.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub version: u64,
    pub action: Action,
    /// `None` if it writes no record.
    pub record: Option<RecordVersion>,
    pub restart: Option<Renewal>,
}

#[derive(Clone, Debug)]
pub struct Renewal {
    pub baseline: Baseline,
    pub notes: Notes,
    pub changes: Vec<Change>,
    /// Everything that had arrived by then is covered.
    pub arrival: u64,
    pub at: Timestamp,
    /// The pod that an ordered StatefulSet will not replace.
    pub blocking_pod: Option<String>,
}

impl Attempt {
    /// The marker is proof too: a webhook may strip the record, and a new Job's names the old one.
    fn is_shown_by(&self, workload: &Workload, record: Option<Digest>) -> bool {
        let has_record = self
            .record
            .is_some_and(|version| Some(version.text) == record);
        // A constant value may have been there before.
        let is_unique = (workload.id.kind.restart_annotation()).is_none_or(|it| !it.is_constant());
        has_record
            || (is_unique
                && self
                    .action
                    .marker()
                    .is_some_and(|it| workload.has_marker(it)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Flight {
    #[default]
    Idle,
    Sending,
    /// The watch has shown a write that was no restart, and only its reply is missing.
    Shown,
    /// Applied; our view is out of date until the watch shows this version.
    Landing {
        version: u64,
        arrival: u64,
    },
    /// Failed; the next view of the workload, or this time, ends the pause.
    Resting(Timestamp),
}

/// A write that the API server will not take.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub why: String,
    pub retry_at: Timestamp,
    /// The server is failing, and has not judged the write.
    pub is_outage: bool,
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
struct Failures {
    backoff: Backoff,
    errors: u32,
    conflicts: u32,
    first_conflict: Timestamp,
    refusal: Option<Refusal>,
    /// Until then, a restart that counts as refused may still have begun.
    doubt_ends: Option<Timestamp>,
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Writes {
    /// When the latest write began.
    pub began: Timestamp,
    /// The latest restart was still being sent at the rollout timeout, and so lost its slot.
    pub is_overdue: bool,
    /// The latest write has landed.
    has_landed: bool,
    flight: Flight,
    sending: Option<Box<Attempt>>,
    unanswered: Vec<Attempt>,
    /// The marker of the Job that is to replace this one.
    successor: Option<Name>,
    /// Kept apart: a policy may refuse a new template and still let us record how things stand.
    /// Most workloads have none, and so need no room for them.
    restarts: Option<Box<Failures>>,
    undos: Option<Box<Failures>>,
    records: Option<Box<Failures>>,
}

impl Writes {
    pub fn is_sending(&self) -> bool {
        matches!(self.flight, Flight::Sending | Flight::Shown)
    }

    pub fn is_sending_record(&self) -> bool {
        self.sending
            .iter()
            .any(|it| matches!(it.action, Action::Record))
    }

    /// Whether our view of the workload is about to be overtaken by a restart of our own.
    pub fn is_restarting(&self) -> bool {
        match self.flight {
            Flight::Sending => self
                .sending
                .as_ref()
                .is_none_or(|attempt| attempt.restart.is_some()),
            Flight::Landing { .. } => true,
            Flight::Idle | Flight::Shown | Flight::Resting(_) => false,
        }
    }

    /// `Err` if no write may begin, with the time at which to ask again, if any.
    pub fn ready(&self, now: Timestamp) -> Result<(), Option<Timestamp>> {
        match self.flight {
            Flight::Sending | Flight::Shown | Flight::Landing { .. } => Err(None),
            Flight::Resting(until) if until > now => Err(Some(until)),
            Flight::Idle | Flight::Resting(_) => Ok(()),
        }
    }

    /// Stops counting on a doubtful restart once its time is up, unless it `is_hidden` by a broken
    /// watch. Before that, returns the time.
    pub fn expire_doubt(
        &mut self,
        now: Timestamp,
        is_hidden: impl FnOnce() -> bool,
    ) -> Option<Timestamp> {
        let ends = &mut self.restarts.as_mut()?.doubt_ends;
        if (*ends)? <= now {
            *ends = is_hidden().then(|| later(now, LANDING_PATIENCE));
        }
        *ends
    }

    pub fn restart_refusal(&self) -> Option<&Refusal> {
        self.restarts.as_ref()?.refusal.as_ref()
    }

    pub fn undo_refusal(&self) -> Option<&Refusal> {
        self.undos.as_ref()?.refusal.as_ref()
    }

    pub fn record_refusal(&self) -> Option<&Refusal> {
        self.records.as_ref()?.refusal.as_ref()
    }

    /// A restart that may have begun without our having seen it.
    pub fn possible_restart(&self) -> Option<&Renewal> {
        let may_land = (self.restarts.as_ref())
            .is_none_or(|it| it.refusal.is_none() || it.doubt_ends.is_some());
        let unanswered = self.unanswered.iter().filter(|_| may_land);
        self.sending
            .as_deref()
            .into_iter()
            .chain(unanswered)
            .find_map(|attempt| attempt.restart.as_ref())
    }

    /// Whether our view of the workload was current at `time` or later. A write lands only then.
    pub fn has_landed_since(&self, time: Timestamp) -> bool {
        self.has_landed && self.began >= time
    }

    pub fn has_unanswered(&self) -> bool {
        !self.unanswered.is_empty()
    }

    pub fn is_recreating(&self) -> bool {
        self.successor.is_some() && matches!(self.flight, Flight::Sending | Flight::Landing { .. })
    }

    /// Only while we are at it: later, a Job with our marker is someone's copy.
    pub fn is_successor(&self, workload: &Workload) -> bool {
        let is_marked = |marker: &Name| workload.has_marker(marker);
        self.is_recreating() && self.successor.as_ref().is_some_and(is_marked)
    }

    pub fn begin(&mut self, attempt: Attempt, now: Timestamp) {
        (self.began, self.has_landed) = (now, false);
        self.is_overdue &= attempt.restart.is_none();
        let recreates = matches!(attempt.action, Action::Recreate { .. });
        self.successor = attempt.action.marker().filter(|_| recreates).cloned();
        self.flight = Flight::Sending;
        self.sending = Some(Box::new(attempt));
    }

    /// A write to a deleted workload of the same name is still out, and its reply will come here.
    pub fn await_predecessors_reply(&mut self) {
        self.flight = Flight::Sending;
    }

    /// Notes that the watch has reached `version`, by an event or by a list that began at
    /// `list_began`. Returns false for a view from before our own write.
    pub fn catch_up(&mut self, version: u64, list_began: Option<u64>) -> bool {
        if let Flight::Landing {
            version: written,
            arrival,
        } = self.flight
        {
            if version < written && list_began.is_none_or(|began| began < arrival) {
                return self.successor.is_some();
            }
            self.flight = Flight::Idle;
        }
        true
    }

    /// Takes in a view that differs from the last. Returns the attempt that it shows to have landed.
    pub fn observe(&mut self, workload: &Workload) -> Option<Attempt> {
        self.stop_resting();
        if self.sending.is_none() && self.unanswered.is_empty() {
            return None;
        }
        let record = workload.record_digest();
        let is_shown = |attempt: &Attempt| attempt.is_shown_by(workload, record);
        let late = mem::take(&mut self.unanswered).into_iter().find(is_shown);
        let shown = self.sending.take_if(|attempt| is_shown(attempt));
        if shown.as_ref().is_some_and(|it| it.restart.is_none()) {
            self.flight = Flight::Shown;
        }
        self.has_landed |= shown.is_some();
        let landed = shown.map(|attempt| *attempt).or(late)?;
        self.succeeded(&landed);
        Some(landed)
    }

    pub fn stop_resting(&mut self) {
        if matches!(self.flight, Flight::Resting(_)) {
            self.flight = Flight::Idle;
        }
        self.restarts.iter_mut().for_each(|it| it.doubt_ends = None);
    }

    /// Takes in the reply while our view is at `version`. Returns the attempt if this is the first
    /// news that it landed.
    pub fn replied(
        &mut self,
        reply: Reply,
        version: u64,
        arrival: u64,
        is_adopted: bool,
        now: Timestamp,
        notices: &mut Vec<Notice>,
    ) -> Option<Attempt> {
        self.flight = match reply {
            Reply::Applied(written) if written > version => Flight::Landing {
                version: written,
                arrival,
            },
            _ => Flight::Idle,
        };
        let attempt = *self.sending.take()?;
        if let Reply::Applied(_) = reply {
            (self.unanswered, self.has_landed) = (Vec::new(), true);
            self.succeeded(&attempt);
            return Some(attempt);
        }
        let (has_moved_on, is_restart) = (version != attempt.version, attempt.restart.is_some());
        let (failures, restart, preface) = match &attempt.action {
            Action::Undo { .. } => (&mut self.undos, true, "the undo was refused: "),
            action if action.restarts() => (&mut self.restarts, true, ""),
            _ => (&mut self.records, false, ""),
        };
        let failures = failures.get_or_insert_default();
        match reply {
            Reply::Applied(_) => {}
            Reply::Conflict if failures.count_conflict(now) => {
                notices.push(failures.refuse(restart, ENDLESS_CONFLICTS.into(), now))
            }
            Reply::Conflict if has_moved_on => {}
            Reply::Conflict => self.flight = Flight::Resting(later(now, failures.backoff.fail())),
            Reply::Refused(why) => {
                failures.errors = 0;
                notices.push(failures.refuse(restart, format!("{preface}{why}"), now));
            }
            Reply::WouldRestart => {
                let delay = match is_adopted {
                    // A record that is out of date misleads `status`, and what holds it back is new, so may pass.
                    true => {
                        failures.backoff.fail_up_to(LONG_DELAY / SLOWER_BACKOFF) * SLOWER_BACKOFF
                    }
                    false => LONG_DELAY,
                };
                failures.postpone(ADMISSION_WOULD_RESTART.into(), later(now, delay));
            }
            Reply::Unknown(why) => {
                failures.errors = failures.errors.saturating_add(1);
                // A CronJob's run is found again by its name instead.
                let may_show = !has_moved_on && attempt.record.is_some();
                if failures.errors < ERRORS_THAT_MEAN_REFUSAL {
                    self.flight = Flight::Resting(later(now, failures.backoff.fail()));
                } else {
                    notices.push(failures.refuse(restart, why, now));
                }
                if may_show {
                    self.unanswered.truncate(MAX_UNANSWERED - 1);
                    self.unanswered.insert(0, attempt);
                }
            }
        }
        // Whatever the refusal is, this try or an earlier one may have landed.
        let is_unanswered = self.unanswered.iter().any(|it| it.restart.is_some());
        if is_restart && is_unanswered && failures.refusal.is_some() {
            let ends = later(now, LANDING_PATIENCE);
            (self.flight, failures.doubt_ends) = (Flight::Resting(ends), Some(ends));
        }
        None
    }

    /// Notes a refusal that did not come as the reply to a write.
    pub fn refuse_restart(&mut self, why: String, now: Timestamp) -> Notice {
        self.restarts.get_or_insert_default().refuse(true, why, now)
    }

    /// Ends the present delay of the backoff. The next one is as long as it would have been.
    pub fn retry_restart_now(&mut self) {
        self.restarts.iter_mut().for_each(|it| it.end_delay());
    }

    /// The workload has changed in a way that may let its record through.
    pub fn retry_record_now(&mut self) {
        self.records.iter_mut().for_each(|it| it.end_delay());
    }

    /// Takes in the refusal of a record that can be done without. The notice is for the log alone.
    pub fn give_up_record(&mut self, why: String, now: Timestamp) -> Notice {
        (self.flight, self.sending) = (Flight::Idle, None);
        let failures = self.records.get_or_insert_default();
        failures.postpone(why.clone(), later(now, LONG_DELAY));
        Notice::Refused {
            restart: false,
            why,
            is_new: false,
        }
    }

    pub fn forget_restart_failures(&mut self) {
        self.restarts = None;
    }

    fn succeeded(&mut self, attempt: &Attempt) {
        self.records = None;
        if attempt.action.restarts() {
            self.forget_restart_failures();
        }
        if !matches!(attempt.action, Action::Record) {
            self.undos = None;
        }
    }
}

impl Failures {
    /// Returns whether the conflicts amount to a refusal.
    fn count_conflict(&mut self, now: Timestamp) -> bool {
        if self.conflicts == 0 {
            self.first_conflict = now;
        }
        self.conflicts = self.conflicts.saturating_add(1);
        let (count, time) = CONFLICTS_THAT_MEAN_REFUSAL;
        self.conflicts >= count && later(self.first_conflict, time) <= now
    }

    fn end_delay(&mut self) {
        if let Some(refusal) = &mut self.refusal {
            refusal.retry_at = Timestamp::MIN;
        }
    }

    fn postpone(&mut self, why: String, retry_at: Timestamp) {
        self.refusal = Some(Refusal {
            why,
            retry_at,
            is_outage: false,
        });
    }

    fn refuse(&mut self, restart: bool, why: String, now: Timestamp) -> Notice {
        let is_new = self
            .refusal
            .as_ref()
            .is_none_or(|earlier| earlier.why != why);
        let retry_at = later(now, self.backoff.fail());
        self.refusal = Some(Refusal {
            why: why.clone(),
            retry_at,
            is_outage: self.errors >= ERRORS_THAT_MEAN_REFUSAL,
        });
        Notice::Refused {
            restart,
            why,
            is_new,
        }
    }
}
