//! The pods that may have started on content for which their workload still waits.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::{CONCURRENCY, Session};
use crate::engine::record_of;
use crate::fingerprint::{Name, Pod, Workload};
use crate::watch::pods_started_since;

/// By namespace; `None` where they cannot be listed.
#[derive(Default)]
pub struct RecentPods(BTreeMap<Name, Option<Vec<Pod>>>);

impl RecentPods {
    /// Lists the pods of each namespace in which one of `workloads` waits, unless that has been done.
    pub async fn add<'a>(
        &mut self,
        session: &Session,
        workloads: impl IntoIterator<Item = &'a Workload>,
    ) {
        let mut earliest = BTreeMap::<&Name, Timestamp>::new();
        for workload in workloads
            .into_iter()
            .filter(|it| !self.0.contains_key(&it.id.namespace))
        {
            if let Some(wait) = record_of(workload).and_then(|it| it.body.notes.wait) {
                let since = earliest.entry(&workload.id.namespace).or_insert(wait.since);
                *since = wait.since.min(*since);
            }
        }
        let list = async |(namespace, since): (&Name, _)| {
            let pods = pods_started_since(&session.api, namespace, since).await;
            let note = |_| {
                session.note(format!("the pods in namespace {namespace} cannot be listed, so those on new content are not counted"))
            };
            (namespace.clone(), pods.map_err(note).ok())
        };
        let lists = stream::iter(earliest)
            .map(list)
            .buffer_unordered(CONCURRENCY);
        self.0.extend(lists.collect::<Vec<_>>().await);
    }

    pub fn of(&self, namespace: &Name) -> Option<&[Pod]> {
        self.0.get(namespace)?.as_deref()
    }
}
