//! Annotations that cannot be read or do nothing, by the rules of `explain`.

use serde_json::Value;

use super::survey::{Survey, asks_for_restarts};
use super::{Diagnoses, Diagnosis, Severity};
use crate::accessor::collection;
use crate::accessor::json::text;
use crate::act::SAVED_JOB_LABEL;
use crate::cli::cluster::{CONTESTED, list_metadata};
use crate::cli::explain::annotations::Annotated;
use crate::cli::explain::findings::of_workload;
use crate::cli::finding::Finding;
use crate::cli::state::ObjectRef;
use crate::controller::SETTINGS_LABEL;
use crate::fingerprint::pin::SNAPSHOT_LABEL;
use crate::fingerprint::{SourceId, SourceKind, Workload};

pub(super) async fn check(survey: &Survey<'_>) -> Diagnoses {
    let mut found = Vec::new();
    let workloads = survey.workloads()?.iter();
    for (workload, object) in workloads.filter(|(it, _)| survey.is_watched(&it.id.namespace)) {
        let findings = findings_of(survey, workload, object).into_iter();
        found.extend(findings.filter_map(|it| diagnose(it, (&workload.id).into())));
    }
    let ignored = &survey.session.settings().resources_to_ignore;
    for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
        if !ignored.iter().any(|it| it == kind.plural()) {
            found.extend(of_sources(survey, kind).await);
        }
    }
    Ok(found)
}

fn findings_of(survey: &Survey, workload: &Workload, object: &Value) -> Vec<Finding> {
    let is_owned = workload.run.is_some() || workload.policy.operator.is_some();
    if workload.exempt.is_some() && is_owned {
        // Its annotations are copies of its owner's, and a mistake is told there.
        return idle_below_owner(survey, workload).into_iter().collect();
    }
    let mut findings = of_workload(survey.session, workload, object);
    findings.retain(|it| !matches!(it.code, "exempt" | "no-pods") || asks_for_restarts(workload));
    let warning = survey
        .warnings
        .of(workload)
        .filter(|it| it.reason == CONTESTED);
    findings.extend(warning.map(|it| Finding::new(CONTESTED, it.detail)));
    findings
}

/// An opt-in on a workload that is left to a resource which has none.
fn idle_below_owner(survey: &Survey, workload: &Workload) -> Option<Finding> {
    let operator = workload.misplaced_under()?;
    let is_owner = |it: &Workload| {
        Some(&it.id.kind) == operator.watched.as_ref()
            && it.id.namespace == workload.id.namespace
            && operator.name.iter().all(|name| *name == it.id.name)
    };
    (!survey.managed().any(is_owner)).then(|| Finding::new("owned-by-operator", operator.advice()))
}

async fn of_sources(survey: &Survey<'_>, kind: SourceKind) -> Vec<Diagnosis> {
    let session = survey.session;
    let not_our_own = format!("!{SETTINGS_LABEL},!{SAVED_JOB_LABEL},!{SNAPSHOT_LABEL}");
    let read = async |scope: Option<&str>| {
        let mut found = Vec::new();
        let add = |metadata: &Value| {
            let id = SourceId::new(kind, text(&metadata["namespace"]), text(&metadata["name"]));
            if survey.is_watched(&id.namespace) {
                let findings = Annotated {
                    session,
                    object: (&id).into(),
                }
                .of_source(metadata);
                found.extend(
                    findings
                        .into_iter()
                        .filter_map(|it| diagnose(it, (&id).into())),
                );
            }
        };
        list_metadata(
            &session.api,
            &collection("v1", kind.plural(), scope),
            &not_our_own,
            add,
        )
        .await?;
        Ok(found)
    };
    survey.gather(read).await.unwrap_or_else(|error| {
        session.note(format!("{} are left out: {error}", kind.plural()));
        Vec::new()
    })
}

/// `None` for what is no mistake, or is another check's to tell.
fn diagnose(finding: Finding, object: ObjectRef) -> Option<Diagnosis> {
    let severity = match finding.code {
        "not-opted-in" | "out-of-scope" => return None,
        // A chart's common annotations end up on every object, and do no harm there.
        "misplaced-annotation" if finding.fix.is_none() => Severity::Warning,
        "pacing-without-opt-in" | "exempt" | "no-pods" => Severity::Warning,
        _ => Severity::Fault,
    };
    Some(Diagnosis::new(severity, finding).about(object))
}
