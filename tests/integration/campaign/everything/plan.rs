//! What one round will do, drawn from the seed alone: its settings, its workloads and its steps.

use std::time::Duration;

use fastrand::Rng;

use crate::campaign::plan::{EDITS_PER_ROUND, Form, Reference};

const WORKLOADS: usize = 10;
/// The ConfigMaps and Secrets come first, and the custom source is the last.
pub const CUSTOM_SOURCE: usize = 6;
pub const KEYS: [&str; 2] = ["first", "second"];
pub const ROLLOUT_TIMEOUT: Duration = Duration::from_secs(3);

/// One key of one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub source: usize,
    pub key: usize,
}

impl Slot {
    pub fn other_key(self) -> Self {
        let key = 1 - self.key;
        Self { key, ..self }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..=CUSTOM_SOURCE).flat_map(|source| [0, 1].map(|key| Self { source, key }))
    }
}

/// What a value, or a release of the program, does to a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Good,
    /// The pod crashes once and then looks ready, which only a bake notices.
    Crashing,
    /// The pod never becomes ready.
    Broken,
}

/// A value of a key, or a release. No two of a round have the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub number: usize,
    pub fate: Fate,
}

impl Version {
    pub const fn good(number: usize) -> Self {
        let fate = Fate::Good;
        Self { number, fate }
    }

    pub fn first_of(slot: Slot) -> Self {
        Self::good(slot.source * KEYS.len() + slot.key)
    }

    pub fn is_bad(self) -> bool {
        self.fate != Fate::Good
    }

    /// Reads what [`std::fmt::Display`] wrote, after any prefix that ends in a dash.
    pub fn parse(text: &str) -> Self {
        let mut parts = text.rsplit('-');
        let fate = match parts.next() {
            Some("Crashing") => Fate::Crashing,
            Some("Broken") => Fate::Broken,
            _ => Fate::Good,
        };
        let number = parts.next().and_then(|number| number.parse().ok());
        let number = number.expect("one of our versions");
        Self { number, fate }
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}-{:?}", self.number, self.fate)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub halts: bool,
    /// Zero for none.
    pub cap: usize,
    pub bakes: bool,
    pub pins: bool,
    pub debounce: &'static str,
    pub strategy: &'static str,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Deployment,
    StatefulSet,
    /// A custom resource whose pods an operator keeps.
    Database,
}

#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub shape: Shape,
    pub replicas: usize,
    pub references: Vec<Reference>,
    pub uses_custom_source: bool,
    /// An earlier workload, with which it shares a source.
    pub after: Option<usize>,
    pub evicts: bool,
    pub is_pinned: bool,
    pub undoes: bool,
}

impl Workload {
    /// The keys that its pods read.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        Slot::all().filter(|slot| self.reads(*slot))
    }

    pub fn reads(&self, Slot { source, key }: Slot) -> bool {
        let shows =
            |to: &Reference| to.source == source && (key == 0 || to.form != Form::FirstKeyOnly);
        self.references.iter().any(shows) || (source == CUSTOM_SOURCE && self.uses_custom_source)
    }
}

/// An annotation with which a user keeps a workload from restarting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bar {
    Hold,
    Window,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Edit(Slot, Version),
    Deploy(usize, Version),
    Close(usize, Bar),
    Open(usize, Bar),
    /// Deletes one of the workload's pods, as a drain would.
    Reschedule(usize),
}

pub struct Plan {
    pub settings: Settings,
    pub workloads: Vec<Workload>,
    /// Each step with the pause before it.
    pub steps: Vec<(Duration, Step)>,
}

/// The numbers below this are those of the first values, and those from [`FIRST_MEND`] are left
/// for the end of the round.
const FIRST_STEP: usize = 100;
pub const FIRST_MEND: usize = 1000;
pub const FIRST_RELEASE: Version = Version::good(FIRST_STEP - 1);

