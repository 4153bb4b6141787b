//! Finds annotations that are misspelt, or stand where nothing reads them.

use serde_json::{Value, json};

use crate::accessor::json::text;
use crate::cli::cluster::Session;
use crate::cli::finding::{Finding, shell_word};
use crate::cli::state::ObjectRef;
use crate::fingerprint::pin::{PIN_EXCEPT, PIN_LABEL, SOURCE_ANNOTATION};
use crate::fingerprint::policy::{self, annotation_names};
use crate::fingerprint::{
    CONTENT_ANNOTATION, MARKER_ANNOTATION, RECORD_ANNOTATION, REQUEST_ANNOTATION, SourceKind,
};
use crate::settings::Settings;
use crate::text::nearest;

/// The annotations that say when and how, and so do nothing without an opt-in.
pub const PACING: [&str; 13] = [
    policy::STRATEGY,
    policy::KEYS,
    policy::IGNORE_KEYS,
    policy::DEBOUNCE,
    policy::MIN_INTERVAL,
    policy::WINDOW,
    policy::HOLD,
    policy::AFTER,
    policy::CANARY,
    policy::BAKE,
    policy::ON_FAILURE,
    policy::FLAP_GUARD,
    policy::RUN_WHEN_SUSPENDED,
];

/// Written by controllers, or checked apart.
const NO_MISSPELLINGS: [&str; 7] = [
    PIN_LABEL,
    PIN_EXCEPT,
    SOURCE_ANNOTATION,
    RECORD_ANNOTATION,
    REQUEST_ANNOTATION,
    CONTENT_ANNOTATION,
    MARKER_ANNOTATION,
];

/// The annotations that are read from a workload's own metadata only.
fn for_metadata(settings: &Settings) -> [&str; 6] {
    [
        policy::WAVE_OPT_IN,
        policy::WAVE_CONFIGMAPS,
        policy::WAVE_SECRETS,
        policy::ROLLOUT_STRATEGY,
        &settings.pause_deployment_annotation,
        &settings.pause_deployment_time_annotation,
    ]
}

fn for_workloads(settings: &Settings) -> Vec<&str> {
    let per_kind = SourceKind::ALL
        .into_iter()
        .flat_map(|kind| annotation_names(settings, kind));
    let general = [
        &*settings.auto_annotation,
        &*settings.auto_search_annotation,
        policy::SOURCES,
    ];
    per_kind
        .chain(general)
        .chain(PACING)
        .chain(for_metadata(settings))
        .collect()
}

fn for_sources(settings: &Settings) -> Vec<&str> {
    vec![
        &settings.ignore_annotation,
        &settings.search_match_annotation,
        policy::IGNORE_KEYS,
    ]
}

/// An object, and how to spell commands that edit it.
pub struct Annotated<'a> {
    pub session: &'a Session,
    pub object: ObjectRef,
}

