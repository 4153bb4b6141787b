//! Refuses a cleanup while a controller is alive. It would write the records again, and forget
//! what was waiting.

use anyhow::bail;

use crate::cli::cluster::{ControllerLife, Installation, Session};
use crate::cli::request::first_answered;
use crate::fingerprint::Workload;

/// With no `scope`, the namespaces of `others` are left alone, so they may run.
pub(super) async fn check_heartbeats(
    session: &Session,
    others: &[Installation],
    scope: Option<&str>,
) -> anyhow::Result<()> {
    let own = &session.installation;
    let is_own_in_the_way = scope.is_none_or(|it| own.home().is_none() || own.covers(it));
    let others = others
        .iter()
        .filter(|other| scope.is_some_and(|it| other.covers(it)));
    for installation in others.chain(is_own_in_the_way.then_some(own)) {
        if installation.confirmed_liveness(&session.api).await == ControllerLife::Alive
            && let Some(heartbeat) = &installation.heartbeat
        {
            let place = installation
                .home()
                .map(|home| format!(" in namespace {home}"));
            bail!(
                "a controller is alive{}, so nothing was changed; uninstall it first. If it has just been killed, try again after {}",
                place.unwrap_or_default(),
                heartbeat.lapses_at()
            );
        }
    }
    Ok(())
}

/// Finds a controller whose heartbeat we may not read, or that has none.
pub(super) async fn check_answers(session: &Session, workloads: &[Workload]) -> anyhow::Result<()> {
    match first_answered(session, workloads.iter()).await {
        Some(id) => bail!(
            "a controller is alive: it has just answered a request about {id} in namespace {}. Nothing was removed; uninstall it first",
            id.namespace
        ),
        None => Ok(()),
    }
}
