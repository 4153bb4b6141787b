//! Mutating admission that adds a label to pod templates on UPDATE, as a policy engine would.

use std::convert::Infallible;
use std::sync::Arc;

use base64::prelude::*;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::{Cluster, Namespace, Object, deployment, eventually, runtime};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io";
const LABEL: &str = "injected";
/// Only workloads with this label are changed.
pub const MUTATE: &str = "mutate";

impl Object {
    #[track_caller]
    pub fn is_mutated(&self) -> bool {
        has_label(&self.template())
    }
}

fn has_label(template: &Value) -> bool {
    template["metadata"]["labels"][LABEL].is_string()
}

fn rules() -> Value {
    json!([{
        "apiGroups": ["apps", "batch"], "apiVersions": ["v1"], "operations": ["UPDATE"],
        "resources": ["deployments", "statefulsets", "jobs"],
    }])
}

/// Every controller on a cluster notices a mutator, so these are for a private one.
impl Cluster {
    /// Starts the webhook's server, and gives the `clientConfig` that leads to it.
    pub fn serve_mutator(&self) -> Value {
        let pki = self.dir().join("cluster-state/pki");
        let chain = std::fs::read(pki.join("apiserver.crt")).unwrap();
        let certificates = CertificateDer::pem_slice_iter(&chain).map(Result::unwrap);
        let key = PrivateKeyDer::from_pem_file(pki.join("apiserver.key")).unwrap();
        #[expect(deprecated, reason = "kube uses ring")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider);
        let tls = tls
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let tls = tls.with_single_cert(certificates.collect(), key).unwrap();
        let listener = runtime()
            .block_on(TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        runtime().spawn(serve(listener, Arc::new(tls).into()));
        json!({"url": url, "caBundle": BASE64_STANDARD.encode(&chain)})
    }

    #[track_caller]
    pub fn install_mutating_webhook(&self) {
        let webhook = json!({
            "name": "mutator.example.com", "rules": rules(),
            "objectSelector": {"matchLabels": {MUTATE: "true"}},
            "clientConfig": self.serve_mutator(),
            "sideEffects": "None", "admissionReviewVersions": ["v1"],
        });
        let configuration = json!({"metadata": {"name": "mutator"}, "webhooks": [webhook]});
        let path = format!("{ADMISSION}/v1/mutatingwebhookconfigurations");
        self.api().post(&path, &configuration).ok();
        self.await_mutation();
    }

    /// Before there were policies, this installs the webhook.
    #[track_caller]
    pub fn install_mutating_policy(&self) {
        let version = match self.minor_version() {
            ..34 => return self.install_mutating_webhook(),
            34..36 => "v1beta1",
            _ => "v1",
        };
        let create = |plural: &str, spec: Value| {
            let object = json!({"metadata": {"name": "mutator"}, "spec": spec});
            let path = format!("{ADMISSION}/{version}/{plural}");
            self.api().post(&path, &object).ok();
        };
        let expression = format!(
            "[JSONPatch{{op: 'add', path: '/spec/template/metadata/labels/{LABEL}', value: 'true'}}]"
        );
        let selector = json!({"matchLabels": {MUTATE: "true"}});
        let policy = json!({
            "matchConstraints": {"resourceRules": rules(), "objectSelector": selector},
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}],
            "reinvocationPolicy": "Never",
        });
        create("mutatingadmissionpolicies", policy);
        create(
            "mutatingadmissionpolicybindings",
            json!({"policyName": "mutator"}),
        );
        self.await_mutation();
    }

    #[track_caller]
    fn await_mutation(&self) {
        let probe = deployment("probe").replicas(0).label(MUTATE, "true");
        let probe = Namespace::on(self).create(probe);
        let dry_run = format!("{}?dryRun=All", probe.path());
        eventually("the mutator to be in force", || {
            let reply = self.api().patch(&dry_run, &json!({}));
            reply.is_ok() && has_label(&reply.ok()["spec"]["template"])
        });
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor) {
    while let Ok((stream, _)) = listener.accept().await {
        let handshake = tls.accept(stream);
        tokio::spawn(async move {
            let (stream, service) = (handshake.await.ok()?, hyper::service::service_fn(review));
            let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            connection.await.ok()
        });
    }
}

async fn review(
    request: http::Request<Incoming>,
) -> Result<http::Response<Full<Bytes>>, Infallible> {
    let body = request.into_body().collect().await.unwrap_or_default();
    let mut review: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
    let path = format!("/spec/template/metadata/labels/{LABEL}");
    let patch = json!([{"op": "add", "path": path, "value": "true"}]);
    review["response"] = json!({
        "uid": review["request"].take()["uid"], "allowed": true,
        "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string()),
    });
    let response = http::Response::builder().header("content-type", "application/json");
    Ok(response.body(review.to_string().into()).unwrap())
}
