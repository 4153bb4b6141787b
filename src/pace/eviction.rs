//! Which pod the `evict` strategy replaces next, and when.

use std::time::Duration;

use jiff::Timestamp;

use super::later;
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

    /// A terminating pod may never go, as on a dead node. Where we know how many pods there should
    /// be, waiting for its replacement is enough.
    fn counts(&self, pod: &Pod) -> bool {
        !(pod.finished || (pod.terminating && self.replicas.is_some()))
    }

    pub fn evicted<'a>(&mut self, pod: &Pod, pods: impl Iterator<Item = &'a Pod>) {
        let count = pods.filter(|pod| self.counts(pod)).count();
        self.last = Some((pod.uid.clone(), count.min(self.replicas.unwrap_or(count))));
    }

    /// Takes in a list that was made after the last eviction. If that pod runs on, the eviction has
    /// not happened, or a restore of etcd has taken it back.
    pub(crate) fn relisted<'a>(&mut self, mut pods: impl Iterator<Item = &'a Pod>) {
        self.last
            .take_if(|(evicted, _)| pods.any(|pod| pod.uid == *evicted && !pod.terminating));
    }

    /// When every new pod that is ready will have stayed so for `min_ready`.
    pub fn available_at<'a>(
        &self,
        pods: impl Iterator<Item = &'a Pod>,
        min_ready: Duration,
    ) -> Option<Timestamp> {
        let new = pods.filter(|pod| pod.ready && pod.created > self.until && !min_ready.is_zero());
        new.map(|pod| later(pod.ready_since, min_ready)).max()
    }

    /// `None` while the last eviction's replacement is not yet ready.
    pub fn next<'a>(&self, pods: impl Iterator<Item = &'a Pod>) -> Option<Next<'a>> {
        let pods: Vec<&Pod> = pods.filter(|pod| self.counts(pod)).collect();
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Pods of a three-replica set from a sketch: `o` old, `n` new; a capital is not ready, `t` is
    /// terminating and `-` is absent.
    fn pods(sketch: &str) -> Vec<Pod> {
        let pod = |(ordinal, state): (usize, char)| Pod {
            name: format!("db-{ordinal}").into(),
            uid: format!("{ordinal}{}", state.to_ascii_lowercase()).into(),
            created: if state.eq_ignore_ascii_case(&'n') {
                11
            } else {
                10
            },
            ready: state.is_lowercase(),
            terminating: state == 't',
            ..Pod::default()
        };
        sketch
            .chars()
            .enumerate()
            .filter(|(_, state)| *state != '-')
            .map(pod)
            .collect()
    }

    fn next(tally: &Tally, sketch: &str) -> String {
        match tally.next(pods(sketch).iter()) {
            Some(Next::Evict(pod)) => pod.name.to_string(),
            Some(Next::Done) => "done".into(),
            None => "wait".into(),
        }
    }

    #[test]
    fn a_new_leader_finds_its_place_from_the_pods_alone() {
        let tally = Tally::new(10, Some(3));
        let sketches = [
            "ooo", "oot", "oo-", "ooN", "oon", "nnn", "nn-", "oOO", "O--",
        ];
        let expected = [
            "db-2", "wait", "wait", "wait", "db-1", "done", "wait", "db-1", "db-0",
        ];
        assert_eq!(sketches.map(|sketch| next(&tally, sketch)), expected);
    }

    #[test]
    fn a_terminating_pod_is_waited_for_only_until_it_is_replaced() {
        let sketches = ["ootN", "ootn", "nntn"];
        let with = |replicas| sketches.map(|sketch| next(&Tally::new(10, replicas), sketch));
        assert_eq!(with(Some(3)), ["wait", "db-1", "done"]);
        assert_eq!(with(None), ["wait"; 3]);
    }

    #[test]
    fn a_replacement_is_available_only_after_min_ready_seconds() {
        let (tally, min_ready) = (Tally::new(10, Some(3)), Duration::from_secs(30));
        assert_eq!(tally.available_at(pods("ooo").iter(), min_ready), None);
        assert_eq!(
            tally.available_at(pods("oon").iter(), min_ready),
            Timestamp::from_second(30).ok()
        );
    }

    #[test]
    fn a_lagging_watch_does_not_let_a_second_pod_go() {
        let (mut tally, before) = (Tally::new(10, Some(3)), pods("OOo"));
        tally.evicted(&before[0], before.iter());
        assert_eq!(
            ["OOo", "-Oo", "NOo", "nOo"].map(|sketch| next(&tally, sketch)),
            ["wait", "wait", "wait", "db-1"]
        );
    }
}