impl Annotated<'_> {
    /// `kubectl VERB kind/name -n namespace`
    fn kubectl(&self, verb: &str) -> String {
        format!(
            "kubectl {verb} {} {}",
            shell_word(&self.object.short()),
            self.session.flags_for(&self.object.namespace)
        )
    }

    pub fn annotate(&self, key: &str, value: &str) -> String {
        format!(
            "{} --overwrite {}",
            self.kubectl("annotate"),
            shell_word(&format!("{key}={value}"))
        )
    }

    pub fn of_source(&self, metadata: &Value) -> Vec<Finding> {
        let settings = self.session.settings();
        let mut findings = self.misspelt(metadata, for_sources, true);
        findings.extend(self.labels(metadata, &for_sources(settings)));
        for (key, _) in entries(metadata, "annotations").filter(|(key, _)| {
            for_workloads(settings).contains(key) && !for_sources(settings).contains(key)
        }) {
            let message = format!(
                "{key} has no effect on {}: it belongs on the workloads that use it",
                self.object.short()
            );
            findings.push(Finding::new("misplaced-annotation", message));
        }
        findings
    }

    pub fn of_workload(&self, object: &Value, template: &Value) -> Vec<Finding> {
        let settings = self.session.settings();
        let (metadata, known) = (&object["metadata"], for_workloads(settings));
        let of_template = &template["metadata"];
        let mut findings = self.misspelt(metadata, for_workloads, true);
        findings.extend(self.misspelt(of_template, for_workloads, false));
        findings.extend(
            [metadata, of_template]
                .into_iter()
                .flat_map(|metadata| self.labels(metadata, &known)),
        );

        let pin_places = [
            (metadata, "labels", PIN_LABEL),
            (metadata, "annotations", PIN_LABEL),
            (of_template, "annotations", PIN_LABEL),
            (metadata, "annotations", PIN_EXCEPT),
        ];
        let is_in_place = |key| {
            [("labels", PIN_LABEL), ("annotations", PIN_EXCEPT)]
                .iter()
                .any(|it| it.1 == key && of_template[it.0].get(key).is_some())
        };
        if pin_places
            .iter()
            .any(|(place, map, key)| place[map].get(key).is_some() && !is_in_place(*key))
        {
            let message = format!(
                "{PIN_LABEL} is read from the pod template's labels, and {PIN_EXCEPT} from its annotations"
            );
            findings.push(Finding::new("misplaced-annotation", message));
        }

        let is_unset = |key: &str| metadata["annotations"].get(key).is_none();
        let unread_on_template = entries(of_template, "annotations")
            .filter(|(key, _)| for_metadata(settings).contains(key));
        let on_job_template = entries(&object["spec"]["jobTemplate"]["metadata"], "annotations")
            .filter(|(key, _)| known.contains(key));
        let unread = unread_on_template
            .map(|entry| (entry, "the pod template"))
            .chain(on_job_template.map(|entry| (entry, "the jobTemplate")));
        for ((key, value), place) in unread.filter(|((key, _), _)| is_unset(key)) {
            let message = format!(
                "{key} is not read from {place}: it belongs on the workload's own metadata"
            );
            findings.push(
                Finding::new("misplaced-annotation", message).fixed_by(self.annotate(key, value)),
            );
        }
        for key in [
            &settings.ignore_annotation,
            &settings.search_match_annotation,
        ]
        .into_iter()
        .filter(|key| !is_unset(key))
        {
            let message =
                format!("{key} has no effect on a workload: it belongs on a ConfigMap or Secret");
            findings.push(Finding::new("misplaced-annotation", message));
        }
        findings
    }

    /// The fix goes on the object's own metadata: an edit to a pod template would restart the pods.
    fn misspelt(
        &self,
        metadata: &Value,
        vocabulary: fn(&Settings) -> Vec<&str>,
        is_own: bool,
    ) -> Vec<Finding> {
        let (settings, defaults) = (self.session.settings(), Settings::default());
        let (known, unrenamed) = (vocabulary(settings), vocabulary(&defaults));
        let anywhere = [
            for_workloads(settings),
            for_sources(settings),
            NO_MISSPELLINGS.into(),
        ]
        .concat();
        let finding = |(key, value): (&str, &str)| {
            let renamed = unrenamed
                .iter()
                .zip(&known)
                .find(|(default, _)| **default == key)
                .map(|(_, name)| *name);
            let place = if is_own {
                self.object.short()
            } else {
                "its pod template".into()
            };
            let Some(meant) = renamed.or_else(|| meant(key, &known)) else {
                let message = format!("{key} on {place} is not an annotation that reroll knows");
                return key
                    .starts_with("reroll/")
                    .then(|| Finding::new("unknown-annotation", message));
            };
            let message = match renamed {
                Some(_) => {
                    format!("{key} on {place} is not read: this controller calls it {meant}")
                }
                None => format!("{key} on {place} is not read; did you mean {meant}?"),
            };
            let removal = if is_own {
                format!(" {}", shell_word(&format!("{key}-")))
            } else {
                String::new()
            };
            Some(
                Finding::new("misspelt-annotation", message)
                    .fixed_by(self.annotate(meant, value) + &removal),
            )
        };
        entries(metadata, "annotations")
            .filter(|(key, _)| !anywhere.contains(key))
            .filter_map(finding)
            .collect()
    }

    fn labels(&self, metadata: &Value, known: &[&str]) -> Vec<Finding> {
        let is_stray = |(key, value): &(&str, &str)| {
            known.contains(key) && metadata["annotations"].get(key) != Some(&json!(value))
        };
        let finding = |(key, value): (&str, &str)| {
            let message = format!(
                "{key} is a label of {}, but only an annotation counts",
                self.object.short()
            );
            Finding::new("misplaced-annotation", message).fixed_by(self.annotate(key, value))
        };
        entries(metadata, "labels")
            .filter(is_stray)
            .map(finding)
            .collect()
    }
}

/// A near spelling, or the right name under the wrong one of the prefixes that we read.
fn meant<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    nearest(key, known.iter().copied()).or_else(|| {
        let (prefix, name) = key.split_once('/')?;
        let is_ours = prefix.starts_with("reroll") || prefix.starts_with("reloader");
        let same_name = known.iter().copied().filter(|known| {
            known
                .split_once('/')
                .is_some_and(|(_, other)| other == name)
        });
        same_name
            .min_by_key(|known| known.len())
            .filter(|_| is_ours && name != "reload")
    })
}

fn entries<'a>(
    metadata: &'a Value,
    field: &str,
) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    metadata[field]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.as_str(), text(value)))
}
