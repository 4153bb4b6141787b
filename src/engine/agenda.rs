//! Which workloads need attention, now or later. Nothing is polled: a waiting workload is filed
//! under what it waits for, and costs nothing until that happens.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use jiff::Timestamp;

use super::Capacity;
use crate::fingerprint::WorkloadId;
use crate::pace::Until;

/// Restarts overtake every write that only keeps a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Restart,
    Record,
}

#[derive(Default)]
pub struct Agenda {
    dirty: BTreeSet<WorkloadId>,
    /// Times sort first.
    waiters: BTreeMap<Until, BTreeSet<WorkloadId>>,
    waits: BTreeMap<WorkloadId, Vec<Until>>,
    /// An entry here counts only while `queued` agrees.
    restarts: VecDeque<WorkloadId>,
    records: VecDeque<WorkloadId>,
    queued: BTreeMap<WorkloadId, (Lane, Timestamp)>,
}

impl Agenda {
    pub fn mark(&mut self, id: &WorkloadId) {
        self.dirty.insert(id.clone());
    }

    pub fn take_dirty(&mut self) -> BTreeSet<WorkloadId> {
        mem::take(&mut self.dirty)
    }

    /// Replaces what `id` waits for.
    pub fn wait(&mut self, id: &WorkloadId, until: Vec<Until>) {
        for old in self.waits.remove(id).unwrap_or_default() {
            if let Some(waiters) = self.waiters.get_mut(&old) {
                waiters.remove(id);
                if waiters.is_empty() {
                    self.waiters.remove(&old);
                }
            }
        }
        for new in &until {
            self.waiters
                .entry(new.clone())
                .or_default()
                .insert(id.clone());
        }
        if !until.is_empty() {
            self.waits.insert(id.clone(), until);
        }
    }

    pub fn wake(&mut self, happened: &Until) {
        self.dirty
            .extend(self.waiters.remove(happened).unwrap_or_default());
    }

    pub fn wake_due(&mut self, now: Timestamp) {
        while let Some(due) = self.next_deadline().filter(|deadline| *deadline <= now) {
            self.wake(&Until::Time(due));
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        match self.waiters.first_key_value()? {
            (Until::Time(deadline), _) => Some(*deadline),
            _ => None,
        }
    }

    /// Puts `id` in line for a write, or with `None` takes it out. The write itself is worked out
    /// when its turn comes, so it is never out of date.
    pub fn queue(&mut self, id: &WorkloadId, lane: Option<Lane>, now: Timestamp) {
        let Some(lane) = lane else {
            self.queued.remove(id);
            return;
        };
        if self
            .queued
            .get(id)
            .is_none_or(|(queued, _)| *queued != lane)
        {
            self.queued.insert(id.clone(), (lane, now));
            self.line(lane).push_back(id.clone());
        }
    }

    /// The next workload that there is room to write to, and when it joined the line.
    pub fn next_write(&mut self, room: Capacity) -> Option<(WorkloadId, Timestamp)> {
        for (lane, room) in [(Lane::Restart, room.restarts), (Lane::Record, room.records)] {
            while let Some(id) = self.line(lane).pop_front() {
                let Some(&(_, since)) = self.queued.get(&id).filter(|(queued, _)| *queued == lane)
                else {
                    continue;
                };
                if room == 0 {
                    self.line(lane).push_front(id);
                    return None;
                }
                self.queued.remove(&id);
                return Some((id, since));
            }
        }
        None
    }

    pub fn backlog(&self) -> usize {
        self.queued.len()
    }

    fn line(&mut self, lane: Lane) -> &mut VecDeque<WorkloadId> {
        match lane {
            Lane::Restart => &mut self.restarts,
            Lane::Record => &mut self.records,
        }
    }
}
