//! Turns the names or manifests given to `wait` and `release` into workloads: a source stands for its users.

use std::collections::BTreeMap;

use anyhow::bail;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::accessor::Restart;
use crate::cli::args::SelectionArgs;
use crate::cli::cluster::{CONCURRENCY, Found, Inventory, Reading, Session, place};
use crate::cli::names;
use crate::cli::plan::sort_input;
use crate::cli::state::is_managed;
use crate::cli::status::not_opted_in;
use crate::decide::usage;
use crate::engine::record_of;
use crate::fingerprint::{Name, SourceId, Workload, WorkloadId};

const NOT_APPLIED: &str = "apply the manifests first, or give their namespace with -n";

/// With `is_all`, the workloads that the controller does not watch are left out, and are no error.
pub async fn find(
    session: &Session,
    words: &[String],
    selection: &SelectionArgs,
    is_all: bool,
) -> anyhow::Result<Vec<Workload>> {
    check_mode(session)?;
    let kinds = if words.is_empty() {
        &session.fingerprinter.kinds
    } else {
        &session.kinds
    };
    let targets = names::parse(words, kinds)?;
    let are_named = targets.iter().any(|target| target.name.is_some());
    if is_all && are_named {
        bail!("an object's name cannot be combined with --all");
    }
    let (mut workloads, mut sources) = (Vec::new(), Vec::new());
    for found in session.find(&targets, selection).await? {
        match found {
            Found::Source(id) => sources.push(id),
            Found::Workload(workload, _) if is_managed(session, &workload) => {
                match session.out_of_scope(&workload.id).filter(|_| is_all) {
                    Some(finding) => session.note(finding.message),
                    None => workloads.push(*workload),
                }
            }
            Found::Workload(workload, _) if are_named => {
                bail!(not_opted_in(session, &workload.id))
            }
            Found::Workload(..) => {}
        }
    }
    if workloads.is_empty() && sources.is_empty() {
        bail!(
            "nothing that has opted in matches {}",
            place(session.scope(selection.all_namespaces))
        );
    }
    with_users(session, workloads, sources, are_named).await
}

/// The opted-in workloads among `manifests`, and the users of the sources among them.
pub async fn of_manifests(session: &Session, manifests: &[Value]) -> anyhow::Result<Vec<Workload>> {
    check_mode(session)?;
    if manifests.is_empty() {
        bail!("the selector matches none of the manifests");
    }
    let (sources, held) = sort_input(session, manifests);
    let reads = stream::iter(&held).map(|(id, (_, manifest))| applied(session, id, manifest));
    let held: Vec<Option<Workload>> = reads.buffered(CONCURRENCY).try_collect().await?;
    let held = held.into_iter().flatten().collect();
    let sources = Vec::from_iter(sources.into_keys());
    let workloads = with_users(session, held, sources.clone(), false).await?;
    if workloads.is_empty() {
        check_some_exist(session, &sources).await?;
        session.note(format!(
            "these manifests hold or feed no workload that has opted in; those without a namespace were looked for in {}",
            session.namespace
        ));
    }
    Ok(workloads)
}

/// If none of the sources is there, the manifests went to another namespace, or nowhere.
async fn check_some_exist(session: &Session, sources: &[SourceId]) -> anyhow::Result<()> {
    let mut inventory = Inventory::default();
    session
        .stock(&mut [&mut inventory], sources.iter().cloned())
        .await?;
    let find = |exists| {
        sources
            .iter()
            .find(|id| inventory.facts(id).exists == Some(exists))
    };
    match (find(true), find(false)) {
        (None, Some(id)) => bail!(
            "there is no {id} {}; {NOT_APPLIED}",
            place(Some(&id.namespace))
        ),
        _ => Ok(()),
    }
}

