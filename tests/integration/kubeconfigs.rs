//! Kubeconfigs, variables and flags mean what they mean to kubectl, and no error quotes a credential.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::harness::*;
use crate::proxy::{Fault, Match, Proxy, Verb};
use crate::tunnel::Tunnel;

/// A namespace with a Deployment `web`, and an administrator's kubeconfig for the test to change.
struct Scene {
    ns: Namespace,
    folder: tempfile::TempDir,
    cluster: Value,
    user: Value,
}

impl Scene {
    fn new() -> Self {
        let ns = Namespace::new();
        config_and_user(&ns);
        let admin = std::fs::read_to_string(ns.cluster().kubeconfig()).unwrap();
        let admin: Value = serde_saphyr::from_str(&admin).unwrap();
        Self {
            folder: tempfile::tempdir().unwrap(),
            cluster: ns.cluster().connection(),
            user: admin["users"][0]["user"].clone(),
            ns,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// `reroll status`, with the kubeconfig in the file `config`.
    fn status(&self) -> Command {
        let context = json!({"cluster": "c", "user": "u", "namespace": self.ns.name()});
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": context}],
            "clusters": [{"name": "c", "cluster": self.cluster}],
            "users": [{"name": "u", "user": self.user}],
        });
        let mut command = reroll_command();
        command
            .env("KUBECONFIG", self.write("config", &kubeconfig.to_string()))
            .args(["status", "--controller-namespace", self.ns.name()]);
        command
    }

    fn plugin(&mut self, script: &str) {
        self.user = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": "/bin/sh", "args": ["-c", script],
        }});
    }

    fn openssl(&self, args: &str) -> Output {
        let mut openssl = self.ns.cluster().openssl();
        openssl.current_dir(&self.folder);
        openssl.args(args.split(' ')).run()
    }
}

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key";

#[track_caller]
fn assert_works(command: &mut Command) {
    let table = command.run().ok();
    assert!(table.contains("deployment/web"), "{table}");
}

#[track_caller]
fn assert_refused(command: &mut Command, why: &str) {
    let output = command.run();
    assert!(matches!(output.code, Some(1 | 2)), "{output:?}");
    assert!(output.stderr.contains(why), "no {why:?} in {output:?}");
    assert!(!output.stderr.contains("hunter2"), "{output:?}");
}

#[test]
fn a_missing_or_blank_file_in_the_variable_is_passed_over() {
    let scene = Scene::new();
    scene.write("blank", "current-context: \"\"\n");
    let files = ["missing", "blank", "config"].map(|name| scene.path(name));
    let files = std::env::join_paths(files).unwrap();

    assert_works(scene.status().env("KUBECONFIG", files));
    let missing = scene.path("missing");
    assert_refused(scene.status().arg("--kubeconfig").arg(missing), "missing");
}

#[test]
fn a_broken_kubeconfig_is_an_error_before_the_pods_account_is_looked_for() {
    let scene = Scene::new();
    let broken = scene.write("broken", "users:\n- name: u\n  user: hunter2\n");

    assert_refused(
        scene.status().env("KUBECONFIG", broken),
        "cannot use the kubeconfig",
    );
}

#[test]
fn the_proxy_variables_spare_loopback_and_may_end_in_a_comma() {
    let mut scene = Scene::new();
    let tunnel = Tunnel::to(scene.ns.cluster());
    let proxy = ("HTTPS_PROXY", tunnel.url("http"));

    assert_works(scene.status().envs([proxy.clone()]));
    assert_eq!(tunnel.opened(), 0);

    // Only the proxy knows this name.
    scene.cluster["server"] = "https://cluster.invalid".into();
    scene.cluster["tls-server-name"] = "kubernetes".into();
    assert_works(scene.status().envs([proxy]).env("NO_PROXY", "a.invalid,"));
}

#[test]
fn the_kubeconfigs_proxy_is_used_with_its_password_whatever_the_variables_say() {
    let mut scene = Scene::new();
    for scheme in ["socks5", "http"] {
        let tunnel = Tunnel::to(scene.ns.cluster());
        scene.cluster = tunnel.connection(scheme);
        assert_works(scene.status().env("NO_PROXY", "*"));
        assert!(tunnel.opened() > 0);

        let wrong = format!("{scheme}://me:hunter2@{}", tunnel.address);
        scene.cluster["proxy-url"] = wrong.into();
        assert_refused(&mut scene.status(), "proxy");
        scene.cluster["proxy-url"] = tunnel.url("ftp").into();
        assert_refused(&mut scene.status(), "socks5");
    }
}

#[test]
fn a_command_acts_as_another_user_and_groups() {
    let scene = Scene::new();
    let as_jo = ["--as", "jo", "--as-uid", "7", "--as-group", "a"];

    assert_refused(scene.status().args(as_jo), "may not");
    assert_works(scene.status().args(as_jo).arg("--as-group=system:masters"));
    assert_refused(scene.status().arg("--as-group=a"), "needs --as");
    assert_refused(reroll_command().arg("--as=jo"), "goes with a command");
}

#[test]
fn a_request_ends_at_the_request_timeout() {
    let mut scene = Scene::new();
    for timeout in ["0", "90", "1m30s"] {
        assert_works(scene.status().args(["--request-timeout", timeout]));
    }
    assert_refused(scene.status().arg("--request-timeout=soon"), "soon");

    let proxy = Proxy::before(scene.ns.cluster());
    scene.cluster = proxy.connection();
    let _held = proxy.inject(Match::verb(Verb::Get), Fault::HoldRequest);
    assert_refused(scene.status().arg("--request-timeout=50ms"), "in time");
}

