//! Which workloads need attention, now or later. Nothing is polled: a waiting workload is filed
//! under what it waits for, and costs nothing until that happens.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use jiff::Timestamp;

use super::Capacity;
use super::cluster::Cluster;
use crate::fingerprint::WorkloadId;
use crate::pace::{Until, later};

/// How many yielding writes may await their controller's report. Each costs the Deployment
/// controller two requests, of the 20 a second that it has for the whole cluster.
const MAX_UNREPORTED: usize = 2;
/// How long one of them keeps its place while the controller is silent.
const REPORT_PATIENCE: Duration = Duration::from_millis(250);
const KEPT_PLACES: usize = 16;
/// How often one poll looks at one workload. Only workloads that wake each other in a circle need more.
const MAX_LOOKS: u32 = 256;
/// When a workload that would have kept a poll from ending is looked at again.
const BREATHER: Duration = Duration::from_millis(100);

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Restart,
    Record,
    /// A record that can wait, and goes only as fast as the workload's controller keeps up.
    Yielding,
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct WorkQueue {
    dirty: BTreeSet<WorkloadId>,
    /// Times sort first. So does `None`, which gives a lookup the start of its range.
    waiters: BTreeSet<(Until, Option<WorkloadId>)>,
    waits: BTreeMap<WorkloadId, Box<[Until]>>,
    /// One line for each priority. An entry counts only while `queued` agrees.
    lines: [VecDeque<WorkloadId>; 3],
    queued: BTreeMap<WorkloadId, (Priority, Timestamp)>,
    /// When each yielding write that awaits its report was sent.
    unreported: Vec<(WorkloadId, Timestamp)>,
}

impl WorkQueue {
    pub fn mark(&mut self, id: &WorkloadId) {
        self.dirty.insert(id.clone());
    }

    pub fn take_dirty(&mut self) -> BTreeSet<WorkloadId> {
        mem::take(&mut self.dirty)
    }

    /// Counts a look at each of `dirty`, and puts off those that have had too many. Returns whether
    /// there were any.
    pub fn put_off_restless(
        &mut self,
        dirty: &mut BTreeSet<WorkloadId>,
        looks: &mut BTreeMap<WorkloadId, u32>,
        now: Timestamp,
    ) -> bool {
        let before = dirty.len();
        dirty.retain(|id| {
            let count = looks.entry(id.clone()).or_default();
            *count += 1;
            if *count > MAX_LOOKS {
                self.put_off(id, now);
            }
            *count <= MAX_LOOKS
        });
        dirty.len() < before
    }

    pub fn put_off(&mut self, id: &WorkloadId, now: Timestamp) {
        self.wait(id, vec![Until::Time(later(now, BREATHER))]);
    }

    /// Replaces what `id` waits for.
    pub fn wait(&mut self, id: &WorkloadId, until: Vec<Until>) {
        for old in self.waits.remove(id).unwrap_or_default() {
            self.waiters.remove(&(old, Some(id.clone())));
        }
        let entries = until.iter().map(|new| (new.clone(), Some(id.clone())));
        self.waiters.extend(entries);
        if !until.is_empty() {
            self.waits.insert(id.clone(), until.into());
        }
    }

    pub fn wake(&mut self, happened: &Until) {
        let from = (happened.clone(), None);
        let woken = self
            .waiters
            .range(from..)
            .take_while(|(until, _)| until == happened);
        for entry in woken.cloned().collect::<Vec<_>>() {
            self.waiters.remove(&entry);
            self.dirty.extend(entry.1);
        }
    }

    pub fn wake_due(&mut self, now: Timestamp) {
        while let Some(due) = self.next_wake().filter(|time| *time <= now) {
            self.wake(&Until::Time(due));
        }
    }

    fn next_wake(&self) -> Option<Timestamp> {
        match self.waiters.first()? {
            (Until::Time(time), _) => Some(*time),
            _ => None,
        }
    }

    pub fn next_deadline(&self, cluster: &Cluster) -> Option<Timestamp> {
        let is_held_up = !self.lines[Priority::Yielding as usize].is_empty();
        let unreported = self.unreported.iter().filter(|_| is_held_up);
        let expiries = unreported.map(|write| expiry(write, cluster));
        expiries.chain(self.next_wake()).min()
    }

    /// Puts `id` in line for a write, or with `None` takes it out. The write itself is worked out
    /// when its turn comes, so it is never out of date.
    pub fn line_up(&mut self, id: &WorkloadId, priority: Option<Priority>, now: Timestamp) {
        match priority {
            None => drop(self.queued.remove(id)),
            Some(priority) if self.priority_of(id) != Some(priority) => {
                self.queued.insert(id.clone(), (priority, now));
                self.lines[priority as usize].push_back(id.clone());
            }
            Some(_) => {}
        }
    }

    /// The next workload that there is capacity to write to, and when it joined the line.
    pub fn next_write(
        &mut self,
        capacity: Capacity,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Option<(WorkloadId, Timestamp)> {
        self.unreported.retain(|write| expiry(write, cluster) > now);
        let places = MAX_UNREPORTED.saturating_sub(self.unreported.len());
        for (priority, left) in [
            (Priority::Restart, capacity.restarts),
            (Priority::Record, capacity.records),
            (Priority::Yielding, capacity.records.min(places)),
        ] {
            while let Some(id) = self.lines[priority as usize].pop_front() {
                if self.priority_of(&id) != Some(priority) {
                    continue;
                }
                if left == 0 {
                    self.lines[priority as usize].push_front(id);
                    return None;
                }
                return self.queued.remove(&id).map(|(_, since)| (id, since));
            }
            // At start, every workload has stood in it.
            self.lines[priority as usize].shrink_to(KEPT_PLACES);
        }
        None
    }

    pub fn await_report(&mut self, id: &WorkloadId, now: Timestamp) {
        self.unreported.push((id.clone(), now));
    }

    pub fn reported(&mut self, id: &WorkloadId) {
        self.unreported.retain(|(other, _)| other != id);
    }

    pub fn forget(&mut self, id: &WorkloadId) {
        self.wait(id, Vec::new());
        self.queued.remove(id);
        self.reported(id);
    }

    pub fn backlog(&self) -> usize {
        self.queued.len()
    }

    fn priority_of(&self, id: &WorkloadId) -> Option<Priority> {
        self.queued.get(id).map(|(priority, _)| *priority)
    }
}

fn expiry((id, sent): &(WorkloadId, Timestamp), cluster: &Cluster) -> Timestamp {
    cluster.yield_ends(&id.kind, *sent, REPORT_PATIENCE)
}

#[test]
fn a_workload_that_keeps_waking_itself_is_put_off_and_not_forgotten() {
    let kinds = crate::accessor::Kinds::new(&crate::settings::Settings::default());
    let id = WorkloadId::new(kinds.job, "shop", "restless");
    let (mut queue, mut looks, now) =
        (WorkQueue::default(), BTreeMap::new(), Timestamp::UNIX_EPOCH);
    let (itself, mut reviews) = (Until::Workload(id.clone()), 0);
    queue.mark(&id);
    for _ in 0..2 * MAX_LOOKS {
        let mut dirty = queue.take_dirty();
        queue.put_off_restless(&mut dirty, &mut looks, now);
        if dirty.contains(&id) {
            reviews += 1;
            queue.wait(&id, vec![itself.clone()]);
        }
        queue.wake(&itself);
    }
    assert_eq!(reviews, MAX_LOOKS);

    queue.wake_due(later(now, BREATHER));
    assert!(queue.take_dirty().contains(&id));
}
