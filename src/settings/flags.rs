//! The controller's flags, in every spelling that Reloader's charts render.

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Value, json};

use super::Settings;
use super::codec::Shape;
use super::declare::Spec;
use super::layers::Layer;
use super::table::SPECS;

pub(super) const CONFIG: &str = "config";

/// A setting, and a peer's name for its flag.
const ALIASES: [(&str, &str); 2] = [
    ("is_argo_rollouts", "is-Argo-Rollouts"),
    ("enable_ha", "leader-election"),
];

/// The peers' flags that mean nothing here, and why. Refusing them would break a migration.
const MEANINGLESS: [(&str, &str); 6] = [
    ("enable-pprof", "there is no Go profiler to serve"),
    ("pprof-addr", "there is no Go profiler to serve"),
    ("sync-period", "no periodic resync is needed"),
    ("update-rate", "see --max-concurrent-rollouts"),
    ("update-burst", "see --max-concurrent-rollouts"),
    ("enable-webhooks", "no admission webhook is needed"),
];

/// Adds `--config` and a flag for each setting. The values are validated by [`super::load`].
pub fn add_flags(command: Command) -> Command {
    let config = Arg::new(CONFIG)
        .long(CONFIG)
        .value_name("FILE")
        .help("A YAML file of settings; variables override it, and flags override both");
    let defaults = Settings::default();
    let meaningless =
        MEANINGLESS.map(|(name, _)| Arg::new(name).long(name).num_args(0..=1).hide(true));
    command
        .args_override_self(true)
        .arg(config)
        .args(SPECS.iter().map(|spec| flag(spec, &defaults)))
        .args(meaningless)
}

/// `--kubeconfig` and `--context` alone, for the kubectl plugin.
pub fn connection_flags() -> impl Iterator<Item = Arg> {
    let specs = SPECS
        .iter()
        .filter(|spec| matches!(spec.field, "kubeconfig" | "context"));
    specs.map(|spec| flag(spec, &Settings::default()))
}

fn flag(spec: &Spec, defaults: &Settings) -> Arg {
    let default = match (spec.write)(defaults) {
        Value::String(text) if !text.is_empty() => format!(" [default: {text}]"),
        Value::Bool(true) => " [default: true]".into(),
        _ => String::new(),
    };
    let aliases = ALIASES.iter().filter(|(field, _)| *field == spec.field);
    let flag = Arg::new(spec.field)
        .long(spec.flag())
        .aliases(aliases.map(|(_, alias)| *alias))
        .help(format!("{}{default}", spec.doc.trim()))
        .help_heading(spec.group);
    match spec.shape {
        Shape::Switch => flag
            .value_name("BOOL")
            .num_args(0..=1)
            .default_missing_value("true"),
        Shape::Single(placeholder) => flag.value_name(placeholder),
        Shape::List(placeholder) => flag.value_name(placeholder).action(ArgAction::Append),
    }
}

pub(super) fn layers(matches: &ArgMatches) -> impl Iterator<Item = Layer> {
    SPECS.iter().filter_map(|spec| {
        let values: Vec<&str> = matches
            .get_many::<String>(spec.field)?
            .map(String::as_str)
            .collect();
        let origin = format!("the flag --{}", spec.flag());
        Some(Layer::new(origin, spec, json!(values.join(","))))
    })
}

pub(super) fn warnings(matches: &ArgMatches) -> impl Iterator<Item = String> {
    let given = MEANINGLESS
        .iter()
        .filter(|(name, _)| matches.contains_id(name));
    given.map(|(name, why)| format!("--{name} has no effect: {why}"))
}
