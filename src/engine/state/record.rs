//! The record on a workload, set against the one that should be there.

use std::time::Duration;

use jiff::Timestamp;

use crate::decide::record::{Body, Record, RecordError};
use crate::engine::Notice;
use crate::engine::reconcile::gates::Basis;
use crate::fingerprint::{Digest, Name};
use crate::pace::{Backoff, later};

/// An undo or a `kubectl replace` costs one restoration. More than this many is a fight.
const FREE_RESTORATIONS: u32 = 3;
const LONGEST_RESTORATION_DELAY: Duration = Duration::from_mins(10);
const FIGHT_ENDS_AFTER: Duration = Duration::from_mins(30);

/// Identifies one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordVersion {
    pub counter: u64,
    pub text: Digest,
    pub body: BodyDigest,
}

/// The parts of a record that are worth a write. A wait's content is left out, and so is any
/// reason that the command line can work out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BodyDigest {
    /// What a crash must not lose.
    pub facts: Digest,
    /// What waits, and as much of the reason as only the controller knows.
    wait: Digest,
}

impl BodyDigest {
    pub fn of(mut body: Body) -> Self {
        let (wait, pending) = (body.notes.wait.take(), body.annex.pending.take());
        let wait = wait.map(|wait| {
            let is_ours_alone = Basis::of(wait.reason) == Basis::Controller;
            let reason = is_ours_alone.then_some((wait.reason, wait.detail));
            let outline = pending.as_ref().map(|pending| pending.causes.outline());
            let halt = pending.and_then(|it| it.behind).filter(|it| it.deleted);
            Digest::of(serde_json::to_vec(&(reason, wait.content, outline, halt)))
        });
        Self {
            facts: body.digest(),
            wait: wait.unwrap_or_default(),
        }
    }
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct StoredRecord {
    /// The newest record that we wrote or read. It outranks any older one that comes back.
    newest: Option<RecordVersion>,
    /// The text now on the workload.
    shown: Option<Digest>,
    /// The text now on the workload was made with our key.
    pub is_ours: bool,
    /// It is of a newer format, so we leave the workload alone.
    pub is_foreign_format: bool,
    /// The key of the record now on the workload, if that is not ours.
    other_key: Option<Digest>,
    /// The key and the highest counter of the records that were there before any of ours.
    predecessor: Option<(Digest, u64)>,
    /// Set when that key writes a newer record. `look_out_for_rival` clears it.
    pub has_predecessor_written: bool,
    restorations: Backoff,
    next_restoration: Timestamp,
}

impl StoredRecord {
    /// Takes in the annotation. Returns the record if it knows more than we do.
    pub fn observe(
        &mut self,
        text: Option<&str>,
        key: Digest,
        uid: &Name,
        notices: &mut Vec<Notice>,
    ) -> Option<Record> {
        let shown = text.map(Digest::of_record);
        if shown == self.shown {
            return None;
        }
        self.shown = shown;
        self.is_ours = self.is_in_place();
        (self.is_foreign_format, self.other_key) = (false, None);
        let (text, shown) = text.zip(shown).filter(|_| !self.is_ours)?;

        let record = match Record::parse(text) {
            Ok(record) => record,
            Err(error) => {
                self.is_foreign_format = matches!(error, RecordError::Newer(_));
                if self.is_foreign_format || self.restorations.failures() < FREE_RESTORATIONS {
                    notices.push(Notice::InvalidRecord(error));
                }
                return None;
            }
        };
        self.is_ours = record.key == key;
        if record.uid != *uid {
            return None;
        }
        if !self.is_ours {
            self.note_other_key(&record);
            return None;
        }
        let version = RecordVersion {
            counter: record.counter,
            text: shown,
            body: BodyDigest::of(record.body.clone()),
        };
        let is_news = self
            .newest
            .is_none_or(|newest| version.counter > newest.counter);
        let is_respelt = self.newest.is_some_and(|newest| {
            version
                == RecordVersion {
                    text: shown,
                    ..newest
                }
        });
        if is_news || is_respelt {
            self.newest = Some(version);
        }
        is_news.then_some(record)
    }

