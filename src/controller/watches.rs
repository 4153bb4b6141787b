//! Runs one watch: watches, decodes, and hands each event to the engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kube::runtime::watcher::Event;
use serde::de::IgnoredAny;
use tokio::sync::{Notify, mpsc};

use super::Services;
use super::readiness::ReadinessProbe;
use super::rewind::Rewind;
use super::siblings::Siblings;
use super::storage::{self, StorageProbe};
use crate::accessor::Origin;
use crate::api::{ApiError, escape};
use crate::engine::{Input, Object};
use crate::fingerprint::{DecodeError, Fingerprinter, SourceId, SourceKind, object_name};
use crate::index::{PinObject, PinResource, Resource, Watch};
use crate::pace::Backoff;
use crate::watch::{Query, Watcher};

/// A cluster does not become OpenShift, so one that has never served a kind that we only detect is
/// seldom asked again.
const DETECTION_INTERVAL: Duration = Duration::from_mins(10);

/// Makes the runners of one session.
pub(super) struct Runners {
    common: Arc<RunnerContext>,
    siblings: BTreeMap<Resource, Arc<Siblings>>,
    relists: BTreeMap<Watch, Arc<Notify>>,
}

struct RunnerContext {
    shared: Services,
    fingerprinter: Arc<Fingerprinter>,
    readiness: ReadinessProbe,
    inputs: mpsc::Sender<Input>,
    rewind: Rewind,
    storage: StorageProbe,
}

impl Runners {
    pub fn new(
        shared: &Services,
        fingerprinter: &Arc<Fingerprinter>,
        inputs: &mpsc::Sender<Input>,
    ) -> Self {
        let common = RunnerContext {
            shared: shared.clone(),
            fingerprinter: fingerprinter.clone(),
            readiness: ReadinessProbe::new(shared),
            inputs: inputs.clone(),
            rewind: Rewind::default(),
            storage: StorageProbe::default(),
        };
        Self {
            common: Arc::new(common),
            siblings: BTreeMap::new(),
            relists: BTreeMap::new(),
        }
    }

    pub fn rewind(&self) -> &Rewind {
        &self.common.rewind
    }

    pub fn relist(&self, watch: &Watch) {
        if let Some(relist) = self.relists.get(watch) {
            relist.notify_one();
        }
    }

    pub fn add(&mut self, watch: Watch) -> Runner {
        self.common.readiness.starting(&watch);
        let siblings = self.siblings.entry(watch.resource.clone()).or_default();
        Runner {
            common: self.common.clone(),
            siblings: siblings.clone(),
            relist: self.relists.entry(watch.clone()).or_default().clone(),
            watch: Arc::new(watch),
        }
    }
}

pub(super) struct Runner {
    common: Arc<RunnerContext>,
    siblings: Arc<Siblings>,
    relist: Arc<Notify>,
    watch: Arc<Watch>,
}

impl Runner {
    pub async fn run(self) {
        let (mut backoff, mut was_served) = (Backoff::default(), false);
        loop {
            if let Some((kind, api_version)) = self.kind_to_discover() {
                self.until_served(kind, api_version, was_served).await;
                was_served = true;
            }
            if let Resource::CustomSource(kind, scope) = &self.watch.resource
                && !kind.may_be(*scope)
            {
                self.common.readiness.retired(&self.watch);
                return self.send(Input::Retired(self.watch.clone())).await;
            }
            self.watch().await;
            tokio::time::sleep(backoff.fail()).await;
        }
    }

    /// Its name and API version, if the cluster may lack it.
    fn kind_to_discover(&self) -> Option<(&str, &str)> {
        let name = match &self.watch.resource {
            Resource::Workload(kind) if kind.origin != Origin::BuiltIn => &kind.name,
            Resource::CustomSource(kind, _) => &kind.entry.kind,
            _ => return None,
        };
        Some((name, Query::api_version(&self.watch.resource)))
    }