/// The live workload of a manifest, if a controller looks after it.
async fn applied(
    session: &Session,
    id: &WorkloadId,
    manifest: &Value,
) -> anyhow::Result<Option<Workload>> {
    let decode = |object: &Value| session.decode(&id.kind, object.to_string().as_bytes());
    let place = place(Some(&id.namespace));
    match session.read_workload(id).await? {
        Reading::Object(object) => {
            let Some(mut workload) = decode(&object) else {
                return Ok(None);
            };
            if !is_managed(session, &workload) {
                if workload.exempt.is_none() {
                    session.note(format!("{id} has not opted in, so it is not waited for"));
                }
                return Ok(None);
            }
            session.complete_template(&mut workload).await?;
            Ok(Some(workload))
        }
        _ if !decode(manifest).is_some_and(|it| it.is_opted_in()) => Ok(None),
        // A Job may have been deleted after its end.
        Reading::Missing if id.kind.restart == Restart::Recreate => {
            session.note(format!("there is no {id} {place}, so it is not waited for"));
            Ok(None)
        }
        Reading::Missing => bail!("there is no {id} {place}; {NOT_APPLIED}"),
        Reading::Forbidden => bail!("you may not read {id} {place}"),
    }
}

fn check_mode(session: &Session) -> anyhow::Result<()> {
    if session.settings().webhook_url.is_some() {
        bail!("the controller is in webhook-only mode, and restarts nothing");
    }
    Ok(())
}

/// `workloads` and the users of `sources`, each once.
async fn with_users(
    session: &Session,
    mut workloads: Vec<Workload>,
    sources: Vec<SourceId>,
    are_named: bool,
) -> anyhow::Result<Vec<Workload>> {
    let mut by_namespace = BTreeMap::<Name, Vec<SourceId>>::new();
    for id in sources {
        by_namespace
            .entry(id.namespace.clone())
            .or_default()
            .push(id);
    }
    for (namespace, ids) in by_namespace {
        workloads.extend(users(session, &namespace, &ids, are_named).await?);
    }
    workloads.sort_by(|a, b| a.id.cmp(&b.id));
    workloads.dedup_by(|a, b| a.id == b.id);
    match workloads
        .iter()
        .find_map(|workload| session.out_of_scope(&workload.id))
    {
        Some(finding) => bail!(finding.message),
        None => Ok(workloads),
    }
}

async fn users(
    session: &Session,
    namespace: &str,
    ids: &[SourceId],
    are_named: bool,
) -> anyhow::Result<Vec<Workload>> {
    let mut inventory = Inventory::default();
    let mut inventories = [&mut inventory];
    let (neighbours, ()) = futures::try_join!(
        session.neighbours(namespace),
        session.stock(&mut inventories, ids.iter().cloned())
    )?;
    let mut users = Vec::new();
    let baseline = |workload: &Workload| {
        record_of(workload).map(|record| record.baseline(&workload.id.namespace))
    };
    let neighbours: Vec<_> = neighbours
        .iter()
        .map(|workload| (workload, baseline(workload)))
        .collect();
    for id in ids {
        let facts = inventory.facts(id);
        let before = users.len();
        // The record knows better than settings that we had to assume.
        let uses = neighbours.iter().filter(|(workload, baseline)| {
            let is_recorded = baseline
                .as_ref()
                .is_some_and(|baseline| baseline.get(id).is_some());
            is_managed(session, workload)
                && (is_recorded || usage(workload, id, inventory.sources.lookup(id)).is_ok())
        });
        users.extend(uses.map(|(workload, _)| (*workload).clone()));
        match facts.unwatched {
            _ if !are_named => {}
            Some(unwatched) => bail!("{id} restarts nothing: {}", unwatched.why()),
            None if users.len() > before => {}
            None if facts.exists == Some(false) => bail!(
                "there is no {id} in namespace {namespace}{}",
                session.source_near_miss(id).await
            ),
            None => session.note(format!(
                "{id} restarts no workload; `{}` says why",
                session.command("explain", id, &id.namespace)
            )),
        }
    }
    Ok(users)
}
