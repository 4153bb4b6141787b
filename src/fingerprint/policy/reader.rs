//! Reads a [`Policy`] from annotations. Nothing here fails: what cannot be read becomes a
//! [`Problem`].

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

use super::{
    AFTER, BAKE, CANARY, CanaryChoice, DEBOUNCE, FLAP_GUARD, HOLD, IGNORE_KEYS, KEYS, MIN_INTERVAL,
    ON_FAILURE, Pacing, Policy, Problem, ROLLOUT_STRATEGY, RUN_WHEN_SUSPENDED, Rule, Rules,
    SOURCES, STRATEGY, WAVE_CONFIGMAPS, WAVE_OPT_IN, WAVE_SECRETS, WINDOW, annotation_names,
    list_items,
};
use crate::accessor::{Restart, Scope};
use crate::fingerprint::metadata::Metadata;
use crate::fingerprint::pattern::{PatternBudget, PatternError};
use crate::fingerprint::pin::{self, PIN_LABEL};
use crate::fingerprint::{Fingerprinter, Name, Pattern, SourceId, SourceKind, WorkloadId};
use crate::settings::{OnFailure, Strategy, parse_bool, parse_duration};
use crate::text::{printable, truncate};

const MAX_LIST_ITEMS: usize = 1000;
const MAX_EXPRESSIONS: usize = 64;
const MAX_PROBLEMS: usize = 8;
const MAX_QUOTED_BYTES: usize = 100;

const HOLDS: bool = true;
const IS_SKIPPED: bool = false;

#[derive(Clone, Copy)]
enum AnnotationPlace {
    Workload,
    Template,
    /// The workload, else its template.
    Either,
}

struct Reader<'a> {
    context: &'a Fingerprinter,
    id: &'a WorkloadId,
    metadata: &'a Metadata<'a>,
    template_annotations: &'a Value,
    problems: Vec<Problem>,
}

pub(in crate::fingerprint) fn read(
    context: &Fingerprinter,
    id: &WorkloadId,
    metadata: &Metadata,
    template: &Value,
) -> Policy {
    let template_annotations = &template["metadata"]["annotations"];
    let mut reader = Reader {
        context,
        id,
        metadata,
        template_annotations,
        problems: Vec::new(),
    };
    let settings = &context.settings;

    let wave = reader.flag(AnnotationPlace::Workload, WAVE_OPT_IN);
    let rollout_strategy = reader
        .get(AnnotationPlace::Workload, ROLLOUT_STRATEGY)
        .unwrap_or_default();
    if let Some(problem) = pin::problem(template, settings.pinning, id.kind.revisions.is_some()) {
        reader.report(problem.key, problem.value, problem.why, IS_SKIPPED);
    }
    let on_failure = reader.parse(AnnotationPlace::Either, ON_FAILURE, HOLDS, str::parse);
    if on_failure == Some(OnFailure::Undo)
        && template.is_object()
        && template["metadata"]["labels"][PIN_LABEL].is_null()
    {
        reader.report(
            ON_FAILURE,
            "undo",
            format!("it needs the label {PIN_LABEL} on the pod template"),
            IS_SKIPPED,
        );
    }
    let mut extras = reader.listed_sources();
    let listed = extras.len();
    if wave {
        extras.extend(reader.extras());
    }
    Policy {
        listed,
        operator: None,
        bake: reader
            .parse(AnnotationPlace::Either, BAKE, HOLDS, parse_duration)
            .unwrap_or(settings.bake),
        on_failure: on_failure.unwrap_or(settings.on_failure),
        pacing: reader.pacing(),
        canary: reader
            .parse(AnnotationPlace::Either, CANARY, HOLDS, CanaryChoice::parse)
            .unwrap_or_default(),
        has_flap_guard: reader
            .parse(AnnotationPlace::Either, FLAP_GUARD, HOLDS, boolean)
            .unwrap_or(settings.flap_guard),
        is_wave: wave,
        apply_strips_marker: applies_null_annotations(metadata, &id.kind.pod_template),
        strategy: reader.strategy(),
        rules: SourceKind::ALL.map(|kind| reader.rules(kind, wave)),
        extras: extras.into(),
        keys: reader
            .parse(AnnotationPlace::Either, KEYS, IS_SKIPPED, str::parse)
            .unwrap_or(settings.keys),
        ignored_keys: reader.names_in_both_places(IGNORE_KEYS),
        by_field: id.kind.restart_field.is_some()
            && rollout_strategy.trim().eq_ignore_ascii_case("restart"),
        run_when_suspended: reader.flag(AnnotationPlace::Either, RUN_WHEN_SUSPENDED),
        problems: reader.problems.into(),
    }
}

