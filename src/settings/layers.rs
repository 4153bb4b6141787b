//! Stacks the file, the environment and the flags, and remembers where each value came from.
//!
//! figment's own `Env` provider guesses types (`1.10` becomes a number), so every layer hands its
//! values over as written, and the setting's codec reads the one that wins.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use figment::providers::Serialized;
use figment::value::{Dict, Map};
use figment::{Figment, Metadata, Profile, Provider};
use serde_json::{Value, json};

use super::codec::Shape;
use super::declare::Spec;
use super::table::SPECS;
use super::{Settings, SettingsError};
use crate::text::{printable, quoted, suggestion};

pub(super) const CONFIG_VARIABLE: &str = "REROLL_CONFIG";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reloader's variables that are not named after a flag. One that is so named overrides them.
const OLDER_VARIABLES: [(&str, &str); 2] = [
    ("pod_namespace", "RELOADER_NAMESPACE"),
    ("alert_proxy", "ALERT_WEBHOOK_PROXY"),
];

pub type Environment = BTreeMap<String, String>;

/// One value for one setting.
pub(super) struct Layer {
    origin: String,
    field: &'static str,
    value: Value,
}

impl Layer {
    pub fn new(origin: String, spec: &Spec, value: Value) -> Self {
        Self {
            origin,
            field: spec.field,
            value,
        }
    }
}

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.origin.clone())
    }

    fn data(&self) -> Result<Map<Profile, Dict>, figment::Error> {
        Serialized::default(self.field, &self.value).data()
    }
}

/// Reads the last layer given for each setting, over the defaults.
pub(super) fn resolve(layers: impl IntoIterator<Item = Layer>) -> Result<Settings, SettingsError> {
    let figment = layers.into_iter().fold(Figment::new(), Figment::merge);
    let mut settings = Settings::default();
    for spec in SPECS {
        let Some(origin) = figment.find_metadata(spec.field) else {
            continue;
        };
        let value = figment
            .extract_inner::<Value>(spec.field)
            .map_err(|error| error.kind.to_string());
        value
            .and_then(|value| match is_blank(&value) {
                true => Ok(()),
                false => (spec.read)(&mut settings, &value),
            })
            .map_err(|problem| SettingsError::Value {
                setting: spec.key(),
                origin: origin.name.to_string(),
                problem: printable(&problem).into(),
            })?;
    }
    Ok(settings)
}

/// Templates render what is unset as nothing, so nothing means the default.
fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

pub(super) fn from_file(path: &Path) -> Result<Vec<Layer>, SettingsError> {
    let name = printable(&path.to_string_lossy()).into_owned();
    let failed = |problem: String| SettingsError::File {
        path: name.clone(),
        problem: printable(&problem).into(),
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| failed(error.to_string()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(failed("it is larger than 1 MiB".into()));
    }
    // A snippet could show an alert URL. Strict booleans keep a namespace called `no` a name.
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true, leading_zero_numbers_as_strings: true };
    let documents = serde_saphyr::read_with_options::<_, Value>(&mut bytes.as_slice(), options)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| {
            failed(error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
        })?;
    let entries = match documents.as_slice() {
        [] => return Ok(Vec::new()),
        [Value::Object(entries)] => entries,
        _ => {
            return Err(failed(
                "expected one document of `setting: value` lines".into(),
            ));
        }
    };
    let keys: Vec<String> = SPECS.iter().map(Spec::key).collect();
    let layer = |(key, value): (&String, &Value)| match SPECS.iter().find(|spec| spec.key() == *key)
    {
        Some(spec) => Ok(Layer::new(format!("the file {name}"), spec, value.clone())),
        None => {
            let hint = suggestion(key, keys.iter().map(String::as_str));
            Err(failed(format!("{} is not a setting{hint}", quoted(key))))
        }
    };
    entries.iter().map(layer).collect()
}

/// `KUBERNETES_NAMESPACE` counts only where no namespaces are listed.
pub(super) fn fallback_namespace(environment: &Environment) -> Option<Layer> {
    let name = "KUBERNETES_NAMESPACE";
    let spec = SPECS.iter().find(|spec| spec.field == "namespaces")?;
    let value = json!(environment.get(name)?);
    Some(Layer::new(format!("the variable {name}"), spec, value))
}

/// Reloader's variables, then ours. An empty variable is not set.
pub(super) fn from_environment(environment: &Environment) -> Vec<Layer> {
    let mut layers = Vec::new();
    for spec in SPECS {
        let older = OLDER_VARIABLES
            .iter()
            .filter(|(field, _)| *field == spec.field);
        let older = older.map(|(_, name)| (*name).to_owned());
        let named_after_flag = spec.from_reloader.then(|| spec.field.to_uppercase());
        for name in older.chain(named_after_flag).chain([spec.variable()]) {
            let Some(text) = environment
                .get(&name)
                .filter(|text| !text.trim().is_empty())
            else {
                continue;
            };
            // Reloader v2 splits a list in a variable at spaces.
            let value = match spec.shape {
                Shape::List(_) if name != spec.variable() && !text.contains('(') => {
                    json!(text.split_whitespace().collect::<Vec<_>>())
                }
                _ => json!(text),
            };
            layers.push(Layer::new(format!("the variable {name}"), spec, value));
        }
    }
    layers
}

/// A misspelt variable cannot end the start, since others may share our prefix.
pub(super) fn unknown_variables(environment: &Environment) -> Vec<String> {
    let mut known: Vec<String> = SPECS.iter().map(Spec::variable).collect();
    known.push(CONFIG_VARIABLE.into());
    environment
        .keys()
        .filter(|name| {
            name.starts_with("REROLL_") && !known.contains(name) && !is_service_link(name)
        })
        .map(|name| {
            let hint = suggestion(name, known.iter().map(String::as_str));
            format!("the variable {} is not a setting{hint}", printable(name))
        })
        .collect()
}

/// The kubelet injects these for each Service whose name starts with `reroll`.
fn is_service_link(name: &str) -> bool {
    name.ends_with("_SERVICE_HOST") || name.split('_').any(|word| word == "PORT")
}
