//! Replaces a workload's pods one at a time through the Eviction API.
//!
//! It keeps nothing: which pods are old follows from the record, so any leader can carry on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use kube::runtime::watcher::Event;

use super::{Actor, Interrupted};
use crate::api::ApiError;
use crate::engine::{Eviction, Input};
use crate::fingerprint::{Name, Pod, WorkloadId};
use crate::pace::Backoff;
use crate::pace::eviction::{Next, Tally};
use crate::watch::{Query, Watcher};

/// Creation times are whole seconds. After this, a replacement cannot pass for an old pod.
const NEXT_SECOND: Duration = Duration::from_secs(1);
/// A disruption budget can open without any news of these pods.
const LONGEST_BUDGET_WAIT: Duration = Duration::from_secs(5);

const UNRECOGNISED: &str = "cannot tell which pods to evict: none that its selector matches is \
    controlled by it, or by an object named after it";

/// The pods that a workload's selector matches, by UID.
#[derive(Default)]
struct Selected {
    own: BTreeMap<Name, Pod>,
    others: BTreeSet<Name>,
}

impl Selected {
    fn update(&mut self, workload: &WorkloadId, json: &[u8], exists: bool) {
        let Ok(pod) = Pod::decode(json) else { return };
        self.own.remove(&pod.uid);
        self.others.remove(&pod.uid);
        if exists && pod.belongs_to(workload) {
            self.own.insert(pod.uid.clone(), pod);
        } else if exists {
            self.others.insert(pod.uid);
        }
    }

    /// An operator may name what it makes in a way that we do not know. To evict those pods would be
    /// a guess, and to report success a lie.
    fn may_hide_own(&self, workload: &WorkloadId, order: &Eviction) -> bool {
        workload.kind.is_custom()
            && order.replicas != Some(0)
            && self.own.is_empty()
            && !self.others.is_empty()
    }
}

impl Actor {
    pub async fn evict(&self, workload: &WorkloadId, order: &Eviction) {
        if self.evict_all(workload, order).await.is_ok() {
            let done = Input::Evicted {
                workload: workload.clone(),
                until: order.until,
            };
            // The receiver is gone only when the controller is ending.
            let _ = self.inputs.send(done).await;
        }
    }

    async fn evict_all(&self, workload: &WorkloadId, order: &Eviction) -> Result<(), Interrupted> {
        self.pause(NEXT_SECOND).await?;
        let mut watcher = Watcher::new(&self.api, Query::pods_of(workload, &order.selector));
        let mut selected = Selected::default();
        let mut tally = Tally::new(order.until, order.replicas);
        let (mut is_current, mut backoff, mut reported) =
            (false, Backoff::default(), String::new());
        loop {
            let pods = &selected.own;
            let available_at = tally.available_at(pods.values(), order.min_ready);
            let warming =
                available_at.and_then(|time| Timestamp::now().duration_until(time).try_into().ok());
            let mut retry = warming.unwrap_or(Duration::MAX);
            match tally
                .next(pods.values())
                .filter(|_| is_current && warming.is_none())
            {
                Some(Next::Done) if selected.may_hide_own(workload, order) => {
                    self.obstructed(workload, UNRECOGNISED.into(), &mut reported)
                        .await;
                }
                Some(Next::Done) => return Ok(()),
                Some(Next::Evict(pod)) => match self.evict_pod(workload, pod).await? {
                    Ok(()) => {
                        tally.evicted(pod, pods.values());
                        backoff = Backoff::default();
                    }
                    // 409: the name has passed to a new pod, and the watch will say so.
                    Err(error) if matches!(error.code(), Some(409 | 429)) => {
                        let (namespace, pod) = (&*workload.namespace, &*pod.name);
                        tracing::info!(namespace, pod, %error, "the eviction must wait");
                        retry = backoff.fail_up_to(LONGEST_BUDGET_WAIT);
                    }
                    Err(error) => {
                        self.obstructed(
                            workload,
                            format!("cannot evict pod {}: {error}", pod.name),
                            &mut reported,
                        )
                        .await;
                        retry = backoff.fail();
                    }
                },
                None => {}
            }

            let Ok(event) = self
                .unless_stopping(tokio::time::timeout(retry, watcher.next()))
                .await?
            else {
                continue;
            };
            match event {
                Ok(Some(Event::Init)) => selected = Selected::default(),
                Ok(Some(Event::InitApply(json) | Event::Apply(json))) => {
                    selected.update(workload, &json, true)
                }
                Ok(Some(Event::Delete(json))) => selected.update(workload, &json, false),
                Ok(Some(Event::InitDone)) => {}
                Ok(None) => is_current = true,
                Err(error) => {
                    is_current = false;
                    if error.is_forbidden() {
                        self.obstructed(
                            workload,
                            format!("cannot watch its pods: {error}"),
                            &mut reported,
                        )
                        .await;
                    }
                }
            }
        }
    }

    /// A pod that has gone already counts as evicted.
    async fn evict_pod(
        &self,
        workload: &WorkloadId,
        pod: &Pod,
    ) -> Result<Result<(), ApiError>, Interrupted> {
        let pods = self.writer()?.objects(&workload.namespace);
        Ok(match pods.evict(&pod.name, &pod.uid).await {
            Err(error) if error.is_not_found() => Ok(()),
            evicted => evicted,
        })
    }
}
