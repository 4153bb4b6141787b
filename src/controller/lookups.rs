//! The reads that the engine can ask for.

use std::sync::{Arc, Weak};

use tokio::sync::{Semaphore, mpsc};

use super::Services;
use crate::act::owners;
use crate::api::ApiError;
use crate::engine::{Input, LivePods, PodSummary};
use crate::fingerprint::{Fingerprinter, Pod, SourceId, SourceKind, WorkloadId};
use crate::index::{OwnerTrace, Resource, Watch, WatchEvent};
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
                // A custom kind can cease to be served, and then has nothing to say.
                Err(error)
                    if id.kind == SourceKind::Custom
                        && (error.is_not_found() || error.is_forbidden()) =>
                {
                    return WatchEvent::Hidden { version: 0 };
                }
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
        let Some(resource) = Resource::of_source(id, self.fingerprinter.kinds.custom_sources())
        else {
            return Ok(WatchEvent::Hidden { version: 0 });
        };
        let watch = Watch {
            resource,
            namespace: Some(id.namespace.clone()),
        };
        let mut list = List::new(
            &self.shared.api,
            Query::of_watch(&watch, settings).named(id.kind_and_name().1),
        );
        let mut found = None;
        while let Some(json) = list.next().await? {
            found = Some(self.fingerprinter.any_source(id, &json));
        }
        let version = list.version().parse().unwrap_or_default();
        Ok(match found {
            Some(Ok(source)) => WatchEvent::Present(source),
            None if settings.resource_label_selector.is_none() => WatchEvent::Deleted { version },
            Some(Err(_)) | None => WatchEvent::Hidden { version },
        })
    }

    /// Asks until the owner leads to the workload, or the engine drops the question. An owner that
    /// leads elsewhere may yet be adopted, and no event of a pod would show that.
    pub async fn trace(self, wanted: Weak<OwnerTrace>, inputs: mpsc::Sender<Input>) {
        let (api, mut backoff, mut told) = (&self.shared.api, Backoff::default(), None);
        while let Some(trace) = wanted.upgrade() {
            let permit = self.permits.acquire().await;
            let OwnerTrace {
                workload,
                workload_uid,
                owner,
            } = &*trace;
            let traced = Box::pin(owners::trace(api, workload, workload_uid, owner)).await;
            drop(permit);
            let is_final = traced.as_ref().is_ok_and(|chain| !chain.is_empty());
            // An outage does not put in doubt what has been read before.
            let is_news =
                told.as_ref() != Some(&traced) && (traced.is_ok() || !matches!(told, Some(Ok(_))));
            if is_news {
                told = Some(traced.clone());
                // The receiver is gone only when the controller is ending.
                let _ = inputs.send(Input::Traced(trace.clone(), traced)).await;
            }
            drop(trace);
            if is_final {
                return;
            }
            tokio::time::sleep(backoff.fail()).await;
        }
    }

    pub async fn pods(&self, workload: &WorkloadId, selector: &str) -> Result<PodSummary, String> {
        let pods = self.list_pods(workload, selector).await;
        let pods = pods.map_err(|error| cannot_list(&error))?;
        Ok(PodSummary {
            last_start: pods.iter().filter_map(|pod| pod.last_start).max(),
            newest: pods.iter().map(|pod| pod.created).max().unwrap_or_default(),
        })
    }

    pub async fn live_pods(&self, workload: WorkloadId, selector: &str) -> Input {
        match self.list_pods(&workload, selector).await {
            Ok(pods) => Input::LivePods(workload, LivePods::of(pods.into_iter())),
            Err(error) if error.is_forbidden() => Input::LivePods(workload, None),
            Err(_) => Input::PodsUnread(workload),
        }
    }

    async fn list_pods(&self, workload: &WorkloadId, selector: &str) -> Result<Vec<Pod>, ApiError> {
        let mut backoff = Backoff::default();
        loop {
            match self.read_pods(workload, selector).await {
                Ok(pods) => return Ok(pods),
                Err(error) if error.is_forbidden() || backoff.failures() >= POD_LIST_TRIES => {
                    let (namespace, workload) = (&*workload.namespace, workload.to_string());
                    tracing::warn!(namespace, workload, "{}", cannot_list(&error));
                    return Err(error);
                }
                Err(_) => tokio::time::sleep(backoff.fail()).await,
            }
        }
    }

    async fn read_pods(&self, workload: &WorkloadId, selector: &str) -> Result<Vec<Pod>, ApiError> {
        let _permit = self.permits.acquire().await;
        let mut list = List::new(&self.shared.api, Query::pods_of(workload, selector));
        let mut pods = Vec::new();
        while let Some(json) = list.next().await? {
            pods.push(Pod::decode(&json).map_err(ApiError::transport)?);
        }
        Ok(pods)
    }
}

fn cannot_list(error: &ApiError) -> String {
    format!("cannot list its pods: {error}")
}