impl<'a> Reader<'a> {
    fn rules(&mut self, kind: SourceKind, wave: bool) -> Rules {
        let settings = &*self.context.settings;
        let [named, typed_auto, excluded] = annotation_names(settings, kind);
        let (auto, search) = (
            &*settings.auto_annotation,
            &*settings.auto_search_annotation,
        );

        // As in Reloader, the workload's and the template's annotations are not merged.
        let is_on_workload = |key: &&str| self.get(AnnotationPlace::Workload, key).is_some();
        let place = if [named, auto, typed_auto, search].iter().any(is_on_workload) {
            AnnotationPlace::Workload
        } else {
            AnnotationPlace::Template
        };
        let has_value = |key: &&str| {
            self.get(place, key)
                .is_some_and(|value| !value.trim().is_empty())
        };
        let has_auto = [auto, typed_auto].iter().any(has_value);
        let reaches_kind = self.id.kind.restart == Restart::Patch;

        let referenced = if self.flag(place, auto) {
            Some(Rule::Auto)
        } else if self.flag(place, typed_auto) {
            Some(Rule::TypedAuto)
        } else if wave && kind != SourceKind::SecretProviderClass {
            Some(Rule::Wave)
        } else {
            (settings.auto_reload_all && reaches_kind && !has_auto).then_some(Rule::AutoReloadAll)
        };
        Rules {
            referenced,
            search: self.flag(place, search),
            opted_out: has_auto && referenced.is_none(),
            named: self.patterns(place, named),
            excluded: self.names_in_both_places(excluded),
        }
    }

    fn patterns(&mut self, place: AnnotationPlace, annotation: &str) -> Box<[Pattern]> {
        let mut patterns = Vec::new();
        let mut expressions = 0;
        let (mut budget, mut is_over_budget) = (PatternBudget::default(), false);
        for item in self.list(place, annotation) {
            match Pattern::within(item, &mut budget) {
                Ok(pattern) if pattern.name().is_some() => patterns.push(pattern),
                Ok(pattern) => {
                    expressions += 1;
                    if expressions <= MAX_EXPRESSIONS {
                        patterns.push(pattern);
                    } else if expressions == MAX_EXPRESSIONS + 1 {
                        let why = format!(
                            "a list takes at most {MAX_EXPRESSIONS} regular expressions, so this \
                             one and those after it do not count"
                        );
                        self.report(annotation, item, why, IS_SKIPPED);
                    }
                }
                Err(PatternError::OverBudget) if is_over_budget => {}
                Err(why) => {
                    is_over_budget |= why == PatternError::OverBudget;
                    self.report(annotation, item, why, IS_SKIPPED);
                }
            }
        }
        patterns.into()
    }

    fn strategy(&mut self) -> Strategy {
        let own: Option<Strategy> =
            self.parse(AnnotationPlace::Either, STRATEGY, HOLDS, str::parse);
        let is_passed_over = |it: &Strategy| {
            self.id.kind.is_described_by_pods() && matches!(it, Strategy::Evict | Strategy::EnvVars)
        };
        if let Some(strategy) = own.filter(is_passed_over) {
            let why = "this kind is restarted by asking its operator";
            self.report(STRATEGY, strategy.as_str(), why, IS_SKIPPED);
        }
        own.unwrap_or(self.context.settings.reload_strategy)
    }

