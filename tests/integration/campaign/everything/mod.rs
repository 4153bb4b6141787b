//! The campaign with everything on: Kubernetes' own controllers, pods whose fate follows the
//! content that they read, and pacing drawn at random. Its oracle judges by what the pods run.

mod ending;
mod journal;
mod kubelet;
mod manifests;
mod observer;
mod operator;
mod oracle;
mod plan;
mod round;
mod sightings;
mod steps;
mod upsets;
mod world;

use std::sync::Arc;

use serde_json::Value;

use super::options::Options;
use super::server::Server;
use crate::containing::await_policy;
use crate::harness::{Cluster, Namespace, Run, runtime};
use round::Round;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/reroll");

/// What all rounds share.
#[derive(Clone)]
struct Grounds {
    server: Server,
    options: Arc<Options>,
    can_pin: bool,
    /// The `clientConfig` of a webhook that adds a label to pod templates.
    mutator: Value,
}

#[test]
#[ignore = "scripts/campaign.sh --everything runs it"]
fn the_promises_hold_for_what_the_pods_run() {
    let options = Arc::new(Options::from_environment("everything"));
    let cluster = Cluster::with_policies_and_only("deployment,replicaset,statefulset");
    cluster.install_crd(manifests::DATABASE);
    cluster.install_crd(manifests::PROFILE);
    let grounds = Grounds {
        can_pin: install_pinning_policy(&cluster),
        mutator: cluster.serve_mutator(),
        server: runtime().block_on(Server::of(cluster)),
        options: Arc::clone(&options),
    };
    let play = |number| Round::play(grounds.clone(), number);
    let script = "scripts/campaign.sh --everything";
    runtime().block_on(super::run(&options, script, play));
}

/// The chart's own policy, for all namespaces. False if the cluster is too old for it.
fn install_pinning_policy(cluster: &Cluster) -> bool {
    if cluster.minor_version() < 34 {
        return false;
    }
    let mut helm = cluster.helm();
    helm.args(["template", "campaign", CHART, "--dry-run=server"])
        .args(["--show-only", "templates/pinning.yaml"])
        .args(["--set", "image.repository=reroll,config.pinning=all"]);
    let policy = helm.run().ok();
    let mut kubectl = cluster.kubectl();
    kubectl.args(["create", "--filename=-"]);
    kubectl.run_with_input(&policy).ok();
    await_policy(&Namespace::on(cluster));
    true
}
