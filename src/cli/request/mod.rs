//! `reroll wait` and `reroll release`: ask the controller through `reroll/request`, and follow the
//! workloads until its answer is in their records.

mod progress;
mod subjects;
mod ticket;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::anyhow;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior};

use super::args::RequestArgs;
use super::cluster::{CONCURRENCY, Follower, Neighbours, RecordWarnings, Session, Update};
use super::output;
use super::state::{NOT_ADOPTED, Standing};
use crate::accessor::Kind;
use crate::engine::Snapshot;
use crate::fingerprint::{Name, Workload, WorkloadId};
use crate::settings::format_duration;
use progress::ProgressView;
pub use ticket::Purpose;
use ticket::{Answer, Ticket};

/// How often the display is refreshed, and a request that did not get through is sent again.
const TICK: Duration = Duration::from_millis(250);

/// A `timeout` of zero is none.
pub async fn run(
    session: &Session,
    purpose: Purpose,
    timeout: Duration,
    args: &RequestArgs,
) -> anyhow::Result<()> {
    let mut progress = ProgressView::new(purpose, args.output.is_none(), &session.namespace);
    let workloads = subjects::find(session, &args.names, &args.selection).await?;
    let ticket = |workload: Workload| (workload.id.clone(), Ticket::new(purpose, workload));
    let mut tickets: BTreeMap<WorkloadId, Ticket> = workloads.into_iter().map(ticket).collect();

    let mut neighbours = Neighbours::new(session, None);
    let ending = tokio::select! {
        // The signals must be caught before the first release is sent.
        biased;
        Ok(()) = interruption(), if purpose == Purpose::Release => Err(anyhow!("interrupted")),
        () = tokio::time::sleep(timeout), if !timeout.is_zero() => Ok(()),
        result = follow(session, &mut tickets, &mut neighbours, &mut progress) => result,
    };
    stream::iter(tickets.values())
        .for_each_concurrent(CONCURRENCY, |ticket| ticket.withdraw(session))
        .await;
    ending?;

    let snapshot = neighbours.known_snapshot(tickets.values().filter_map(Ticket::workload));
    let verdicts = verdicts(session, &tickets, &snapshot);
    progress.finish(&verdicts)?;
    if let Some(format) = args.output {
        let items: Vec<&Standing> = verdicts.iter().map(|(_, standing)| standing).collect();
        output::print_data(format, &json!({"items": items, "notes": session.notes()}))?;
    }
    let with = |wanted| {
        verdicts
            .iter()
            .filter(move |(verdict, _)| *verdict == wanted)
            .map(|(_, standing)| standing)
    };
    let describe = |standing: &Standing| {
        format!(
            "{} is {}",
            standing.object.seen_from(&session.namespace),
            standing.summary(Default::default())
        )
    };
    if let Some(failed) = with(Answer::Failed).next() {
        anyhow::bail!(describe(failed).replacen(" is failed", " failed", 1));
    }
    if let Some(first) = with(Answer::Pending).next() {
        let mut first = first.clone();
        if [ticket::UNANSWERED, NOT_ADOPTED].contains(&first.reason) {
            let warnings = RecordWarnings::find(session, Some(&first.object.namespace)).await;
            let mut workloads = tickets.values().filter_map(Ticket::workload);
            let workload = workloads.find(|it| first.object == (&it.id).into());
            match workload.and_then(|it| warnings.of(it)) {
                Some(warning) => first.detail = warning.detail,
                None if first.detail.is_empty() => first.detail = ticket::NO_ANSWER.into(),
                None => {}
            }
        }
        let others = with(Answer::Pending).count() - 1;
        let others = if others == 0 {
            String::new()
        } else {
            format!(" (and {others} more)")
        };
        anyhow::bail!(
            "timed out after {}: {}{others}",
            format_duration(timeout),
            describe(&first)
        );
    }
    Ok(())
}

fn verdicts(
    session: &Session,
    tickets: &BTreeMap<WorkloadId, Ticket>,
    snapshot: &Snapshot,
) -> Vec<(Answer, Standing)> {
    tickets
        .values()
        .map(|ticket| ticket.verdict(session, snapshot))
        .collect()
}

async fn interruption() -> std::io::Result<()> {
    crate::signal::termination()?.await;
    Ok(())
}

/// Returns once nothing is pending, or as soon as a wait has failed.
async fn follow(
    session: &Session,
    tickets: &mut BTreeMap<WorkloadId, Ticket>,
    neighbours: &mut Neighbours<'_>,
    progress: &mut ProgressView,
) -> anyhow::Result<()> {
    let mut follower = Follower::new(session);
    let mut places: BTreeMap<Name, Vec<Kind>> = BTreeMap::new();
    for id in tickets.keys() {
        let kinds = places.entry(id.namespace.clone()).or_default();
        kinds.extend((!kinds.contains(&id.kind)).then(|| id.kind.clone()));
    }
    for (namespace, kinds) in &places {
        let listed = follower.add(kinds, Some(namespace), None).await?;
        let mut listed: BTreeMap<_, _> = listed
            .into_iter()
            .map(|workload| (workload.id.clone(), workload))
            .collect();
        for (id, ticket) in tickets
            .iter_mut()
            .filter(|(id, _)| id.namespace == *namespace)
        {
            ticket.observe(listed.remove(id));
        }
    }

    let mut ticks = tokio::time::interval_at(Instant::now(), TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut pending = tickets.len();
    while pending > 0 {
        tokio::select! {
            Some(update) = follower.next() => {
                let (id, workload) = match update {
                    Update::Changed(workload) => (workload.id.clone(), Some(*workload)),
                    Update::Deleted(id) => (id, None),
                };
                let Some(ticket) = tickets.get_mut(&id) else { continue };
                ticket.observe(workload);
                // Among many, a tick's look at all of them is soon enough.
                if pending > CONCURRENCY {
                    continue;
                }
            }
            () = neighbours.changed() => continue,
            _ = ticks.tick() => {
                let sends = stream::iter(tickets.values_mut()).map(|ticket| ticket.send(session));
                let results: Vec<_> = sends.buffer_unordered(CONCURRENCY).collect().await;
                results.into_iter().collect::<anyhow::Result<()>>()?;
            }
        }
        let snapshot = neighbours
            .snapshot(tickets.values().filter_map(Ticket::workload))
            .await;
        let verdicts = verdicts(session, tickets, &snapshot);
        progress.refresh(&verdicts)?;
        let count = |wanted| {
            verdicts
                .iter()
                .filter(|(verdict, _)| *verdict == wanted)
                .count()
        };
        let gives_up = progress.purpose == Purpose::Wait && count(Answer::Failed) > 0;
        pending = if gives_up { 0 } else { count(Answer::Pending) };
    }
    Ok(())
}
