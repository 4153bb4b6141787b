//! The one door to the API server.
//!
//! Every request has a deadline and is sent once. No reply is quoted in a log or an error, because
//! it could hold a Secret's data.

mod connect;
mod credentials;
mod dial;
mod error;
mod kubeconfig;
mod objects;
mod peek;
mod position;
mod proxy;
mod shared_connection;
mod transport;
mod watch_pool;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use connect::ConnectError;
pub(crate) use connect::Overrides;
pub use error::ApiError;
pub(crate) use objects::{Objects, decode};
pub(crate) use peek::{RESOURCE_VERSION, peek};
pub(crate) use position::{Position, Positioned};
use watch_pool::{WatchPool, WatchRoute};

/// The field manager of every write.
pub const FIELD_MANAGER: &str = "reroll";

/// Admission webhooks may take 30 s, and the server gives up on a write after 34 s.
const DEADLINE: Duration = Duration::from_secs(40);

const JSON: &str = "application/json";
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_ONLY_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Told of each request: its method, its status if a reply came, and the time to the reply's head.
pub type Observer = Arc<dyn Fn(&Method, Option<u16>, Duration) + Send + Sync>;

/// A change to an object, in one of the two formats that every kind accepts.
#[derive(Clone, Debug, PartialEq)]
pub enum Patch {
    /// RFC 7386.
    Merge(Value),
    /// RFC 6902.
    Json(Value),
}

impl Patch {
    fn body(&self) -> (&'static str, &Value) {
        match self {
            Self::Merge(body) => ("application/merge-patch+json", body),
            Self::Json(body) => ("application/json-patch+json", body),
        }
    }
}

/// A connection to the API server. Paths are absolute, and may carry a query.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// The client behind [`Objects`], made at first use.
    typed: Arc<OnceLock<kube::Client>>,
    server: Arc<str>,
    observer: Option<Observer>,
    deadline: Duration,
    watch_pool: Arc<WatchPool>,
    /// Held by the handle of one watch.
    route: Option<WatchRoute>,
}

impl Api {
    fn over(client: kube::Client, server: Arc<str>) -> Self {
        Self {
            client,
            typed: Arc::default(),
            server,
            observer: None,
            deadline: DEADLINE,
            watch_pool: Arc::default(),
            route: None,
        }
    }

    /// A handle for one watch, which has one request open at a time, and for long.
    pub(crate) fn for_watch(&self) -> Self {
        Self {
            route: Some(self.watch_pool.take()),
            ..self.clone()
        }
    }

    /// Whether this is the handle of one watch among so many that they try to share connections.
    pub(crate) fn is_crowded(&self) -> bool {
        self.connection().is_some()
    }

    /// Whether a dead connection makes this handle's requests fail, rather than stay silent.
    pub(crate) fn is_pinged(&self) -> bool {
        self.connection()
            .is_some_and(|connection| connection.is_pinged())
    }

    fn connection(&self) -> Option<&Arc<shared_connection::SharedConnection>> {
        match &self.route {
            Some(WatchRoute::Shared(connection)) => Some(connection),
            Some(WatchRoute::Own { .. }) | None => None,
        }
    }

    /// How long a request may take, and a list may be silent.
    pub(crate) fn deadline(&self) -> Duration {
        self.deadline
    }

    #[must_use]
    pub fn observed_by(mut self, observer: Observer) -> Self {
        self.observer = Some(observer);
        self.typed = Arc::default();
        self
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The API server's host and port.
    pub fn server(&self) -> &str {
        &self.server
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        parse(&self.call(Method::GET, path, JSON, None).await?)
    }

    /// Reads an object's metadata, leaving its data on the server.
    pub async fn get_metadata<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        parse(&self.call(Method::GET, path, METADATA_ONLY, None).await?)
    }

    /// The resourceVersion of the list at `path`, leaving its objects' data on the server.
    pub(crate) async fn list_version(&self, path: &str) -> Result<String, ApiError> {
        let list = self
            .call(Method::GET, path, METADATA_ONLY_LIST, None)
            .await?;
        Ok(parse::<Positioned>(&list)?.metadata.resource_version)
    }

    /// One page of a list, leaving its objects' data on the server.
    pub(crate) async fn list_metadata<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<T, ApiError> {
        parse(
            &self
                .call(Method::GET, path, METADATA_ONLY_LIST, None)
                .await?,
        )
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        collection: &str,
        object: &Value,
    ) -> Result<T, ApiError> {
        let (path, body) = (managed(collection), Some((JSON, object)));
        parse(&self.call(Method::POST, &path, JSON, body).await?)
    }

