//! One life of a controller on the filled cluster, and how to tell that it has finished its work.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::process::Command;
use tokio::time::sleep;

use crate::audit::Audit;
use crate::client::Client;
use crate::objects::Source;
use crate::observer::Observer;
use crate::population::Population;
use crate::subject::{Process, Subject};

const CLUSTER_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/cluster.sh");
/// A start can take under half a second, and this is the step in which it is timed.
const POLL: Duration = Duration::from_millis(20);
/// More CPU than this in one poll is work, not a runtime's housekeeping.
const BUSY: Duration = Duration::from_millis(1);
const QUIET: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(900);

/// What all runs share.
pub struct Stage {
    pub cluster: PathBuf,
    pub logs: PathBuf,
    pub client: Client,
    pub population: Population,
}

impl Stage {
    /// Changes a source's content, and returns the time just before the request left.
    pub async fn edit(&self, source: &Source) -> Result<Instant> {
        let (path, edit) = (source.path(), source.edit());
        let sent = Instant::now();
        self.client.merge(&path, &edit).await?;
        Ok(sent)
    }

    /// Runs a command of `scripts/cluster.sh` on the cluster.
    pub async fn cluster_script(&self, command: &str, variables: &[(&str, &str)]) -> Result<()> {
        let mut script = Command::new(CLUSTER_SCRIPT);
        script.arg(command).arg(&self.cluster);
        let status = script.envs(variables.iter().copied()).status().await?;
        ensure!(status.success(), "cluster.sh {command} failed");
        Ok(())
    }
}

/// What a controller has used: in its life so far, or between two readings.
#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu: Duration,
    pub requests: usize,
}

pub struct Run<'a> {
    pub stage: &'a Stage,
    pub process: Process,
    pub observer: Observer,
    /// From the launch to the end of the work that followed it.
    pub start_up: Duration,
    audit: Audit,
}

impl<'a> Run<'a> {
    /// Starts the controller on workloads that no controller has touched.
    pub async fn install(stage: &'a Stage, subject: &Subject) -> Result<Self> {
        stage.population.reset(&stage.client).await?;
        Self::start(stage, subject).await
    }

    /// Starts the controller, and returns once it has come to rest.
    pub async fn start(stage: &'a Stage, subject: &Subject) -> Result<Self> {
        Self::start_with(stage, subject, &[]).await
    }

    pub async fn start_with(
        stage: &'a Stage,
        subject: &Subject,
        arguments: &[&str],
    ) -> Result<Self> {
        let observer = Observer::start(&stage.client).await?;
        let audit = Audit::follow(&stage.cluster.join("audit.log"))?;
        let launched = Instant::now();
        let mut run = Self {
            stage,
            process: subject.spawn(&stage.cluster.join("kubeconfig"), &stage.logs, arguments)?,
            observer,
            start_up: Duration::ZERO,
            audit,
        };
        run.await_secret_list(0).await?;
        run.start_up = run.settle().await? - launched;
        Ok(run)
    }

    pub fn usage(&mut self) -> Result<Usage> {
        Ok(Usage {
            cpu: self.process.cpu()?,
            requests: self.audit.tally()?.requests,
        })
    }

    pub fn usage_since(&mut self, before: Usage) -> Result<Usage> {
        let now = self.usage()?;
        Ok(Usage {
            cpu: now.cpu.saturating_sub(before.cpu),
            requests: now.requests - before.requests,
        })
    }

    /// Waits until the controller has neither computed nor made a request for a while, and returns
    /// when it last did. The products share no readiness signal, and none covers queued work.
    pub async fn settle(&mut self) -> Result<Instant> {
        let began = Instant::now();
        let mut last_active = began;
        while last_active.elapsed() < QUIET {
            ensure!(began.elapsed() < PATIENCE, "it never came to rest");
            let before = self.usage()?;
            sleep(POLL).await;
            self.process.ensure_running()?;
            let used = self.usage_since(before)?;
            if used.cpu > BUSY || used.requests > 0 {
                last_active = Instant::now();
            }
        }
        Ok(last_active)
    }

    pub fn secret_lists(&mut self) -> Result<usize> {
        Ok(self.audit.tally()?.secret_lists)
    }

    /// Waits until the controller has listed the Secrets more than `known` times.
    pub async fn await_secret_list(&mut self, known: usize) -> Result<()> {
        let began = Instant::now();
        while self.secret_lists()? <= known {
            ensure!(began.elapsed() < PATIENCE, "it did not list the Secrets");
            self.process.ensure_running()?;
            sleep(POLL).await;
        }
        Ok(())
    }
}