impl Plan {
    /// A round that begins on an earlier release `is_basic`: it keeps to what that one can do.
    pub fn draw(rng: &mut Rng, can_pin: bool, is_basic: bool) -> Self {
        let strategies = ["annotations", "annotations", "env-vars"];
        let settings = Settings {
            halts: rng.u8(..4) > 0,
            cap: [0, 1, 2, 2, 3][rng.usize(..5)],
            bakes: rng.u8(..4) == 0 && !is_basic,
            pins: rng.bool() && can_pin && !is_basic,
            debounce: ["0s", "100ms", "500ms"][rng.usize(..3)],
            strategy: strategies[rng.usize(..strategies.len())],
        };
        let mut workloads = Vec::new();
        for _ in 0..WORKLOADS {
            workloads.push(draw_workload(rng, &settings, &workloads, is_basic));
        }
        let steps = draw_steps(rng, &settings, &workloads);
        Self {
            settings,
            workloads,
            steps,
        }
    }
}

fn draw_workload(
    rng: &mut Rng,
    settings: &Settings,
    earlier: &[Workload],
    is_basic: bool,
) -> Workload {
    let shape = match rng.u8(..10) {
        0 if !is_basic => Shape::Database,
        0..3 => Shape::StatefulSet,
        _ => Shape::Deployment,
    };
    let mut sources = Vec::from_iter((0..rng.usize(1..=2)).map(|_| rng.usize(..CUSTOM_SOURCE)));
    sources.dedup();
    let forms = [Form::Volume, Form::EnvFrom, Form::FirstKeyOnly];
    let references = Vec::from_iter(sources.iter().map(|&source| Reference {
        source,
        form: forms[rng.usize(..forms.len())],
    }));
    let shares_a_source =
        |other: &Workload| other.references.iter().any(|to| to.source == sources[0]);
    let has_template = shape != Shape::Database;
    let is_pinned = settings.pins && has_template && rng.bool();
    Workload {
        shape,
        replicas: 1 + usize::from(rng.u8(..5) == 0),
        references,
        uses_custom_source: rng.u8(..6) == 0 && !is_basic,
        after: earlier
            .iter()
            .rposition(shares_a_source)
            .filter(|_| rng.u8(..4) == 0),
        evicts: has_template && rng.u8(..if is_pinned { 12 } else { 5 }) == 0,
        is_pinned,
        undoes: is_pinned && rng.bool(),
    }
}

fn draw_steps(rng: &mut Rng, settings: &Settings, workloads: &[Workload]) -> Vec<(Duration, Step)> {
    let mut slots = Vec::from_iter(Slot::all().map(|slot| (slot, vec![Version::first_of(slot)])));
    slots.retain(|(slot, _)| workloads.iter().any(|it| it.reads(*slot)));
    let (mut steps, mut closed) = (Vec::new(), Vec::new());
    for edit in 0..EDITS_PER_ROUND {
        let number = FIRST_STEP + 2 * edit;
        let chosen = rng.usize(..slots.len());
        let (slot, values) = &mut slots[chosen];
        let fresh = |fate| Version { number, fate };
        // A bad value never returns, or a canary could pass on the fix in between and vouch for it.
        let former = values.iter().rev().skip(1).find(|it| !it.is_bad());
        let value = match (rng.u8(..100), former) {
            (0..15, _) if slot.source == CUSTOM_SOURCE => fresh(Fate::Good),
            (0..7, _) if settings.bakes => fresh(Fate::Crashing),
            (0..15, _) => fresh(Fate::Broken),
            (15..27, Some(former)) => *former,
            _ => fresh(Fate::Good),
        };
        values.push(value);

        let users = (0..workloads.len()).filter(|it| workloads[*it].reads(*slot));
        let user = rng.choice(Vec::from_iter(users)).expect("a user");
        let release = |fate| Version {
            number: number + 1,
            fate,
        };
        let other = match rng.u8(..100) {
            0..7 => Some(Step::Deploy(user, release(Fate::Good))),
            7..8 => Some(Step::Deploy(user, release(Fate::Broken))),
            8..18 => Some(Step::Reschedule(user)),
            18..26 => {
                let bar = [Bar::Hold, Bar::Window][rng.usize(..2)];
                closed.push((user, bar));
                Some(Step::Close(user, bar))
            }
            26..36 if !closed.is_empty() => {
                let (workload, bar) = closed.remove(0);
                Some(Step::Open(workload, bar))
            }
            _ => None,
        };
        for step in [Step::Edit(*slot, value)].into_iter().chain(other) {
            // A third of the steps come at once, to race the controller.
            let pause = rng.u64(..1200).saturating_sub(400);
            steps.push((Duration::from_millis(pause), step));
        }
    }
    steps
}
