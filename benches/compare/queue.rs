//! CPU per rollout while many workloads wait behind the canary and a cap.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::client::{Client, all};
use crate::figures::{Figure, Figures};
use crate::objects::{Kind, Workload, rolled_out_patch};
use crate::run::{Run, Stage};
use crate::subject::Subject;

const QUEUES: [(Figure, usize); 2] = [(Figure::ShortQueueCpu, 200), (Figure::LongQueueCpu, 2000)];
const PACING: [&str; 2] = ["--halt-on-failure", "--max-concurrent-rollouts=10"];
const POLL: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(900);

/// One process serves both queues, so they differ only in how many wait.
pub async fn measure(stage: &Stage, subject: &Subject) -> Result<Figures> {
    let mut queues = Vec::new();
    for (figure, length) in QUEUES {
        queues.push((figure, create_users(&stage.client, length).await?));
    }
    stage.population.reset(&stage.client).await?;
    let mut run = Run::start_with(stage, subject, &PACING).await?;
    let mut figures = Figures::new();
    for (figure, users) in queues {
        let before = run.usage()?;
        roll_out(&run, &users).await?;
        run.settle().await?;
        let millis = run.usage_since(before)?.cpu.as_secs_f64() * 1000.0;
        figures.insert(figure, millis / users.len() as f64);
    }
    Ok(figures)
}

/// Deployments that share one ConfigMap, in a namespace of their own.
async fn create_users(client: &Client, count: usize) -> Result<Vec<Workload>> {
    let name = format!("queue-{count}");
    let user = |n| Workload::sharer(name.clone(), format!("user-{n}"));
    let users = Vec::from_iter((0..count).map(user));
    let config = users[0].source(Kind::ConfigMap);
    client.create_namespace(&name).await?;
    client
        .create(&config.collection(), &config.manifest())
        .await?;
    all(users
        .iter()
        .map(async |it| client.create(&it.collection(), &it.manifest()).await))
    .await?;
    Ok(users)
}

/// Edits the ConfigMap, and ends each rollout as soon as it has begun.
async fn roll_out(run: &Run<'_>, users: &[Workload]) -> Result<()> {
    let sent = run.stage.edit(&users[0].source(Kind::ConfigMap)).await?;
    let (mut waiting, began) = (Vec::from_iter(users), Instant::now());
    while !waiting.is_empty() {
        ensure!(
            began.elapsed() < PATIENCE,
            "{} were not restarted",
            waiting.len()
        );
        sleep(POLL).await;
        let rolling = waiting.extract_if(.., |it| run.observer.has_restarted(it, sent));
        all(rolling.map(async |user| {
            let restart = run.observer.await_restart(user, sent).await?;
            let (path, status) = (
                format!("{}/status", user.path()),
                rolled_out_patch(restart.generation),
            );
            run.stage.client.merge(&path, &status).await
        }))
        .await?;
    }
    Ok(())
}
