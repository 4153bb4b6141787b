//! Kinds that are described by their pods, and custom sources. Unless a test says otherwise, it
//! plays the operator. Each test has an API group of its own.

mod alerts;
mod gates;
mod owned;
mod pods;
mod presets;
mod real;
mod requests;
mod sources;

use std::sync::atomic::{AtomicU32, Ordering};

use crate::harness::*;
use crate::kinds::namespace;

const KEY: &str = "example.com/restart";
const LABEL: &str = "example.com/database";

/// Serves a new kind `Database`.
fn new_kind(ns: &Namespace) -> Kind {
    let kind = unserved_kind();
    ns.cluster().install_crd(kind);
    kind
}

fn unserved_kind() -> Kind {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    Kind::new(
        format!("db{number}.example.com/v1").leak(),
        "Database",
        "databases",
    )
}

fn launch(ns: &Namespace, kind: Kind, target: &str) -> Launch {
    let value = (target == "pods").then_some("true");
    let entry = json!({
        "group": kind.group(), "kind": kind.name, "podLabels": {LABEL: "db-{name}"},
        "restartAnnotation": {"target": target, "key": KEY, "value": value},
    });
    let launch = ns
        .reroll()
        .with_rights_on(kind)
        .allowed("patch", "", "pods");
    launch.arg(format!("--custom-workloads=[{entry}]"))
}

fn owned_by(object: Manifest, owner: &Object) -> Manifest {
    owned(object, owner, true)
}

fn owned(object: Manifest, owner: &Object, is_controller: bool) -> Manifest {
    let reference = json!({
        "apiVersion": owner.kind.api_version, "kind": owner.kind.name, "name": owner.name,
        "uid": owner.uid(), "controller": is_controller,
    });
    object.with(json!({"metadata": {"ownerReferences": [reference]}}))
}

/// It takes its variables from `sources`.
fn pod(name: &str, sources: &[&Object]) -> Manifest {
    let mut user = sources
        .iter()
        .fold(deployment(name), |it, source| it.env_from(*source));
    manifest(POD, name).spec(user.json["spec"]["template"]["spec"].take())
}

/// A resource, and the pods that its operator keeps for it.
struct Database {
    object: Object,
    sources: Vec<Object>,
}

impl Database {
    /// It has opted in, and has two ready pods.
    fn running(kind: Kind, name: &str, source: &Object) -> Self {
        let database = Self {
            object: source
                .ns
                .create(manifest(kind, name).auto().spec(json!({"size": 2}))),
            sources: vec![source.clone()],
        };
        for ordinal in 0..2 {
            database.create_pod(ordinal);
        }
        source.ns.start_all_pods();
        database
    }

    fn pod(&self, ordinal: u32) -> Object {
        self.object
            .ns
            .object(POD, &format!("{}-{ordinal}", self.object.name))
    }

    fn labelled(&self, pod: Manifest) -> Manifest {
        pod.label(LABEL, &format!("db-{}", self.object.name))
    }

    fn create_pod(&self, ordinal: u32) -> Object {
        let pod = pod(&self.pod(ordinal).name, &Vec::from_iter(&self.sources));
        self.object
            .ns
            .create(owned_by(self.labelled(pod), &self.object))
    }

    /// The new pod is not ready.
    fn replace_pod(&self, ordinal: u32) {
        self.pod(ordinal).delete();
        self.create_pod(ordinal);
    }

    fn roll_out(&self) {
        for ordinal in 0..2 {
            self.replace_pod(ordinal);
        }
        self.object.ns.start_all_pods();
    }

    /// How many restarts have been recorded.
    fn requests(&self) -> usize {
        let at = |it: &Value| {
            let record = it["metadata"]["annotations"][RECORD].as_str()?;
            serde_json::from_str::<Value>(record).unwrap()["last"]["at"]
                .as_str()
                .map(str::to_owned)
        };
        let mut times: Vec<String> = self.object.versions().iter().filter_map(at).collect();
        times.dedup();
        times.len()
    }

    #[track_caller]
    fn assert_requests(&self, count: usize) {
        self.object
            .await_some("the request", || (self.requests() >= count).then_some(()));
        self.object.settle();
        assert_eq!(self.requests(), count);
    }

    /// Returns once reroll has seen every earlier event of these pods. Their watch keeps its order,
    /// so it is enough that the source of a later pod has reached a record.
    fn await_pods_seen(&self) {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let name = format!("sentinel-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let source = self.object.ns.create(config_map(&name));
        let sentinel = Self::running_unready(self.object.kind, &name, &source);
        sentinel.await_record("its source", |it| it["sources"].to_string().contains(&name));
    }

    fn running_unready(kind: Kind, name: &str, source: &Object) -> Object {
        let object = source.ns.create(manifest(kind, name).auto());
        let sources = vec![source.clone()];
        Self {
            object: object.clone(),
            sources,
        }
        .create_pod(0);
        object
    }

    #[track_caller]
    fn assert_outcome(&self, outcome: &str) {
        self.await_pods_seen();
        assert_eq!(self.object.settle()["last"]["outcome"], outcome);
    }
}

/// A Secret `tls`, and a database `main` that uses it.
fn scene() -> (Namespace, Object, Database) {
    let ns = namespace();
    let tls = ns.create(secret("tls").data("cert", "a"));
    let main = Database::running(new_kind(&ns), "main", &tls);
    (ns, tls, main)
}
