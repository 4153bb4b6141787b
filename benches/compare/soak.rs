//! Holds a controller under steady churn, and samples its memory.
//!
//! Objects come and go under names that are never used again, so that anything kept by name leaks.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::MissedTickBehavior;

use crate::figures::{Figure, Figures, quantile};
use crate::objects::{Kind, Workload, rolled_out_patch};
use crate::run::{Run, Stage};
use crate::subject::Subject;

pub const SAMPLE_EVERY: Duration = Duration::from_secs(5);
/// Changes in one round: a restart, an unrelated edit, an arrival and a departure.
const CHANGES: u32 = 4;
/// How many short-lived apps exist at once.
const GUESTS: usize = 50;

/// Returns the figures, and the anonymous MiB at each sample.
pub async fn measure(
    stage: &Stage,
    subject: &Subject,
    length: Duration,
    rate: u32,
) -> Result<(Figures, Vec<f64>)> {
    let run = Run::install(stage, subject).await?;
    let installed = run.observer.restarts()?;
    let mut pace = tokio::time::interval(Duration::from_secs(CHANGES.into()) / rate);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (began, mut round) = (Instant::now(), 0);
    let (mut memory, mut guests) = (Vec::new(), VecDeque::new());
    while began.elapsed() < length {
        pace.tick().await;
        restart_and_roll_out(&run, round).await?;
        let unused = &stage.population.unused;
        stage.edit(&unused[round % unused.len()]).await?;
        guests.push_back(arrive(stage, round).await?);
        if guests.len() > GUESTS
            && let Some(guest) = guests.pop_front()
        {
            depart(stage, &guest).await?;
        }
        if began.elapsed() >= SAMPLE_EVERY * memory.len() as u32 {
            memory.push(run.process.anonymous_mib()?);
        }
        round += 1;
    }
    let restarts = run.observer.restarts()? - installed;
    for guest in &guests {
        depart(stage, guest).await?;
    }

    // The first third is warm-up: each workload's first restart adds to what is known of it.
    let third = memory.len() / 3;
    let middle = quantile(&memory[third..2 * third], 0.5);
    let last = quantile(&memory[2 * third..], 0.5);
    let figures = Figures::from([
        (Figure::SoakEdits, round as f64),
        (Figure::SoakRestarts, restarts as f64),
        (Figure::SoakMiddleMemory, middle),
        (Figure::SoakLastMemory, last),
    ]);
    Ok((figures, memory))
}

async fn restart_and_roll_out(run: &Run<'_>, round: usize) -> Result<()> {
    let apps = &run.stage.population.apps;
    let app = &apps[round % apps.len()];
    let source = app.source(Kind::alternating(round));
    let sent = run.stage.edit(&source).await?;
    let restart = run.observer.await_restart(app, sent).await?;
    let (path, status) = (app.path() + "/status", rolled_out_patch(restart.generation));
    run.stage.client.merge(&path, &status).await
}

async fn arrive(stage: &Stage, round: usize) -> Result<Workload> {
    let (apps, client) = (&stage.population.apps, &stage.client);
    let namespace = apps[round % apps.len()].namespace.clone();
    let guest = Workload::app(namespace, format!("guest-{:x}", fastrand::u64(..)));
    for source in [guest.source(Kind::ConfigMap), guest.source(Kind::Secret)] {
        let manifest = source.manifest();
        client.create(&source.collection(), &manifest).await?;
    }
    let manifest = guest.manifest();
    client.create(&guest.collection(), &manifest).await?;
    Ok(guest)
}

async fn depart(stage: &Stage, guest: &Workload) -> Result<()> {
    stage.client.delete(&guest.path()).await?;
    for kind in [Kind::ConfigMap, Kind::Secret] {
        stage.client.delete(&guest.source(kind).path()).await?;
    }
    Ok(())
}
