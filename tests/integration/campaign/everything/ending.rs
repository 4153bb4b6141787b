//! The promise of a round at rest: every pod runs the present content and its user's release, or
//! `reroll status` gives a reason that the pods and the annotations bear out.

use super::manifests::{name, source_name};
use super::oracle::Breach;
use super::plan::{Slot, Version};
use super::world::{App, World};

/// A row of `reroll status`.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub state: String,
    pub reason: String,
    pub detail: String,
}

/// How the Event begins that stands in for a record which cannot be written.
const UNRECORDED: &str = "The pods are stale (";

/// How the workload has ended, in a few words. `rows` has one for each workload.
pub fn judge(world: &World, rows: &[Row], workload: usize) -> Result<String, (Breach, String)> {
    let (app, row) = (&world.apps[workload], &rows[workload]);
    let Row {
        state,
        reason,
        detail,
    } = row;
    let breach = |breach, what: &str| {
        let what = format!(
            "{}: {what}; status says {state} ({reason}) {detail}",
            name(workload)
        );
        Err((breach, what))
    };
    if !app.is_unwell() && !app.is_whole() {
        return breach(Breach::Stuck, "its pods have not come to rest");
    }
    let is_deployed = app
        .pods
        .values()
        .all(|it| it.seen.template.release == app.release);
    if !app.is_unwell() && !is_deployed {
        return breach(Breach::DeployHarmed, "a pod runs an earlier release");
    }
    // docs/commands.md has this limit: a new start forgets that such an Event is still standing.
    if detail.starts_with(UNRECORDED) && reason == "refused" && stale_values(world, app).is_empty()
    {
        return Ok("limit: the pods are current, and status goes by an outdated Event".into());
    }
    if state != "current" {
        return match is_borne_out(world, rows, workload) {
            true => Ok(format!("{state} ({reason})")),
            false => breach(Breach::Stuck, "nothing bears that out"),
        };
    }
    let mut ending = "current";
    for (slot, value) in stale_values(world, app) {
        let Some(limit) = limit_for(world, app, slot, value) else {
            let (source, present) = (source_name(slot.source), world.present(slot));
            let what = format!("a pod runs {value} of {source}, which holds {present}");
            return breach(Breach::ChangeLost, &what);
        };
        ending = limit;
    }
    Ok(ending.into())
}

fn stale_values(world: &World, app: &App) -> Vec<(Slot, Version)> {
    let pods = app.pods.values();
    let values = pods.flat_map(|pod| app.plan.slots().zip(pod.seen.values.iter().copied()));
    values
        .filter(|(slot, value)| *value != world.present(*slot))
        .collect()
}

/// The limit of promise 1 under which a pod may run `value`.
fn limit_for(world: &World, app: &App, slot: Slot, value: Version) -> Option<&'static str> {
    let (&(changed, present), earlier) = world.writes[&slot].split_last()?;
    let (written, _) = earlier.iter().rfind(|it| it.1 == value)?;
    let has_returned = earlier.iter().any(|it| it.1 == present && it.0 < *written);
    if changed < app.adopted {
        Some("limit: the change came before the first record under the present key")
    } else {
        (has_returned && *written <= world.last_fault)
            .then_some("limit: the content changed back around a fault")
    }
}

fn is_borne_out(world: &World, rows: &[Row], workload: usize) -> bool {
    let (app, row) = (&world.apps[workload], &rows[workload]);
    let has_failed = |it: &App| it.is_unwell() || it.was_taken_back;
    // Where a webhook has kept the record from being written, an Event gives the reason.
    let unrecorded = row.detail.strip_prefix(UNRECORDED);
    let unrecorded = unrecorded.and_then(|it| it.split(')').next());
    match unrecorded.unwrap_or(&row.reason) {
        "hold" => app.seen.is_held,
        "window" => app.seen.is_outside_window,
        "pinned" => app.plan.is_pinned && app.plan.evicts,
        "undone" | "reverted" => app.was_taken_back,
        "rollout-failed" | "owner" | "not-ready" => app.is_unwell(),
        "after" => app
            .plan
            .after
            .is_some_and(|it| rows[it].state != "current" || world.apps[it].is_unwell()),
        "halted" | "canary" => world.apps.iter().enumerate().any(|(other, it)| {
            let shares = |slot: Slot| app.plan.slots().any(|own| own.source == slot.source);
            other != workload && has_failed(it) && it.plan.slots().any(shares)
        }),
        _ => false,
    }
}
