//! The reads that the engine can ask for.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::Services;
use crate::api::ApiError;
use crate::engine::PodSummary;
use crate::fingerprint::{Fingerprinter, Pod, SourceId, WorkloadId};
use crate::index::{Resource, Watch, WatchEvent};
use crate::pace::Backoff;
use crate::watch::{List, Query};

const MAX_CONCURRENT: usize = 8;
/// After these, the workload is restarted: we cannot show that it may be spared.
const POD_LIST_TRIES: u32 = 5;

#[derive(Clone)]
pub struct Lookups {
    shared: Services,
    fingerprinter: Arc<Fingerprinter>,
    permits: Arc<Semaphore>,
}

impl Lookups {
    pub fn new(shared: &Services, fingerprinter: &Arc<Fingerprinter>) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_CONCURRENT));
        Self {
            shared: shared.clone(),
            fingerprinter: fingerprinter.clone(),
            permits,
        }
    }

    /// Keeps trying: the workloads that wait for it cannot be decided without it.
    pub async fn source(&self, id: &SourceId) -> WatchEvent {
        let mut backoff = Backoff::default();
        loop {
            match self.read_source(id).await {
                Ok(event) => return event,
                Err(error) => {
                    let (namespace, source) = (&*id.namespace, id.to_string());
                    tracing::warn!(namespace, source, %error, "cannot read a source; trying again");
                    tokio::time::sleep(backoff.fail()).await;
                }
            }
        }
    }

    /// A list of one, not a get: it passes the watch's filters, and dates an absence.
    async fn read_source(&self, id: &SourceId) -> Result<WatchEvent, ApiError> {
        let _permit = self.permits.acquire().await;
        let settings = &self.shared.settings;
        let watch = Watch {
            resource: Resource::Source(id.kind),
            namespace: Some(id.namespace.clone()),
        };
        let mut list = List::new(
            &self.shared.api,
            Query::of_watch(&watch, settings).named(&id.name),
        );
        let mut found = None;
        while let Some(json) = list.next().await? {
            found = Some(self.fingerprinter.source(id.kind, &json));
        }
        let version = list.version().parse().unwrap_or_default();
        Ok(match found {
            Some(Ok((_, source))) => WatchEvent::Present(source),
            None if settings.resource_label_selector.is_none() => WatchEvent::Deleted { version },
            Some(Err(_)) | None => WatchEvent::Hidden { version },
        })
    }

    pub async fn pods(&self, workload: &WorkloadId, selector: &str) -> Result<PodSummary, String> {
        Ok(self.list_pods(workload, selector).await?.0)
    }

    /// When the oldest pod that is not on its way out was created.
    pub async fn oldest_pod(&self, workload: &WorkloadId, selector: &str) -> Option<i64> {
        self.list_pods(workload, selector).await.ok()?.1
    }

    /// The summary, and when the oldest pod that stays was created.
    async fn list_pods(
        &self,
        workload: &WorkloadId,
        selector: &str,
    ) -> Result<(PodSummary, Option<i64>), String> {
        let mut backoff = Backoff::default();
        loop {
            let (mut summary, mut oldest) = (PodSummary::default(), None);
            let note = |pod: Pod| {
                summary.last_start = summary.last_start.max(pod.last_start);
                summary.newest = summary.newest.max(pod.created);
                if !pod.terminating && !pod.finished {
                    oldest = Some(pod.created.min(oldest.unwrap_or(i64::MAX)));
                }
            };
            match self.for_each_pod(workload, selector, note).await {
                Ok(()) => return Ok((summary, oldest)),
                Err(error) if error.is_forbidden() || backoff.failures() >= POD_LIST_TRIES => {
                    let why = format!("cannot list its pods: {error}");
                    let (namespace, workload) = (&*workload.namespace, workload.to_string());
                    tracing::warn!(namespace, workload, "{why}");
                    return Err(why);
                }
                Err(_) => tokio::time::sleep(backoff.fail()).await,
            }
        }
    }

    async fn for_each_pod(
        &self,
        workload: &WorkloadId,
        selector: &str,
        mut each: impl FnMut(Pod),
    ) -> Result<(), ApiError> {
        let _permit = self.permits.acquire().await;
        let mut list = List::new(&self.shared.api, Query::pods_of(workload, selector));
        while let Some(json) = list.next().await? {
            each(Pod::decode(&json).map_err(ApiError::transport)?);
        }
        Ok(())
    }
}
