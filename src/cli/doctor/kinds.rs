//! What the cluster has and the controller does not watch, and the other way round.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;

use super::survey::{Survey, asks_for_restarts};
use super::{Diagnoses, Diagnosis, Severity};
use crate::accessor::{Kind, Origin};
use crate::api::ApiError;
use crate::cli::finding::Finding;
use crate::cli::output::count;
use crate::fingerprint::{Fingerprinter, Key, SourceKind, WorkloadId};
use crate::index::Resource;
use crate::settings::operators::{PRESETS, preset_entries};
use crate::settings::{Detect, Settings};
use crate::watch::{Query, discover, discover_plural, discover_source};

pub(super) async fn check(survey: &Survey<'_>) -> Diagnoses {
    survey.workloads()?;
    let (mut found, absent) = futures::try_join!(switched_off(survey), not_served(survey))?;
    found.extend(absent);
    found.extend(csi_driver(survey).await?);
    found.extend(unwatched_namespaces(survey));
    Ok(found)
}

fn preset_of(kind: &Kind) -> Option<&'static str> {
    let mut entries = preset_entries();
    entries.find_map(|(name, entry)| entry.is(kind.group(), &kind.name).then_some(name))
}

/// One finding for each setting that would switch on something that the cluster serves.
async fn switched_off(survey: &Survey<'_>) -> Result<Vec<Diagnosis>, ApiError> {
    let session = survey.session;
    let everything = Settings {
        is_argo_rollouts: true,
        is_openshift: Detect::Auto,
        ignored_workload_types: Vec::new(),
        operators: PRESETS.keys().cloned().collect(),
        ..session.settings().clone()
    };
    let reader = Fingerprinter::new(Key::new(&[0; Key::LENGTH]), Arc::new(everything));
    let watched = session.fingerprinter.kinds.enabled();
    let is_off = |kind: &&Kind| {
        !watched
            .iter()
            .any(|it| (it.group(), &it.name) == (kind.group(), &kind.name))
    };
    let kinds: Vec<&Kind> = reader.kinds.enabled().iter().filter(is_off).collect();
    let lists = join_all(kinds.iter().map(|kind| survey.objects(kind))).await;

    let mut by_fix = BTreeMap::<Option<String>, (Vec<&Kind>, Vec<WorkloadId>)>::new();
    for (kind, objects) in kinds.into_iter().zip(lists) {
        let objects = match objects {
            Ok(Some(objects)) => objects,
            Ok(None) => continue,
            Err(error) => {
                session.note(format!(
                    "cannot tell whether any {} has opted in: {error}",
                    kind.name
                ));
                if !discover(&session.api, kind).await.unwrap_or(false) {
                    continue;
                }
                Vec::new()
            }
        };
        let decode =
            |object: &serde_json::Value| reader.workload(kind, object.to_string().as_bytes()).ok();
        let asking = objects
            .iter()
            .filter_map(decode)
            .filter(|it| it.exempt.is_none() && asks_for_restarts(it));
        let asking = asking
            .map(|it| it.id)
            .filter(|id| survey.is_watched(&id.namespace));
        let fix = match preset_of(kind) {
            Some(preset) => {
                let presets = session
                    .settings()
                    .operators
                    .iter()
                    .map(String::as_str)
                    .chain([preset]);
                let presets = Vec::from_iter(presets).join(",");
                Some(format!(
                    "start the controller with --operators={presets}; in the chart, add {preset} to config.operators"
                ))
            }
            None => session
                .out_of_scope(&WorkloadId::new(kind.clone(), "", ""))
                .and_then(|it| it.fix),
        };
        let (kinds, ids) = by_fix.entry(fix).or_default();
        kinds.push(kind);
        ids.extend(asking);
    }

    let diagnose = |(fix, (kinds, asking)): (_, (Vec<&Kind>, Vec<WorkloadId>))| {
        let names = Vec::from_iter(
            kinds
                .iter()
                .map(|it| format!("{}.{}", it.resource(), it.group())),
        )
        .join(", ");
        let is_ignored = kinds.iter().all(|it| {
            session
                .settings()
                .ignored_workload_types
                .iter()
                .any(|plural| plural == it.resource())
        });
        let (severity, message) = match asking.first() {
            None if is_ignored => return None,
            None => (
                Severity::Warning,
                format!("the cluster has {names}, which the controller does not watch"),
            ),
            Some(first) => (
                if is_ignored {
                    Severity::Warning
                } else {
                    Severity::Fault
                },
                format!(
                    "the controller does not watch {names}, so nothing restarts {} that opted in, such as {first} in {}",
                    count(asking.len(), "workload"),
                    first.namespace
                ),
            ),
        };
        Some(Diagnosis::new(
            severity,
            Finding {
                fix,
                ..Finding::new("kind-switched-off", message)
            },
        ))
    };
    Ok(by_fix.into_iter().filter_map(diagnose).collect())
}

