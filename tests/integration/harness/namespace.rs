//! A test's own namespace.

use std::collections::HashMap;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::history::History;
use super::{Client, Cluster, Kind, Launch, Manifest, Object, Output, Run};
use super::{config_map, deployment, reroll_command, secret};

/// A number that no other caller gets.
pub(super) fn unique() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone)]
pub struct Namespace {
    cluster: Cluster,
    name: Arc<str>,
    histories: Arc<Mutex<HashMap<Kind, Arc<History>>>>,
    /// The namespace of the controller that was last started for this one.
    pub(super) controller_home: Arc<Mutex<Option<String>>>,
}

impl Namespace {
    /// A fresh namespace of the shared cluster.
    #[track_caller]
    pub fn new() -> Self {
        Self::on(&Cluster::shared())
    }

    #[track_caller]
    pub fn on(cluster: &Cluster) -> Self {
        Self::named(cluster, &format!("test-{:04}", unique()))
    }

    /// For a test whose fixtures hold digests, which depend on the namespace's name.
    #[track_caller]
    pub fn named(cluster: &Cluster, name: &str) -> Self {
        let namespace = json!({"metadata": {"name": name}});
        cluster.api().post("/api/v1/namespaces", &namespace).ok();
        Self {
            cluster: cluster.clone(),
            name: name.into(),
            histories: Arc::default(),
            controller_home: Arc::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn api(&self) -> &Client {
        self.cluster.api()
    }

    pub fn path(&self) -> String {
        format!("/api/v1/namespaces/{}", self.name)
    }

    /// Sets a label of the namespace itself, or with `None` removes it.
    #[track_caller]
    pub fn label<'a>(&self, key: &str, value: impl Into<Option<&'a str>>) {
        let patch = json!({"metadata": {"labels": {key: value.into()}}});
        self.api().patch(&self.path(), &patch).ok();
    }

    #[track_caller]
    pub fn create(&self, manifest: Manifest) -> Object {
        let collection = manifest.kind.collection(&self.name);
        let created = self.api().post(&collection, &manifest.json).ok();
        self.track(manifest.kind, created)
    }

    /// Creates a ConfigMap with `mode: a`, and `workload` opted in and reading it, under one name.
    #[track_caller]
    pub fn app(&self, workload: Manifest) -> (Object, Object) {
        let config = self.create(config_map(workload.name()).data("mode", "a"));
        let workload = self.create(workload.auto().env_from(&config));
        (config, workload)
    }

    /// Creates a ConfigMap with `mode: a`, and Deployments that have long been running on it.
    #[track_caller]
    pub fn shared_config(&self, users: usize) -> (Object, Vec<Object>) {
        let config = self.create(config_map("shared").data("mode", "a"));
        let user = |index| {
            deployment(&format!("user-{index}"))
                .auto()
                .env_from(&config)
        };
        let users: Vec<_> = (0..users).map(|index| self.create(user(index))).collect();
        users.iter().for_each(Object::roll_out_long_ago);
        (config, users)
    }

    /// A server-side apply as the field manager `owner`. A conflict fails the test.
    #[track_caller]
    pub fn apply(&self, manifest: Manifest) -> Object {
        let path = self.object(manifest.kind, manifest.name()).path();
        let applied = self.api().apply(&path, "owner", &manifest.json).ok();
        self.track(manifest.kind, applied)
    }

    /// A handle on an object that need not exist. Restarts are counted only for kinds of which
    /// the test has made one by [`Self::create`] or [`Self::apply`], or called [`Object::track`].
    pub fn object(&self, kind: Kind, name: &str) -> Object {
        Object {
            ns: self.clone(),
            kind,
            name: name.to_owned(),
        }
    }

    #[track_caller]
    pub fn list(&self, kind: Kind) -> Vec<Value> {
        self.api().list(&kind.collection(&self.name))
    }

    /// Every version of every tracked object of `kind`, in the server's order. It may lag a moment.
    #[track_caller]
    pub fn versions(&self, kind: Kind) -> Vec<Value> {
        self.history(kind).all()
    }

    /// A controller for this namespace, to configure and start.
    #[track_caller]
    pub fn reroll(&self) -> Launch {
        Launch::new(self)
    }

    /// Makes [`Self::ask`] go by the settings of a controller that the harness did not install.
    pub fn ask_through(&self, home: &Self) {
        *self.controller_home.lock().unwrap() = Some(home.name().to_owned());
    }

    /// Runs a subcommand of reroll as an administrator, with this namespace as the default.
    pub fn cli(&self, args: &[&str]) -> Output {
        self.cli_command().args(args).run()
    }

    pub fn cli_command(&self) -> Command {
        let path = self.cluster.dir().join(format!("admin-{}", unique()));
        let admin = std::fs::read_to_string(self.cluster.kubeconfig()).unwrap();
        let mut admin: Value = serde_saphyr::from_str(&admin).unwrap();
        admin["contexts"][0]["context"]["namespace"] = self.name().into();
        std::fs::write(&path, admin.to_string()).unwrap();
        let mut command = reroll_command();
        command.env("KUBECONFIG", path);
        command
    }

    /// Runs kubectl in this namespace, which must succeed, and gives its output.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        let mut kubectl = self.cluster.kubectl();
        kubectl.args(["-n", &self.name]).args(args).run().ok()
    }

    /// Returns once the controller has dealt with every edit made so far to a ConfigMap, Secret or
    /// Deployment here. Watches keep their order, so it is enough that a later edit of each has
    /// had its effect: the restart of a new Deployment, whose name starts with `sentinel`.
    #[track_caller]
    pub fn barrier(&self) {
        let name = format!("sentinel-{}", unique());
        let sources = [config_map(&name), secret(&name)].map(|source| self.create(source));
        let sentinel = deployment(&name).auto().replicas(0);
        let sentinel = self.create(sentinel.env_from(&sources[0]).env_from(&sources[1]));
        sentinel.await_adoption();
        for (done, source) in sources.iter().enumerate() {
            source.set("edited", "yes");
            sentinel.await_restarts(done + 1);
        }
    }

    /// Returns once reroll has seen every earlier write to a workload of this kind. It makes no
    /// further write to one before it has seen its own last.
    #[track_caller]
    pub fn await_watch_past(&self, workload: Manifest) {
        self.app(workload).1.await_adoption();
    }

    pub(super) fn track(&self, kind: Kind, object: Value) -> Object {
        let handle = self.object(kind, object["metadata"]["name"].as_str().unwrap());
        // Only workloads have a past worth a watch.
        if !kind.group().is_empty() {
            let collection = kind.collection(&self.name);
            let start = || Arc::new(History::starting_at(object, self.api(), collection));
            let mut histories = self.histories.lock().unwrap();
            histories.entry(kind).or_insert_with(start);
        }
        handle
    }

    #[track_caller]
    pub(super) fn history(&self, kind: Kind) -> Arc<History> {
        let history = self.histories.lock().unwrap().get(&kind).cloned();
        history.expect("nothing of this kind is tracked: call `Object::track` first")
    }
}

/// The smallest scene: a ConfigMap `app` with the key `mode`, and a Deployment `web` that has opted
/// in and reads it. `web` has no pods, so its rollouts end at once.
#[track_caller]
pub fn config_and_user(ns: &Namespace) -> (Object, Object) {
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = ns.create(deployment("web").auto().replicas(0).env_from(&config));
    (config, web)
}
