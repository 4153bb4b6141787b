//! Turns the health of the watches into `/readyz` and the watch metrics.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::Services;
use crate::index::Watch;

enum ListState {
    Watching,
    /// With the reason, if that makes the controller not ready. An extension's absence does not.
    Down(Option<String>),
}

#[derive(Clone)]
pub struct ReadinessProbe {
    shared: Services,
    watches: Arc<Mutex<BTreeMap<Watch, ListState>>>,
}

impl ReadinessProbe {
    pub fn new(shared: &Services) -> Self {
        Self {
            shared: shared.clone(),
            watches: Arc::default(),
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

    fn update(&self, watch: &Watch, state: Option<ListState>, is_measured: bool) {
        let mut watches = self.watches.lock().unwrap_or_else(PoisonError::into_inner);
        let blocker = |watches: &BTreeMap<Watch, ListState>| {
            watches.values().find_map(|state| match state {
                ListState::Down(why) => why.clone(),
                ListState::Watching => None,
            })
        };
        let was_ready = !watches.is_empty() && blocker(&watches).is_none();
        match state {
            Some(state) => watches.insert(watch.clone(), state),
            None => watches.remove(watch),
        };

        if is_measured {
            let mut same_resource = watches
                .iter()
                .filter(|(other, _)| other.resource == watch.resource);
            let is_up = same_resource.all(|(_, state)| matches!(state, ListState::Watching));
            self.shared
                .metrics
                .set_watch_up(watch.resource.plural(), is_up);
        }
        let blocker = blocker(&watches);
        if blocker.is_none() && !was_ready {
            tracing::info!("ready");
        }
        self.shared.health.set_ready(blocker.map_or(Ok(()), Err));
    }
}
