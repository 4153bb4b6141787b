//! The usual reasons why a workload does not restart.

use serde_json::Value;

use super::annotations::{Annotated, PACING};
use crate::cli::cluster::{Inventory, Provenance, Session, Unwatched};
use crate::cli::finding::{Finding, shell_word};
use crate::cli::managers::{last_write_by_reroll, last_write_of_data};
use crate::clock;
use crate::decide::{Skip, missing, usage};
use crate::engine::{Notice, record_of};
use crate::fingerprint::policy::{Rule, SOURCES, annotation_names};
use crate::fingerprint::{Pattern, SourceId, SourceKind, Workload};
use crate::pace::later;

/// A running controller has dealt with a write this long after the debounce.
const GRACE: std::time::Duration = std::time::Duration::from_secs(2);

/// `workload` is one whose record would show a controller at work.
pub fn of_controller(session: &Session, workload: Option<&Workload>) -> Vec<Finding> {
    let record = workload.and_then(record_of);
    let is_due = workload.is_some_and(|workload| {
        workload.is_opted_in()
            && !workload.has_nothing_to_record()
            && session.out_of_scope(&workload.id).is_none()
    });
    let is_unanswered = workload
        .zip(record.as_ref())
        .is_some_and(|(workload, record)| {
            workload.request.is_some() && workload.request != record.body.notes.ack
        });
    let sign = match (&session.installation.provenance, &record) {
        _ if session.settings().webhook_url.is_some() => {
            let message = "the controller is in webhook-only mode, and restarts nothing";
            return vec![
                Finding::new("webhook-only", message.into())
                    .fixed_by("start the controller without --webhook-url".into()),
            ];
        }
        (Provenance::Absent, None) => "none has published its settings",
        (_, None) if is_due => "the workload has opted in, but has no record",
        _ if is_due && is_unanswered => "the last wait or release has not been answered",
        _ => return Vec::new(),
    };
    let fix = match session.installation.home() {
        Some(home) => format!("kubectl get pods {}", session.flags_for(home)),
        None => "install reroll, or check that it is ready and not in --dry-run".into(),
    };
    vec![
        Finding::new(
            "no-controller",
            format!("no controller seems to be running: {sign}"),
        )
        .fixed_by(fix),
    ]
}

pub fn of_workload(session: &Session, workload: &Workload, object: &Value) -> Vec<Finding> {
    let (settings, id) = (session.settings(), &workload.id);
    let annotated = Annotated {
        session,
        object: id.into(),
    };
    let mut findings: Vec<Finding> = session.out_of_scope(id).into_iter().collect();
    findings.extend(annotated.of_workload(object, id.kind.template_in(object)));
    for problem in &workload.policy.problems {
        let consequence = if problem.holds {
            "; restarts wait until it is corrected"
        } else {
            ""
        };
        findings.push(Finding::new(
            "invalid-annotation",
            format!("{problem}{consequence}"),
        ));
    }

    let operator = workload.policy.operator.as_deref();
    if let Some(operator) = workload.misplaced_under().filter(|it| it.watched.is_none()) {
        findings.push(Finding::new("owned-by-operator", operator.advice()));
    }
    if id.kind.is_described_by_pods() && workload.status.replicas == Some(0) {
        findings.push(Finding::new("no-pods", Notice::HasNoPods.text(id)));
    }
    if let Some(why) = workload.exempt {
        let owner = operator
            .map(|it| format!(", {}", it.resource()))
            .unwrap_or_default();
        findings.push(Finding::new(
            "exempt",
            format!("{id} is left alone whatever its annotations say: {why}{owner}"),
        ));
    } else if !workload.is_opted_in()
        && record_of(workload).is_some()
        && session.installation.home().is_none()
    {
        session.note(format!("{id} has a record, so the controller has settings that opt it in, such as --auto-reload-all"));
    } else if !workload.is_opted_in() {
        let template = id.kind.template_in(object);
        let is_set = |key: &&str| {
            [object, template]
                .iter()
                .any(|it| it["metadata"]["annotations"].get(key).is_some())
        };
        let pacing: Vec<&str> = PACING
            .into_iter()
            .chain([&*settings.pause_deployment_annotation])
            .filter(is_set)
            .collect();
        let finding = match pacing.as_slice() {
            [] => Finding::new(
                "not-opted-in",
                format!("{id} has not opted in, so nothing restarts it"),
            ),
            keys => Finding::new(
                "pacing-without-opt-in",
                format!(
                    "{id} has {}, which does nothing without an opt-in",
                    keys.join(" and ")
                ),
            ),
        };
        let has_better_fix = findings
            .iter()
            .any(|earlier| earlier.code.ends_with("-annotation") && earlier.fix.is_some());
        findings.push(if has_better_fix {
            finding
        } else {
            finding.fixed_by(annotated.annotate(&settings.auto_annotation, "true"))
        });
    }
    findings
}

