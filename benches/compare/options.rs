//! The benchmark's command line.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use crate::subject::{Product, Subject};

/// Measures reroll and its peers, in turn, on one real control plane.
#[derive(Parser)]
#[command(name = "scripts/bench.sh", bin_name = "scripts/bench.sh")]
pub struct Options {
    /// A reroll binary; repeat it to compare builds [default: a fresh release build]
    #[arg(long, value_name = "[NAME=]PATH")]
    reroll: Vec<String>,
    /// A binary of stakater/Reloader 1.x
    #[arg(long, value_name = "PATH")]
    reloader_v1: Option<PathBuf>,
    /// A binary of stakater/Reloader's v2 branch
    #[arg(long, value_name = "PATH")]
    reloader_v2: Option<PathBuf>,
    /// A binary of wave-k8s/wave
    #[arg(long, value_name = "PATH")]
    wave: Option<PathBuf>,

    /// The size of the cluster: 1 is 1,200 opted-in Deployments and 6,200 sources
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    pub scale: f64,
    /// What to measure besides start-up and memory, which all rows but `deploys` and `side-by-side` include
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "idle,unrelated,restart,latency,fan-out,downtime"
    )]
    pub rows: Vec<Row>,
    /// How often each controller goes through the default rows, or `side-by-side`; the table has medians and ranges
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=99))]
    pub turns: u32,
    /// How long the soak lasts
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=1440))]
    pub soak_minutes: u32,
    /// The soak's changes a second; a quarter of them restart a workload
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub soak_rate: u32,
    /// The longest that `deploys` watches the install, and then the halt
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(15..=3600))]
    pub deploy_seconds: u32,

    /// The results.json of a smaller run, to judge how the figures grow with the scale
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Where results.md, results.json, results.svg and the controllers' logs go
    #[arg(long, value_name = "DIR", default_value = "target/bench")]
    pub out: PathBuf,

    /// The folder of a running cluster from scripts/cluster.sh
    #[arg(long, hide = true)]
    pub cluster: Option<PathBuf>,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Row {
    /// Nothing more than start-up and memory
    Start,
    /// Requests and CPU while nothing changes
    Idle,
    /// Requests and CPU for edits that no workload uses
    Unrelated,
    /// Requests and CPU for an edit that restarts one workload
    Restart,
    /// From an edit to the patched template
    Latency,
    /// From one edit to 200 patched templates
    FanOut,
    /// Edits made while the controller is down
    Downtime,
    /// Memory with 500 Secrets of 1 MiB, at start and through a relist
    LargeSecrets,
    /// Memory with 1,000 pinned Deployments, and the time to a new revision's snapshots; takes one reroll
    Pinned,
    /// Memory with 200 resources of an operator, beside 10,000 other pods; takes one reroll
    Operators,
    /// CPU per rollout behind the halt and a cap, when one edit reaches 200 and 2,000; runs alone
    Queue,
    /// Memory under steady churn
    Soak,
    /// How much an install and a halt delay an unrelated deploy; runs alone, and without peers
    Deploys,
    /// Restart, latency and fan-out of builds that take turns at every edit; runs alone, and without peers
    SideBySide,
}

impl Options {
    pub fn subjects(&self) -> Result<Vec<Subject>> {
        let peers = [
            ("Reloader v1", Product::ReloaderV1, &self.reloader_v1),
            ("Reloader v2", Product::ReloaderV2, &self.reloader_v2),
            ("Wave", Product::Wave, &self.wave),
        ];
        let peers = peers
            .into_iter()
            .filter_map(|(name, product, path)| Some(Subject::new(name, product, path.as_ref()?)));
        let builds = self.reroll.iter().map(|build| {
            let (name, path) = build.split_once('=').unwrap_or(("reroll", build));
            Subject::new(name, Product::Reroll, path.as_ref())
        });
        let subjects = peers.chain(builds).collect::<Result<Vec<_>>>()?;
        ensure!(
            !self.rows.contains(&Row::Queue) || self.rows.len() == 1,
            "the row queue leaves workloads that would distort the others: run it alone"
        );
        for (row, name) in [(Row::Deploys, "deploys"), (Row::SideBySide, "side-by-side")] {
            if !self.rows.contains(&row) {
                continue;
            }
            ensure!(
                self.rows.len() == 1,
                "the row {name} needs a cluster of its own: run it alone"
            );
            ensure!(
                subjects.iter().all(|s| s.product == Product::Reroll),
                "the row {name} measures only reroll: leave out the peers"
            );
        }
        ensure!(
            ![Row::Pinned, Row::Operators, Row::Queue]
                .iter()
                .any(|row| self.rows.contains(row))
                || subjects.iter().all(|s| s.product == Product::Reroll) && subjects.len() <= 1,
            "the rows pinned, operators and queue leave objects behind: give them one reroll, and no peer"
        );
        for (position, subject) in subjects.iter().enumerate() {
            let name = &subject.name;
            ensure!(
                subjects.iter().take(position).all(|s| s.name != *name),
                "two binaries are called {name}: name them with --reroll NAME=PATH"
            );
        }
        Ok(subjects)
    }
}

fn scale(text: &str) -> Result<f64> {
    let scale = text.trim().parse()?;
    ensure!((0.1..=20.0).contains(&scale), "must be from 0.1 to 20");
    Ok(scale)
}
