//! Which pod the `evict` strategy replaces next, and when.

use crate::fingerprint::{Name, Pod};

#[derive(Clone, Copy, Debug)]
pub enum Next<'a> {
    Evict(&'a Pod),
    Done,
}

pub struct Tally {
    /// Pods created up to this Unix time are old.
    until: i64,
    replicas: Option<usize>,
    /// The pod that was evicted last, and how many pods there were at the time.
    last: Option<(Name, usize)>,
}

impl Tally {
    pub fn new(until: i64, replicas: Option<i64>) -> Self {
        Self {
            until,
            replicas: replicas.and_then(|replicas| replicas.try_into().ok()),
            last: None,
        }
    }

    pub fn evicted<'a>(&mut self, pod: &Pod, pods: impl Iterator<Item = &'a Pod>) {
        let count = pods.filter(|pod| !pod.finished).count();
        self.last = Some((pod.uid.clone(), count.min(self.replicas.unwrap_or(count))));
    }

    /// `None` while the last eviction's replacement is not yet ready.
    pub fn next<'a>(&self, pods: impl Iterator<Item = &'a Pod>) -> Option<Next<'a>> {
        let pods: Vec<&Pod> = pods.filter(|pod| !pod.finished).collect();
        let is_old = |pod: &&Pod| pod.created <= self.until;
        let is_replaced = self.last.as_ref().is_none_or(|(evicted, count)| {
            pods.len() >= *count && pods.iter().all(|pod| pod.uid != *evicted)
        });
        if !is_replaced
            || pods
                .iter()
                .any(|pod| pod.terminating || !(pod.ready || is_old(pod)))
        {
            return None;
        }

        // Sorts a StatefulSet's pods by ordinal.
        let ordinal = |pod: &&'a Pod| (pod.name.len(), &*pod.name);
        let old = pods.iter().copied().filter(is_old);
        // An old pod that is not ready serves nobody, and may be what keeps the others from coming.
        if let Some(broken) = old.clone().filter(|pod| !pod.ready).min_by_key(ordinal) {
            return Some(Next::Evict(broken));
        }
        let is_whole = pods.len() >= self.replicas.unwrap_or(0);
        is_whole.then(|| old.max_by_key(ordinal).map_or(Next::Done, Next::Evict))
    }
}
