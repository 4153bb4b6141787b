//! The controller's settings. Later layers win: defaults, the YAML file, the environment, flags.

mod choices;
mod codec;
mod custom;
mod custom_source;
mod declare;
mod entries;
mod flags;
mod layers;
pub(crate) mod operators;
mod scalars;
mod selector;
mod table;
#[cfg(test)]
mod tests;
pub mod window;

use std::path::Path;

use clap::ArgMatches;
use serde_json::{Map, Value};

pub use choices::{
    AlertMode, AlertSink, CanaryScope, Detect, KeyScope, LogFormat, LogLevel, OnFailure, Pinning,
    Strategy, UnknownChoice,
};
pub use custom::{CustomWorkload, RestartAnnotation};
pub use custom_source::CustomSource;
pub use flags::{add_flags, connection_flags};
pub use layers::Environment;
pub(crate) use scalars::is_label_value;
pub use scalars::{
    DurationError, SecretUrl, UrlError, format_duration, is_dns_label, is_dns_subdomain,
    parse_bool, parse_duration,
};
pub use selector::{Selector, SelectorError};
pub use table::Settings;

use layers::Layer;
use table::{PUBLISHED_GROUPS, SPECS};

/// Published in place of the webhook's URL.
const WEBHOOK_ONLY: &str = "webhookOnly";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    #[error("bad value for {setting}, from {origin}: {problem}")]
    Value {
        setting: String,
        origin: String,
        problem: String,
    },
    #[error("cannot use the config file {path}: {problem}")]
    File { path: String, problem: String },
    #[error("{0}")]
    Inconsistent(&'static str),
    #[error("the published settings are not a JSON object")]
    Unreadable,
}

/// The settings, and what to tell the user once logging is set up.
#[derive(Debug)]
pub struct Loaded {
    pub settings: Settings,
    pub warnings: Vec<String>,
}

/// `matches` come from a command that [`add_flags`] has extended.
pub fn load(matches: &ArgMatches, environment: &Environment) -> Result<Loaded, SettingsError> {
    let file = matches
        .get_one::<String>(flags::CONFIG)
        .or(environment.get(layers::CONFIG_VARIABLE));
    let mut stack = match file.filter(|path| !path.is_empty()) {
        Some(path) => layers::from_file(Path::new(path))?,
        None => Vec::new(),
    };
    stack.extend(layers::from_environment(environment));
    stack.extend(flags::layers(matches));
    let mut settings = layers::resolve(stack)?;
    if settings.namespaces.is_empty() {
        settings.namespaces = layers::resolve(layers::fallback_namespace(environment))?.namespaces;
    }

    let mut warnings = layers::unknown_variables(environment);
    warnings.extend(flags::warnings(matches));
    warnings.extend(settings.drop_ineffective().into_iter().map(str::to_owned));
    settings.check_timings()?;
    settings.check_pinning()?;
    Ok(Loaded { settings, warnings })
}

impl Settings {
    /// What `explain` and `plan` need to know, as JSON without URLs, paths or credentials.
    pub fn published(&self) -> String {
        let specs = SPECS
            .iter()
            .filter(|spec| PUBLISHED_GROUPS.contains(&spec.group));
        let mut entries: Map<_, _> = specs.map(|spec| (spec.key(), (spec.write)(self))).collect();
        entries.insert(WEBHOOK_ONLY.into(), self.webhook_url.is_some().into());
        Value::Object(entries).to_string()
    }

