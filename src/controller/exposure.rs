//! Counts the pods that have started on content which a canary is holding back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::task::{AbortHandle, JoinSet};

use super::Services;
use crate::decide::exposure::pods_on_new_content;
use crate::engine::{Engine, HeldWorkload};
use crate::fingerprint::Name;
use crate::task;
use crate::watch::pods_started_since;

/// No pod is watched for this, so while anything is held the pods are listed this often.
const INTERVAL: Duration = Duration::from_secs(30);
/// Most canaries that pass have done so by then.
const FIRST_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct ExposureGauge {
    due: Option<Instant>,
    count: Option<AbortHandle>,
}

impl ExposureGauge {
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn update(&mut self, engine: &Engine, shared: &Services, tasks: &mut JoinSet<()>) {
        let now = Instant::now();
        if !engine.holds_workloads() {
            if self.due.take().is_some() {
                self.count.take().inspect(|it| it.abort());
                shared.metrics.set_pods_on_new_content(0);
            }
        } else if *self.due.get_or_insert(now + FIRST_DELAY) <= now {
            self.due = Some(now + INTERVAL);
            if self.count.as_ref().is_none_or(AbortHandle::is_finished) {
                self.count =
                    Some(tasks.spawn(task::small(count(engine.held_workloads(), shared.clone()))));
            }
        }
    }
}

async fn count(held: Vec<HeldWorkload>, shared: Services) {
    let mut by_namespace = BTreeMap::<Name, Vec<HeldWorkload>>::new();
    for it in held {
        by_namespace
            .entry(it.workload.id.namespace.clone())
            .or_default()
            .push(it);
    }
    let mut total = 0;
    for (namespace, held) in by_namespace {
        let since = held.iter().map(|it| it.since).min().unwrap_or_default();
        match pods_started_since(&shared.api, &namespace, since).await {
            Ok(pods) => {
                let exposed = |it: &HeldWorkload| {
                    pods_on_new_content(&it.workload, &it.changes, it.since, &pods)
                };
                total += held.iter().map(exposed).sum::<usize>();
            }
            Err(error) => {
                tracing::warn!(namespace = &*namespace, %error, "cannot count the pods on new content")
            }
        }
    }
    shared.metrics.set_pods_on_new_content(total);
}
