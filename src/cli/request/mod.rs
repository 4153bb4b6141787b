//! `reroll wait` and `reroll release`: ask the controller through `reroll/request`, and follow the
//! workloads until its answer is in their records.

mod preview;
mod probe;
mod progress;
mod subjects;
mod ticket;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::anyhow;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior};

use super::args::{RequestArgs, WaitArgs};
use super::cluster::{
    CONCURRENCY, Connection, Follower, Neighbours, RecordWarnings, Session, Update,
};
use super::state::{NOT_ADOPTED, Standing};
use super::{input, output};
use crate::accessor::Kind;
use crate::engine::{Snapshot, State};
use crate::fingerprint::{Name, Workload, WorkloadId};
use crate::settings::format_duration;
pub(super) use probe::first_answered;
use progress::ProgressView;
use ticket::{Answer, Purpose, Ticket};

/// How often the display is refreshed, and a request that did not get through is sent again.
const TICK: Duration = Duration::from_millis(250);
/// Once a wait has failed, how long the other answers get. The workload that has failed may be
/// answered after those that it holds.
const LAST_CALL: Duration = Duration::from_secs(3);

pub(super) async fn wait(
    connection: Connection,
    timeout: Duration,
    breadth: &WaitArgs,
    args: &RequestArgs,
) -> anyhow::Result<()> {
    let selection = &args.selection;
    let manifests = (!breadth.files.is_empty())
        .then(|| {
            input::read(
                &breadth.files,
                breadth.recursive,
                selection.selector.as_ref(),
            )
        })
        .transpose()?;
    let subject = manifests.as_deref().and_then(input::first_namespace);
    let controller = selection.controller.controller_namespace.as_deref();
    let session = Session::open(connection, controller, subject).await?;
    let workloads = match &manifests {
        Some(manifests) => subjects::of_manifests(&session, manifests).await?,
        None => subjects::find(&session, &args.names, selection, breadth.all).await?,
    };
    if manifests.is_some() || breadth.all {
        check_full_view(&session)?;
    }
    run(&session, Purpose::Wait, timeout, workloads, args).await
}

/// A pipeline's gate must not pass for what it could not see.
fn check_full_view(session: &Session) -> anyhow::Result<()> {
    if session.lacks_workloads() {
        anyhow::bail!(
            "some workloads cannot be listed, so their rollouts cannot be vouched for; get the right to list them, or name the others"
        );
    }
    session.installation.check_unrivalled()
}

pub(super) async fn release(
    session: &Session,
    timeout: Duration,
    is_confirmed: bool,
    args: &RequestArgs,
) -> anyhow::Result<()> {
    let workloads = subjects::find(session, &args.names, &args.selection, false).await?;
    if !is_confirmed {
        preview::confirm(session, &workloads).await?;
    }
    run(session, Purpose::Release, timeout, workloads, args).await
}

pub(super) async fn rehearse_release(session: &Session, args: &RequestArgs) -> anyhow::Result<()> {
    let workloads = subjects::find(session, &args.names, &args.selection, false).await?;
    let verdicts = preview::verdicts(session, &workloads).await;
    let progress = ProgressView::new(Purpose::Release, args.output.is_none(), &session.namespace);
    conclude(session, progress, &verdicts, args)
}

/// A `timeout` of zero is none.
async fn run(
    session: &Session,
    purpose: Purpose,
    timeout: Duration,
    workloads: Vec<Workload>,
    args: &RequestArgs,
) -> anyhow::Result<()> {
    let mut progress = ProgressView::new(purpose, args.output.is_none(), &session.namespace);
    session.note_assumptions();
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
    conclude(session, progress, &verdicts, args)?;
    let with = |wanted| with_answer(&verdicts, wanted);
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
            describe(session, &first)
        );
    }
    Ok(())
}

/// Prints the verdicts, and fails if one of them is a failure.
fn conclude(
    session: &Session,
    mut progress: ProgressView,
    verdicts: &[(Answer, Standing)],
    args: &RequestArgs,
) -> anyhow::Result<()> {
    progress.finish(verdicts)?;
    if let Some(format) = args.output {
        let items: Vec<&Standing> = verdicts.iter().map(|(_, standing)| standing).collect();
        output::print_data(format, &json!({"items": items, "notes": session.notes()}))?;
    }
    let mut failures = with_answer(verdicts, Answer::Failed);
    let Some(first) = failures.next() else {
        return Ok(());
    };
    let held = match failures.filter(|it| ticket::is_halted(it)).count() {
        0 => String::new(),
        1 => "; 1 other workload is halted".into(),
        count => format!("; {count} other workloads are halted"),
    };
    let failure = describe(session, first).replacen(" is failed", " failed", 1);
    anyhow::bail!("{failure}{held}")
}

fn with_answer(verdicts: &[(Answer, Standing)], wanted: Answer) -> impl Iterator<Item = &Standing> {
    let matching = verdicts.iter().filter(move |(answer, _)| *answer == wanted);
    matching.map(|(_, standing)| standing)
}

fn describe(session: &Session, standing: &Standing) -> String {
    let name = standing.object.seen_from(&session.namespace);
    format!("{name} is {}", standing.summary(Default::default()))
}

/// A workload that has failed comes first, and then those that it holds.
fn verdicts(
    session: &Session,
    tickets: &BTreeMap<WorkloadId, Ticket>,
    snapshot: &Snapshot,
) -> Vec<(Answer, Standing)> {
    let mut verdicts: Vec<_> = tickets
        .values()
        .map(|ticket| ticket.verdict(session, snapshot))
        .collect();
    verdicts.sort_by_key(|(answer, it)| (*answer != Answer::Failed, it.state != State::Failed));
    verdicts
}

async fn interruption() -> std::io::Result<()> {
    crate::signal::termination()?.await;
    Ok(())
}

/// Returns once nothing is pending, or once a wait has failed and the cause is known.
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
    let (mut pending, mut first_failure) = (tickets.len(), None);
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
        let with = |wanted| with_answer(&verdicts, wanted);
        pending = with(Answer::Pending).count();
        let failure = with(Answer::Failed)
            .next()
            .filter(|_| progress.purpose == Purpose::Wait);
        first_failure = failure.and(first_failure.or(Some(Instant::now())));
        if let Some((failure, since)) = failure.zip(first_failure) {
            let are_answered = with(Answer::Pending).all(|it| it.reason != ticket::UNANSWERED);
            if (are_answered && !ticket::is_halted(failure)) || since.elapsed() >= LAST_CALL {
                break;
            }
        }
    }
    Ok(())
}