    fn listed_sources(&mut self) -> Vec<SourceId> {
        let (home, kinds) = (&self.id.namespace, &self.context.kinds);
        let mut items = self.list(AnnotationPlace::Workload, SOURCES);
        items.extend(self.list(AnnotationPlace::Template, SOURCES));
        let mut sources = Vec::new();
        for item in items {
            let (kind, name) = item.split_once('/').unwrap_or_default();
            let (kind, name) = (kind.trim(), name.trim());
            let built_in =
                SourceKind::called(kind).filter(|it| *it != SourceKind::SecretProviderClass);
            // The names of some cluster-scoped kinds, such as trust bundles, have colons.
            if !is_object_name(&name.replace(':', "-")) || matches!(name, "." | "..") {
                self.report(SOURCES, item, "write each source as kind/name", IS_SKIPPED);
            } else if let Some(kind) = built_in {
                sources.push(SourceId::new(kind, home.clone(), name));
            } else if let Some(kind) = kinds.find_custom_source(kind) {
                // Until we know the kind's scope, both objects are named. No watch shows the wrong one.
                let places = [
                    (Scope::Namespaced, home.clone()),
                    (Scope::Cluster, Name::default()),
                ];
                let places = places.into_iter().filter(|(scope, _)| kind.may_be(*scope));
                sources.extend(places.map(|(_, it)| SourceId::custom(&kind.singular, it, name)));
            } else {
                let custom = kinds.custom_sources().iter().map(|it| it.singular.as_str());
                let known = Vec::from_iter(["configmap", "secret"].into_iter().chain(custom));
                let why = format!(
                    "the kind is not one of {}; add it to customSources",
                    known.join(", ")
                );
                self.report(SOURCES, item, why, IS_SKIPPED);
            }
        }
        sources
    }

    fn extras(&mut self) -> Box<[SourceId]> {
        let home = &self.id.namespace;
        let mut extras = Vec::new();
        for (kind, annotation) in [
            (SourceKind::ConfigMap, WAVE_CONFIGMAPS),
            (SourceKind::Secret, WAVE_SECRETS),
        ] {
            for item in self.list(AnnotationPlace::Workload, annotation) {
                let (namespace, name) = item.split_once('/').unwrap_or((home, item));
                if !is_object_name(namespace) || !is_object_name(name) {
                    self.report(annotation, item, "write name or namespace/name", IS_SKIPPED);
                } else if namespace != &**home && !self.context.settings.allow_cross_namespace {
                    let why = "a source in another namespace needs --allow-cross-namespace";
                    self.report(annotation, item, why, IS_SKIPPED);
                } else {
                    extras.push(SourceId::new(kind, namespace, name));
                }
            }
        }
        extras.into()
    }

    fn pacing(&mut self) -> Pacing {
        let (context, id) = (self.context, self.id);
        let settings = &context.settings;
        let mut duration =
            |place, annotation: &str| self.parse(place, annotation, HOLDS, parse_duration);
        let debounce = duration(AnnotationPlace::Either, DEBOUNCE).unwrap_or(settings.debounce);
        let min_interval =
            duration(AnnotationPlace::Either, MIN_INTERVAL).unwrap_or(settings.min_interval);
        let pause_period = id.kind.pausable.then(|| {
            duration(
                AnnotationPlace::Workload,
                &settings.pause_deployment_annotation,
            )
        });
        let window = self.parse(AnnotationPlace::Either, WINDOW, HOLDS, str::parse);
        Pacing {
            debounce,
            min_interval,
            pause_period: pause_period.flatten().filter(|period| !period.is_zero()),
            window: window.or_else(|| settings.window.clone()).map(Arc::new),
            hold: self
                .parse(AnnotationPlace::Either, HOLD, HOLDS, boolean)
                .unwrap_or(false),
            after: self
                .parse(AnnotationPlace::Either, AFTER, HOLDS, |list| {
                    dependencies(list, context, id)
                })
                .unwrap_or_default(),
        }
    }

