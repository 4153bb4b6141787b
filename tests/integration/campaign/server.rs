//! The campaign's own control plane, and a client for it that owes nothing to the controller's.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures::{AsyncBufReadExt, Stream, StreamExt, future};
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
    /// Taken from a backup until its restore.
    lasting: Arc<RwLock<()>>,
    /// The revision that etcd had reached before each restart, or at the backup of each restore.
    outages: Arc<Mutex<Vec<u64>>>,
}

/// One event of a watch.
pub struct News {
    pub object: Value,
    pub is_deleted: bool,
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
            lasting: Arc::default(),
            outages: Arc::default(),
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

    /// No restore takes back what the holder writes. Take it before [`Self::keep_up`].
    pub async fn keep_writes(&self) -> RwLockReadGuard<'_, ()> {
        self.lasting.read().await
    }

    pub fn outages(&self) -> Vec<u64> {
        self.outages.lock().unwrap().clone()
    }

    pub async fn restart(&self) {
        let _no_restore = self.keep_writes().await;
        let _alone = self.up.write().await;
        let reached = self.revision().await;
        self.outages.lock().unwrap().push(reached);
        self.operate(Cluster::restart_apiserver).await;
        // Left alone, it would come back only after a back-off of up to a minute.
        self.operate(Cluster::restart_controller_manager).await;
    }

    /// Backs etcd up, and restores that backup once `meanwhile` is over.
    pub async fn restore_after(&self, meanwhile: impl Future) {
        let _only_restore = self.lasting.write().await;
        let alone = self.up.write().await;
        let reached = self.revision().await;
        self.operate(Cluster::back_up_etcd).await;
        drop(alone);
        meanwhile.await;
        let _alone = self.up.write().await;
        self.outages.lock().unwrap().push(reached);
        self.operate(Cluster::restore_etcd).await;
    }

    async fn operate(&self, operation: fn(&Cluster)) {
        let cluster = self.cluster.clone();
        let done = tokio::task::spawn_blocking(move || operation(&cluster));
        done.await.expect("the control plane to come back");
    }

    async fn revision(&self) -> u64 {
        let list = self.get("/api/v1/namespaces/default/configmaps").await;
        revision_of(&list.expect("a list"))
    }

    /// Makes etcd forget all history before `revision`.
    pub async fn compact(&self, revision: u64) {
        let _no_restore = self.keep_up().await;
        let etcd = std::fs::read_to_string(self.cluster.dir().join("etcd-url")).expect("etcd");
        let config = kube::Config::new(etcd.trim().parse().expect("etcd's URL"));
        let request = Request::post("/v3/kv/compaction")
            .body(json!({"revision": revision}).to_string().into_bytes())
            .expect("a request");
        let etcd = kube::Client::try_from(config).expect("a client");
        if let Err(error) = etcd.request_text(request).await {
            // Another round may have compacted further, or restored an earlier revision.
            let error = format!("{error:?}");
            let is_overtaken =
                ["has been compacted", "future revision"].map(|it| error.contains(it));
            assert!(is_overtaken.contains(&true), "compaction: {error}");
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

    /// What happens after `revision`, until the watch breaks.
    pub async fn watch(
        &self,
        collection: &str,
        revision: u64,
    ) -> kube::Result<impl Stream<Item = News> + use<>> {
        let path = format!("{collection}?watch=true&resourceVersion={revision}");
        let request = Request::get(path).body(Vec::new()).expect("a request");
        let lines = self.client.request_stream(request).await?.lines();
        let read = |line: std::io::Result<String>| {
            let mut event: Value = serde_json::from_str(&line.ok()?).ok()?;
            (event["type"] != "ERROR").then(|| News {
                is_deleted: event["type"] == "DELETED",
                object: event["object"].take(),
            })
        };
        Ok(lines.scan((), move |(), line| future::ready(read(line))))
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
