//! The size and the subject of a run. `scripts/campaign.sh` sets the variables.

use std::fmt::Debug;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use fastrand::Rng;

use super::plan::EDITS_PER_ROUND;

pub struct Options {
    pub seed: u64,
    pub edits: usize,
    pub faults: usize,
    /// No round begins later than this.
    pub time_limit: Duration,
    /// Plays this round alone.
    pub round: Option<usize>,
    /// How many rounds run at once.
    pub lanes: usize,
    /// How long the controller may take to catch up once the faults have ended.
    pub patience: Duration,
    /// Leaves it to the controller to notice a silent connection, which takes a while.
    pub leave_silent: bool,
    pub controller: PathBuf,
    pub arguments: Vec<String>,
    /// The controller is not reroll: it writes no record, and runs as one replica.
    pub peer: bool,
    /// An earlier release, from which some rounds upgrade.
    pub previous: Option<PathBuf>,
    /// libfaketime, with which some replicas get a wrong clock.
    pub faketime: Option<PathBuf>,
    /// Keeps the controllers' logs of the rounds that failed.
    pub logs: PathBuf,
}

impl Options {
    /// Without variables, the short run of the test suite.
    pub fn from_environment(campaign: &str) -> Self {
        let seed = variable("SEED").unwrap_or(1);
        let folder = format!("{campaign}-{seed}-{}", std::process::id());
        let logs = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(folder);
        std::fs::create_dir_all(&logs).expect("a folder for logs");
        let arguments: String = variable("ARGUMENTS").unwrap_or_default();
        Self {
            seed,
            edits: variable("EDITS").unwrap_or(240),
            faults: variable("FAULTS").unwrap_or(18),
            time_limit: variable("MINUTES").map_or(Duration::MAX, Duration::from_mins),
            round: variable("ROUND"),
            lanes: variable("LANES").unwrap_or(4),
            patience: Duration::from_secs(variable("PATIENCE").unwrap_or(240)),
            leave_silent: variable("LEAVE_SILENT").unwrap_or(false),
            controller: variable("CONTROLLER").unwrap_or(env!("CARGO_BIN_EXE_reroll").into()),
            arguments: arguments.lines().map(str::to_owned).collect(),
            peer: variable("PEER").unwrap_or(false),
            previous: variable("PREVIOUS"),
            faketime: variable("FAKETIME"),
            logs,
        }
    }

    /// The source of all that a round draws.
    pub fn rng_of_round(&self, number: usize) -> Rng {
        Rng::with_seed(self.seed.wrapping_mul(1_000_003) ^ number as u64)
    }

    pub fn faults_per_round(&self) -> usize {
        (self.faults * EDITS_PER_ROUND).div_ceil(self.edits.max(EDITS_PER_ROUND))
    }
}

fn variable<T: FromStr<Err: Debug>>(name: &str) -> Option<T> {
    let text = std::env::var(format!("CAMPAIGN_{name}")).ok()?;
    let value = text.parse();
    Some(value.unwrap_or_else(|error| panic!("CAMPAIGN_{name}={text}: {error:?}")))
}
