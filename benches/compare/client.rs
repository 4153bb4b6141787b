//! The benchmark's own way to the API server. It shares no code with the controller, so that a
//! fault or a slow path there cannot move the floor too.

use std::path::Path;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Tells the benchmark's requests from a controller's in the audit log.
pub const AGENT: &str = "benchmark";

/// Enough requests at once to keep the API server busy.
const IN_FLIGHT: usize = 16;

const JSON: &str = "application/json";
/// The cheapest reply that a write can ask for.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Client(kube::Client);

impl Client {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(file, &options).await?;
        let agent = HeaderValue::from_static(AGENT);
        config.headers.push((USER_AGENT, agent));
        Ok(Self(config.try_into()?))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let body = self.stream(path).await?.collect_bytes().await?;
        Ok(serde_json::from_slice(&body)?)
    }

    pub async fn stream(&self, path: &str) -> Result<Body> {
        self.send(Request::get(path).body(Body::empty())?).await
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<()> {
        self.write(Method::POST, collection, JSON, object).await
    }

    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        let namespace = json!({"metadata": {"name": name}});
        self.create("/api/v1/namespaces", &namespace).await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<()> {
        self.write(Method::PUT, path, JSON, object).await
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<()> {
        let format = "application/merge-patch+json";
        self.write(Method::PATCH, path, format, patch).await
    }

    /// Deletes an object, or every object of a collection.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.finish(Request::delete(path).body(Body::empty())?)
            .await
    }

    async fn write(&self, method: Method, path: &str, format: &str, body: &Value) -> Result<()> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(ACCEPT, METADATA_ONLY)
            .header(CONTENT_TYPE, format);
        let body = Body::from(Bytes::from(body.to_string()));
        self.finish(request.body(body)?).await
    }

    /// Reads the reply to its end, which frees the connection for the next request.
    async fn finish(&self, request: Request<Body>) -> Result<()> {
        self.send(request).await?.collect_bytes().await?;
        Ok(())
    }

    async fn send(&self, request: Request<Body>) -> Result<Body> {
        let what = format!("{} {}", request.method(), request.uri());
        let reply = self.0.send(request).await.context(what.clone())?;
        let (head, body) = reply.into_parts();
        if !head.status.is_success() {
            let body = body.collect_bytes().await?;
            bail!("{what}: {}", String::from_utf8_lossy(&body));
        }
        Ok(body)
    }
}

/// Runs requests several at a time, and stops at the first failure.
pub async fn all(requests: impl Iterator<Item: Future<Output = Result<()>>>) -> Result<()> {
    let replies = futures::stream::iter(requests).buffer_unordered(IN_FLIGHT);
    replies.try_collect().await
}
