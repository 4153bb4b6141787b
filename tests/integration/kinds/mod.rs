//! Kinds that are not built into Kubernetes. Their own controllers do not run here, so the tests
//! write the status that those would.

mod argo_replay;
mod argo_rollouts;
mod csi;
mod custom;
mod deployment_configs;
mod real_argo;

use std::sync::LazyLock;

use crate::harness::*;

const CRDS: &str = include_str!("crds.yaml");

/// A namespace in a cluster apart, because every controller on the shared one would find the CRDs.
pub fn namespace() -> Namespace {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::private();
        cluster
            .kubectl()
            .args(["create", "-f-"])
            .run_with_input(CRDS)
            .ok();
        let established = ["wait", "crd", "--all", "--for=condition=Established"];
        eventually("the CRDs", || {
            cluster.kubectl().args(established).run().code == Some(0)
        });
        cluster
    });
    Namespace::on(&CLUSTER)
}

fn generation(object: &Object) -> u64 {
    object.get()["metadata"]["generation"].as_u64().unwrap()
}
