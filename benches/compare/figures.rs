//! What the benchmark measures, in the order of its table, and the results as they are saved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::subject::{Product, Subject};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Figure {
    PeakMemory,
    StartMemory,
    StartCpu,
    StartTime,
    SecondStartCpu,
    SecondStartTime,
    Latency,
    LatencyFloor,
    LatencyTail,
    FanOut,
    FanOutFloor,
    UnrelatedCpu,
    UnrelatedRequests,
    RestartCpu,
    RestartRequests,
    IdleCpu,
    IdleRequests,
    InstallRestarts,
    Lost,
    LargeStartMemory,
    LargeRelistMemory,
    PinnedMemory,
    SnapshotDelay,
    MemoryWithoutOperators,
    OperatorsMemory,
    ShortQueueCpu,
    LongQueueCpu,
    SoakEdits,
    SoakRestarts,
    SoakMiddleMemory,
    SoakLastMemory,
    DeployAlone,
    DeployDelayAtInstall,
    DeployDelayInHalt,
}

impl Figure {
    pub fn label(self) -> &'static str {
        match self {
            Self::PeakMemory => "Peak memory, MiB",
            Self::StartMemory => "Peak memory to start and adopt, MiB",
            Self::StartCpu => "CPU to start and adopt, s",
            Self::StartTime => "Time to start and adopt, s",
            Self::SecondStartCpu => "CPU to start again, s",
            Self::SecondStartTime => "Time to start again, s",
            Self::Latency => "Edit to patched template, median ms",
            Self::LatencyFloor => "The floor beside it, median ms",
            Self::LatencyTail => "Edit to patched template, 95th percentile ms",
            Self::FanOut => "One edit to 200 patched templates, s",
            Self::FanOutFloor => "The floor beside it, s",
            Self::UnrelatedCpu => "CPU for 1,000 unrelated edits, s",
            Self::UnrelatedRequests => "API requests for those edits",
            Self::RestartCpu => "CPU per restart, ms",
            Self::RestartRequests => "API requests per restart, before its outcome",
            Self::IdleCpu => "CPU in 10 idle seconds, ms",
            Self::IdleRequests => "API requests in 10 idle seconds",
            Self::InstallRestarts => "Restarts caused by installing",
            Self::Lost => "Lost, of 20 edits made while it was down",
            Self::LargeStartMemory => "Peak memory to start with 500 Secrets of 1 MiB, MiB",
            Self::LargeRelistMemory => "The same, through a relist, MiB",
            Self::PinnedMemory => "Peak memory with every app pinned, MiB",
            Self::SnapshotDelay => "A new revision to its snapshots, median ms",
            Self::MemoryWithoutOperators => "Peak memory beside 10,600 pods, with no preset, MiB",
            Self::OperatorsMemory => "The same, with 200 resources that 600 of them describe, MiB",
            Self::ShortQueueCpu => "CPU per paced rollout, when one edit reaches 200, ms",
            Self::LongQueueCpu => "The same, when it reaches 2,000, ms",
            Self::SoakEdits => "Soak: edits to sources in use",
            Self::SoakRestarts => "Soak: restarts",
            Self::SoakMiddleMemory => "Soak: anonymous memory in the middle third, MiB",
            Self::SoakLastMemory => "Soak: anonymous memory in the last third, MiB",
            Self::DeployAlone => "An unrelated deploy without reroll, median s",
            Self::DeployDelayAtInstall => "Its longest delay while reroll adopts, s",
            Self::DeployDelayInHalt => "Its longest delay during a halt, s",
        }
    }
}

pub type Figures = BTreeMap<Figure, f64>;

#[derive(Serialize, Deserialize)]
pub struct Results {
    pub scale: f64,
    pub kubernetes: String,
    pub hardware: String,
    pub columns: Vec<Column>,
}

/// One controller's results.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    pub name: String,
    pub product: Product,
    /// The medians, where there were several turns.
    pub figures: Figures,
    #[serde(default)]
    pub turns: Vec<Figures>,
    /// Anonymous MiB at even steps through the soak.
    pub soak_memory: Vec<f64>,
}

impl Column {
    pub fn new(subject: &Subject) -> Self {
        Self {
            name: subject.name.clone(),
            product: subject.product,
            figures: Figures::new(),
            turns: Vec::new(),
            soak_memory: Vec::new(),
        }
    }

    pub fn add_turn(&mut self, turn: Figures) {
        let measured = Vec::from_iter(turn.keys().copied());
        self.turns.push(turn);
        for figure in measured {
            let median = quantile(&self.samples(figure), 0.5);
            self.figures.insert(figure, median);
        }
    }

    /// The least and the most that a turn has measured, if they differ.
    pub fn spread(&self, figure: Figure) -> Option<(f64, f64)> {
        let samples = self.samples(figure).into_iter();
        let least = samples.clone().reduce(f64::min)?;
        let most = samples.reduce(f64::max)?;
        (least < most).then_some((least, most))
    }

    fn samples(&self, figure: Figure) -> Vec<f64> {
        let samples = self.turns.iter().filter_map(|turn| turn.get(&figure));
        samples.copied().collect()
    }

    pub fn get(&self, figure: Figure) -> Option<f64> {
        self.figures.get(&figure).copied()
    }

    pub fn is_peer(&self) -> bool {
        self.product != Product::Reroll
    }
}

/// The sample that `share` of the others lie below. There must be at least one.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

/// A count as it is, and any other value to three significant digits.
pub fn show(value: f64) -> String {
    let decimals = if value.fract() == 0.0 {
        0
    } else {
        (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize
    };
    format!("{value:.decimals$}")
}
