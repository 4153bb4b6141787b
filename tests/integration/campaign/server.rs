//! The campaign's own control plane, and a client for it that owes nothing to the controller's.
//!
//! It runs no kube-controller-manager: the pods of ten thousand rollouts would take far longer to
//! make than the campaign takes.

use std::path::PathBuf;
use std::sync::Arc;

use futures::AsyncBufRead;
use http::{Method, Request, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::sync::{RwLock, RwLockReadGuard};

use crate::harness::Cluster;

#[derive(Clone)]
pub struct Server {
    cluster: Cluster,
    config: kube::Config,
    client: kube::Client,
    up: Arc<RwLock<()>>,
}

impl Server {
    pub async fn of(cluster: Cluster) -> Self {
        let unaudited = cluster.dir().join("cluster-state/unaudited.kubeconfig");
        let file = Kubeconfig::read_from(unaudited).expect("a kubeconfig");
        let options = KubeConfigOptions::default();
        let config = kube::Config::from_custom_kubeconfig(file, &options).await;
        let mut config = config.expect("a usable kubeconfig");
        config.proxy_url = None;
        Self {
            cluster,
            client: kube::Client::try_from(config.clone()).expect("a client"),
            config,
            up: Arc::default(),
        }
    }

    /// The way in for `user`, who has only the rights that RBAC gives them.
    pub fn config_for(&self, user: &str) -> kube::Config {
        let mut config = self.config.clone();
        config.auth_info.impersonate = Some(user.to_owned());
        config
    }

    pub fn connection(&self) -> Value {
        self.cluster.connection()
    }

    /// A path that goes away with the cluster.
    pub fn file(&self, name: &str) -> PathBuf {
        self.cluster.dir().join(name)
    }

    /// Puts off a restart, so that the outcome of the holder's own writes is always known.
    pub async fn keep_up(&self) -> RwLockReadGuard<'_, ()> {
        self.up.read().await
    }

    pub async fn restart(&self) {
        let _alone = self.up.write().await;
        let cluster = self.cluster.clone();
        let restart = tokio::task::spawn_blocking(move || cluster.restart_apiserver());
        restart.await.expect("the API server to come back");
    }

    /// Makes etcd forget all history before `revision`.
    pub async fn compact(&self, revision: u64) {
        let etcd = std::fs::read_to_string(self.cluster.dir().join("etcd-url")).expect("etcd");
        let config = kube::Config::new(etcd.trim().parse().expect("etcd's URL"));
        let request = Request::post("/v3/kv/compaction")
            .body(json!({"revision": revision}).to_string().into_bytes())
            .expect("a request");
        let etcd = kube::Client::try_from(config).expect("a client");
        if let Err(error) = etcd.request_text(request).await {
            // Another round may have compacted further.
            let error = format!("{error:?}");
            assert!(error.contains("has been compacted"), "compaction: {error}");
        }
    }

    pub async fn get(&self, path: &str) -> kube::Result<Value> {
        self.send(Method::GET, path, None).await
    }

    pub async fn create(&self, collection: &str, object: &Value) -> kube::Result<Value> {
        self.send(Method::POST, collection, Some(object)).await
    }

    pub async fn patch(&self, path: &str, merge_patch: &Value) -> kube::Result<Value> {
        self.send(Method::PATCH, path, Some(merge_patch)).await
    }

    pub async fn delete(&self, path: &str) -> kube::Result<Value> {
        let options = json!({"propagationPolicy": "Background"});
        self.send(Method::DELETE, path, Some(&options)).await
    }

    pub async fn stream(&self, path: &str) -> kube::Result<impl AsyncBufRead + use<>> {
        let request = Request::get(path).body(Vec::new()).expect("a request");
        self.client.request_stream(request).await
    }

    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> kube::Result<Value> {
        let content_type = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = Request::builder().method(method).uri(path);
        let request = request
            .header(header::CONTENT_TYPE, content_type)
            .body(body);
        self.client.request(request.expect("a request")).await
    }
}

pub fn revision_of(object: &Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    let revision = version.and_then(|version| version.parse().ok());
    revision.expect("a numeric resourceVersion")
}

/// `None` if the server answered with `code`. Any other error is the campaign's own.
pub fn unless(code: u16, result: kube::Result<Value>) -> Option<Value> {
    match result {
        Err(kube::Error::Api(status)) if status.code == code => None,
        result => Some(result.expect("the API server to serve the campaign")),
    }
}
