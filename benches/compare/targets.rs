//! reroll's targets, and whether a run meets them.

use crate::figures::{Column, Figure, Results};

/// The most that a figure may be.
#[derive(Clone, Copy)]
enum Limit {
    Fixed(f64),
    BestPeerOver(f64),
    /// A multiple of another figure of the same controller, with that figure's name.
    Times(f64, Figure, &'static str),
    /// So many MiB above another figure of the same controller, with that figure's name.
    Above(f64, Figure, &'static str),
    /// The baseline's figure, grown as the scale has.
    InProportion,
    Baseline,
}

const fn above_start(mib: f64) -> Limit {
    Limit::Above(mib, Figure::StartMemory, "the plain start")
}

const ALWAYS: &[(Figure, Limit)] = &[
    (Figure::PeakMemory, Limit::BestPeerOver(25.0)),
    (Figure::StartCpu, Limit::BestPeerOver(3.0)),
    (Figure::SecondStartCpu, Limit::BestPeerOver(4.0)),
    (
        Figure::Latency,
        Limit::Times(1.1, Figure::LatencyFloor, "the floor"),
    ),
    (Figure::Latency, Limit::BestPeerOver(1.0)),
    (
        Figure::FanOut,
        Limit::Times(1.25, Figure::FanOutFloor, "the floor"),
    ),
    (Figure::FanOut, Limit::BestPeerOver(1.0)),
    (Figure::UnrelatedCpu, Limit::BestPeerOver(2.0)),
    (Figure::UnrelatedRequests, Limit::Fixed(0.0)),
    (Figure::RestartRequests, Limit::Fixed(2.0)),
    (Figure::InstallRestarts, Limit::Fixed(0.0)),
    (Figure::Lost, Limit::Fixed(0.0)),
    (Figure::LargeRelistMemory, above_start(16.0)),
    (
        Figure::SoakLastMemory,
        Limit::Times(1.02, Figure::SoakMiddleMemory, "the middle third"),
    ),
    (Figure::PinnedMemory, above_start(4.0)),
    (
        Figure::OperatorsMemory,
        Limit::Above(3.0, Figure::MemoryWithoutOperators, "no preset"),
    ),
    (
        Figure::LongQueueCpu,
        Limit::Times(1.0, Figure::ShortQueueCpu, "that for 200"),
    ),
    (Figure::SnapshotDelay, Limit::Fixed(100.0)),
    (Figure::DeployDelayAtInstall, Limit::Fixed(3.0)),
    (Figure::DeployDelayInHalt, Limit::Fixed(3.0)),
];

const AGAINST_BASELINE: &[(Figure, Limit)] = &[
    (Figure::PeakMemory, Limit::InProportion),
    (Figure::StartCpu, Limit::InProportion),
    (Figure::StartTime, Limit::InProportion),
    (Figure::Latency, Limit::Baseline),
    (Figure::UnrelatedCpu, Limit::Baseline),
    (Figure::RestartCpu, Limit::Baseline),
];

pub struct Verdict {
    pub figure: Figure,
    pub target: String,
    pub measured: f64,
    pub limit: f64,
}

impl Verdict {
    pub fn is_met(&self) -> bool {
        self.measured <= self.limit
    }
}

/// Judges one build of reroll by each target whose figures were measured.
pub fn judge(build: &Column, results: &Results, baseline: Option<&Results>) -> Vec<Verdict> {
    let verdict = |&(figure, limit): &(Figure, Limit)| {
        let earlier = || {
            let baseline = baseline?;
            let same_build = baseline.columns.iter().find(|c| c.name == build.name)?;
            Some((same_build.get(figure)?, baseline.scale))
        };
        let (target, limit) = match limit {
            Limit::Fixed(most) => (most.to_string(), most),
            Limit::BestPeerOver(divisor) => {
                let peers = results.columns.iter().filter(|column| column.is_peer());
                let best = peers.filter_map(|peer| peer.get(figure)).reduce(f64::min)?;
                let target = match divisor {
                    1.0 => "ahead of every peer".into(),
                    _ => format!("1/{divisor} of the best peer"),
                };
                (target, best / divisor)
            }
            Limit::Times(factor, other, name) => {
                (format!("{factor} times {name}"), factor * build.get(other)?)
            }
            Limit::Above(mib, other, name) => (
                format!("{mib} MiB more than {name}"),
                build.get(other)? + mib,
            ),
            Limit::InProportion => {
                let (value, scale) = earlier()?;
                let target = format!("in proportion to scale {scale}");
                (target, value * results.scale / scale)
            }
            Limit::Baseline => {
                let (value, scale) = earlier()?;
                (format!("no more than at scale {scale}"), value)
            }
        };
        Some(Verdict {
            figure,
            target,
            measured: build.get(figure)?,
            limit,
        })
    };
    let targets = ALWAYS.iter().chain(AGAINST_BASELINE);
    targets.filter_map(verdict).collect()
}