#[test]
fn an_exec_plugin_runs_once_for_a_command() {
    let mut scene = Scene::new();
    let reply = json!({"kind": "ExecCredential", "status": scene.user});
    let runs = scene.path("runs");
    scene.plugin(&format!("echo run >>{}; echo '{reply}'", runs.display()));

    assert_works(&mut scene.status());

    assert_eq!(std::fs::read_to_string(runs).unwrap(), "run\n");
}

#[test]
fn a_token_may_end_in_a_line_break() {
    let mut scene = Scene::new();
    let token = format!("{}\n", scene.user["token"].as_str().unwrap());
    for user in [
        json!({"tokenFile": scene.write("token", &token)}),
        json!({"token": token}),
    ] {
        scene.user = user;
        assert_works(&mut scene.status());
    }
}

#[test]
fn a_credential_that_cannot_be_used_is_named_and_not_quoted() {
    let mut scene = Scene::new();
    scene.plugin("echo hunter2; exit 3");
    assert_refused(&mut scene.status(), "exit status: 3");
    scene.plugin("echo 'status: hunter2'");
    assert_refused(&mut scene.status(), "ExecCredential");
    // This one fails only when its token is renewed, which is before the first request.
    let expired = json!({"token": "hunter2", "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let (reply, ran) = (json!({"status": expired}), scene.path("ran"));
    let ran = ran.display();
    scene.plugin(&format!("echo '{reply}'; test ! -e {ran} && : >{ran}"));
    assert_refused(&mut scene.status(), "exit status: 1");

    let pem = scene.write("pem", "-----BEGIN hunter2\n");
    for (user, why) in [
        (json!({"token": "hunter2\nhunter2"}), "token"),
        (json!({"client-certificate": pem, "client-key": pem}), "PEM"),
        (
            json!({"client-certificate": pem, "client-key": "hunter2"}),
            "client-key",
        ),
    ] {
        scene.user = user;
        assert_refused(&mut scene.status(), why);
    }
}

#[test]
fn a_client_certificate_may_be_of_x509_version_1() {
    let mut scene = Scene::new();
    for name in ["client-ca.crt", "client-ca.key"] {
        let state = scene.ns.cluster().dir().join("cluster-state");
        std::fs::copy(state.join(name), scene.path(name)).unwrap();
    }
    let request = format!("req -new {NEW_KEY} -subj /O=system:masters/CN=jo -out request");
    scene.openssl(&request).ok();
    let sign = "-in request -CA client-ca.crt -CAkey client-ca.key -set_serial 1 -out cert";
    // Before OpenSSL 3.2 there is no such flag, and version 1 is what `x509` makes.
    let signed = scene.openssl(&format!("req -x509v1 -config /dev/null {sign}"));
    if signed.code != Some(0) {
        scene.openssl(&format!("x509 -req {sign}")).ok();
    }
    let text = scene.openssl("x509 -in cert -noout -text").ok();
    assert!(text.contains("Version: 1 "), "{text}");

    scene.user = json!({"client-certificate": "cert", "client-key": "key"});

    assert_works(&mut scene.status());
}

#[test]
fn an_expired_oidc_token_is_refreshed() {
    let mut scene = Scene::new();
    // A service account's token is a JWT that the API server takes.
    scene.ns.kubectl(&["create", "serviceaccount", "jo"]);
    let token = scene.ns.kubectl(&["create", "token", "jo"]);
    let role = "create role jo --verb=get,list --resource=configmaps,deployments";
    let binding = "create rolebinding jo --role=jo --group=system:serviceaccounts";
    for command in [role, binding] {
        scene.ns.kubectl(&command.split(' ').collect::<Vec<_>>());
    }
    let expired = format!(
        "hunter2.{}.x",
        BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#)
    );
    let config = json!({
        "idp-issuer-url": issuer(&scene, token.trim()), "id-token": expired,
        "client-id": "reroll", "client-secret": "hunter2", "refresh-token": "hunter2",
    });
    scene.user = json!({"auth-provider": {"name": "oidc", "config": config}});

    eventually("the refreshed token to be taken", || {
        let output = scene
            .status()
            .env("SSL_CERT_FILE", scene.path("cert"))
            .run();
        output.stdout.contains("deployment/web")
    });

    scene.user["auth-provider"]["config"] = json!({"id-token": expired});
    assert_refused(&mut scene.status(), "expired");
}

/// The URL of an OIDC provider that hands out `token`, and whose certificate is the file `cert`.
fn issuer(scene: &Scene, token: &str) -> String {
    let names = "-subj /CN=issuer -addext subjectAltName=IP:127.0.0.1";
    let request = format!("req -x509 -config /dev/null {NEW_KEY} {names} -out cert");
    scene.openssl(&request).ok();
    let certificate = CertificateDer::from_pem_file(scene.path("cert")).unwrap();
    let key = PrivateKeyDer::from_pem_file(scene.path("key")).unwrap();
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ServerConfig::builder_with_provider(ring);
    let tls = tls.with_safe_default_protocol_versions().unwrap();
    let tls = tls.with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![certificate], key).unwrap());

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    // One body does for both the discovery and the refresh.
    let body = json!({"token_endpoint": format!("{url}/token"), "id_token": token}).to_string();
    let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length";
    let reply = format!("{head}: {}\r\n\r\n{body}", body.len());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let session = rustls::ServerConnection::new(tls.clone()).unwrap();
            let mut stream = BufReader::new(rustls::StreamOwned::new(session, socket));
            let mut line = String::new();
            while stream.read_line(&mut line).is_ok_and(|length| length > 2) {}
            stream.get_mut().write_all(reply.as_bytes()).ok();
            stream.read_to_end(&mut Vec::new()).ok();
        }
    });
    url
}
