//! The chart, through real Helm: what it renders, and the controller under the rights it grants.

mod gitops;
mod older_values;
mod operators;
pub mod release;
mod rendering;
mod rights;
mod templated;
mod upgrade;
mod user_roles;

use std::path::PathBuf;
use std::process::Command;

use crate::harness::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/reroll");
const IMAGE: &str = "registry.example/reroll";
/// Sets every value that adds to what is rendered.
const EVERY_VALUE: &str = include_str!("every-value.yaml");

/// Runs a Helm command on the chart, with `values` as the values file over an image.
fn with_values(helm: &mut Command, values: &str) -> Output {
    let mut all = json!({"image": {"repository": IMAGE}});
    let given: Value = serde_saphyr::from_str(values).unwrap();
    for (key, value) in given.as_object().unwrap() {
        all[key] = value.clone();
    }
    helm.args([CHART, "--values", "-"])
        .run_with_input(&all.to_string())
}

/// A kubeconfig with a service account's token, and its namespace as the default.
fn kubeconfig_of(account: &Object) -> PathBuf {
    let (ns, path) = (&account.ns, format!("{}/token", account.path()));
    let token = ns.api().post(&path, &json!({"spec": {}})).ok();
    let context = json!({"cluster": "test", "user": "test", "namespace": ns.name()});
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "contexts": [{"name": "test", "context": context}],
        "clusters": [{"name": "test", "cluster": ns.cluster().connection()}],
        "users": [{"name": "test", "user": {"token": token["status"]["token"]}}],
    });
    let file = ns.cluster().dir().join(account.uid());
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    file
}

/// The objects that Helm rendered.
pub struct Objects(Vec<Value>);

impl Objects {
    fn parse(yaml: &str) -> Self {
        Self(serde_saphyr::from_multiple(yaml).unwrap())
    }

    fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|it| it["kind"] == kind).collect()
    }

    /// The first of that kind.
    #[track_caller]
    fn one(&self, kind: &str) -> &Value {
        let first = self.all(kind).first().copied();
        first.unwrap_or_else(|| panic!("no {kind} was rendered"))
    }

    fn pod(&self) -> &Value {
        &self.one("Deployment")["spec"]["template"]
    }

    fn container(&self) -> &Value {
        &self.pod()["spec"]["containers"][0]
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
