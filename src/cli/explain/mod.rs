//! `reroll explain`: the controller's verdict on each pairing of a workload and a source.

pub(super) mod annotations;
pub(super) mod findings;
mod link;
mod render;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use super::args::ExplainArgs;
use super::cluster::{
    CONCURRENCY, Found, Inventory, Neighbours, RecentPods, RecordWarnings, Session, place,
};
use super::finding::Finding;
use super::state::{ObjectRef, Standing, is_managed};
use super::{names, output};
use crate::clock;
use crate::decide::{Skip, candidates, describe_with_authors, usage};
use crate::engine::Notice;
use crate::engine::record_of;
use crate::fingerprint::policy::CanaryChoice;
use crate::fingerprint::{Author, Pattern, Selection, SourceId, SourceKind, Workload};
use crate::settings::{OnFailure, Strategy, format_duration};
use link::Link;

#[derive(Serialize)]
#[serde(untagged)]
enum Explanation {
    Workload(Box<OfWorkload>),
    Source(OfSource),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OfWorkload {
    #[serde(flatten)]
    object: ObjectRef,
    opted_in: bool,
    status: Option<Standing>,
    /// The cause of the last restart, with its authors.
    #[serde(skip)]
    cause: String,
    /// When and how it restarts, as `name: value`.
    pacing: Vec<String>,
    sources: Vec<Link>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct OfSource {
    #[serde(flatten)]
    object: ObjectRef,
    exists: Option<bool>,
    keys: Vec<String>,
    #[serde(rename = "lastWrite")]
    last_write: Option<Arc<Author>>,
    workloads: Vec<Link>,
    findings: Vec<Finding>,
}

pub async fn run(session: &Session, args: &ExplainArgs) -> anyhow::Result<()> {
    let targets = names::parse(&args.names, &session.kinds)?;
    let found = session.find(&targets, &args.selection).await?;
    session.note_assumptions();
    if found.is_empty() {
        session.note(format!(
            "nothing matches {}",
            place(session.scope(args.selection.all_namespaces))
        ));
    }
    let explain = |found| async move {
        anyhow::Ok(match found {
            Found::Workload(workload, object) => {
                Explanation::Workload(Box::new(of_workload(session, &workload, &object).await?))
            }
            Found::Source(id) => Explanation::Source(of_source(session, &id).await?),
        })
    };
    let explanations: Vec<Explanation> = stream::iter(found)
        .map(explain)
        .buffered(CONCURRENCY)
        .try_collect()
        .await?;

    let Some(format) = args.output else {
        let mut page = output::page();
        for explanation in &explanations {
            page.gap();
            render::explanation(&mut page, explanation);
        }
        return Ok(output::print(page.text()).map(drop)?);
    };
    // As with kubectl, one name gives one object, and anything else a list.
    let mut answer = match (targets.as_slice(), explanations.as_slice()) {
        ([target], [only]) if target.name.is_some() => json!(only),
        _ => json!({ "items": explanations }),
    };
    if let Some(fields) = answer.as_object_mut() {
        fields.insert("notes".into(), json!(session.notes()));
    }
    output::print_data(format, &answer)
}

async fn of_workload(
    session: &Session,
    workload: &Workload,
    object: &Value,
) -> anyhow::Result<OfWorkload> {
    let mut inventory = Inventory::default();
    let mut ids = candidates(workload, &inventory.sources);
    let mut idle_patterns = Vec::new();
    for kind in SourceKind::ALL {
        let patterns = &workload.policy.rules(kind).named;
        if !patterns.iter().any(Pattern::is_expression) {
            continue;
        }
        match session
            .source_ids(kind, Some(&workload.id.namespace), None)
            .await
        {
            Ok(existing) => {
                let is_idle = |pattern: &&Pattern| {
                    pattern.name().is_none() && !existing.iter().any(|id| pattern.matches(&id.name))
                };
                idle_patterns.extend(
                    patterns
                        .iter()
                        .filter(is_idle)
                        .map(|pattern| findings::idle_pattern(kind, pattern)),
                );
                ids.extend(
                    existing
                        .into_iter()
                        .filter(|id| patterns.iter().any(|pattern| pattern.matches(&id.name))),
                );
            }
            Err(error) => session.note(format!(
                "the {} that its patterns match are left out: {error}",
                kind.plural()
            )),
        }
    }
    ids.sort();
    ids.dedup();
    session
        .stock(&mut [&mut inventory], ids.iter().cloned())
        .await?;

    let snapshot = Neighbours::new(session, None)
        .snapshot([workload].into_iter())
        .await;
    let warnings = RecordWarnings::find(session, Some(&workload.id.namespace)).await;
    let warning = warnings.of(workload);
    let mut findings = match &warning {
        Some(warning) => vec![Finding::new("not-recorded", warning.detail.clone())],
        None => findings::of_controller(session, Some(workload)),
    };
    if snapshot.is_marker_at_risk(&workload.id) {
        let message = Notice::ApplyStripsMarker.text(&workload.id);
        findings.push(Finding::new("empty-annotations", message));
    }
    findings.extend(findings::of_workload(session, workload, object));
    findings.extend(idle_patterns);
    for id in &ids {
        findings.extend(findings::of_source(session, &inventory, id));
        findings.extend(findings::of_pairing(session, &inventory, workload, id).await);
    }
    findings.extend(findings::unnoticed_write(
        session, &inventory, workload, object,
    ));
    let opted_in = is_managed(session, workload);
    let mut pods = RecentPods::default();
    pods.add(session, [workload]).await;
    let home = &workload.id.namespace;
    let last = record_of(workload).and_then(|record| record.body.notes.last);
    let causes = last.map(|last| last.causes(home)).unwrap_or_default();
    Ok(OfWorkload {
        object: (&workload.id).into(),
        cause: describe_with_authors(&causes, home),
        opted_in,
        status: opted_in.then(|| {
            Standing::of(session, &snapshot, workload)
                .warned(warning)
                .exposed(&pods, &snapshot, workload)
        }),
        pacing: if opted_in {
            pacing(workload)
        } else {
            Vec::new()
        },
        sources: ids
            .iter()
            .map(|id| Link::new(session, &inventory, workload, id, id.into()))
            .collect(),
        findings,
    })
}

async fn of_source(session: &Session, id: &SourceId) -> anyhow::Result<OfSource> {
    let mut inventory = Inventory::default();
    let mut inventories = [&mut inventory];
    let (mut workloads, ()) = futures::try_join!(
        session.neighbours(&id.namespace),
        session.stock(&mut inventories, [id.clone()])
    )?;
    let facts = inventory.facts(id);
    let snapshot = session.snapshot(&workloads, clock::now()).publish_all();
    workloads.retain(|workload| {
        let verdict = usage(workload, id, inventory.sources.lookup(id));
        let is_named = workload
            .policy
            .rules(id.kind)
            .named
            .iter()
            .any(|pattern| pattern.matches(&id.name));
        // A CronJob speaks for its runs.
        workload.run.is_none()
            && !matches!(verdict, Err(Skip::OtherNamespace))
            && (verdict.is_ok() || is_named || workload.template.reference(id).is_some())
    });
    if workloads.is_empty() && facts.exists == Some(false) {
        anyhow::bail!(
            "there is no {id} in namespace {}{}",
            id.namespace,
            session.source_near_miss(id).await
        );
    }

    let mut findings = findings::of_controller(
        session,
        workloads
            .iter()
            .find(|workload| record_of(workload).is_some()),
    );
    let out_of_scope = session.installation.out_of_scope(&id.namespace);
    findings.extend(out_of_scope.filter(|_| !id.namespace.is_empty()));
    findings.extend(findings::of_source(session, &inventory, id));
    for workload in &workloads {
        findings.extend(findings::of_pairing(session, &inventory, workload, id).await);
    }
    let mut unique = std::collections::HashSet::new();
    findings.retain(|finding| unique.insert(finding.message.clone()));
    let mut pods = RecentPods::default();
    pods.add(session, &workloads).await;
    let link = |workload: &Workload| Link {
        status: is_managed(session, workload).then(|| {
            Standing::of(session, &snapshot, workload).exposed(&pods, &snapshot, workload)
        }),
        ..Link::new(session, &inventory, workload, id, (&workload.id).into())
    };
    let mut workloads: Vec<Link> = workloads.iter().map(link).collect();
    workloads.sort_by_key(|link| !link.counts);
    let entries = inventory
        .sources
        .lookup(id)
        .source()
        .map_or(&[][..], |source| source.content.entries());
    Ok(OfSource {
        object: id.into(),
        exists: facts.exists,
        keys: entries.iter().map(|(key, _)| key.to_string()).collect(),
        last_write: link::last_write(session, &inventory, id, &Selection::all()),
        workloads,
        findings,
    })
}

fn pacing(workload: &Workload) -> Vec<String> {
    let (policy, pacing) = (&workload.policy, &workload.policy.pacing);
    let after: Vec<String> = pacing.after.iter().map(ToString::to_string).collect();
    let terms = [
        (
            "strategy",
            Some(match workload.id.kind.restart_annotation() {
                Some(request) if policy.strategy != Strategy::Notify => {
                    format!("ask its operator through {}", request.key)
                }
                _ => policy.strategy.to_string(),
            }),
        ),
        ("debounce", Some(format_duration(pacing.debounce))),
        (
            "min-interval",
            (!pacing.min_interval.is_zero()).then(|| format_duration(pacing.min_interval)),
        ),
        ("window", pacing.window.as_ref().map(ToString::to_string)),
        ("hold", pacing.hold.then(|| "true".into())),
        ("after", (!after.is_empty()).then(|| after.join(" and "))),
        (
            "canary",
            match policy.canary {
                CanaryChoice::First => Some("first".into()),
                CanaryChoice::Never => Some("never".into()),
                CanaryChoice::Unset => None,
            },
        ),
        (
            "bake",
            (!policy.bake.is_zero()).then(|| format_duration(policy.bake)),
        ),
        (
            "on-failure",
            (policy.on_failure == OnFailure::Undo && workload.template.pin.is_some())
                .then(|| policy.on_failure.to_string()),
        ),
        ("pause-period", pacing.pause_period.map(format_duration)),
    ];
    terms
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name}: {}", value?)))
        .collect()
}
