//! Bake, exposure, pinning, undo and the guard. Pinning runs under the chart's own rights and policies.

mod agreement;
mod bake;
mod copies;
mod exposure;
mod faults;
mod guard;
mod pinning;
mod undo;

use std::sync::LazyLock;

use crate::chart::release::Release;
use crate::harness::*;

const PIN: &str = "reroll/pin";

fn namespace() -> Namespace {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::with_mutating_policies);
    Namespace::on(&CLUSTER)
}

/// A release with `config` that pins in one namespace. `None` on a cluster that is too old for the
/// policy, once the chart has said so.
pub fn install(config: Value) -> Option<(Release, Namespace)> {
    install_also_in(&[], config)
}

fn install_also_in(others: &[&Namespace], mut config: Value) -> Option<(Release, Namespace)> {
    let (ns, home) = (namespace(), namespace());
    let all = [&[&ns], others].concat();
    config["namespaces"] = all.iter().map(|it| it.name()).collect();
    config["pinning"] = config.get("pinning").cloned().unwrap_or("all".into());
    let values = json!({"config": config, "reloader": {"rbac": {"evict": true}}}).to_string();
    if ns.cluster().minor_version() < 34 {
        assert!(Release::refusal(&home, &values).contains("needs MutatingAdmissionPolicies"));
        return None;
    }
    let release = Release::install(&home, &values);
    for ns in all {
        await_policy(ns);
        ns.ask_through(&home);
    }
    Some((release, ns))
}

#[track_caller]
pub fn await_policy(ns: &Namespace) {
    let probe = pinned(deployment("probe")).json["spec"]["template"].take();
    eventually("the policy to be in force", || {
        admit(ns, &probe, "ReplicaSet", "pod-template-hash", "x")["metadata"]["labels"]["reroll/pinned"]
            == "true"
    });
}

/// The pod of `template` as admission leaves it.
#[track_caller]
fn admit(ns: &Namespace, template: &Value, owner: &str, label: &str, revision: &str) -> Value {
    let mut pod = template.clone();
    pod["metadata"]["name"] = "probe".into();
    pod["metadata"]["labels"][label] = revision.into();
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": owner, "name": "probe", "uid": "probe", "controller": true}]);
    ns.api()
        .post(&format!("{}?dryRun=All", POD.collection(ns.name())), &pod)
        .ok()
}

pub fn pinned(workload: Manifest) -> Manifest {
    labelled(workload, "all")
}

fn labelled(workload: Manifest, value: &str) -> Manifest {
    workload.spec(json!({"template": {"metadata": {"labels": {PIN: value}}}}))
}

/// The `mode` that the pod's first `envFrom` gives it, or null while that ConfigMap is missing.
fn mode_of(ns: &Namespace, pod: &Value) -> Value {
    let name = pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"]
        .as_str()
        .unwrap();
    ns.object(CONFIG_MAP, name).find().unwrap_or_default()["data"]["mode"].clone()
}

/// Waits until the workload's pods have exactly these modes, in sorted order.
#[track_caller]
pub fn await_modes(workload: &Object, modes: &[&str]) {
    workload.await_some(&format!("pods with the modes {modes:?}"), || {
        let mut found: Vec<Value> = workload
            .pods()
            .iter()
            .map(|pod| mode_of(&workload.ns, pod))
            .collect();
        found.sort_by_key(Value::to_string);
        (found == modes).then_some(())
    });
}

/// Waits until reroll goes by the snapshots of the workload's present revision.
#[track_caller]
pub fn await_pinned(workload: &Object) {
    workload.await_record("its revision", |it| it["pinned"]["revision"].is_string());
}

/// A ConfigMap with `mode: a`, and pinned users that run on it.
#[track_caller]
pub fn running(
    ns: &Namespace,
    workloads: impl IntoIterator<Item = Manifest>,
) -> (Object, Vec<Object>) {
    let config = ns.create(config_map("shared").data("mode", "a"));
    let create = |it| ns.create(pinned(it).auto().env_from(&config));
    let users: Vec<_> = workloads.into_iter().map(create).collect();
    for user in &users {
        await_pinned(user);
        user.roll_out_long_ago();
    }
    (config, users)
}

fn snapshots(ns: &Namespace, kind: Kind) -> Vec<Value> {
    ns.api().list(&format!(
        "{}?labelSelector=reroll%2Fsnapshot",
        kind.collection(ns.name())
    ))
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
