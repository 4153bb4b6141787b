//! Memory with resources that their pods describe, beside many pods that are none of reroll's business.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::client::{Client, all};
use crate::figures::{Figure, Figures};
use crate::objects::{Kind, Workload};
use crate::run::{Run, Stage};
use crate::subject::Subject;

const RESOURCES: usize = 200;
const PODS_EACH: usize = 3;
const OTHER_PODS: usize = 10_000;
const API_VERSION: &str = "monitoring.coreos.com/v1";
const PATIENCE: Duration = Duration::from_secs(60);

/// Both figures are taken with all the pods in place, and differ only in the preset.
pub async fn measure(stage: &Stage, subject: &Subject) -> Result<Figures> {
    let (client, apps) = (&stage.client, &stage.population.apps);
    let apps = &apps[..RESOURCES.min(apps.len())];
    serve_prometheuses(client).await?;
    all(apps.iter().map(|app| create_resource(client, app))).await?;
    let others = apps.iter().cycle().take(OTHER_PODS).enumerate();
    all(others.map(async |(number, app)| {
        let metadata = json!({"name": format!("other-{number}"), "labels": {"app": app.name}});
        create_pod(client, app, metadata).await
    }))
    .await?;

    let mut figures = Figures::new();
    for (figure, arguments) in [
        (Figure::MemoryWithoutOperators, &[][..]),
        (Figure::OperatorsMemory, &["--operators=prometheus"]),
    ] {
        stage.population.reset(client).await?;
        let mut run = Run::start_with(stage, subject, arguments).await?;
        for app in apps {
            stage.edit(&app.source(Kind::Secret)).await?;
        }
        run.settle().await?;
        figures.insert(figure, run.process.peak_mib()?);
    }
    for app in apps {
        let resource: Value = client
            .get(&format!("{}/{}", resources(app), app.name))
            .await?;
        ensure!(
            resource["spec"]["podMetadata"].is_object(),
            "prometheus/{} was not restarted",
            app.name
        );
    }
    Ok(figures)
}

fn resources(app: &Workload) -> String {
    format!(
        "/apis/{API_VERSION}/namespaces/{}/prometheuses",
        app.namespace
    )
}

async fn serve_prometheuses(client: &Client) -> Result<()> {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "metadata": {"name": "prometheuses.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com", "scope": "Namespaced",
            "names": {"kind": "Prometheus", "plural": "prometheuses"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    client
        .create(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &definition,
        )
        .await?;
    let (path, began) = (format!("/apis/{API_VERSION}/prometheuses"), Instant::now());
    while client.get::<IgnoredAny>(&path).await.is_err() {
        ensure!(began.elapsed() < PATIENCE, "{path} is not served");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// Makes what the operator and Kubernetes would: a StatefulSet and its pods, on the app's sources.
async fn create_resource(client: &Client, app: &Workload) -> Result<()> {
    let resource = json!({
        "apiVersion": API_VERSION, "kind": "Prometheus", "spec": {"replicas": PODS_EACH},
        "metadata": {"name": app.name, "annotations": {"reloader.stakater.com/auto": "true"}},
    });
    let owner = create_owner(client, &resources(app), &resource).await?;
    let labels = json!({
        "app.kubernetes.io/name": "prometheus", "app.kubernetes.io/instance": app.name,
        "app.kubernetes.io/managed-by": "prometheus-operator",
    });
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(app)});
    let set = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": app.name, "annotations": resource["metadata"]["annotations"], "ownerReferences": [owner]},
        "spec": {"replicas": PODS_EACH, "selector": {"matchLabels": labels}, "template": template},
    });
    let sets = format!("/apis/apps/v1/namespaces/{}/statefulsets", app.namespace);
    let owner = create_owner(client, &sets, &set).await?;
    for ordinal in 0..PODS_EACH {
        let name = format!("{}-{ordinal}", app.name);
        create_pod(
            client,
            app,
            json!({"name": name, "labels": labels, "ownerReferences": [owner]}),
        )
        .await?;
    }
    Ok(())
}

/// Gives a reference to it.
async fn create_owner(client: &Client, collection: &str, object: &Value) -> Result<Value> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    client.create(collection, object).await?;
    let created: Value = client.get(&format!("{collection}/{name}")).await?;
    Ok(json!({
        "apiVersion": object["apiVersion"], "kind": object["kind"], "name": name,
        "uid": created["metadata"]["uid"], "controller": true,
    }))
}

async fn create_pod(client: &Client, app: &Workload, metadata: Value) -> Result<()> {
    let pods = format!("/api/v1/namespaces/{}/pods", app.namespace);
    client
        .create(&pods, &json!({"metadata": metadata, "spec": pod_spec(app)}))
        .await
}

fn pod_spec(app: &Workload) -> Value {
    app.manifest()["spec"]["template"]["spec"].take()
}
