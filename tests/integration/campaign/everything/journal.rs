//! What happened in a round, in the order of etcd's revisions.

use std::fmt::Write;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use super::manifests::{name, source_name};
use super::plan::{KEYS, Slot, Version};
use super::sightings::{PodSighting, WorkloadSighting};

/// A restore takes revisions back, so they compare only between two outages of the API server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub outages: usize,
    pub revision: u64,
}

#[derive(Debug)]
pub enum Event {
    Edited(Slot, Version),
    Deployed(usize, Version),
    Workload(usize, WorkloadSighting),
    /// By the workload's number and the pod's UID.
    Pod(usize, String, PodSighting),
    PodGone(String),
    /// The UIDs of all pods that there are.
    PodsListed(Vec<String>),
    /// A watch has broken, and what happened up to this revision is known only in sum.
    BlindUntil(u64),
    /// An edit that a restore has taken back.
    Erased(Slot),
    /// The round began on an earlier release, which is now gone.
    Upgraded,
    Fault(String),
}

#[derive(Debug)]
pub struct Entry {
    pub moment: Moment,
    /// When we learnt of it, which is later than it happened.
    pub time: Timestamp,
    pub event: Event,
}

#[derive(Default)]
pub struct Journal(Mutex<Vec<Arc<Entry>>>);

impl Journal {
    pub fn add(&self, moment: Moment, event: Event) {
        // A deploy and its sighting have one revision, and either may reach us first.
        let is_deploy = matches!(event, Event::Deployed(..));
        let mut entries = self.0.lock().unwrap();
        let place =
            entries.partition_point(|it| it.moment < moment || (it.moment == moment && !is_deploy));
        let time = Timestamp::now();
        entries.insert(
            place,
            Arc::new(Entry {
                moment,
                time,
                event,
            }),
        );
    }

    pub fn latest(&self) -> Moment {
        let entries = self.0.lock().unwrap();
        entries.last().map(|it| it.moment).unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// Leaves out what came after the revision of each of the `outages`. A restore has taken that
    /// back, and after a restart the lists show it again.
    pub fn entries(&self, outages: &[u64]) -> Vec<Arc<Entry>> {
        let remains = |it: &Arc<Entry>| {
            let cut = outages.get(it.moment.outages);
            match it.event {
                _ if cut.is_none_or(|cut| it.moment.revision <= *cut) => Some(it.clone()),
                Event::Upgraded | Event::Fault(_) => Some(it.clone()),
                Event::Edited(slot, _) => Some(Arc::new(Entry {
                    event: Event::Erased(slot),
                    ..**it
                })),
                _ => None,
            }
        };
        self.0.lock().unwrap().iter().filter_map(remains).collect()
    }
}

/// A line for each entry, for someone who looks into a violation.
pub fn story(entries: &[Arc<Entry>]) -> String {
    let mut text = String::new();
    for Entry {
        moment,
        time,
        event,
    } in entries.iter().map(Arc::as_ref)
    {
        let line = match event {
            Event::Edited(slot, value) => {
                format!(
                    "edit: {} {} = {value}",
                    source_name(slot.source),
                    KEYS[slot.key]
                )
            }
            Event::Deployed(workload, release) => {
                format!("{} is deployed as {release}", name(*workload))
            }
            Event::Workload(workload, it) => format!(
                "{} release={} held={} closed={} ready={} markers={} record={}",
                name(*workload),
                it.template.release,
                it.is_held,
                it.is_outside_window,
                it.ready_pods,
                it.template.markers,
                it.record.text,
            ),
            Event::Pod(workload, uid, it) => {
                let values = Vec::from_iter(it.values.iter().map(Version::to_string));
                format!(
                    "{} pod {} {uid} of {} runs {values:?}",
                    name(*workload),
                    it.name,
                    it.revision
                )
            }
            Event::Fault(what) => format!("fault: {what}"),
            other => format!("{other:?}"),
        };
        let time = time.strftime("%T%.3f");
        writeln!(text, "{:>7} {time} {line}", moment.revision).expect("room in a string");
    }
    text
}
