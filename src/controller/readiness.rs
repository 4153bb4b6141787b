//! Turns the health of the watches into `/readyz` and the watch metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use super::Services;
use crate::index::Watch;

enum ListState {
    Watching,
    /// With the reason, if that makes the controller not ready. An extension's absence does not.
    Down(Option<String>),
}

/// Only the watches that are down are kept, so that no update walks through thousands.
#[derive(Default)]
struct DownWatches {
    all: BTreeSet<Watch>,
    /// Those that make the controller not ready, and why.
    blockers: BTreeMap<Watch, String>,
    was_ready: bool,
}

#[derive(Clone)]
pub struct ReadinessProbe {
    shared: Services,
    down: Arc<Mutex<DownWatches>>,
}

impl ReadinessProbe {
    pub fn new(shared: &Services) -> Self {
        Self {
            shared: shared.clone(),
            down: Arc::default(),
        }
    }

    pub fn starting(&self, watch: &Watch) {
        let why = format!("still listing {}", watch.resource.plural());
        self.update(watch, Some(ListState::Down(Some(why))), false);
    }

    pub fn watching(&self, watch: &Watch) {
        self.update(watch, Some(ListState::Watching), true);
    }

    pub fn failed(&self, watch: &Watch, why_not_ready: Option<String>) {
        self.update(watch, Some(ListState::Down(why_not_ready)), true);
    }

    /// The cluster lacks a kind that was only looked for.
    pub fn not_needed(&self, watch: &Watch) {
        self.update(watch, None, false);
        self.shared.metrics.forget_watch(watch.resource.plural());
    }

    /// Another watch speaks for the resource.
    pub fn retired(&self, watch: &Watch) {
        self.update(watch, None, false);
    }

    fn update(&self, watch: &Watch, state: Option<ListState>, is_measured: bool) {
        let mut down = self.down.lock().unwrap_or_else(PoisonError::into_inner);
        down.all.remove(watch);
        down.blockers.remove(watch);
        if let Some(ListState::Down(why)) = state {
            down.all.insert(watch.clone());
            down.blockers.extend(why.map(|why| (watch.clone(), why)));
        }

        if is_measured {
            // Watches sort by resource, and the one for all namespaces comes first.
            let first = Watch {
                resource: watch.resource.clone(),
                namespace: None,
            };
            let next_down = down.all.range(first..).next();
            let is_up = next_down.is_none_or(|other| other.resource != watch.resource);
            self.shared
                .metrics
                .set_watch_up(watch.resource.plural(), is_up);
        }
        let blocker = down.blockers.values().next().cloned();
        if blocker.is_none() && !down.was_ready {
            tracing::info!("ready");
        }
        down.was_ready = blocker.is_none();
        self.shared.health.set_ready(blocker.map_or(Ok(()), Err));
    }
}
