//! Measures reroll beside Reloader and Wave on a real control plane. Run it with
//! `scripts/bench.sh`, which provides the cluster; docs/performance.md explains the figures.

mod audit;
mod chart;
mod client;
mod deploys;
mod figures;
mod fleet;
mod large;
mod objects;
mod observer;
mod operators;
mod options;
mod pinned;
mod population;
mod queue;
mod run;
mod scenarios;
mod side_by_side;
mod soak;
mod subject;
mod table;
mod targets;

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::Value;

use client::Client;
use figures::{Column, Results};
use fleet::Fleet;
use options::{Options, Row};
use population::{CONTROLLER_NAMESPACE, Population};
use run::Stage;
use subject::Subject;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let subjects = options.subjects()?;
    let baseline = options.baseline.as_deref().map(read_results).transpose()?;
    // Without a cluster only the arguments are checked, which the script does before it starts one.
    let Some(cluster) = &options.cluster else {
        return Ok(());
    };

    fs::create_dir_all(&options.out)?;
    let stage = Stage {
        cluster: cluster.clone(),
        logs: options.out.clone(),
        client: Client::connect(&cluster.join("kubeconfig")).await?,
        population: Population::at(options.scale),
    };

    let version: Value = stage.client.get("/version").await?;
    let mut results = Results {
        scale: options.scale,
        kubernetes: version["gitVersion"].as_str().unwrap_or("?").to_owned(),
        hardware: hardware()?,
        columns: subjects.iter().map(Column::new).collect(),
    };
    // A controller that fails late does not cost the figures that were taken before.
    let outcome = if options.rows.contains(&Row::Deploys) {
        measure_deploys(&stage, &subjects, &options, &mut results.columns).await
    } else if options.rows.contains(&Row::SideBySide) {
        measure_side_by_side(&stage, &subjects, options.turns, &mut results.columns).await
    } else {
        measure(&stage, &subjects, &options, &mut results.columns).await
    };

    let table = table::render(&results, baseline.as_ref());
    print!("{table}");
    fs::write(options.out.join("results.md"), table)?;
    fs::write(options.out.join("results.svg"), chart::render(&results))?;
    let json = serde_json::to_string_pretty(&results)?;
    fs::write(options.out.join("results.json"), json + "\n")?;
    outcome
}

async fn measure(
    stage: &Stage,
    subjects: &[Subject],
    options: &Options,
    columns: &mut [Column],
) -> Result<()> {
    progress("filling the cluster");
    stage.population.fill(&stage.client).await?;
    for turn in 1..=options.turns {
        for (subject, column) in subjects.iter().zip(&mut *columns) {
            progress(&format!("measuring {}, turn {turn}", subject.name));
            let figures = scenarios::measure(stage, subject, &options.rows).await;
            column.add_turn(figures.context(subject.name.clone())?);
        }
    }
    if options.rows.contains(&Row::Soak) {
        let length = Duration::from_mins(options.soak_minutes.into());
        for (subject, column) in subjects.iter().zip(&mut *columns) {
            progress(&format!("soaking {}", subject.name));
            let soaked = soak::measure(stage, subject, length, options.soak_rate).await;
            let (figures, memory) = soaked.context(subject.name.clone())?;
            column.figures.extend(figures);
            column.soak_memory = memory;
        }
    }
    if options.rows.contains(&Row::LargeSecrets) {
        progress("adding the large Secrets");
        population::add_large_secrets(&stage.client).await?;
        for (subject, column) in subjects.iter().zip(&mut *columns) {
            progress(&format!("measuring {} with them", subject.name));
            let figures = large::measure(stage, subject).await;
            let figures = figures.context(subject.name.clone())?;
            column.figures.extend(figures);
        }
        population::remove_large_secrets(&stage.client).await?;
    }
    if options.rows.contains(&Row::Queue) {
        for (subject, column) in subjects.iter().zip(&mut *columns) {
            progress(&format!("measuring {} with long queues", subject.name));
            let figures = queue::measure(stage, subject).await;
            column
                .figures
                .extend(figures.context(subject.name.clone())?);
        }
    }
    if options.rows.contains(&Row::Operators) {
        for (subject, column) in subjects.iter().zip(&mut *columns) {
            progress(&format!(
                "measuring {} with an operator's resources",
                subject.name
            ));
            let figures = operators::measure(stage, subject).await;
            column
                .figures
                .extend(figures.context(subject.name.clone())?);
        }
    }
    if options.rows.contains(&Row::Pinned) {
        for (subject, column) in subjects.iter().zip(columns) {
            progress(&format!("measuring {} with every app pinned", subject.name));
            let figures = pinned::measure(stage, subject).await;
            column
                .figures
                .extend(figures.context(subject.name.clone())?);
        }
    }
    Ok(())
}

async fn measure_deploys(
    stage: &Stage,
    subjects: &[Subject],
    options: &Options,
    columns: &mut [Column],
) -> Result<()> {
    progress("filling the cluster");
    let fleet = Fleet::create(stage, options.scale).await?;
    let limit = Duration::from_secs(options.deploy_seconds.into());
    for (position, (subject, column)) in subjects.iter().zip(columns).enumerate() {
        progress(&format!("measuring {}", subject.name));
        if position > 0 {
            fleet.reset().await?;
        }
        let figures = deploys::measure(stage, &fleet, subject, limit).await;
        column.figures = figures.context(subject.name.clone())?;
    }
    Ok(())
}

async fn measure_side_by_side(
    stage: &Stage,
    subjects: &[Subject],
    turns: u32,
    columns: &mut [Column],
) -> Result<()> {
    stage.client.create_namespace(CONTROLLER_NAMESPACE).await?;
    for turn in 1..=turns {
        progress(&format!("measuring side by side, turn {turn}"));
        let figures = side_by_side::measure(stage, subjects, turn).await?;
        for (column, figures) in columns.iter_mut().zip(figures) {
            column.add_turn(figures);
        }
    }
    Ok(())
}

fn read_results(path: &Path) -> Result<Results> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().with_context(|| format!("{} is not a results.json of this benchmark", path.display()))
}

fn hardware() -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let line = cpuinfo.lines().find(|line| line.starts_with("model name"));
    let model = line.and_then(|line| line.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
    let cores = std::thread::available_parallelism()?;
    Ok(format!("{cores} cores ({model})"))
}

fn progress(step: &str) {
    eprintln!("{} {step}", jiff::Zoned::now().strftime("%T"));
}