    async fn until_served(&self, name: &str, api_version: &str, was_served: bool) {
        let resource = &self.watch.resource;
        let is_detected =
            matches!(resource, Resource::Workload(it) if it.origin == Origin::Detected);
        let mut backoff = Backoff::default();
        loop {
            let served = self
                .siblings
                .discover(&self.common.shared.api, resource)
                .await;
            if served == Ok(true) {
                return;
            }
            self.send(Input::Refused {
                feed: self.watch.clone(),
                absent: served.is_ok(),
            })
            .await;
            let delay = match served {
                Ok(_) if is_detected => {
                    self.common.readiness.not_needed(&self.watch);
                    if was_served {
                        backoff.fail()
                    } else {
                        DETECTION_INTERVAL
                    }
                }
                Ok(_) => {
                    if backoff.failures() == 0 {
                        tracing::warn!(
                            kind = name,
                            api_version,
                            "the cluster does not serve this kind; waiting for it"
                        );
                    }
                    self.common.readiness.failed(&self.watch, None);
                    backoff.fail()
                }
                Err(error) => {
                    self.report(&error);
                    backoff.fail()
                }
            };
            tokio::time::sleep(delay).await;
        }
    }

    /// Returns when the resource turns out not to be served.
    async fn watch(&self) {
        let mut watcher = Watcher::new(
            &self.common.shared.api,
            Query::of_watch(&self.watch, &self.common.shared.settings),
        )
        .bounded_by(self.siblings.permits.clone());
        let mut has_begun_list = false;
        // An earlier call may have ended in an outage.
        let mut is_down = true;
        loop {
            let next = tokio::select! {
                next = watcher.next() => next,
                () = self.relist.notified() => {
                    watcher.list_again();
                    continue;
                }
            };
            if watcher.is_rewound() {
                self.common.rewind.notice(&self.watch);
            }
            let error = match next {
                Ok(Some(event)) => {
                    let is_begin = matches!(event, Event::Init);
                    if std::mem::replace(&mut has_begun_list, is_begin) && !is_begin {
                        self.probe_storage().await;
                    }
                    self.forward(event).await;
                    continue;
                }
                Ok(None) => {
                    self.common.readiness.watching(&self.watch);
                    if std::mem::take(&mut is_down) && self.is_of_workloads() {
                        self.send(Input::Resumed(self.watch.clone())).await;
                    }
                    continue;
                }
                Err(error) => error,
            };
            self.report(&error);
            is_down = true;
            if self.is_of_workloads() {
                self.send(Input::Interrupted(self.watch.clone())).await;
            }
            // A broken conversion webhook must not keep other kinds waiting for this one's list.
            let is_broken_extension = !self.is_built_in() && matches!(error.code(), Some(500..));
            if error.is_forbidden() || error.is_not_found() || is_broken_extension {
                self.send(Input::Refused {
                    feed: self.watch.clone(),
                    absent: error.is_not_found(),
                })
                .await;
            }
            if error.is_not_found() || is_broken_extension {
                return;
            }
        }
    }

    fn is_of_workloads(&self) -> bool {
        matches!(self.watch.resource, Resource::Workload(_))
    }

    fn is_built_in(&self) -> bool {
        match &self.watch.resource {
            Resource::Workload(kind) => kind.origin == Origin::BuiltIn,
            Resource::Source(kind) => *kind != SourceKind::SecretProviderClass,
            Resource::Rotations | Resource::Pods(_) | Resource::CustomSource(..) => false,
            Resource::Namespaces | Resource::Pinning(_) => true,
        }
    }

    fn report(&self, error: &ApiError) {
        let (resource, namespace) = (
            self.watch.resource.plural(),
            self.watch.namespace.as_deref(),
        );
        if error.code() == Some(410) {
            return tracing::info!(resource, namespace, "the watch has expired; listing again");
        }
        if self.siblings.is_news(error) {
            tracing::warn!(resource, namespace, %error, "cannot watch; trying again");
        }
        self.common.shared.metrics.watch_error(resource);
        let why = self
            .is_built_in()
            .then(|| format!("cannot watch {resource}: {error}"));
        self.common.readiness.failed(&self.watch, why);
    }