    fn get(&self, place: AnnotationPlace, annotation: &str) -> Option<&'a str> {
        match place {
            AnnotationPlace::Workload => self.metadata.annotation(annotation),
            AnnotationPlace::Template => self.template_annotations[annotation].as_str(),
            AnnotationPlace::Either => self
                .get(AnnotationPlace::Workload, annotation)
                .or_else(|| self.get(AnnotationPlace::Template, annotation)),
        }
    }

    fn parse<T, E: Display>(
        &mut self,
        place: AnnotationPlace,
        annotation: &str,
        holds: bool,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        let value = self.get(place, annotation)?;
        parse(value.trim())
            .map_err(|why| self.report(annotation, value, why, holds))
            .ok()
    }

    /// An empty value is false without complaint: charts render one for an unset option.
    fn flag(&mut self, place: AnnotationPlace, annotation: &str) -> bool {
        let parse = |value: &str| {
            if value.is_empty() {
                Ok(false)
            } else {
                boolean(value)
            }
        };
        self.parse(place, annotation, IS_SKIPPED, parse)
            .unwrap_or(false)
    }

    fn list(&mut self, place: AnnotationPlace, annotation: &str) -> Vec<&'a str> {
        let mut items = list_items(self.get(place, annotation).unwrap_or_default());
        let taken = items.by_ref().take(MAX_LIST_ITEMS).collect();
        if let Some(item) = items.next() {
            let why = format!("a list takes at most {MAX_LIST_ITEMS} items");
            self.report(annotation, item, why, IS_SKIPPED);
        }
        taken
    }

    fn names_in_both_places(&mut self, annotation: &str) -> Box<[Name]> {
        let mut names = self.list(AnnotationPlace::Workload, annotation);
        names.extend(self.list(AnnotationPlace::Template, annotation));
        names.into_iter().map(Name::from).collect()
    }

    fn report(&mut self, annotation: &str, value: &str, why: impl Display, holds: bool) {
        let problem = Problem {
            annotation: annotation.to_owned(),
            value: printable(&truncate(value, MAX_QUOTED_BYTES)).into_owned(),
            why: why.to_string(),
            holds,
        };
        if (holds || self.problems.len() < MAX_PROBLEMS) && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

fn applies_null_annotations(metadata: &Metadata, pod_template: &str) -> bool {
    let applied = metadata.annotation("kubectl.kubernetes.io/last-applied-configuration");
    // Few manifests have one anywhere, and the search spares parsing the rest.
    let applied = applied.filter(|text| text.contains(r#""annotations":null"#));
    let applied: Option<Value> = applied.and_then(|text| serde_json::from_str(text).ok());
    let pointer = || format!("{pod_template}/metadata/annotations");
    applied.is_some_and(|applied| applied.pointer(&pointer()) == Some(&Value::Null))
}

fn boolean(value: &str) -> Result<bool, &'static str> {
    parse_bool(value).ok_or("write \"true\" or \"false\"")
}

fn dependencies(
    list: &str,
    context: &Fingerprinter,
    id: &WorkloadId,
) -> Result<Box<[WorkloadId]>, String> {
    const EXAMPLE: &str = "for example \"statefulset/db, deployment/api\"";
    if list_items(list).nth(MAX_LIST_ITEMS).is_some() {
        return Err(format!("a list takes at most {MAX_LIST_ITEMS} items"));
    }
    let dependency = |item: &str| {
        let parts = item
            .split_once('/')
            .map(|(kind, name)| (kind.trim(), name.trim()));
        let (kind, name) = parts
            .filter(|(_, name)| is_object_name(name))
            .ok_or_else(|| format!("write each workload as kind/name, {EXAMPLE}"))?;
        let kind = context.kinds.find(kind);
        let kind = kind.ok_or_else(|| format!("name kinds that reroll watches, {EXAMPLE}"))?;
        Ok(WorkloadId::new(kind.clone(), id.namespace.clone(), name))
    };
    list_items(list).map(dependency).collect()
}

fn is_object_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    (1..=253).contains(&name.len()) && name.chars().all(is_allowed)
}
