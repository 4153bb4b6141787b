//! A control plane, started by `scripts/cluster.sh`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::{Client, Kind, Run, eventually};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/cluster.sh");

/// The script holds the cluster for as long as this command reads its input. The kernel closes
/// that pipe when the test process ends, however it ends, and the script then cleans up.
const HOLD: &str = r#"echo "up $CLUSTER_DIR"; echo "${PATH%%:*}"; exec cat >/dev/null"#;

#[derive(Clone)]
pub struct Cluster(Arc<Running>);

struct Running {
    script: Child,
    dir: PathBuf,
    bin: PathBuf,
    api: Client,
    /// What the script was started with. It needs them again to restart a program.
    variables: Vec<(String, String)>,
}

impl Drop for Running {
    fn drop(&mut self) {
        // Waiting closes the script's input first.
        self.script.wait().ok();
    }
}

impl Cluster {
    /// The cluster of all tests that keep to their own namespaces.
    pub fn shared() -> Self {
        static SHARED: LazyLock<Result<Cluster, String>> = LazyLock::new(|| Cluster::start(&[]));
        SHARED.clone().unwrap_or_else(|error| panic!("{error}"))
    }

    /// A cluster of the test's own, to restart or to watch whole. It costs seconds of CPU.
    pub fn private() -> Self {
        Self::start(&[]).unwrap_or_else(|error| panic!("{error}"))
    }

    /// A private cluster without kube-controller-manager.
    pub fn bare() -> Self {
        Self::start(&[("CLUSTER_CONTROLLERS", "none")]).unwrap_or_else(|error| panic!("{error}"))
    }

    /// A private cluster that keeps its Deployments apart from all else.
    pub fn with_deployments_in_etcd_of(other: &Self) -> Self {
        let etcd = std::fs::read_to_string(other.dir().join("etcd-url")).unwrap();
        let overrides = format!("apps/deployments#{}", etcd.trim());
        Self::start(&[("CLUSTER_OVERRIDES", &overrides)]).unwrap_or_else(|error| panic!("{error}"))
    }

    /// A private cluster that serves MutatingAdmissionPolicies, if its release has them.
    pub fn with_mutating_policies() -> Self {
        let variables = [("CLUSTER_POLICIES", "true")];
        Self::start(&variables).unwrap_or_else(|error| panic!("{error}"))
    }

    /// As [`Self::with_mutating_policies`], and it runs only these of Kubernetes' controllers.
    pub fn with_policies_and_only(controllers: &str) -> Self {
        let variables = [
            ("CLUSTER_POLICIES", "true"),
            ("CLUSTER_CONTROLLERS", controllers),
        ];
        Self::start(&variables).unwrap_or_else(|error| panic!("{error}"))
    }

    fn start(variables: &[(&str, &str)]) -> Result<Self, String> {
        // Spends some memory to spare the CPU, of which the tests are short.
        let variables = variables.iter().chain(&[("GOGC", "400")]);
        let variables = Vec::from_iter(variables.map(|it| (it.0.to_owned(), it.1.to_owned())));
        let (output, input) = std::io::pipe().unwrap();
        let script = Command::new("bash")
            .args([SCRIPT, "run", "sh", "-c", HOLD])
            .envs(variables.clone())
            .stdin(Stdio::piped())
            .stdout(input.try_clone().unwrap())
            .stderr(input)
            // A signal to the tests' process group must leave the script alive to clean up.
            .process_group(0)
            .spawn();
        let mut script = script.map_err(|error| format!("cannot run {SCRIPT}: {error}"))?;
        let mut lines = BufReader::new(output).lines().map_while(Result::ok);
        let mut said = String::new();
        while let Some(line) = lines.next() {
            if let Some(dir) = line.strip_prefix("up ").map(PathBuf::from) {
                return Ok(Self(Arc::new(Running {
                    script,
                    bin: lines.next().unwrap().into(),
                    // The tests' polling would swamp the audit log.
                    api: Client::new(&dir.join("cluster-state/unaudited.kubeconfig")),
                    dir,
                    variables,
                })));
            }
            said += &(line + "\n");
        }
        script.wait().ok();
        Err(format!("the test cluster did not start:\n{said}"))
    }

    /// An administrator's client, which the audit log leaves out.
    pub fn api(&self) -> &Client {
        &self.0.api
    }

    /// The folder of `scripts/cluster.sh up`.
    pub fn dir(&self) -> &Path {
        &self.0.dir
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir().join("kubeconfig")
    }

    /// The `cluster` entry of a kubeconfig.
    pub fn connection(&self) -> Value {
        let text = std::fs::read_to_string(self.kubeconfig()).unwrap();
        serde_saphyr::from_str::<Value>(&text).unwrap()["clusters"][0]["cluster"].take()
    }

    /// The 34 of Kubernetes 1.34.
    pub fn minor_version(&self) -> u32 {
        let version = self.api().get("/version").ok();
        let version = version["gitVersion"].as_str().unwrap();
        version.split('.').nth(1).unwrap().parse().unwrap()
    }

    /// Kills the API server and returns once it is back. Not for the shared cluster.
    pub fn restart_apiserver(&self) {
        self.script("restart-apiserver");
    }

    pub fn restart_controller_manager(&self) {
        self.script("restart-controller-manager");
    }

    pub fn back_up_etcd(&self) {
        self.script("back-up-etcd");
    }

    /// Returns once the cluster serves what was backed up. The harness's own watches do not
    /// survive it, so `Object::restarts` is of no use afterwards. Not for the shared cluster.
    pub fn restore_etcd(&self) {
        self.script("restore-etcd");
    }

    fn script(&self, command: &str) {
        let mut script = Command::new("bash");
        script.args([SCRIPT, command]).arg(self.dir());
        script.envs(self.0.variables.clone()).run().ok();
    }

    pub fn openssl(&self) -> Command {
        self.tool("openssl")
    }

    pub fn kubectl(&self) -> Command {
        self.tool("kubectl")
    }

    pub fn helm(&self) -> Command {
        self.tool("helm")
    }

    /// A program that sees this cluster, and nothing of the user's own set-up.
    fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.0.bin.join(name));
        command
            .env_clear()
            .env("PATH", &self.0.bin)
            .env("HOME", self.dir())
            .env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// Serves `kind` as a custom resource that keeps any field, with a status subresource.
    /// Does nothing if it is there already.
    #[track_caller]
    pub fn install_crd(&self, kind: Kind) {
        let (group, version) = kind.api_version.split_once('/').unwrap();
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{group}", kind.plural)},
            "spec": {
                "group": group, "scope": "Namespaced",
                "names": {"kind": kind.name, "plural": kind.plural},
                "versions": [{
                    "name": version, "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": anything}, "subresources": {"status": {}},
                }],
            },
        });
        self.api().apply(&crd_path(kind), "test", &crd).ok();
        eventually("the custom resource to be served", || {
            self.api().get(&kind.collection("default")).is_ok()
        });
    }

    #[track_caller]
    pub fn remove_crd(&self, kind: Kind) {
        self.api().delete(&crd_path(kind)).ok();
        eventually("the custom resource to go", || {
            self.api().get(&crd_path(kind)).status == 404
        });
    }
}

fn crd_path(kind: Kind) -> String {
    let (plural, group) = (kind.plural, kind.group());
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{group}")
}
