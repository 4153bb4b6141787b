//! Builds of reroll that run at the same time, each in a namespace of its own.
//!
//! A shared machine's speed drifts within seconds. Here the builds take turns at every edit, so that
//! the drift touches all alike.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::client::all;
use crate::figures::{Figure, Figures, quantile};
use crate::objects::{Kind, Workload};
use crate::population::GROUP;
use crate::run::{Run, Stage};
use crate::scenarios::{BREATHER, FAN_OUT_ROUNDS, LATENCY_SAMPLES, RESTARTS, millis, time_restart};
use crate::subject::Subject;

/// Lets the Events of a fan-out be sent before the next is timed.
const FAN_OUT_BREATHER: Duration = Duration::from_secs(1);

struct Side<'a> {
    run: Run<'a>,
    apps: Vec<Workload>,
    sharers: Vec<Workload>,
    latencies: Vec<f64>,
    fan_outs: Vec<f64>,
}

/// The figures of one turn, in the order of `subjects`.
pub async fn measure(stage: &Stage, subjects: &[Subject], turn: u32) -> Result<Vec<Figures>> {
    let mut sides = Vec::new();
    for (position, subject) in subjects.iter().enumerate() {
        sides.push(Side::start(stage, subject, format!("side-{turn}-{position}")).await?);
    }
    let count = sides.len();
    // Each goes first as often as any other.
    let order = |round: usize| (0..count).map(move |it| (it + round / 2) % count);

    let before = sides.iter().map(|side| side.run.process.cpu());
    let before = before.collect::<Result<Vec<_>>>()?;
    for round in 0..RESTARTS {
        for position in order(round) {
            sides[position].restart(round).await?;
        }
    }
    let mut restart_cpu = Vec::new();
    for (side, before) in sides.iter_mut().zip(before) {
        side.run.settle().await?;
        restart_cpu.push(millis(side.run.process.cpu()? - before) / RESTARTS as f64);
    }

    for round in 0..LATENCY_SAMPLES {
        for position in order(round) {
            let took = sides[position].restart(round).await?;
            sides[position].latencies.push(millis(took));
            sleep(BREATHER).await;
        }
    }
    for round in 0..FAN_OUT_ROUNDS {
        for position in order(2 * (round + turn as usize)) {
            let side = &mut sides[position];
            let took = time_restart(&side.run, &side.sharers, Kind::ConfigMap).await?;
            side.fan_outs.push(took.as_secs_f64());
            sleep(FAN_OUT_BREATHER).await;
        }
    }

    let figures = sides.iter().zip(restart_cpu).map(|(side, cpu)| {
        Figures::from([
            (Figure::RestartCpu, cpu),
            (Figure::Latency, quantile(&side.latencies, 0.5)),
            (Figure::LatencyTail, quantile(&side.latencies, 0.95)),
            (Figure::FanOut, quantile(&side.fan_outs, 0.5)),
        ])
    });
    Ok(figures.collect())
}

impl<'a> Side<'a> {
    async fn start(stage: &'a Stage, subject: &Subject, namespace: String) -> Result<Self> {
        let app = |n| Workload::app(namespace.clone(), format!("app-{n}"));
        let sharer = |n| Workload::sharer(namespace.clone(), format!("sharer-{n}"));
        let apps = Vec::from_iter((0..RESTARTS).map(app));
        let sharers = Vec::from_iter((0..GROUP).map(sharer));

        let client = &stage.client;
        client.create_namespace(&namespace).await?;
        let own = |app: &Workload| [Kind::ConfigMap, Kind::Secret].map(|kind| app.source(kind));
        let sources = apps.iter().flat_map(own);
        let sources = sources.chain([sharers[0].source(Kind::ConfigMap)]);
        all(sources.map(async |it| client.create(&it.collection(), &it.manifest()).await)).await?;
        let workloads = apps.iter().chain(&sharers);
        all(workloads.map(async |it| client.create(&it.collection(), &it.manifest()).await))
            .await?;

        Ok(Self {
            run: Run::start_with(stage, subject, &["--namespaces", &namespace]).await?,
            apps,
            sharers,
            latencies: Vec::new(),
            fan_outs: Vec::new(),
        })
    }

    async fn restart(&self, round: usize) -> Result<Duration> {
        let app = &self.apps[round..=round];
        time_restart(&self.run, app, Kind::alternating(round)).await
    }
}
