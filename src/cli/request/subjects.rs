//! Turns the names given to `wait` and `release` into workloads: a source stands for its users.

use std::collections::BTreeMap;

use anyhow::bail;

use crate::cli::args::SelectionArgs;
use crate::cli::cluster::{Found, Inventory, Session, place};
use crate::cli::names;
use crate::cli::state::is_managed;
use crate::decide::usage;
use crate::engine::record_of;
use crate::fingerprint::{Name, SourceId, Workload};

pub async fn find(
    session: &Session,
    words: &[String],
    selection: &SelectionArgs,
) -> anyhow::Result<Vec<Workload>> {
    if session.settings().webhook_url.is_some() {
        bail!("the controller is in webhook-only mode, and restarts nothing");
    }
    let kinds = if words.is_empty() {
        &session.fingerprinter.kinds
    } else {
        &session.kinds
    };
    let targets = names::parse(words, kinds)?;
    let are_named = targets.iter().any(|target| target.name.is_some());
    let (mut workloads, mut sources) = (Vec::new(), BTreeMap::<Name, Vec<SourceId>>::new());
    for found in session.find(&targets, selection).await? {
        match found {
            Found::Source(id) => sources.entry(id.namespace.clone()).or_default().push(id),
            Found::Workload(workload, _) if is_managed(session, &workload) => {
                workloads.push(*workload)
            }
            Found::Workload(workload, _) if are_named => {
                bail!("{0} has not opted in; `explain {0}` says how", workload.id)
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
    for (namespace, ids) in sources {
        workloads.extend(users(session, &namespace, &ids, are_named).await?);
    }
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
                "{id} restarts no workload; `explain {id}` says why"
            )),
        }
    }
    Ok(users)
}
