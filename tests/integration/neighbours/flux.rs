//! The test plays source-controller: it serves an archive, and names it in a source's status.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use sha2::{Digest, Sha256};

use super::helm::write_chart;
use super::{Tool, assert_coexists, folder, yaml};
use crate::harness::*;

const SOURCES: &str = "source.toolkit.fluxcd.io/v1";
const GIT: Kind = Kind::new(SOURCES, "GitRepository", "gitrepositories");
const CHART: Kind = Kind::new(SOURCES, "HelmChart", "helmcharts");
const UNUSED_SOURCES: [Kind; 3] = [
    Kind::new(SOURCES, "Bucket", "buckets"),
    Kind::new(SOURCES, "OCIRepository", "ocirepositories"),
    Kind::new(SOURCES, "ExternalArtifact", "externalartifacts"),
];
const KUSTOMIZATION: Kind = Kind::new(
    "kustomize.toolkit.fluxcd.io/v1",
    "Kustomization",
    "kustomizations",
);
const RELEASE: Kind = Kind::new("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases");

struct Flux {
    controller: Neighbour,
    source: Object,
    /// The Kustomization or HelmRelease.
    applier: Object,
    commits: usize,
    requests: usize,
}

/// Answers every request with `body`, and gives its URL.
fn serve(body: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/app.tgz", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream).lines().map_while(Result::ok);
            request.find(String::is_empty);
            let head = format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
        }
    });
    url
}

impl Flux {
    fn start(ns: &Namespace, program: &str, source: Kind, applier: Manifest) -> Self {
        ns.install_crds_from("FLUX_CRDS");
        for kind in [GIT, CHART].into_iter().chain(UNUSED_SOURCES) {
            ns.cluster().install_crd(kind);
        }
        let mut command = ns.cluster().neighbour(program);
        command.args(["--metrics-addr=0", "--health-addr=0"]);
        Self {
            controller: Neighbour::spawn(&mut command),
            source: ns.create(manifest(source, "app").spec(json!({"interval": "1h"}))),
            applier: ns.create(applier.spec(json!({"interval": "1h"}))),
            commits: 0,
            requests: 0,
        }
    }

    fn archive(&self, manifests: &[Manifest]) -> Vec<u8> {
        let root = folder(&self.source.ns, "source");
        match self.source.kind {
            CHART => write_chart(&root.join("app"), self.commits, manifests),
            _ => std::fs::write(root.join("app"), yaml(manifests))
                .and_then(|()| std::fs::write(root.join("kustomization.yaml"), "resources: [app]"))
                .unwrap(),
        }
        let files = std::fs::read_dir(&root)
            .unwrap()
            .map(|it| it.unwrap().file_name());
        let mut tar = Command::new("tar");
        tar.arg("-czf-")
            .args(files)
            .current_dir(&root)
            .output()
            .unwrap()
            .stdout
    }
}

impl Tool for Flux {
    fn commit(&mut self, manifests: &[Manifest]) {
        self.commits += 1;
        let (archive, now) = (self.archive(manifests), jiff::Timestamp::now());
        let revision = format!("{}.0.0", self.commits);
        self.source.patch_status(json!({
            "observedGeneration": 1,
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "Succeeded", "message": "",
                "observedGeneration": 1, "lastTransitionTime": now,
            }],
            "artifact": {
                "digest": format!("sha256:{}", hex::encode(Sha256::digest(&archive))),
                "url": serve(archive), "path": "app.tgz", "revision": revision, "lastUpdateTime": now,
            },
        }));
        self.applier.await_that("the new revision", |it| {
            it["status"]["lastAttemptedRevision"] == revision
        });
        self.sync();
    }

    fn sync(&mut self) {
        self.requests += 1;
        let request = self.requests.to_string();
        self.applier
            .annotate("reconcile.fluxcd.io/requestedAt", request.as_str());
        self.applier
            .await_that("the end of the reconciliation", |it| {
                let conditions = it["status"]["conditions"]
                    .as_array()
                    .cloned()
                    .unwrap_or_default();
                let holds = |name| {
                    conditions
                        .iter()
                        .any(|it| it["type"] == name && it["status"] == "True")
                };
                it["status"]["lastHandledReconcileAt"] == request
                    && holds("Ready")
                    && !holds("Reconciling")
            });
    }

    fn drifts_reported(&mut self) -> usize {
        self.sync();
        let words = match self.source.kind {
            CHART => "detected changes in cluster state",
            _ => r#"/web":"configured""#,
        };
        self.controller.log().matches(words).count()
    }
}

fn coexists_with(program: &str, source: Kind, applier: &Manifest) {
    for strategy in ["annotations", "env-vars"] {
        let ns = Namespace::on(&Cluster::private());
        let applier = match applier.kind {
            KUSTOMIZATION => applier.clone().spec(json!({"targetNamespace": ns.name()})),
            _ => applier.clone(),
        };
        assert_coexists(
            &ns,
            &mut Flux::start(&ns, program, source, applier),
            strategy,
        );
    }
}

#[test]
#[ignore = "needs Flux's kustomize-controller"]
fn kustomize_controller_and_reroll_leave_each_other_alone() {
    let spec = json!({"prune": true, "sourceRef": {"kind": GIT.name, "name": "app"}});
    coexists_with(
        "FLUX_KUSTOMIZE_CONTROLLER",
        GIT,
        &manifest(KUSTOMIZATION, "app").spec(spec),
    );
}

#[test]
#[ignore = "needs Flux's helm-controller"]
fn helm_controller_with_drift_detection_and_reroll_leave_each_other_alone() {
    let spec = json!({
        "chartRef": {"kind": CHART.name, "name": "app"}, "driftDetection": {"mode": "enabled"},
        "install": {"disableWait": true}, "upgrade": {"disableWait": true},
    });
    coexists_with(
        "FLUX_HELM_CONTROLLER",
        CHART,
        &manifest(RELEASE, "app").spec(spec),
    );
}