    fn note_other_key(&mut self, record: &Record) {
        self.other_key = Some(record.key);
        match &mut self.predecessor {
            // An undo brings an old record back, which has no higher counter.
            Some((key, counter)) if *key == record.key => {
                self.has_predecessor_written |= record.counter > *counter;
                *counter = record.counter.max(*counter);
            }
            _ if self.newest.is_none() => self.predecessor = Some((record.key, record.counter)),
            _ => {}
        }
    }

    pub fn other_key(&self) -> Option<Digest> {
        self.other_key
    }

    /// The key of the record that was there before any of ours.
    pub fn predecessor(&self) -> Option<Digest> {
        self.predecessor.map(|(key, _)| key)
    }

    /// Whether `text` is an older record that has just taken the place of the one shown.
    pub fn is_returning(&self, text: &str) -> bool {
        let is_older = |record: Record| {
            self.newest
                .is_some_and(|newest| record.counter < newest.counter)
        };
        self.shown != Some(Digest::of_record(text)) && Record::parse(text).is_ok_and(is_older)
    }

    fn is_in_place(&self) -> bool {
        self.newest
            .is_some_and(|newest| Some(newest.text) == self.shown)
    }

    /// Makes a write due even if nothing else would be different.
    pub fn outdate(&mut self) {
        if let Some(newest) = &mut self.newest {
            newest.body.wait = Digest::ONES;
        }
    }

    pub fn is_blank(&self) -> bool {
        self.newest.is_none()
    }

    pub fn next_counter(&self) -> u64 {
        self.newest
            .map_or(0, |newest| newest.counter)
            .saturating_add(1)
    }

    /// The counter of the record on the workload, as far as it is the newest; else zero.
    pub fn shown_counter(&self) -> u64 {
        let newest = self.newest.filter(|_| self.is_in_place());
        newest.map_or(0, |newest| newest.counter)
    }

    /// A digest of the text on the workload.
    pub fn shown(&self) -> Option<Digest> {
        self.shown
    }

    /// The body of the newest record, if the workload carries that one.
    pub fn body_in_place(&self) -> Option<BodyDigest> {
        Some(self.newest.filter(|_| self.is_in_place())?.body)
    }

    pub fn wrote(&mut self, version: RecordVersion) {
        self.newest = Some(version);
    }

    /// For a dry run: acts as if a record with this body had been written.
    pub fn pretend(&mut self, body: BodyDigest) {
        let text = *self.shown.get_or_insert_default();
        self.newest = Some(RecordVersion {
            counter: self.next_counter() - 1,
            text,
            body,
        });
    }

    /// When a record may next be written for its own sake.
    pub fn not_before(&self) -> Timestamp {
        if self.is_in_place() {
            Timestamp::MIN
        } else {
            self.next_restoration
        }
    }

    /// Counts a write that put back a record which someone had removed or replaced.
    pub fn note_restoration(&mut self, now: Timestamp) -> Option<Notice> {
        if now > later(self.next_restoration, FIGHT_ENDS_AFTER) {
            self.restorations = Backoff::default();
        }
        let delay = self.restorations.fail_up_to(LONGEST_RESTORATION_DELAY);
        let count = self.restorations.failures();
        self.next_restoration = if count < FREE_RESTORATIONS {
            now
        } else {
            later(now, delay)
        };
        // `status` goes by the Event, so it is repeated.
        let is_repeat_due = delay >= LONGEST_RESTORATION_DELAY / 2;
        (count == FREE_RESTORATIONS || is_repeat_due).then_some(Notice::Contested {
            other_key: self.other_key.is_some(),
        })
    }

    pub fn needs_restoration(&self) -> bool {
        !self.is_blank() && !self.is_in_place()
    }
}
