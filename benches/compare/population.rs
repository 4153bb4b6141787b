//! What the cluster holds at a given scale, and how it gets there.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::client::{Client, all};
use crate::objects::{Kind, Source, Workload};

/// Where a controller may keep objects of its own.
pub const CONTROLLER_NAMESPACE: &str = "controller";
const FLOOR_NAMESPACE: &str = "floor";
const LARGE_NAMESPACE: &str = "large";

/// How many Deployments share one ConfigMap, at any scale. A larger one has more such groups.
pub const GROUP: usize = 200;
const FLOOR_APPS: usize = 20;
const HELM_RELEASE_BYTES: usize = 128 * 1024;
const LARGE_SECRETS: usize = 500;
const LARGE_SECRET_BYTES: usize = 1024 * 1024;

pub struct Population {
    scale: f64,
    namespaces: Vec<String>,
    /// Each has a ConfigMap and a Secret of its own.
    pub apps: Vec<Workload>,
    pub unused: Vec<Source>,
    helm_releases: Vec<Source>,
    sharing: Vec<Workload>,
    /// Twins that have not opted in. The benchmark restarts them itself while a controller runs,
    /// so that the floor and the controller can take turns and drift touches both alike.
    pub floor_apps: Vec<Workload>,
    pub floor_group: Vec<Workload>,
}

impl Population {
    pub fn at(scale: f64) -> Self {
        let scaled = |count: usize| 0..(count as f64 * scale).round() as usize;
        let namespaces: Vec<_> = scaled(20).map(|n| format!("team-{n}")).collect();
        let namespace = |n: usize| namespaces[n % namespaces.len()].clone();
        let source = |kind, n, name| Source {
            kind,
            namespace: namespace(n),
            name,
        };
        let app = |n| Workload::app(namespace(n), format!("app-{n}"));
        let sharer = |n| Workload::sharer(namespace(n / GROUP), format!("sharer-{n}"));
        let twin = |workload| Workload {
            namespace: FLOOR_NAMESPACE.into(),
            opted_in: false,
            ..workload
        };
        let unused = |n| source(Kind::alternating(n), n / 2, format!("unused-{n}"));
        let release = |n| source(Kind::Secret, n, format!("sh.helm.release.v1.app-{n}.v1"));
        Self {
            scale,
            apps: scaled(1000).map(app).collect(),
            unused: scaled(4000).map(unused).collect(),
            helm_releases: scaled(200).map(release).collect(),
            sharing: (0..scaled(GROUP).end.max(GROUP)).map(sharer).collect(),
            floor_apps: (0..FLOOR_APPS).map(app).map(twin).collect(),
            floor_group: (0..GROUP).map(sharer).map(twin).collect(),
            namespaces,
        }
    }

    /// Deployments that share one ConfigMap.
    pub fn group(&self) -> &[Workload] {
        &self.sharing[..GROUP]
    }

    /// Creates everything, unless an earlier run at this scale has left it in the cluster.
    pub async fn fill(&self, client: &Client) -> Result<()> {
        let (marked, scale) = ("/api/v1/namespaces/default", self.scale.to_string());
        let found: Value = client.get(marked).await?;
        if let Some(found) = found["metadata"]["labels"]["scale"].as_str() {
            ensure!(found == scale, "the cluster is filled at scale {found}");
            return Ok(());
        }

        let own = [CONTROLLER_NAMESPACE, FLOOR_NAMESPACE, LARGE_NAMESPACE];
        for name in self.namespaces.iter().map(String::as_str).chain(own) {
            client.create_namespace(name).await?;
        }
        let sources = self.used_sources().chain(self.unused.iter().cloned());
        all(sources.map(async |s| client.create(&s.collection(), &s.manifest()).await)).await?;
        let releases = self.helm_releases.iter().cloned();
        create_blobs(client, releases, "helm.sh/release.v1", HELM_RELEASE_BYTES).await?;
        let workloads = self.workloads();
        all(workloads.map(async |w| client.create(&w.collection(), &w.manifest()).await)).await?;

        let mark = json!({"metadata": {"labels": {"scale": scale}}});
        client.merge(marked, &mark).await
    }

    /// Takes away all that a controller wrote, so that the next starts as the first did.
    pub async fn reset(&self, client: &Client) -> Result<()> {
        clear_controller_namespace(client).await?;
        let workloads = self.workloads();
        all(workloads.map(async |w| client.replace(&w.path(), &w.manifest()).await)).await
    }

    fn workloads(&self) -> impl Iterator<Item = &Workload> {
        let floor = self.floor_apps.iter().chain(&self.floor_group);
        self.apps.iter().chain(&self.sharing).chain(floor)
    }

    fn used_sources(&self) -> impl Iterator<Item = Source> {
        let apps = self.apps.iter().chain(&self.floor_apps);
        let own = apps.flat_map(|app| [app.source(Kind::ConfigMap), app.source(Kind::Secret)]);
        let groups = self.sharing.iter().step_by(GROUP);
        let groups = groups.chain(self.floor_group.first());
        own.chain(groups.map(|member| member.source(Kind::ConfigMap)))
    }
}

pub async fn clear_controller_namespace(client: &Client) -> Result<()> {
    for plural in ["secrets", "configmaps"] {
        let path = format!("/api/v1/namespaces/{CONTROLLER_NAMESPACE}/{plural}");
        client.delete(&path).await?;
    }
    Ok(())
}

pub async fn add_large_secrets(client: &Client) -> Result<()> {
    create_blobs(client, large_secrets(), "Opaque", LARGE_SECRET_BYTES).await
}

pub async fn remove_large_secrets(client: &Client) -> Result<()> {
    all(large_secrets().map(async |secret| client.delete(&secret.path()).await)).await
}

fn large_secrets() -> impl Iterator<Item = Source> {
    (0..LARGE_SECRETS).map(|n| Source {
        kind: Kind::Secret,
        namespace: LARGE_NAMESPACE.into(),
        name: format!("large-{n}"),
    })
}

async fn create_blobs(
    client: &Client,
    secrets: impl Iterator<Item = Source>,
    secret_type: &str,
    bytes: usize,
) -> Result<()> {
    all(secrets.map(async |secret| {
        let manifest = secret.blob(secret_type, bytes);
        client.create(&secret.collection(), &manifest).await
    }))
    .await
}
