//! Memory with every app pinned, and how long a new revision's pods would wait for their snapshots.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::client::{Client, all};
use crate::figures::{Figure, Figures, quantile};
use crate::objects::{Kind, Workload};
use crate::run::{Run, Stage};
use crate::subject::Subject;

const SAMPLES: usize = 100;
const POLL: Duration = Duration::from_millis(2);
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn measure(stage: &Stage, subject: &Subject) -> Result<Figures> {
    let (client, apps) = (&stage.client, &stage.population.apps);
    stage.population.reset(client).await?;
    let label = json!({"spec": {"template": {"metadata": {"labels": {"reroll/pin": "all"}}}}});
    all(apps.iter().map(async |app| {
        client.merge(&app.path(), &label).await?;
        create_revision(client, app, "first").await.map(drop)
    }))
    .await?;

    let mut run = Run::start_with(stage, subject, &["--pinning=all"]).await?;
    all(apps.iter().map(|app| await_snapshots(client, app, "first"))).await?;
    let mut waits = Vec::new();
    for app in apps.iter().take(SAMPLES) {
        let created = create_revision(client, app, "second").await?;
        await_snapshots(client, app, "second").await?;
        waits.push(created.elapsed().as_secs_f64() * 1000.0);
    }
    run.settle().await?;
    ensure!(
        run.observer.restarts()? == 0,
        "pinning restarted a workload"
    );
    Ok(Figures::from([
        (Figure::PinnedMemory, run.process.peak_mib()?),
        (Figure::SnapshotDelay, quantile(&waits, 0.5)),
    ]))
}

/// Makes the ReplicaSet that the Deployment controller would, and gives the time of the reply.
async fn create_revision(client: &Client, app: &Workload, hash: &str) -> Result<Instant> {
    let mut deployment: Value = client.get(&app.path()).await?;
    let mut template = deployment["spec"]["template"].take();
    template["metadata"]["labels"]["pod-template-hash"] = hash.into();
    let labels = &template["metadata"]["labels"];
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "name": app.name,
        "uid": deployment["metadata"]["uid"], "controller": true,
    });
    let set = json!({
        "metadata": {"name": format!("{}-{hash}", app.name), "labels": labels, "ownerReferences": [owner]},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    });
    let sets = format!("/apis/apps/v1/namespaces/{}/replicasets", app.namespace);
    client.create(&sets, &set).await?;
    Ok(Instant::now())
}

async fn await_snapshots(client: &Client, app: &Workload, hash: &str) -> Result<()> {
    let began = Instant::now();
    for kind in [Kind::ConfigMap, Kind::Secret] {
        let path = format!("{}.{hash}", app.source(kind).path());
        while client.get::<IgnoredAny>(&path).await.is_err() {
            ensure!(began.elapsed() < PATIENCE, "{path} was not made");
            tokio::time::sleep(POLL).await;
        }
    }
    Ok(())
}
