//! Lists workloads, then follows them with the controller's own watcher.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use futures::stream::{self, LocalBoxStream, SelectAll, StreamExt};
use kube::runtime::watcher::Event;

use super::{Session, query};
use crate::accessor::Kind;
use crate::api::ApiError;
use crate::fingerprint::{Workload, WorkloadId};
use crate::settings::Selector;
use crate::watch::Watcher;

pub enum Update {
    Changed(Box<Workload>),
    Deleted(WorkloadId),
}

impl Update {
    pub fn apply_to(self, workloads: &mut BTreeMap<WorkloadId, Workload>) {
        match self {
            Self::Changed(workload) => workloads.insert(workload.id.clone(), *workload),
            Self::Deleted(id) => workloads.remove(&id),
        };
    }
}

/// No watch is opened before the first call of [`Follower::next`].
pub struct Follower<'a> {
    session: &'a Session,
    updates: SelectAll<LocalBoxStream<'a, Update>>,
}

impl<'a> Follower<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            updates: SelectAll::new(),
        }
    }

    /// Begins to follow these kinds, and returns what there is of them now.
    pub async fn add(
        &mut self,
        kinds: &[Kind],
        scope: Option<&str>,
        selector: Option<&Selector>,
    ) -> anyhow::Result<Vec<Workload>> {
        let session = self.session;
        let lists = join_all(kinds.iter().map(|kind| async move {
            let watcher = Watcher::new(
                &session.api,
                query(&session.collection(kind, scope).await?, selector),
            );
            let mut followed = FollowedKind {
                session,
                kind: kind.clone(),
                watcher,
                known: BTreeSet::new(),
                listed: Vec::new(),
            };
            let updates = followed.next().await?;
            Ok((followed, updates))
        }));
        let mut workloads = Vec::new();
        for (followed, updates) in session.tolerate(kinds, scope, lists.await)? {
            workloads.extend(updates.into_iter().filter_map(|update| match update {
                Update::Changed(workload) => Some(*workload),
                Update::Deleted(_) => None,
            }));
            let batches = stream::unfold(followed, |mut followed| async {
                let updates = followed.next().await;
                let updates = updates
                    .map_err(|error| followed.report(&error))
                    .unwrap_or_default();
                Some((stream::iter(updates), followed))
            });
            self.updates.push(batches.flatten().boxed_local());
        }
        Ok(workloads)
    }

    /// `None` only if nothing is followed. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<Update> {
        self.updates.next().await
    }
}

struct FollowedKind<'a> {
    session: &'a Session,
    kind: Kind,
    watcher: Watcher,
    known: BTreeSet<WorkloadId>,
    /// The list so far.
    listed: Vec<Workload>,
}

impl FollowedKind<'_> {
    /// One event, or a whole list with the deletions that it reveals.
    async fn next(&mut self) -> Result<Vec<Update>, ApiError> {
        loop {
            let event = self.watcher.next().await?;
            let decode = |json: &[u8]| self.session.decode(&self.kind, json);
            match event {
                None | Some(Event::Init) => self.listed.clear(),
                Some(Event::InitApply(json)) => self.listed.extend(decode(&json)),
                Some(Event::InitDone) => {
                    let ids = self
                        .listed
                        .iter()
                        .map(|workload| workload.id.clone())
                        .collect();
                    let before = std::mem::replace(&mut self.known, ids);
                    let gone = before.difference(&self.known).cloned().map(Update::Deleted);
                    return Ok(gone
                        .chain(self.listed.drain(..).map(Box::new).map(Update::Changed))
                        .collect());
                }
                Some(Event::Apply(json)) => {
                    let Some(workload) = decode(&json) else {
                        continue;
                    };
                    self.known.insert(workload.id.clone());
                    return Ok(vec![Update::Changed(Box::new(workload))]);
                }
                Some(Event::Delete(json)) => {
                    let Some(workload) = decode(&json) else {
                        continue;
                    };
                    self.known.remove(&workload.id);
                    return Ok(vec![Update::Deleted(workload.id)]);
                }
            }
        }
    }

    fn report(&self, error: &ApiError) {
        let plural = self.kind.resource();
        match error.code() {
            // An expired version is routine: the watcher lists again.
            Some(410) => {}
            Some(403) => self.session.note(format!(
                "you may not watch {plural}, so they are listed again from time to time"
            )),
            _ => self.session.note(format!("retrying: {error}")),
        }
    }
}
