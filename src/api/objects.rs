//! Typed calls on the kinds that reroll writes whole: Events, Leases, Secrets and Evictions.
//!
//! Each kind adds its own encoder and decoder to the program, and code is half of the resident
//! memory. A kind that is only read is better served by a struct of the fields that matter.

use std::fmt::Debug;

use http::{Request, Response};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::{DeleteParams, EvictParams, PostParams, Preconditions};
use kube::client::Body;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

use super::{Api, ApiError, FIELD_MANAGER};

/// The objects of one kind in one namespace.
pub(crate) struct Objects<K>(kube::Api<K>);

impl Api {
    pub(crate) fn objects<K>(&self, namespace: &str) -> Objects<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        let client = self.typed.get_or_init(|| self.typed_client());
        Objects(kube::Api::namespaced(client.clone(), namespace))
    }

    /// Creates an object without decoding the reply, which costs as much as making the request.
    pub(crate) async fn submit<K>(&self, namespace: &str, object: &K) -> Result<(), ApiError>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Serialize,
    {
        let body = serde_json::to_vec(object).map_err(kube::Error::SerdeError);
        let collection = kube::core::Request::new(K::url_path(&(), Some(namespace)));
        let create =
            |body| (collection.create(&managed(), body)).map_err(kube::Error::BuildRequest);
        let request = body.and_then(create).map_err(ApiError::from_kube)?;
        self.fetch(request.map(Body::from)).await.map(drop)
    }

    /// Sends kube's requests the way that all others go, so they have the deadline, are observed,
    /// and fail with an [`ApiError`]. kube's own error would quote the whole of a proxy's page.
    fn typed_client(&self) -> kube::Client {
        // A client that held a handle on itself would never be freed.
        let api = Self {
            typed: Default::default(),
            ..self.clone()
        };
        let service = tower::service_fn(move |request: Request<Body>| {
            let api = api.clone();
            async move { api.fetch(request).await.map(Body::from).map(Response::new) }
        });
        kube::Client::new(service, self.default_namespace())
    }
}

impl<K: Clone + Debug + Serialize + DeserializeOwned> Objects<K> {
    /// `None` if there is no such object.
    pub(crate) async fn get(&self, name: &str) -> Result<Option<K>, ApiError> {
        match discreetly(self.0.get(name)).await {
            Err(error) if error.is_not_found() => Ok(None),
            read => read.map(Some),
        }
    }

    pub(crate) async fn create(&self, object: &K) -> Result<K, ApiError> {
        discreetly(self.0.create(&managed(), object)).await
    }

    pub(crate) async fn replace(&self, name: &str, object: &K) -> Result<K, ApiError> {
        discreetly(self.0.replace(name, &managed(), object)).await
    }

    pub(crate) async fn delete(&self, name: &str) -> Result<(), ApiError> {
        let deleted = discreetly(self.0.delete(name, &DeleteParams::default())).await;
        deleted.map(drop)
    }
}

impl Objects<Pod> {
    /// Fails with a conflict if the name has passed to a pod with another UID.
    pub(crate) async fn evict(&self, name: &str, uid: &str) -> Result<(), ApiError> {
        let same_pod = Preconditions {
            uid: Some(uid.into()),
            resource_version: None,
        };
        let params = EvictParams {
            delete_options: Some(DeleteParams::default().preconditions(same_pod)),
            post_options: managed(),
        };
        discreetly(self.0.evict(name, &params)).await.map(drop)
    }
}

/// Decodes an object of a list or a watch. It reads text, as kube does, so both share one decoder.
pub(crate) fn decode<K: DeserializeOwned>(json: &[u8]) -> Option<K> {
    serde_json::from_str(str::from_utf8(json).ok()?).ok()
}

fn managed() -> PostParams {
    PostParams {
        dry_run: false,
        field_manager: Some(FIELD_MANAGER.into()),
    }
}

/// Keeps a reply out of the log and of the error. kube logs the whole of a reply that it cannot
/// decode, and its error quotes the value at fault. Either could be a Secret's.
async fn discreetly<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let reply = call.with_subscriber(Dispatch::none()).await;
    reply.map_err(ApiError::from_kube)
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    /// A connection whose every request gets this reply; with `None`, no reply at all.
    fn answering(reply: Option<(u16, &'static [u8])>) -> Api {
        let service = tower::service_fn(move |_: Request<Body>| async move {
            let Some((status, body)) = reply else {
                return std::future::pending().await;
            };
            let body = Body::from(body.to_vec());
            Response::builder().status(status).body(body)
        });
        Api::over(kube::Client::new(service, "shop"), "".into())
    }

    async fn failure(api: &Api) -> ApiError {
        let secrets = api.objects::<Secret>("shop");
        secrets.create(&Secret::default()).await.unwrap_err()
    }

    #[tokio::test]
    async fn no_reply_is_quoted_even_to_a_log_that_takes_every_crates_entries() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::TRACE)
            .with_writer(Arc::new(file.reopen().unwrap()));
        let _log = tracing::subscriber::set_default(log.finish());
        let replies: [(u16, &[u8]); 3] = [
            (201, br#"{"data": "hunter2"}"#),
            (201, b"hunter2\xff"),
            (502, b"<p>hunter2</p>"),
        ];
        for reply in replies {
            let error = failure(&answering(Some(reply))).await;
            assert!(error.may_have_applied(), "{error}");
            assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        }
        let log = std::fs::read_to_string(file.path()).unwrap();
        assert!(!log.contains("hunter2"), "{log}");
    }

    #[tokio::test]
    async fn a_refusal_is_observed_once_and_keeps_its_code_whatever_its_body() {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = seen.clone();
        let api = answering(Some((429, b"{}"))).observed_by(Arc::new(move |method, code, _| {
            record.lock().unwrap().push((method.clone(), code));
        }));
        assert_eq!(failure(&api).await.code(), Some(429));
        assert_eq!(*seen.lock().unwrap(), [(http::Method::POST, Some(429))]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_ends_at_the_deadline() {
        assert_eq!(failure(&answering(None)).await, ApiError::TimedOut);
    }
}