pub fn of_source(session: &Session, inventory: &Inventory, id: &SourceId) -> Vec<Finding> {
    let facts = inventory.facts(id);
    let mut findings = Annotated {
        session,
        object: id.into(),
    }
    .of_source(&facts.metadata);
    findings.extend(facts.unwatched.map(|unwatched| {
        let finding = Finding::new(
            "out-of-scope",
            format!("{id} restarts nothing: {}", unwatched.why()),
        );
        match (unwatched, &session.settings().resource_label_selector) {
            (Unwatched::Kind, _) if id.kind == SourceKind::SecretProviderClass => {
                finding.fixed_by_flag("--enable-csi-integration")
            }
            (Unwatched::Kind, _) => finding.fixed_by(format!(
                "take {} out of the controller's --resources-to-ignore",
                id.kind.plural()
            )),
            (Unwatched::Labels, Some(selector)) => {
                let object = format!(
                    "{} {}",
                    shell_word(&id.to_string()),
                    session.flags_for(&id.namespace)
                );
                finding.fixed_by_labels(&object, selector)
            }
            _ => finding,
        }
    }));
    findings
}

pub async fn of_pairing(
    session: &Session,
    inventory: &Inventory,
    workload: &Workload,
    id: &SourceId,
) -> Vec<Finding> {
    let settings = session.settings();
    let mut findings = Vec::new();
    let verdict = usage(workload, id, inventory.sources.lookup(id));
    if let Err(Skip::NoMatchAnnotation) = verdict {
        let message = format!(
            "{} searches, but {id} lacks {}",
            workload.id, settings.search_match_annotation
        );
        let fix = Annotated {
            session,
            object: id.into(),
        }
        .annotate(&settings.search_match_annotation, "true");
        findings.push(Finding::new("search-without-match", message).fixed_by(fix));
    }
    let is_absent = inventory.facts(id).exists == Some(false);
    if is_absent && workload.template.reference(id).is_none() && verdict.is_ok() {
        let [list, ..] = annotation_names(settings, id.kind);
        let message = format!(
            "{} names {id}, which does not exist{}",
            workload.id,
            session.source_near_miss(id).await
        );
        let annotation = match workload.policy.extra_rule(id) {
            Some(Rule::Listed) => SOURCES,
            Some(_) => "Wave's extras",
            None => list,
        };
        findings.push(
            Finding::new("no-such-source", message)
                .fixed_by(format!("correct {annotation}, or create {id}")),
        );
    }
    for lack in missing(workload, &inventory.sources)
        .iter()
        .filter(|lack| lack.source == *id)
    {
        let hint = if is_absent {
            session.source_near_miss(id).await
        } else {
            String::new()
        };
        let message = format!(
            "{lack}, so new pods of {} could not start, and its restarts wait{hint}",
            workload.id
        );
        findings.push(
            Finding::new("missing-source", message)
                .fixed_by("create it, or mark the reference `optional: true`".into()),
        );
    }
    findings
}

pub fn idle_pattern(kind: SourceKind, pattern: &Pattern) -> Finding {
    let finding = Finding::new(
        "no-such-source",
        format!("the pattern {} matches no {}", pattern.text(), kind.name()),
    );
    match pattern.text().contains('*') && !pattern.text().contains(".*") {
        true => finding.fixed_by(format!(
            "patterns are regular expressions: write {}",
            pattern.text().replace('*', ".*")
        )),
        false => finding,
    }
}

/// Without the controller's key we cannot compare content. But the server dates each manager's last
/// write, which shows a source that was edited after the record was.
pub fn unnoticed_write(
    session: &Session,
    inventory: &Inventory,
    workload: &Workload,
    object: &Value,
) -> Option<Finding> {
    let record = record_of(workload).filter(|record| record.body.notes.wait.is_none())?;
    let recorded = last_write_by_reroll(&object["metadata"])?;
    let baseline = record.baseline(&workload.id.namespace);
    let (written, id) = baseline
        .ids()
        .filter_map(|id| Some((last_write_of_data(&inventory.facts(id).metadata)?, id)))
        .max()?;
    let due = later(later(written, workload.policy.pacing.debounce), GRACE);
    (written > recorded && due < clock::now()).then(|| {
        let message = format!("{id} was written at {written}, and nothing followed: either no key that counts changed, or no controller is running");
        let (program, flags) = (session.connection.program.invocation(), session.flags_for(&workload.id.namespace));
        Finding::new("unnoticed-write", message).fixed_by(format!("{program} wait {} {flags} --timeout 10s", shell_word(&workload.id.to_string())))
    })
}
