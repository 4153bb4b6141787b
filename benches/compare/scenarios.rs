//! The measurements of the main table, one function each.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use crate::client::all;
use crate::figures::{Figure, Figures, quantile};
use crate::objects::{Kind, Workload, restart_patch};
use crate::options::Row;
use crate::run::{Run, Stage};
use crate::subject::Subject;

const IDLE: Duration = Duration::from_secs(10);
const UNRELATED_EDITS: usize = 1000;
/// A restart takes under a millisecond of CPU, so a small sample would be mostly noise.
pub const RESTARTS: usize = 800;
pub const LATENCY_SAMPLES: usize = 200;
/// Lets what follows a restart, such as its Event, finish before the next is timed.
pub const BREATHER: Duration = Duration::from_millis(20);
/// reroll spaces out a sixth restart of one workload in ten minutes.
pub const FAN_OUT_ROUNDS: usize = 5;
/// A controller that has needed this long gets no further round: noise no longer matters.
const FAN_OUT_BUDGET: Duration = Duration::from_secs(20);
const DOWNTIME_EDITS: usize = 20;

/// Installs the controller afresh, and takes it through the chosen rows.
pub async fn measure(stage: &Stage, subject: &Subject, rows: &[Row]) -> Result<Figures> {
    let mut run = Run::install(stage, subject).await?;
    let mut figures = Figures::from([
        (Figure::StartCpu, run.process.cpu()?.as_secs_f64()),
        (Figure::StartTime, run.start_up.as_secs_f64()),
        (Figure::StartMemory, run.process.peak_mib()?),
        (Figure::InstallRestarts, run.observer.restarts()? as f64),
    ]);
    if rows.contains(&Row::Idle) {
        figures.extend(idle(&mut run).await?);
    }
    if rows.contains(&Row::Unrelated) {
        figures.extend(unrelated_edits(&mut run).await?);
    }
    if rows.contains(&Row::Restart) {
        figures.extend(restarts(&mut run).await?);
    }
    if rows.contains(&Row::Latency) {
        figures.extend(latency(&mut run).await?);
    }
    if rows.contains(&Row::FanOut) {
        figures.extend(fan_out(&mut run).await?);
    }
    let mut peak = run.process.peak_mib()?;
    drop(run);
    if rows.contains(&Row::Downtime) {
        let (second_life, lost) = downtime(stage, subject).await?;
        figures.extend([
            (Figure::Lost, lost as f64),
            (
                Figure::SecondStartCpu,
                second_life.process.cpu()?.as_secs_f64(),
            ),
            (Figure::SecondStartTime, second_life.start_up.as_secs_f64()),
        ]);
        peak = peak.max(second_life.process.peak_mib()?);
    }
    figures.insert(Figure::PeakMemory, peak);
    Ok(figures)
}

async fn idle(run: &mut Run<'_>) -> Result<Figures> {
    let before = run.usage()?;
    sleep(IDLE).await;
    let used = run.usage_since(before)?;
    Ok(Figures::from([
        (Figure::IdleRequests, used.requests as f64),
        (Figure::IdleCpu, millis(used.cpu)),
    ]))
}

async fn unrelated_edits(run: &mut Run<'_>) -> Result<Figures> {
    let stage = run.stage;
    // Not counted: Reloader v2 fills some of its caches only at the first edit.
    stage.edit(&stage.population.unused[0]).await?;
    run.settle().await?;

    let before = run.usage()?;
    for source in stage.population.unused.iter().cycle().take(UNRELATED_EDITS) {
        stage.edit(source).await?;
    }
    run.settle().await?;
    let used = run.usage_since(before)?;
    Ok(Figures::from([
        (Figure::UnrelatedCpu, used.cpu.as_secs_f64()),
        (Figure::UnrelatedRequests, used.requests as f64),
    ]))
}

/// No Deployment controller runs, so no rollout ends and no outcome is written.
async fn restarts(run: &mut Run<'_>) -> Result<Figures> {
    let (apps, before) = (&run.stage.population.apps, run.usage()?);
    let count = RESTARTS.min(apps.len());
    for (turn, app) in apps.chunks(1).rev().take(count).enumerate() {
        time_restart(run, app, Kind::alternating(turn)).await?;
    }
    run.settle().await?;
    let used = run.usage_since(before)?;
    let each = |total: f64| total / count as f64;
    Ok(Figures::from([
        (Figure::RestartCpu, each(millis(used.cpu))),
        (Figure::RestartRequests, each(used.requests as f64)),
    ]))
}

async fn latency(run: &mut Run<'_>) -> Result<Figures> {
    let population = &run.stage.population;
    let twins = population.floor_apps.chunks(1).cycle();
    let pairs = population.apps.chunks(1).cycle().zip(twins);
    let (mut times, mut floor) = (Vec::new(), Vec::new());
    for (turn, (app, twin)) in pairs.take(LATENCY_SAMPLES).enumerate() {
        let kind = Kind::alternating(turn);
        floor.push(millis(time_restart(run, twin, kind).await?));
        sleep(BREATHER).await;
        times.push(millis(time_restart(run, app, kind).await?));
        sleep(BREATHER).await;
    }
    run.settle().await?;
    Ok(Figures::from([
        (Figure::Latency, quantile(&times, 0.5)),
        (Figure::LatencyFloor, quantile(&floor, 0.5)),
        (Figure::LatencyTail, quantile(&times, 0.95)),
    ]))
}

async fn fan_out(run: &mut Run<'_>) -> Result<Figures> {
    let population = &run.stage.population;
    let (mut times, mut floor) = (Vec::new(), Vec::new());
    while times.len() < FAN_OUT_ROUNDS && times.iter().sum::<f64>() < FAN_OUT_BUDGET.as_secs_f64() {
        let groups = [
            (population.floor_group.as_slice(), &mut floor),
            (population.group(), &mut times),
        ];
        for (group, samples) in groups {
            let took = time_restart(run, group, Kind::ConfigMap).await?;
            samples.push(took.as_secs_f64());
            run.settle().await?;
        }
    }
    Ok(Figures::from([
        (Figure::FanOut, quantile(&times, 0.5)),
        (Figure::FanOutFloor, quantile(&floor, 0.5)),
    ]))
}

/// Edits while no controller runs, starts it again, and counts the edits that restarted nothing.
async fn downtime<'a>(stage: &'a Stage, subject: &Subject) -> Result<(Run<'a>, usize)> {
    let apps = &stage.population.apps[..DOWNTIME_EDITS];
    let began = Instant::now();
    for (turn, app) in apps.iter().enumerate() {
        stage.edit(&app.source(Kind::alternating(turn))).await?;
    }
    let run = Run::start(stage, subject).await?;
    run.observer.restarts()?;
    let is_lost = |app: &&Workload| !run.observer.has_restarted(app, began);
    let lost = apps.iter().filter(is_lost).count();
    Ok((run, lost))
}

/// Edits the source that `users` share, and times it until a watch has shown a new template for
/// each. Those that have not opted in are the floor: the benchmark patches them itself.
pub async fn time_restart(run: &Run<'_>, users: &[Workload], kind: Kind) -> Result<Duration> {
    let sent = run.stage.edit(&users[0].source(kind)).await?;
    let client = &run.stage.client;
    let twins = users.iter().filter(|user| !user.opted_in);
    all(twins.map(async |twin| client.merge(&twin.path(), &restart_patch()).await)).await?;
    let mut last = sent;
    for user in users {
        last = last.max(run.observer.await_restart(user, sent).await?.seen);
    }
    Ok(last - sent)
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
