//! Watches every Deployment, and notes each change of a pod template: a restart, whoever made it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::AsyncBufReadExt;
use tokio::sync::watch;
use tokio_util::io::StreamReader;

use crate::client::Client;
use crate::objects::Workload;

const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
const PATIENCE: Duration = Duration::from_secs(180);

/// The latest change of a pod template.
#[derive(Clone, Copy)]
pub struct Restart {
    pub seen: Instant,
    pub generation: i64,
}

#[derive(Default)]
struct Seen {
    /// By namespace, then name.
    templates: HashMap<String, HashMap<String, Template>>,
    restarts: usize,
    failure: Option<String>,
}

struct Template {
    json: Box<RawValue>,
    restart: Option<Restart>,
}

pub struct Observer {
    seen: watch::Receiver<Seen>,
}

impl Observer {
    pub async fn start(client: &Client) -> Result<Self> {
        let list: List = client.get(DEPLOYMENTS).await?;
        let mut seen = Seen::default();
        list.items.into_iter().for_each(|item| seen.note(item));
        let (sender, seen) = watch::channel(seen);

        let version = list.metadata.resource_version;
        let path = format!("{DEPLOYMENTS}?watch=1&timeoutSeconds=90000&resourceVersion={version}");
        let body = client.stream(&path).await?;
        tokio::spawn(async move {
            tokio::select! {
                () = sender.closed() => {}
                Err(error) = follow(body, &sender) => {
                    sender.send_modify(|seen| seen.failure = Some(format!("{error:#}")));
                }
            }
        });
        Ok(Self { seen })
    }

    /// How many template changes there have been.
    pub fn restarts(&self) -> Result<usize> {
        let seen = self.seen.borrow();
        match &seen.failure {
            Some(failure) => bail!("the benchmark's watch broke: {failure}"),
            None => Ok(seen.restarts),
        }
    }

    pub fn has_restarted(&self, workload: &Workload, since: Instant) -> bool {
        self.seen.borrow().restart(workload, since).is_some()
    }

    pub async fn await_restart(&self, workload: &Workload, since: Instant) -> Result<Restart> {
        let mut seen = self.seen.clone();
        let restarted = seen.wait_for(|seen| seen.restart(workload, since).is_some());
        let _ = tokio::time::timeout(PATIENCE, restarted).await;
        self.restarts()?;
        let restart = self.seen.borrow().restart(workload, since);
        restart.with_context(|| format!("{} was not restarted", workload.path()))
    }
}

impl Seen {
    fn note(&mut self, Deployment { metadata, spec }: Deployment) {
        let namespace = self.templates.entry(metadata.namespace).or_default();
        let restart = match namespace.get(&metadata.name) {
            Some(known) if known.json.get() == spec.template.get() => return,
            Some(_) => Some(Restart {
                seen: Instant::now(),
                generation: metadata.generation,
            }),
            None => None,
        };
        self.restarts += usize::from(restart.is_some());
        let json = spec.template;
        namespace.insert(metadata.name, Template { json, restart });
    }

    fn restart(&self, workload: &Workload, since: Instant) -> Option<Restart> {
        let namespace = self.templates.get(&workload.namespace)?;
        let restart = namespace.get(&workload.name)?.restart;
        restart.filter(|restart| restart.seen > since)
    }
}

async fn follow(body: kube::client::Body, seen: &watch::Sender<Seen>) -> Result<()> {
    let chunks = body.into_data_stream().map_err(std::io::Error::other);
    let mut lines = StreamReader::new(chunks).lines();
    while let Some(line) = lines.next_line().await? {
        let event: Event = serde_json::from_str(&line).context(line)?;
        seen.send_modify(|seen| seen.note(event.object));
    }
    bail!("the API server ended it")
}

#[derive(Deserialize)]
struct List {
    metadata: Metadata,
    items: Vec<Deployment>,
}

#[derive(Deserialize)]
struct Event {
    object: Deployment,
}

#[derive(Deserialize)]
struct Deployment {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    generation: i64,
    resource_version: String,
}

#[derive(Deserialize)]
struct Spec {
    template: Box<RawValue>,
}
