//! Memory on a cluster that also holds large Secrets, at start and through a relist.

use anyhow::Result;
use serde_json::json;

use crate::figures::{Figure, Figures};
use crate::objects::Kind;
use crate::observer::Observer;
use crate::run::{Run, Stage};
use crate::scenarios::time_restart;
use crate::subject::Subject;

pub async fn measure(stage: &Stage, subject: &Subject) -> Result<Figures> {
    let mut run = Run::install(stage, subject).await?;
    prove_secrets_are_read(&mut run).await?;
    let at_start = run.process.peak_mib()?;

    let lists = run.secret_lists()?;
    expire_watches(stage).await?;
    run.observer = Observer::start(&stage.client).await?;
    run.await_secret_list(lists).await?;
    run.settle().await?;
    prove_secrets_are_read(&mut run).await?;

    Ok(Figures::from([
        (Figure::LargeStartMemory, at_start),
        (Figure::LargeRelistMemory, run.process.peak_mib()?),
    ]))
}

/// A controller that waits on a slow list looks idle. One that acts on a Secret has finished it.
async fn prove_secrets_are_read(run: &mut Run<'_>) -> Result<()> {
    time_restart(run, &run.stage.population.apps[..1], Kind::Secret).await?;
    run.settle().await.map(drop)
}

/// A new API server has no history, and refuses to resume a watch from before its first version.
async fn expire_watches(stage: &Stage) -> Result<()> {
    let mark = json!({"metadata": {"labels": {"relist": fastrand::u32(..).to_string()}}});
    let unwatched = "/api/v1/namespaces/default";
    stage.client.merge(unwatched, &mark).await?;
    stage.cluster_script("restart-apiserver", &[]).await
}
