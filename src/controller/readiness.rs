//! Turns the health of the feeds into `/readyz` and the watch metrics.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::Shared;
use crate::index::Feed;

enum State {
    Watching,
    /// With the reason, if that makes the controller not ready. An extension's absence does not.
    Down(Option<String>),
}

#[derive(Clone)]
pub struct Readiness {
    shared: Shared,
    feeds: Arc<Mutex<BTreeMap<Feed, State>>>,
}

impl Readiness {
    pub fn new(shared: &Shared) -> Self {
        Self {
            shared: shared.clone(),
            feeds: Arc::default(),
        }
    }

    pub fn starting(&self, feed: &Feed) {
        let why = format!("still listing {}", feed.resource.plural());
        self.update(feed, Some(State::Down(Some(why))), false);
    }

    pub fn watching(&self, feed: &Feed) {
        self.update(feed, Some(State::Watching), true);
    }

    pub fn failed(&self, feed: &Feed, why_not_ready: Option<String>) {
        self.update(feed, Some(State::Down(why_not_ready)), true);
    }

    /// The cluster lacks a kind that was only looked for.
    pub fn not_needed(&self, feed: &Feed) {
        self.update(feed, None, false);
        self.shared.metrics.forget_watch(feed.resource.plural());
    }

    fn update(&self, feed: &Feed, state: Option<State>, is_measured: bool) {
        let mut feeds = self.feeds.lock().unwrap_or_else(PoisonError::into_inner);
        let blocker = |feeds: &BTreeMap<Feed, State>| {
            feeds.values().find_map(|state| match state {
                State::Down(why) => why.clone(),
                State::Watching => None,
            })
        };
        let was_ready = !feeds.is_empty() && blocker(&feeds).is_none();
        match state {
            Some(state) => feeds.insert(feed.clone(), state),
            None => feeds.remove(feed),
        };

        if is_measured {
            let mut same_resource = feeds
                .iter()
                .filter(|(other, _)| other.resource == feed.resource);
            let is_up = same_resource.all(|(_, state)| matches!(state, State::Watching));
            self.shared
                .metrics
                .set_watch_up(feed.resource.plural(), is_up);
        }
        let blocker = blocker(&feeds);
        if blocker.is_none() && !was_ready {
            tracing::info!("ready");
        }
        self.shared.health.set_ready(blocker.map_or(Ok(()), Err));
    }
}
