//! What a workload's annotations ask for, with the settings' defaults filled in.

mod reader;

use std::fmt::{self, Display};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub(super) use reader::read;

use super::{Name, Operator, Pattern, SourceId, SourceKind, WorkloadId};
use crate::settings::window::Window;
use crate::settings::{KeyScope, OnFailure, Settings, Strategy};

pub const STRATEGY: &str = "reroll/strategy";
pub const KEYS: &str = "reroll/keys";
pub const IGNORE_KEYS: &str = "reroll/ignore-keys";
pub const DEBOUNCE: &str = "reroll/debounce";
pub const MIN_INTERVAL: &str = "reroll/min-interval";
pub const WINDOW: &str = "reroll/window";
pub const HOLD: &str = "reroll/hold";
pub const AFTER: &str = "reroll/after";
pub(crate) const SOURCES: &str = "reroll/sources";
pub(crate) const CANARY: &str = "reroll/canary";
pub(crate) const BAKE: &str = "reroll/bake";
pub(crate) const ON_FAILURE: &str = "reroll/on-failure";
pub(crate) const FLAP_GUARD: &str = "reroll/flap-guard";
pub const RUN_WHEN_SUSPENDED: &str = "reroll/run-when-suspended";
pub const ROLLOUT_STRATEGY: &str = "reloader.stakater.com/rollout-strategy";
pub const WAVE_OPT_IN: &str = "wave.pusher.com/update-on-config-change";
pub const WAVE_CONFIGMAPS: &str = "wave.pusher.com/extra-configmaps";
pub const WAVE_SECRETS: &str = "wave.pusher.com/extra-secrets";

/// Why a source counts for a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    NamedList,
    Search,
    Auto,
    TypedAuto,
    AutoReloadAll,
    Wave,
    WaveExtra,
    /// `reroll/sources`.
    Listed,
}

/// What the annotations say about one kind of source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// The rule by which every referenced source counts.
    pub referenced: Option<Rule>,
    pub search: bool,
    /// An `auto` annotation is there, and is not true.
    pub opted_out: bool,
    pub named: Box<[Pattern]>,
    pub excluded: Box<[Name]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pacing {
    pub debounce: Duration,
    pub min_interval: Duration,
    pub window: Option<Arc<Window>>,
    pub hold: bool,
    pub after: Box<[WorkloadId]>,
    pub pause_period: Option<Duration>,
}

/// `reroll/canary`. The better choice sorts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CanaryChoice {
    First,
    #[default]
    Unset,
    Never,
}

impl CanaryChoice {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.to_ascii_lowercase().as_str() {
            "first" => Ok(Self::First),
            "never" => Ok(Self::Never),
            _ => Err("it must be first or never"),
        }
    }
}

/// An annotation that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub annotation: String,
    /// Printable, and cut short.
    pub value: String,
    pub why: String,
    /// It governs when or how to restart, so guessing could restart at the wrong time.
    pub holds: bool,
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cannot read {}: \"{}\": {}",
            self.annotation, self.value, self.why
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    rules: [Rules; 3],
    /// The sources of `reroll/sources`, and then Wave's extra ones.
    pub extras: Box<[SourceId]>,
    /// How many of `extras` are from `reroll/sources`.
    listed: usize,
    /// Set if a known operator has made the workload.
    pub(crate) operator: Option<Box<Operator>>,
    pub keys: KeyScope,
    pub ignored_keys: Box<[Name]>,
    pub strategy: Strategy,
    /// Restart through the kind's own field and leave the template alone.
    pub by_field: bool,
    pub run_when_suspended: bool,
    pub pacing: Pacing,
    pub(crate) canary: CanaryChoice,
    pub(crate) has_flap_guard: bool,
    pub(crate) bake: Duration,
    pub(crate) on_failure: OnFailure,
    /// It has Wave's opt-in.
    pub(crate) is_wave: bool,
    /// The manifest that kubectl last applied has an empty `annotations:` in its pod template.
    /// Each client-side apply then removes all of the template's annotations.
    pub(crate) apply_strips_marker: bool,
    pub problems: Box<[Problem]>,
}

impl Policy {
    pub fn rules(&self, kind: SourceKind) -> &Rules {
        static NONE: LazyLock<Rules> = LazyLock::new(Rules::default);
        self.rules.get(kind as usize).unwrap_or_else(|| &NONE)
    }

    /// The rule by which one of `extras` counts.
    pub(crate) fn extra_rule(&self, source: &SourceId) -> Option<Rule> {
        let position = self.extras.iter().position(|it| it == source)?;
        Some(if position < self.listed {
            Rule::Listed
        } else {
            Rule::WaveExtra
        })
    }

    pub fn is_opted_in(&self) -> bool {
        let can_match =
            |rules: &Rules| rules.referenced.is_some() || rules.search || !rules.named.is_empty();
        self.listed > 0 || self.rules.iter().any(can_match)
    }

    /// Whether it has opted in by `--auto-reload-all` alone, so that its owner may not know of us.
    pub(crate) fn is_implicit(&self) -> bool {
        let is_annotated = |rules: &Rules| {
            rules
                .referenced
                .is_some_and(|rule| rule != Rule::AutoReloadAll)
                || rules.search
                || !rules.named.is_empty()
        };
        self.is_opted_in() && self.listed == 0 && !self.rules.iter().any(is_annotated)
    }
}

/// The items of a comma-separated annotation.
pub fn list_items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// The named list, typed auto and exclude annotations of one kind of source.
pub fn annotation_names(settings: &Settings, kind: SourceKind) -> [&str; 3] {
    match kind {
        SourceKind::ConfigMap => [
            &settings.configmap_annotation,
            &settings.configmap_auto_annotation,
            &settings.configmap_exclude_annotation,
        ],
        SourceKind::Secret => [
            &settings.secret_annotation,
            &settings.secret_auto_annotation,
            &settings.secret_exclude_annotation,
        ],
        SourceKind::SecretProviderClass => [
            &settings.secretproviderclass_annotation,
            &settings.secretproviderclass_auto_annotation,
            &settings.secretproviderclass_exclude_annotation,
        ],
        SourceKind::Custom => [SOURCES; 3],
    }
}
