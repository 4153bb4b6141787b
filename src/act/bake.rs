//! Watches the pods of one workload while its rollout bakes.

use kube::runtime::watcher::Event;

use super::Actor;
use super::owners::Owners;
use super::selected::Selected;
use crate::engine::Input;
use crate::fingerprint::WorkloadId;
use crate::watch::{Query, Watcher};

impl Actor {
    /// Goes on until it is aborted. Without the right to watch, each new try brings a list.
    pub(crate) async fn watch_pods(&self, workload: &WorkloadId, selector: &str) {
        let mut watcher = Watcher::new(&self.api, Query::pods_of(workload, selector));
        let (mut selected, mut owners) = (Selected::default(), Owners::new(&self.api, workload));
        let (mut is_listing, mut has_warned, mut is_failing) = (true, false, false);
        loop {
            let next = watcher.next().await;
            if let Ok(Some(event)) = &next {
                is_listing = matches!(event, Event::Init | Event::InitApply(_));
                selected.take(event.clone());
            }
            let pods = match next {
                Ok(_) if is_listing => continue,
                Ok(_) => {
                    is_failing = false;
                    let own = selected.own(&mut owners).await;
                    own.map(|own| Some(own.into_iter().cloned().collect()))
                }
                Err(error) if error.is_forbidden() && is_listing => Err(error.to_string()),
                Err(error) if error.is_forbidden() => continue,
                // A bake must not end while we cannot see a crash.
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!("the bake waits until its pods can be watched: {error}");
                    }
                    Ok(None)
                }
            };
            if let Err(why) = &pods
                && !std::mem::replace(&mut has_warned, true)
            {
                tracing::warn!("cannot see the pods of a bake: {why}");
            }
            let pods = pods.unwrap_or(Some(Box::default()));
            // The receiver is gone only when the controller is ending.
            let _ = self
                .inputs
                .send(Input::BakingPods(workload.clone(), pods))
                .await;
        }
    }
}
