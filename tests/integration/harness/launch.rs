//! How a controller is installed and started.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use super::namespace::unique;
use super::program::{isolated_command, with_descriptors};
use super::rights::Rights;
use super::{Controller, Kind, Namespace, Object, SERVICE_ACCOUNT, manifest, reroll_command};
use crate::proxy::Proxy;

/// One installation. Clone it to start several replicas that share its namespace and key.
///
/// Unlike a user's, it watches the test's namespace only and has no debounce. Both are set in
/// the environment, so that a flag overrides them.
#[derive(Clone)]
pub struct Launch {
    pub(super) home: Namespace,
    /// Empty for the whole cluster.
    scope: Vec<Namespace>,
    pub(super) rights: Rights,
    /// A binary to run in place of the one just built.
    program: Option<String>,
    descriptors: Option<u32>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    connection: Value,
    pub(super) proxy: Option<Arc<Proxy>>,
    /// The service account of an installation that the harness did not make.
    account: Option<String>,
}

impl Launch {
    #[track_caller]
    pub(super) fn new(ns: &Namespace) -> Self {
        let home = Namespace::on(ns.cluster());
        Rights::at_home().grant(&home, Some(&home));
        Self {
            scope: vec![ns.clone()],
            ..Self::at(&home, None)
        }
        .env("REROLL_NAMESPACES", ns.name())
    }

    /// Runs under a service account that exists, with the rights and the scope that it was given.
    pub fn installed(home: &Namespace, account: &str) -> Self {
        Self::at(home, Some(account.to_owned()))
    }

    fn at(home: &Namespace, account: Option<String>) -> Self {
        Self {
            home: home.clone(),
            scope: Vec::new(),
            rights: Rights::among_users(),
            program: None,
            descriptors: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            proxy: None,
            connection: home.cluster().connection(),
            account,
        }
        .env("POD_NAMESPACE", home.name())
        .env("REROLL_METRICS_ADDR", "127.0.0.1:0")
        .env("REROLL_DEBOUNCE", "0s")
    }

    /// The controller's own namespace.
    pub fn home(&self) -> &Namespace {
        &self.home
    }

    /// Runs another build of reroll.
    pub fn program(mut self, path: &str) -> Self {
        self.program = Some(path.to_owned());
        self
    }

    /// Limits its file descriptors.
    pub fn descriptors(mut self, limit: u32) -> Self {
        self.descriptors = Some(limit);
        self
    }

    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn args(self, args: &[&str]) -> Self {
        args.iter().fold(self, |launch, arg| launch.arg(*arg))
    }

    /// Sets a variable, or with `None` removes it.
    pub fn env<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        match value.into() {
            Some(value) => self.env.insert(name.to_owned(), value.to_owned()),
            None => self.env.remove(name),
        };
        self
    }

    /// Passes `yaml` as the config file.
    pub fn config(self, yaml: &str) -> Self {
        let path = self.file(&format!("config-{}.yaml", unique()));
        std::fs::write(&path, yaml).unwrap();
        self.arg(format!("--config={}", path.display()))
    }

    pub fn also_watching(mut self, ns: &Namespace) -> Self {
        self.scope.push(ns.clone());
        let names: Vec<_> = self.scope.iter().map(Namespace::name).collect();
        let names = names.join(",");
        self.env("REROLL_NAMESPACES", names.as_str())
    }

    /// On the shared cluster this needs a namespace selector, or it acts on other tests' workloads.
    pub fn cluster_wide(mut self) -> Self {
        self.scope.clear();
        self.env("REROLL_NAMESPACES", None)
    }

    /// Withholds rights: `without("list watch", "secrets")`.
    pub fn without(mut self, verbs: &str, resource: &str) -> Self {
        self.rights.remove(verbs, resource);
        self
    }

    /// Adds the rights that a custom workload needs.
    pub fn with_rights_on(mut self, kind: Kind) -> Self {
        self.rights.add_workload(kind);
        self
    }

    /// Adds rights: `allowed("get list", "apps", "replicasets")`.
    pub fn allowed(
        mut self,
        verbs: &'static str,
        group: &'static str,
        resources: &'static str,
    ) -> Self {
        self.rights.add((group, resources, verbs));
        self
    }

    /// Connects through a proxy: `connection` is the `cluster` entry of a kubeconfig.
    pub fn through(mut self, connection: Value) -> Self {
        self.connection = connection;
        self
    }

    /// Connects through a proxy of its own, which [`Controller::proxy`] gives.
    pub fn proxied(mut self) -> Self {
        let proxy = Arc::new(Proxy::before(self.home.cluster()));
        self.proxy = Some(proxy.clone());
        self.through(proxy.connection())
    }

    /// Starts the controller and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Controller {
        let controller = self.spawn();
        controller.await_ready();
        controller
    }

    /// As [`Self::start`], and waits until each of `workloads` has its record.
    #[track_caller]
    pub fn adopting<'a>(self, workloads: impl IntoIterator<Item = &'a Object>) -> Controller {
        let controller = self.start();
        for workload in workloads {
            workload.await_adoption();
        }
        controller
    }

    /// Starts the controller under a service account of its own, without waiting.
    #[track_caller]
    pub fn spawn(self) -> Controller {
        let name = self.account.clone().unwrap_or_else(|| {
            self.grant(&self.rights);
            let name = format!("reroll-{}", unique());
            self.home.create(manifest(SERVICE_ACCOUNT, &name));
            name
        });
        let account = self.home.object(SERVICE_ACCOUNT, &name);
        let path = format!("{}/token", account.path());
        let token = self.home.api().post(&path, &json!({"spec": {}})).ok();
        let context = json!({"cluster": "test", "user": name, "namespace": self.home.name()});
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": context}],
            "clusters": [{"name": "test", "cluster": self.connection}],
            "users": [{"name": name, "user": {"token": token["status"]["token"]}}],
        });
        std::fs::write(self.kubeconfig(&name), kubeconfig.to_string()).unwrap();
        for ns in &self.scope {
            *ns.controller_home.lock().unwrap() = Some(self.home.name().to_owned());
        }
        Controller::spawn(self, name)
    }

    #[track_caller]
    pub(super) fn grant(&self, rights: &Rights) {
        match self.scope.is_empty() {
            true => Rights::cluster_scoped().and(rights).grant(&self.home, None),
            false => Rights::cluster_scoped().grant(&self.home, None),
        }
        for ns in &self.scope {
            rights.grant(&self.home, Some(ns));
        }
    }

    pub(super) fn command(&self, name: &str) -> Command {
        let program = self.program.as_deref();
        let mut command = program.map_or_else(reroll_command, isolated_command);
        command
            .env("KUBECONFIG", self.kubeconfig(name))
            .env("POD_NAME", name)
            .envs(&self.env)
            .args(&self.args);
        match self.descriptors {
            Some(limit) => with_descriptors(limit, &command),
            None => command,
        }
    }

    pub(super) fn kubeconfig(&self, name: &str) -> PathBuf {
        self.file(&format!("{name}.kubeconfig"))
    }

    /// A path that goes away with the cluster.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.home.cluster().dir().join(name)
    }
}
