//! What a release would do, by the records and the controller's own gates. It writes nothing.

use anyhow::bail;

use super::ticket::{Answer, NOTHING_TO_RELEASE, WOULD_RELEASE};
use crate::cli::cluster::{Neighbours, Session};
use crate::cli::output;
use crate::cli::state::Standing;
use crate::decide::describe;
use crate::engine::{Report, Snapshot, State};
use crate::fingerprint::Workload;

pub async fn verdicts(session: &Session, workloads: &[Workload]) -> Vec<(Answer, Standing)> {
    let snapshot = Neighbours::new(session, None)
        .snapshot(workloads.iter())
        .await;
    session
        .installation
        .absence()
        .into_iter()
        .for_each(|it| session.note(it));
    if let Some(warning) = spread_of_failure(&snapshot, workloads) {
        session.note(warning);
    }
    let verdict = |workload: &Workload| {
        let (id, standing) = (&workload.id, Standing::of(session, &snapshot, workload));
        let (answer, report) = if standing.waiting_since.is_none() {
            (
                Answer::Done,
                Report::new(standing.state, NOTHING_TO_RELEASE, ""),
            )
        } else if let Some(gate) = snapshot.stops_release(id) {
            (
                Answer::Failed,
                Report::new(State::Waiting, gate.reason.as_str(), gate.detail),
            )
        } else {
            let cause = describe(snapshot.pending(id), &id.namespace);
            (
                Answer::Done,
                Report::new(standing.state, WOULD_RELEASE, cause),
            )
        };
        (answer, standing.amended(report))
    };
    workloads.iter().map(verdict).collect()
}

/// Fails if a person is asked, and does not agree. A script is not asked.
pub async fn confirm(session: &Session, workloads: &[Workload]) -> anyhow::Result<()> {
    if workloads.len() < 2 {
        return Ok(());
    }
    let snapshot = Neighbours::new(session, None)
        .snapshot(workloads.iter())
        .await;
    let Some(warning) = spread_of_failure(&snapshot, workloads) else {
        return Ok(());
    };
    session.note(warning);
    match output::confirm("Release them?")? {
        Some(false) => bail!("nothing was released"),
        Some(true) | None => Ok(()),
    }
}

/// Says so if more than one workload would get content that has failed.
fn spread_of_failure(snapshot: &Snapshot, workloads: &[Workload]) -> Option<String> {
    let ids = workloads.iter().map(|workload| &workload.id);
    let mut exposed = ids.filter(|id| {
        snapshot.waits_with_failed_content(id) && snapshot.stops_release(id).is_none()
    });
    let (first, others) = (exposed.next()?, exposed.count());
    let cause = describe(snapshot.pending(first), &first.namespace);
    (others > 0).then(|| {
        format!(
            "{} workloads would get content that has failed: {cause}",
            others + 1
        )
    })
}
