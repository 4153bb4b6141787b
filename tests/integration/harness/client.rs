//! A blocking JSON client for the API server, which shares no code with the product.

use std::path::Path;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// Runs the harness's I/O, and any async server that a test needs.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    &RUNTIME
}

/// Unlike `block_on`, this may be called from an async test too.
fn finish<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    runtime().spawn(async move { sender.send(work.await).ok() });
    let patience = Duration::from_secs(120);
    receiver.recv_timeout(patience).expect("a request hung")
}

#[derive(Debug)]
pub struct Reply {
    /// 0 when no reply came.
    pub status: u16,
    pub body: Value,
    request: String,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body of a reply that must be a success.
    #[track_caller]
    pub fn ok(self) -> Value {
        let (request, status) = (&self.request, self.status);
        assert!(self.is_ok(), "{request} gave {status}: {}", self.body);
        self.body
    }
}

#[derive(Clone)]
pub struct Client(pub(super) kube::Client);

impl Client {
    pub fn new(kubeconfig: &Path) -> Self {
        let file = Kubeconfig::read_from(kubeconfig).unwrap();
        Self(finish(async move {
            let options = KubeConfigOptions::default();
            let config = kube::Config::from_custom_kubeconfig(file, &options);
            let mut config = config.await.unwrap();
            config.proxy_url = None;
            config.default_retry = false;
            kube::Client::try_from(config).unwrap()
        }))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, JSON, &Value::Null)
    }

    /// The items of a collection.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).ok()["items"].take()).unwrap_or_default()
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, JSON, body)
    }

    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.send("PUT", path, JSON, body)
    }

    /// A JSON merge patch.
    pub fn patch(&self, path: &str, patch: &Value) -> Reply {
        self.send("PATCH", path, MERGE_PATCH, patch)
    }

    /// A server-side apply, which is refused on a conflict.
    pub fn apply(&self, path: &str, manager: &str, body: &Value) -> Reply {
        let path = format!("{path}?fieldManager={manager}");
        self.send("PATCH", &path, "application/apply-patch+yaml", body)
    }

    pub fn delete(&self, path: &str) -> Reply {
        let path = format!("{path}?propagationPolicy=Background");
        self.send("DELETE", &path, JSON, &Value::Null)
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        // The server turns requests away like this while it rebuilds the storage of a new CRD.
        let was_heard = |reply: &Reply| reply.body["message"] != "apiserver is shutting down";
        super::eventually_some("the API server to take a request", || {
            Some(self.send_once(method, path, content_type, body)).filter(was_heard)
        })
    }

    fn send_once(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        let body = match body {
            Value::Null => Body::empty(),
            body => Body::from(body.to_string().into_bytes()),
        };
        let request = http::Request::builder().method(method).uri(path);
        let request = request
            .header("content-type", content_type)
            .header("user-agent", "test");
        let (client, request) = (self.0.clone(), request.body(body).unwrap());
        let reply = finish(async move {
            let (head, body) = client.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head.status.as_u16(), body.collect_bytes().await?))
        });
        let (status, bytes) = reply.unwrap_or_else(|error| (0, error.to_string().into()));
        let text = |_| String::from_utf8_lossy(&bytes).into();
        Reply {
            status,
            body: serde_json::from_slice(&bytes).unwrap_or_else(text),
            request: format!("{method} {path}"),
        }
    }
}
