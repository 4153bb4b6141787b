//! What the watches of one resource share. Under `--namespaces` there is one for each name.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OnceCell, Semaphore};

use crate::api::{Api, ApiError};
use crate::index::Resource;
use crate::watch::{discover, discover_source};

/// How many of them list, or open their watch, at once. The bound is for each resource, so that
/// one whose lists hang holds up no other.
const OPENINGS: usize = 8;
/// Shorter than a watch's shortest pause, so a watch without siblings tells of every failure.
const QUIET_PERIOD: Duration = Duration::from_millis(750);

pub(super) struct Siblings {
    pub permits: Arc<Semaphore>,
    /// Set once the engine has been told all that it needs about the resource's etcd.
    pub storage: OnceCell<()>,
    /// The last answer to whether the kind is served, and when it came.
    discovery: Mutex<Option<(Instant, Result<bool, ApiError>)>>,
    last_outage: std::sync::Mutex<Option<(Instant, ApiError)>>,
}

impl Default for Siblings {
    fn default() -> Self {
        Self {
            permits: Arc::new(Semaphore::new(OPENINGS)),
            storage: OnceCell::new(),
            discovery: Mutex::default(),
            last_outage: std::sync::Mutex::default(),
        }
    }
}

impl Siblings {
    /// All who ask while a request is out get its answer.
    pub async fn discover(&self, api: &Api, resource: &Resource) -> Result<bool, ApiError> {
        let asked = Instant::now();
        let mut last = self.discovery.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(came, _)| *came > asked) {
            return answer.clone();
        }
        let answer = match resource {
            Resource::Workload(kind) => discover(api, kind).await,
            Resource::CustomSource(kind, _) => discover_source(api, kind).await,
            _ => Ok(true),
        };
        *last = Some((Instant::now(), answer.clone()));
        answer
    }

    /// Whether a failure is worth a line in the log. A server that is out of reach is so for every
    /// namespace alike.
    pub fn is_news(&self, error: &ApiError) -> bool {
        if error.code().is_some() {
            return true;
        }
        let last = self.last_outage.lock();
        let mut last = last.unwrap_or_else(PoisonError::into_inner);
        let is_repeat = |(at, told): &(Instant, _)| told == error && at.elapsed() < QUIET_PERIOD;
        let is_news = !last.as_ref().is_some_and(is_repeat);
        if is_news {
            *last = Some((Instant::now(), error.clone()));
        }
        is_news
    }
}
