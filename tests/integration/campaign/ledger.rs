//! What happened in a round, in the order of etcd's revisions.
//!
//! The test cluster has one etcd, so the resourceVersions of all kinds compare. No clock is used.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::objects::source_name;
use super::oracle::{Fact, History};
use super::plan::{Content, Workload};

enum Entry {
    Source {
        source: usize,
        content: Content,
        missing_since: Option<u64>,
    },
    Workload(usize, Fact),
    Everyone(Fact),
}

#[derive(Default)]
pub struct Ledger(Mutex<Vec<(u64, Entry)>>);

impl Ledger {
    pub fn source_written(
        &self,
        revision: u64,
        source: usize,
        content: Content,
        missing_since: Option<u64>,
    ) {
        let entry = Entry::Source {
            source,
            content,
            missing_since,
        };
        self.add(revision, entry);
    }

    pub fn workload(&self, revision: u64, life: usize, fact: Fact) {
        self.add(revision, Entry::Workload(life, fact));
    }

    /// Something that has no revision of its own and concerns every workload.
    pub fn everyone(&self, fact: Fact) {
        self.add(self.revision(), Entry::Everyone(fact));
    }

    /// The latest revision known.
    pub fn revision(&self) -> u64 {
        let entries = self.0.lock().unwrap();
        entries.last().map_or(0, |(revision, _)| *revision)
    }

    fn add(&self, revision: u64, entry: Entry) {
        let mut entries = self.0.lock().unwrap();
        let place = entries.partition_point(|(other, _)| *other <= revision);
        entries.insert(place, (revision, entry));
    }

    /// The part that bears on one workload, with each write of a source as its pods would see it.
    pub fn history(&self, life: usize, workload: &Workload) -> History {
        let mut view: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
        let mut facts = Vec::new();
        for (revision, entry) in self.0.lock().unwrap().iter() {
            let fact = match entry {
                Entry::Everyone(fact) => fact.clone(),
                Entry::Workload(other, fact) if *other == life => fact.clone(),
                Entry::Workload(..) => continue,
                Entry::Source {
                    source,
                    content,
                    missing_since,
                } => {
                    let mut references = workload.references.iter();
                    let Some(reference) = references.find(|to| to.source == *source) else {
                        continue;
                    };
                    view.insert(*source, reference.visible(content).to_vec());
                    if view.len() < workload.references.len() {
                        continue;
                    }
                    Fact::Content {
                        view: view.values().flatten().copied().collect(),
                        written: source_name(*source),
                        missing_since: *missing_since,
                    }
                }
            };
            facts.push((*revision, fact));
        }
        History {
            kind: workload.kind,
            facts,
        }
    }
}