/// A slip in a kind's name looks just like a CRD that is yet to be installed.
async fn not_served(survey: &Survey<'_>) -> Result<Vec<Diagnosis>, ApiError> {
    let (api, kinds) = (&survey.session.api, &survey.session.fingerprinter.kinds);
    if survey.session.installation.home().is_none() {
        return Ok(Vec::new());
    }
    // An operator need not have all the kinds of its preset installed.
    let mut is_served = BTreeMap::<String, bool>::new();
    for kind in kinds
        .enabled()
        .iter()
        .filter(|it| matches!(it.origin, Origin::Extension | Origin::Custom))
    {
        let preset = preset_of(kind).filter(|name| {
            survey
                .session
                .settings()
                .operators
                .iter()
                .any(|it| it == name)
        });
        let what = preset.map_or_else(
            || format!("the kind {}.{}", kind.name, kind.group()),
            |name| format!("any kind of the operator {name}"),
        );
        *is_served.entry(what).or_default() |= discover(api, kind).await?;
    }
    for kind in kinds.custom_sources() {
        let what = format!("{}.{}", kind.entry.kind, kind.entry.group);
        is_served.insert(
            format!("the kind {}", what.trim_end_matches('.')),
            discover_source(api, kind).await?,
        );
    }
    let diagnose = |(what, _)| {
        let finding = Finding::new(
            "kind-not-served",
            format!("the cluster does not serve {what}, which the controller waits for"),
        );
        Diagnosis::new(
            Severity::Warning,
            finding.fixed_by("install its CRD, or correct the controller's settings".into()),
        )
    };
    Ok(is_served
        .into_iter()
        .filter(|(_, is_served)| !is_served)
        .map(diagnose)
        .collect())
}

async fn csi_driver(survey: &Survey<'_>) -> Result<Option<Diagnosis>, ApiError> {
    let (session, class) = (survey.session, SourceKind::SecretProviderClass);
    if session.settings().enable_csi_integration {
        return Ok(None);
    }
    let served = discover_plural(
        &session.api,
        Query::api_version(&Resource::Source(class)),
        class.name(),
    )
    .await?;
    let message = "the cluster has the Secrets Store CSI driver, whose rotations the controller does not watch";
    let finding =
        Finding::new("kind-switched-off", message.into()).fixed_by_flag("--enable-csi-integration");
    Ok(served.map(|_| Diagnosis::new(Severity::Warning, finding)))
}

/// The namespaces in which a workload has opted in, and which no installation watches.
fn unwatched_namespaces(survey: &Survey<'_>) -> Vec<Diagnosis> {
    let workloads = survey
        .workloads()
        .unwrap_or_default()
        .iter()
        .map(|(workload, _)| workload);
    let asking = workloads.filter(|it| it.exempt.is_none() && asks_for_restarts(it));
    let by_namespace: BTreeMap<_, _> = asking.rev().map(|it| (&it.id.namespace, &it.id)).collect();
    let diagnose = |id: &WorkloadId| {
        let finding = survey.session.installation.out_of_scope(&id.namespace)?;
        let is_anothers = survey.others.iter().any(|it| it.covers(&id.namespace));
        (!is_anothers).then(|| Diagnosis::new(Severity::Warning, finding).about(id))
    };
    by_namespace.into_values().filter_map(diagnose).collect()
}