    pub async fn replace<T: DeserializeOwned>(
        &self,
        path: &str,
        object: &Value,
    ) -> Result<T, ApiError> {
        let (path, body) = (managed(path), Some((JSON, object)));
        parse(&self.call(Method::PUT, &path, JSON, body).await?)
    }

    /// Applies `patch`. The reply holds the object's metadata only.
    pub async fn patch<T: DeserializeOwned>(
        &self,
        path: &str,
        patch: &Patch,
    ) -> Result<T, ApiError> {
        parse(&self.send_patch(path, patch, METADATA_ONLY).await?)
    }

    /// As [`Self::patch`], for only the new resourceVersion.
    pub(crate) async fn patch_for_version(
        &self,
        path: &str,
        patch: &Patch,
    ) -> Result<String, ApiError> {
        let reply = self.send_patch(path, patch, METADATA_ONLY).await?;
        peek(&reply, RESOURCE_VERSION).map_err(|error| ApiError::unreadable(&error))
    }

    /// The whole object as `patch` and admission would leave it. Nothing is stored.
    pub(crate) async fn rehearse_patch<T: DeserializeOwned>(
        &self,
        path: &str,
        patch: &Patch,
    ) -> Result<T, ApiError> {
        let path = format!("{path}?dryRun=All");
        parse(&self.send_patch(&path, patch, JSON).await?)
    }

    async fn send_patch(
        &self,
        path: &str,
        patch: &Patch,
        accept: &'static str,
    ) -> Result<Bytes, ApiError> {
        let (path, body) = (managed(path), Some(patch.body()));
        self.call(Method::PATCH, &path, accept, body).await
    }

    /// Deletes an object; `options` is a `DeleteOptions`.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<(), ApiError> {
        let body = Some((JSON, options));
        self.call(Method::DELETE, path, JSON, body).await.map(drop)
    }

    /// Starts a list or a watch. The caller reads the body, and bounds how long it waits for it.
    pub async fn stream(&self, path: &str) -> Result<Body, ApiError> {
        within(
            self.deadline,
            self.send(request(Method::GET, path, JSON, None)?),
        )
        .await
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Option<(&'static str, &Value)>,
    ) -> Result<Bytes, ApiError> {
        self.fetch(request(method, path, accept, body)?).await
    }

    async fn fetch(&self, request: Request<Body>) -> Result<Bytes, ApiError> {
        within(self.deadline, async {
            let reply = self.send(request).await?;
            reply.collect_bytes().await.map_err(ApiError::transport)
        })
        .await
    }

    async fn send(&self, mut request: Request<Body>) -> Result<Body, ApiError> {
        if let Some(connection) = self.connection() {
            request.extensions_mut().insert(connection.clone());
        }
        let method = request.method().clone();
        let started = Instant::now();
        let reply = self.client.send(request).await;
        if let Some(observer) = &self.observer {
            let status = reply.as_ref().ok().map(|reply| reply.status().as_u16());
            observer(&method, status, started.elapsed());
        }

        let (head, body) = reply.map_err(ApiError::transport)?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let body = body.collect_bytes().await.unwrap_or_default();
        Err(ApiError::from_status(head.status.as_u16(), &body))
    }
}

/// Escapes text for use as one path segment or one query value.
pub fn escape(text: &str) -> String {
    let escaped: String = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
    escaped.replace('+', "%20")
}

fn request(
    method: Method,
    path: &str,
    accept: &'static str,
    body: Option<(&'static str, &Value)>,
) -> Result<Request<Body>, ApiError> {
    let request = Request::builder()
        .method(method)
        .uri(path)
        .header(ACCEPT, accept);
    let request = match body {
        Some((content_type, body)) => request
            .header(CONTENT_TYPE, content_type)
            .body(Body::from(body.to_string().into_bytes())),
        None => request.body(Body::empty()),
    };
    request.map_err(ApiError::transport)
}

fn managed(path: &str) -> String {
    let separator = if path.contains('?') { '&' } else { '?' };
    format!("{path}{separator}fieldManager={FIELD_MANAGER}")
}

async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let reply = tokio::time::timeout(deadline, request).await;
    reply.unwrap_or(Err(ApiError::TimedOut))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| ApiError::unreadable(&error))
}
