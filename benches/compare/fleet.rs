//! The cluster of the `deploys` row: Deployments that kube-controller-manager really runs.
//!
//! There is no node, so the benchmark marks pods as ready itself.

use std::iter::once;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::client::{Client, all};
use crate::objects::{Kind, Workload, restart_patch};
use crate::population::{CONTROLLER_NAMESPACE, clear_controller_namespace};
use crate::run::Stage;

const USERS: f64 = 1000.0;
const RECORD: &str = "reroll/state";
const DEPLOY_POLL: Duration = Duration::from_millis(50);
const FLEET_POLL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(900);

/// How many requests a second kube-controller-manager may make.
#[derive(Clone, Copy)]
pub enum Rate {
    Default,
    /// For setting up, which would take minutes at the default rate.
    Unlimited,
}

pub struct Fleet<'a> {
    stage: &'a Stage,
    /// They have opted in, and share one ConfigMap.
    pub users: Vec<Workload>,
    /// It has not opted in, and lives in another namespace.
    bystander: Workload,
}

impl<'a> Fleet<'a> {
    pub async fn create(stage: &'a Stage, scale: f64) -> Result<Self> {
        let member = |namespace: &str, name, opted_in| Workload {
            opted_in,
            ..Workload::sharer(namespace.into(), name)
        };
        let user = |n| member("fleet", format!("user-{n}"), true);
        let fleet = Self {
            stage,
            users: (0..(USERS * scale).round() as usize).map(user).collect(),
            bystander: member("bystander", "bystander".into(), false),
        };

        let client = &stage.client;
        for name in [CONTROLLER_NAMESPACE, "fleet", "bystander"] {
            client.create_namespace(name).await?;
        }
        let config = fleet.users[0].source(Kind::ConfigMap);
        let manifest = config.manifest();
        client.create(&config.collection(), &manifest).await?;
        let members = once(&fleet.bystander).chain(&fleet.users);
        all(members.map(async |w| client.create(&w.collection(), &w.manifest()).await)).await?;
        fleet.set_rate(Rate::Unlimited).await?;
        fleet.bring_to_rest().await?;
        Ok(fleet)
    }

    /// Takes away all that a controller wrote, so that the next starts as the first did.
    pub async fn reset(&self) -> Result<()> {
        let client = self.client();
        clear_controller_namespace(client).await?;
        let patch = json!({
            "metadata": {"annotations": {RECORD: null}},
            "spec": {"template": {"metadata": {"annotations": null}}},
        });
        let users = self.users.iter();
        all(users.map(async |user| client.merge(&user.path(), &patch).await)).await?;
        self.set_rate(Rate::Unlimited).await?;
        self.bring_to_rest().await
    }

    /// Starts kube-controller-manager anew.
    pub async fn set_rate(&self, rate: Rate) -> Result<()> {
        let rate = match rate {
            Rate::Default => "default",
            Rate::Unlimited => "1000",
        };
        let variables = [
            ("CLUSTER_CONTROLLERS", "deployment,replicaset"),
            ("CLUSTER_RATE", rate),
        ];
        let command = "restart-controller-manager";
        self.stage.cluster_script(command, &variables).await?;
        // It begins by queueing every Deployment, and this deploy ends behind them.
        let took = self.deploy_bystander(PATIENCE).await?;
        ensure!(took < PATIENCE, "kube-controller-manager deploys nothing");
        Ok(())
    }

    /// The time from a new pod template to the end of its rollout, or `limit` if that is less.
    pub async fn deploy_bystander(&self, limit: Duration) -> Result<Duration> {
        let (client, path) = (self.client(), self.bystander.path());
        let began = Instant::now();
        client.merge(&path, &restart_patch()).await?;
        while began.elapsed() < limit && !is_rolled_out(&client.get(&path).await?) {
            self.start_pods(&self.bystander.namespace).await?;
            sleep(DEPLOY_POLL).await;
        }
        Ok(began.elapsed().min(limit))
    }

    pub async fn bring_to_rest(&self) -> Result<()> {
        let began = Instant::now();
        while !self.is_at_rest().await? {
            ensure!(began.elapsed() < PATIENCE, "the fleet never came to rest");
            self.start_pods(&self.users[0].namespace).await?;
            sleep(FLEET_POLL).await;
        }
        Ok(())
    }

    pub async fn is_at_rest(&self) -> Result<bool> {
        let users = self.list(&self.users[0].collection()).await?;
        Ok(users.iter().all(is_rolled_out))
    }

    pub async fn is_adopted(&self) -> Result<bool> {
        Ok(self.records().await?.iter().all(Value::is_object))
    }

    /// Whether reroll has judged a rollout to have failed.
    pub async fn has_failure(&self) -> Result<bool> {
        let has_failed = |record: &Value| record["last"]["outcome"] == "failed";
        Ok(self.records().await?.iter().any(has_failed))
    }

    /// Each user's record, or null.
    async fn records(&self) -> Result<Vec<Value>> {
        let record = |user: &Value| {
            let text = user["metadata"]["annotations"][RECORD].as_str();
            serde_json::from_str(text.unwrap_or_default()).unwrap_or_default()
        };
        let users = self.list(&self.users[0].collection()).await?;
        Ok(users.iter().map(record).collect())
    }

    async fn start_pods(&self, namespace: &str) -> Result<()> {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let pending = format!("{pods}?fieldSelector=status.phase%3DPending");
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let ready = json!({"status": {"phase": "Running", "conditions": conditions}});
        all(self.list(&pending).await?.iter().map(async |pod| {
            let name = pod["metadata"]["name"].as_str().unwrap_or_default();
            let status = format!("{pods}/{name}/status");
            // The pod may have been deleted since the list. If not, the next list has it again.
            self.client().merge(&status, &ready).await.or(Ok(()))
        }))
        .await
    }

    async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let mut list: Value = self.client().get(path).await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    fn client(&self) -> &Client {
        &self.stage.client
    }
}

/// By the rules of `kubectl rollout status`, for one replica.
fn is_rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    let counts = ["replicas", "updatedReplicas", "availableReplicas"];
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && counts.iter().all(|count| status[count] == 1)
}