    async fn forward(&self, event: Event<Bytes>) {
        let decode = |json: Bytes| {
            self.decode(&json)
                .map_err(|error| self.skip(&json, &error))
                .ok()
        };
        let event = match event {
            Event::Init => Some(Event::Init),
            Event::InitDone => Some(Event::InitDone),
            Event::InitApply(json) => decode(json).map(Event::InitApply),
            Event::Apply(json) => decode(json).map(Event::Apply),
            Event::Delete(json) => decode(json).map(Event::Delete),
        };
        match event {
            Some(Event::Delete(Object::Source(id, source))) if self.may_be_hidden(&id).await => {
                self.send(Input::Hidden(id, source.version)).await;
            }
            Some(event) => self.send(Input::Feed(self.watch.clone(), event)).await,
            None => {}
        }
    }

    /// Runs once a list has answered, and before the engine sees any of its objects.
    async fn probe_storage(&self) {
        let probe = async || {
            let RunnerContext {
                shared, storage, ..
            } = &*self.common;
            if storage.is_apart(shared, &self.watch).await.ok_or(())? {
                self.send(Input::SeparateEtcds).await;
            }
            Ok::<(), ()>(())
        };
        // Without an answer, the resource's next list asks again.
        let _ = tokio::time::timeout(
            storage::PATIENCE,
            self.siblings.storage.get_or_try_init(probe),
        )
        .await;
    }

    fn decode(&self, json: &[u8]) -> Result<Object, DecodeError> {
        Ok(match &self.watch.resource {
            Resource::Source(kind) => {
                let (id, source) = self.common.fingerprinter.source(*kind, json)?;
                Object::Source(id, source)
            }
            Resource::CustomSource(kind, _) => {
                let (id, source) = self.common.fingerprinter.custom_source(kind, json)?;
                Object::Source(id, source)
            }
            Resource::Pods(kind) => Object::Pod(Box::new(
                self.common.fingerprinter.operated_pod(kind, json)?,
            )),
            Resource::Rotations => Object::Rotation(self.common.fingerprinter.rotation(json)?),
            Resource::Workload(kind) => {
                Object::Workload(Box::new(self.common.fingerprinter.workload(kind, json)?))
            }
            Resource::Namespaces => Object::Namespace(object_name(json)?.1),
            Resource::Pinning(resource) => {
                let fingerprinter = &self.common.fingerprinter;
                Object::Pinning(match *resource {
                    PinResource::Revisions(kind) => {
                        PinObject::Revision(fingerprinter.revision(kind, json)?.into())
                    }
                    PinResource::Snapshots(kind) => {
                        PinObject::Snapshot(fingerprinter.snapshot(kind, json)?)
                    }
                    PinResource::UnpinnedPods => {
                        PinObject::UnpinnedPod(fingerprinter.unpinned_pod(json)?)
                    }
                })
            }
        })
    }

    fn skip(&self, json: &[u8], error: &DecodeError) {
        let (namespace, name) = object_name(json).unwrap_or_default();
        let (resource, namespace, name) = (self.watch.resource.plural(), &*namespace, &*name);
        tracing::warn!(resource, namespace, name, %error, "skipping an object that does not decode");
        self.common.shared.metrics.error("decode");
    }

    /// Under a label selector, losing the label looks like a deletion. The difference is worth a
    /// request only where deletions restart.
    async fn may_be_hidden(&self, id: &SourceId) -> bool {
        let settings = &self.common.shared.settings;
        if settings.resource_label_selector.is_none() || id.kind == SourceKind::SecretProviderClass
        {
            return false;
        }
        let sources = Query::collection(&self.watch.resource, Some(&id.namespace));
        let path = format!("{sources}/{}", escape(id.kind_and_name().1));
        let is_gone = async || {
            self.common
                .shared
                .api
                .get_metadata::<IgnoredAny>(&path)
                .await
                .is_err_and(|error| error.is_not_found())
        };
        !(settings.reload_on_delete && is_gone().await)
    }

    async fn send(&self, input: Input) {
        // The receiver is gone only when the session is ending, and this task with it.
        let _ = self.common.inputs.send(input).await;
    }
}
