//! Finds out whether any controller answers a request. That needs no clock, no published settings,
//! and no right but those on the workloads.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use serde::de::IgnoredAny;
use tokio::time::Instant;

use super::TICK;
use super::ticket::{Purpose, new_token, request_patch};
use crate::act::dry_run::changes_template;
use crate::cli::cluster::{CONCURRENCY, Reading, Session};
use crate::engine::record_of;
use crate::fingerprint::{Workload, WorkloadId};

/// Longer than a standby needs to take over from a leader that was shut down.
const PATIENCE: Duration = Duration::from_secs(5);

/// Asks about a few of `workloads`, from as many namespaces as it can, and names one that was answered.
pub(in crate::cli) async fn first_answered<'a>(
    session: &Session,
    workloads: impl Iterator<Item = &'a Workload>,
) -> Option<&'a WorkloadId> {
    // Overwriting someone's release would cancel it.
    let mut asked: Vec<&Workload> = workloads
        .filter(|it| it.is_opted_in() && !it.requests_release())
        .collect();
    // The first of each namespace, then the second of each, and so on. A long debounce delays the answer.
    asked.sort_by_key(|it| it.policy.pacing.debounce);
    let mut places = BTreeMap::new();
    asked.sort_by_cached_key(|it| {
        *places
            .entry(&it.id.namespace)
            .and_modify(|it| *it += 1)
            .or_insert(0)
    });
    asked.truncate(CONCURRENCY);
    let answers = join_all(asked.iter().map(|it| is_answered(session, &it.id))).await;
    let mut answers = asked.into_iter().zip(answers);
    answers.find_map(|(workload, is_answered)| is_answered.then_some(&workload.id))
}

async fn is_answered(session: &Session, id: &WorkloadId) -> bool {
    let (token, deadline) = (new_token(Purpose::Wait), Instant::now() + PATIENCE);
    while Instant::now() < deadline {
        let Ok(Reading::Object(object)) = session.read_workload(id).await else {
            return false;
        };
        let Some(workload) = session.decode(&id.kind, object.to_string().as_bytes()) else {
            return false;
        };
        if record_of(&workload)
            .and_then(|it| it.body.notes.ack)
            .as_deref()
            == Some(&token)
        {
            return true;
        }
        if workload.request.as_deref() != Some(&token) {
            let patch = request_patch(&workload, &token);
            let sent = match changes_template(&session.api, &workload, &patch).await {
                Ok(true) => return false,
                Ok(false) => session
                    .api
                    .patch::<IgnoredAny>(&id.path(), &patch)
                    .await
                    .map(drop),
                Err(error) => Err(error),
            };
            if sent.is_err_and(|error| error.is_forbidden()) {
                return false;
            }
        }
        tokio::time::sleep(TICK).await;
    }
    false
}
