//! Replaces a workload's pods one at a time through the Eviction API.
//!
//! It keeps nothing: which pods are old follows from the record, so any leader can carry on.

use std::time::Duration;

use kube::runtime::watcher::Event;

use super::owners::Owners;
use super::selected::Selected;
use super::{Actor, Interrupted};
use crate::clock;
use crate::engine::{Eviction, Input};
use crate::fingerprint::WorkloadId;
use crate::pace::eviction::{Next, Tally};
use crate::pace::{Backoff, CLOCK_TOLERANCE};
use crate::watch::{Query, Watcher};

/// Creation times are whole seconds. After this, a replacement cannot pass for an old pod.
const NEXT_SECOND: Duration = Duration::from_secs(1);
/// A disruption budget can open without any news of these pods.
const LONGEST_BUDGET_WAIT: Duration = Duration::from_secs(5);

const NONE_OWNED: &str = "none that its selector matches has it among its controllers";

/// What one look at the pods has led to.
enum EvictionStep {
    Done,
    Evicted,
    /// Look again after this long, or at the next news of a pod.
    Wait(Duration),
    /// Try again soon; nothing is wrong.
    Deferred,
    /// Try again, and tell the user why.
    Obstructed(String),
}

fn in_doubt(why: &str) -> EvictionStep {
    EvictionStep::Obstructed(format!("cannot tell which pods to evict: {why}"))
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
        // Before `until` has passed, a replacement would itself count as old, and be evicted.
        let ahead = order.until.saturating_sub(clock::now().as_second());
        let ahead = Duration::from_secs(ahead.try_into().unwrap_or(0)).min(CLOCK_TOLERANCE);
        self.pause(NEXT_SECOND + ahead).await?;
        let watch = || Watcher::new(&self.api, Query::pods_of(workload, &order.selector));
        let mut watcher = watch();
        let mut selected = Selected::default();
        let mut owners = Owners::new(&self.api, workload);
        let mut tally = Tally::new(order.until, order.replicas);
        let (mut is_current, mut backoff, mut reported) =
            (false, Backoff::default(), String::new());
        loop {
            let step = if is_current {
                self.step(workload, order, &selected, &mut owners, &mut tally)
                    .await?
            } else {
                EvictionStep::Wait(Duration::MAX)
            };
            let awaits_time = matches!(step, EvictionStep::Wait(_));
            let retry = match step {
                EvictionStep::Done => return Ok(()),
                EvictionStep::Evicted => {
                    backoff = Backoff::default();
                    Duration::MAX
                }
                EvictionStep::Wait(delay) => delay,
                EvictionStep::Deferred => backoff.fail_up_to(LONGEST_BUDGET_WAIT),
                EvictionStep::Obstructed(why) => {
                    self.obstructed(workload, why, &mut reported).await;
                    backoff.fail()
                }
            };

            let Ok(event) = self
                .unless_stopping(tokio::time::timeout(retry, watcher.next()))
                .await?
            else {
                // A silent watch does not show that a pod has stayed ready, so they are listed again.
                if awaits_time {
                    (watcher, is_current) = (watch(), false);
                }
                continue;
            };
            match event {
                Ok(Some(Event::InitDone)) => tally.relisted(selected.all()),
                Ok(Some(event)) => {
                    is_current &= !matches!(event, Event::Init);
                    selected.take(event);
                }
                Ok(None) => {
                    is_current = true;
                    owners.forget_others();
                }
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

    /// Evicts the next pod, if its turn has come.
    async fn step(
        &self,
        workload: &WorkloadId,
        order: &Eviction,
        selected: &Selected,
        owners: &mut Owners<'_>,
        tally: &mut Tally,
    ) -> Result<EvictionStep, Interrupted> {
        let own = match self.unless_stopping(selected.own(owners)).await? {
            Ok(own) => own,
            Err(why) => return Ok(in_doubt(&why)),
        };
        let pods = || own.iter().copied();
        if let Some(available_at) = tally.available_at(pods(), order.min_ready)
            && let Ok(warming) = clock::now().duration_until(available_at).try_into()
        {
            return Ok(EvictionStep::Wait(warming));
        }
        // An operator may leave itself out of its pods' owners. To evict those pods would be a
        // guess, and to report success a lie.
        let may_hide_own = workload.kind.is_custom()
            && order.replicas != Some(0)
            && own.is_empty()
            && !selected.is_empty();
        let pod = match tally.next(pods()) {
            None => return Ok(EvictionStep::Wait(Duration::MAX)),
            Some(Next::Done) if may_hide_own => return Ok(in_doubt(NONE_OWNED)),
            Some(Next::Done) => return Ok(EvictionStep::Done),
            Some(Next::Evict(pod)) => pod,
        };

        let (namespace, name) = (&*workload.namespace, &*pod.name);
        let evictions = self.writer()?.objects(namespace);
        Ok(match evictions.evict(name, &pod.uid).await {
            // 409: the name has passed to a new pod, and the watch will say so.
            Err(error) if matches!(error.code(), Some(409 | 429)) => {
                tracing::info!(namespace, pod = name, %error, "the eviction must wait");
                EvictionStep::Deferred
            }
            Err(error) if !error.is_not_found() => {
                EvictionStep::Obstructed(format!("cannot evict pod {name}: {error}"))
            }
            // A pod that has gone already counts as evicted.
            _ => {
                tally.evicted(pod, pods());
                EvictionStep::Evicted
            }
        })
    }
}