    /// Reads [`Settings::published`], passing over the keys, presets and kinds of a newer version.
    /// In webhook-only mode `webhook_url` is set, to an address that leads nowhere.
    pub fn from_published(json: &str) -> Result<Self, SettingsError> {
        let mut entries: Map<_, _> =
            serde_json::from_str(json).or(Err(SettingsError::Unreadable))?;
        let specs = SPECS
            .iter()
            .filter(|spec| PUBLISHED_GROUPS.contains(&spec.group));
        let mut settings = layers::resolve(specs.filter_map(|spec| {
            let mut value = entries.remove(&spec.key())?;
            if let Value::Array(items) = &mut value {
                let is_known = |item: &Value| {
                    (spec.read)(&mut Self::default(), &vec![item.clone()].into()).is_ok()
                };
                items.retain(is_known);
            }
            Some(Layer::new("the published settings".into(), spec, value))
        }))?;
        if entries.get(WEBHOOK_ONLY) == Some(&Value::Bool(true)) {
            settings.webhook_url = "https://withheld.invalid".parse().ok();
        }
        Ok(settings)
    }

    /// Reloader passes over these combinations in silence; we do the same, but say so.
    fn drop_ineffective(&mut self) -> Vec<&'static str> {
        let mut warnings = Vec::new();
        if !self.namespaces.is_empty() {
            if self.namespace_selector.take().is_some() {
                warnings.push("namespaceSelector has no effect when namespaces are listed");
            }
            if !std::mem::take(&mut self.namespaces_to_ignore).is_empty() {
                warnings.push("namespacesToIgnore has no effect when namespaces are listed");
            }
        }
        let matches_nothing = |it: &Option<Selector>| it.iter().any(Selector::is_contradictory);
        if matches_nothing(&self.namespace_selector) {
            warnings.push("namespaceSelector can match nothing: all of its requirements must hold at once; for either of two values, write `key in (a,b)`");
        }
        if matches_nothing(&self.resource_label_selector) {
            warnings.push("resourceLabelSelector can match nothing: all of its requirements must hold at once; for either of two values, write `key in (a,b)`");
        }
        if self.canary_scope == CanaryScope::Cluster && !self.halt_on_failure {
            warnings.push("canaryScope has no effect without haltOnFailure");
        }
        if self.on_failure == OnFailure::Undo && self.pinning == Pinning::None {
            warnings.push("onFailure has no effect without pinning");
        }
        if self.alert_on_reload != self.alert_webhook_url.is_some() {
            warnings.push("alerts are off: they need both alertOnReload and alertWebhookUrl");
        }
        warnings
    }

    fn check_pinning(&self) -> Result<(), SettingsError> {
        let is_ignored = |plural: &str| self.resources_to_ignore.iter().any(|it| it == plural);
        let pins_ignored = (self.pinning != Pinning::None && is_ignored("configmaps"))
            || (self.pinning == Pinning::All && is_ignored("secrets"));
        match pins_ignored {
            true => Err(SettingsError::Inconsistent(
                "pinning covers a kind of source that resourcesToIgnore names",
            )),
            false => Ok(()),
        }
    }

    fn check_timings(&mut self) -> Result<(), SettingsError> {
        // As in Reloader v2, zero asks for the default.
        let defaults = Self::default();
        for (timing, default) in [
            (
                &mut self.leader_election_lease_duration,
                defaults.leader_election_lease_duration,
            ),
            (
                &mut self.leader_election_renew_deadline,
                defaults.leader_election_renew_deadline,
            ),
            (
                &mut self.leader_election_retry_period,
                defaults.leader_election_retry_period,
            ),
        ] {
            if timing.is_zero() {
                *timing = default;
            }
        }
        let problem = if self.leader_election_lease_duration <= self.leader_election_renew_deadline
        {
            "leaderElectionLeaseDuration must be longer than leaderElectionRenewDeadline, or two replicas could write at once"
        } else if self.leader_election_renew_deadline <= self.leader_election_retry_period {
            "leaderElectionRenewDeadline must be longer than leaderElectionRetryPeriod, or no leader could renew in time"
        } else if self.rollout_timeout.is_zero() {
            "rolloutTimeout must be longer than 0s, or every rollout would fail"
        } else {
            return Ok(());
        };
        Err(SettingsError::Inconsistent(problem))
    }
}
