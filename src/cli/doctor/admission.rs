//! Finds the workloads whose record admission keeps from being written.

use futures::{StreamExt, stream};
use serde_json::json;

use super::survey::Survey;
use super::{Diagnoses, Diagnosis, Severity};
use crate::act::dry_run::changes_template;
use crate::api::Patch;
use crate::cli::cluster::{CONCURRENCY, CONTESTED, MUTATING_ADMISSION};
use crate::cli::finding::Finding;
use crate::fingerprint::Workload;

const WOULD_RESTART: &str = "mutating admission would change its pod template at any write. Until its next deploy reroll \
    cannot write its record, and so misses a change that is made while it is down";
const REMEDY: &str = "deploy or restart it once, or exempt reroll's account from that policy";

pub(super) async fn check(survey: &Survey<'_>) -> Diagnoses {
    survey.workloads()?;
    let trials = stream::iter(survey.managed()).map(|workload| try_write(survey, workload));
    let found: Vec<_> = trials.buffered(CONCURRENCY).collect().await;
    Ok(found.into_iter().flatten().collect())
}

/// A dry run shows it before the controller's next write does. Its Events show what only it is refused.
async fn try_write(survey: &Survey<'_>, workload: &Workload) -> Option<Diagnosis> {
    let session = survey.session;
    let nothing =
        Patch::Merge(json!({"metadata": {"resourceVersion": workload.version.to_string()}}));
    let trial = changes_template(&session.api, workload, &nothing).await;
    if trial
        .as_ref()
        .is_err_and(|error| !error.is_conflict() && !error.is_not_found())
    {
        let plural = workload.id.kind.resource();
        session.note(format!("a dry run on {plural} was refused, so their admission is judged by the controller's Events"));
    }
    let warning = survey
        .warnings
        .of(workload)
        .filter(|it| it.reason != CONTESTED);
    let finding = if trial == Ok(true) || warning.iter().any(|it| it.reason == MUTATING_ADMISSION) {
        Finding::new(MUTATING_ADMISSION, WOULD_RESTART.into()).fixed_by(REMEDY.into())
    } else {
        Finding::new("refused", warning?.detail)
    };
    Some(Diagnosis::new(Severity::Fault, finding).about(&workload.id))
}
