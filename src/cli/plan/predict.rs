//! Puts the cluster before and after an apply through the controller's own stages.

use jiff::Timestamp;

use super::gather::{PlannedWorkload, Scene};
use super::{Consequence, Hold, Item, Plan, PlannedCause, Untouched};
use crate::accessor::Restart;
use crate::cli::cluster::Session;
use crate::cli::finding::Finding;
use crate::decide::{
    Change, ChangeKind, Seen, Skip, Triggers, Use, compare, describe, missing, usage,
};
use crate::engine::{Delivery, record_of};
use crate::fingerprint::{SourceId, Workload};
use crate::index::Lookup;
use crate::pace::{Blocked, Reason};
use crate::settings::format_duration;

/// What one source's change does to one workload.
enum Impact {
    Certain(Change),
    /// It depends on content that we cannot see, for this reason.
    Possible(Change, &'static str),
    None(String),
    /// The workload only has a pattern that does not match.
    Unrelated,
}

pub(super) fn predict(session: &Session, mut scene: Scene, now: Timestamp) -> Plan {
    let mut plan = Plan {
        warnings: std::mem::take(&mut scene.warnings),
        ..Plan::default()
    };
    let applied: Vec<Workload> = scene.subjects.values().map(as_applied).collect();
    let mut snapshot = session.snapshot(applied.iter().chain(&scene.others), now);
    let mut restarting = Vec::new();
    for (id, subject) in &scene.subjects {
        plan.warnings.extend(newly_missing(&scene, subject));
        let position = plan.items.len();
        let changes = judge(session, &scene, subject, snapshot.delivery(id), &mut plan);
        let action = plan.items.get(position).map(|item| item.action);
        snapshot.suppose(id, &changes, action == Some(Consequence::Apply));
        plan.warnings
            .extend(left_on_snapshots(&scene, subject, action));
        if action.is_some_and(|action| action != Consequence::Apply) {
            restarting.push((position, &subject.after));
        }
    }
    snapshot.suppose_sources(std::mem::take(&mut scene.after.sources));
    let mut snapshot = snapshot.publish_all();
    let ids: Vec<_> = restarting
        .iter()
        .map(|(_, workload)| &workload.id)
        .collect();
    let mut waits = snapshot.admit(&ids);
    for (position, workload) in restarting {
        let gates = waits.remove(&workload.id).unwrap_or_default();
        plan.items[position].holds = holds(gates, snapshot.delivery(&workload.id), workload);
    }
    plan.items.sort_by(|a, b| a.object.cmp(&b.object));
    plan.untouched.sort_by(|a, b| a.object.cmp(&b.object));
    plan.warnings.extend(shared_pacing(session, &plan.items));
    plan.sources = scene.changed.into_values().map(|(_, edit)| edit).collect();
    plan
}

/// The workload just after the apply, which raises its generation if its template changes.
fn as_applied(subject: &PlannedWorkload) -> Workload {
    let mut workload = subject.after.clone();
    workload.generation = workload
        .generation
        .saturating_add(subject.changes_template().into());
    workload
}

/// Adds the workload to the plan. Returns the changes that concern it.
fn judge(
    session: &Session,
    scene: &Scene,
    subject: &PlannedWorkload,
    delivery: Option<Delivery>,
    plan: &mut Plan,
) -> Vec<Change> {
    let workload = &subject.after;
    let (mut changes, mut doubts, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
    for id in &subject.sources {
        match effect(session, scene, subject, id) {
            Impact::Certain(change) => changes.push(change),
            Impact::Possible(change, why) => {
                changes.push(change);
                doubts.push(why);
            }
            Impact::None(why) => reasons.push(format!("{id}: {why}")),
            Impact::Unrelated => {}
        }
    }
    let mut untouched = |why: String| {
        plan.untouched.push(Untouched {
            object: (&workload.id).into(),
            why,
        });
        changes.clone()
    };
    let is_late = |change: &&Change| {
        subject.position.is_some_and(|own| {
            scene
                .changed
                .get(&change.source)
                .is_some_and(|(position, _)| own < *position)
        })
    };
    let late_source = changes
        .iter()
        .find(is_late)
        .map(|change| change.source.clone());
    let (is_new, restart) = (subject.before.is_none(), workload.id.kind.restart);
    let rolls_anyway = subject.changes_template()
        && restart == Restart::Patch
        && workload.status.replaces_every_pod();
    if let Some(source) = late_source.filter(|_| is_new || rolls_anyway) {
        let message = format!(
            "{} comes before {source} in the input, so it may roll twice: by the apply, then for that change",
            workload.id
        );
        plan.warnings
            .push(Finding::new("order", message).fixed_by(format!("put {source} first")));
    }
    if is_new {
        untouched("the apply creates it".into());
        return Vec::new();
    }
    if subject.changes_template() && restart == Restart::Recreate {
        let message = format!(
            "a Job's template is immutable, so the API server will refuse this change to {}",
            workload.id
        );
        plan.warnings.push(Finding::new("immutable", message));
    }

    let is_notified = delivery == Some(Delivery::Notify);
    let rolls_in_part =
        subject.changes_template() && restart == Restart::Patch && workload.status.replaces_a_pod();
    let action = match delivery {
        _ if rolls_anyway || (rolls_in_part && (changes.is_empty() || is_notified)) => {
            Consequence::Apply
        }
        _ if changes.is_empty() && reasons.is_empty() => return changes,
        Some(Delivery::Notify) if !changes.is_empty() => {
            return untouched("its strategy is notify, so it is only reported as stale".into());
        }
        None | Some(Delivery::Notify) => return untouched(reasons.join("; ")),
        _ if changes.is_empty() => return untouched(reasons.join("; ")),
        Some(Delivery::Template(_) | Delivery::Field(_) | Delivery::Request | Delivery::Evict) => {
            Consequence::Restart
        }
        Some(Delivery::Recreate(_)) => Consequence::Recreate,
        Some(Delivery::Trigger(_)) => Consequence::Trigger,
    };
    let certain = action == Consequence::Apply || doubts.len() < changes.len();
    let causes = describe(&changes, &workload.id.namespace);
    let why = match (action, doubts.first()) {
        (Consequence::Apply, _) if changes.is_empty() => "its pod template changes".into(),
        (Consequence::Apply, _) => {
            format!("its pod template changes, which also delivers: {causes}")
        }
        (_, Some(doubt)) if !certain => format!("if {causes}; {doubt}"),
        _ => causes,
    };
    plan.items.push(Item {
        object: (&workload.id).into(),
        action,
        strategy: workload.policy.strategy.as_str(),
        certain,
        why,
        holds: Vec::new(),
        causes: changes.iter().map(cause).collect(),
    });
    changes
}

fn cause(change: &Change) -> PlannedCause {
    PlannedCause {
        source: (&change.source).into(),
        change: change.kind,
        keys: change.keys.iter().map(ToString::to_string).collect(),
    }
}

fn effect(session: &Session, scene: &Scene, subject: &PlannedWorkload, id: &SourceId) -> Impact {
    let (before, after) = (
        scene.before.sources.lookup(id),
        scene.after.sources.lookup(id),
    );
    let used = match usage(&subject.after, id, after) {
        Ok(used) => used,
        Err(Skip::NotReferenced | Skip::OtherNamespace) => return Impact::Unrelated,
        Err(skip) => return Impact::None(skip.to_string()),
    };
    if let Some(finding) = session.out_of_scope(&subject.after.id) {
        return Impact::None(finding.message);
    }
    if session.settings().webhook_url.is_some() {
        return Impact::None("the controller is in webhook-only mode, and restarts nothing".into());
    }
    if let Some(unwatched) = scene.after.facts(id).unwatched {
        return Impact::None(unwatched.why().into());
    }
    // A source that changes before the workload's manifest is applied meets the old annotations.
    let comes_first = scene
        .changed
        .get(id)
        .is_some_and(|(position, _)| Some(*position) < subject.position);
    let then = subject
        .before
        .as_ref()
        .filter(|_| comes_first)
        .unwrap_or(&subject.after);
    let Ok(used_then) = usage(then, id, after) else {
        return Impact::None("it begins to count only after the change".into());
    };
    // If the same edit makes the source count, the controller compares what counts afterwards.
    let used_before = usage(then, id, before).unwrap_or(Use {
        lookup: before,
        ..used_then
    });

    let triggers = Triggers::from(session.settings());
    let visible = || {
        after
            .source()
            .into_iter()
            .flat_map(|source| source.content.selected(&used.selection))
            .map(|(key, _)| key.clone())
            .collect::<Vec<_>>()
    };
    let possible = |why| match visible() {
        keys if keys.is_empty() => Impact::None("it uses none of the manifest's keys".into()),
        keys => Impact::Possible(Change::new(&used, ChangeKind::Changed, keys), why),
    };
    let recorded =
        || record_of(then).and_then(|record| record.baseline(&then.id.namespace).get(id).cloned());
    let seen = match (before, scene.before.facts(id).exists) {
        (Lookup::Present(_), _) => Seen::of(&used_before),
        (_, None) => return possible("you may not read the live one"),
        (_, Some(true)) => {
            return Impact::None("the controller only now begins to watch it".into());
        }
        (_, Some(false)) if recorded().is_some_and(|seen| seen != Seen::Absent) => {
            return possible("the pods started on an earlier one that was deleted");
        }
        (_, Some(false)) => Some(Seen::Absent),
    };
    match seen
        .as_ref()
        .and_then(|seen| compare(seen, &used, triggers))
    {
        Some(change) => Impact::Certain(change),
        None if seen == Some(Seen::Absent) && !used.optional => Impact::None(
            "a new source restarts only with an optional reference, or --reload-on-create".into(),
        ),
        None => Impact::None("no key that counts for it changes".into()),
    }
}

/// The gates that the restart would wait at, and what would keep it from the pods after those.
fn holds(gates: Vec<Blocked>, delivery: Option<Delivery>, workload: &Workload) -> Vec<Hold> {
    let hold = |reason, detail| Hold { reason, detail };
    let gates = gates.into_iter();
    let mut holds: Vec<Hold> = gates
        .map(|it| hold(it.reason.as_str(), it.detail))
        .collect();
    if delivery.is_some_and(Delivery::relies_on_controller) {
        let pause = workload.policy.pacing.pause_period.map(format_duration);
        holds.extend(pause.map(|period| hold("pause", format!("it is paused for {period} first"))));
        let on_hold = workload
            .status
            .on_hold
            .filter(|_| workload.paused_at.is_none());
        holds.extend(on_hold.map(|why| hold("owner", why.into())));
    }
    holds
}

/// A pinned workload that gets no new revision never sees a change, not even in a new pod.
fn left_on_snapshots(
    scene: &Scene,
    subject: &PlannedWorkload,
    action: Option<Consequence>,
) -> Option<Finding> {
    let workload = &subject.after;
    let is_left = |id: &&SourceId| workload.template.pins_wholly(id) && !workload.is_opted_in();
    let source = scene
        .changed
        .keys()
        .find(is_left)
        .filter(|_| action.is_none() && subject.before.is_some())?;
    let message = format!(
        "{} pins {source} and has not opted in, so even its new pods keep the old content until its next deploy",
        workload.id
    );
    Some(Finding::new("pinned", message))
}

/// What new pods would lack after the apply, and did not before.
fn newly_missing(scene: &Scene, subject: &PlannedWorkload) -> Vec<Finding> {
    let known = subject
        .before
        .as_ref()
        .map(|before| missing(before, &scene.before.sources))
        .unwrap_or_default();
    // Of a source that cannot be read we know only the manifest, and an apply may keep other keys.
    let is_news = |lack: &_| !known.contains(lack);
    let lacks = missing(&subject.after, &scene.after.sources)
        .into_iter()
        .filter(is_news);
    let lacks = lacks.filter(|lack| scene.before.facts(&lack.source).exists.is_some());
    let finding = |lack| {
        format!(
            "after the apply {lack}, and {} requires it: new pods could not start",
            subject.after.id
        )
    };
    lacks
        .map(|lack| Finding::new("missing-source", finding(lack)))
        .collect()
}

/// Says once which of the controller's settings make the restarts take turns.
fn shared_pacing(session: &Session, items: &[Item]) -> Vec<Finding> {
    let settings = session.settings();
    let ours = items
        .iter()
        .filter(|item| item.action != Consequence::Apply)
        .count();
    let mut findings = Vec::new();
    if settings.halt_on_failure && ours > 1 {
        let message = "one user of each source goes first, and the others only if it succeeds";
        findings.push(Finding::new(Reason::Canary.as_str(), message.into()));
    }
    if (1..ours).contains(&settings.max_concurrent_rollouts) {
        let message = format!(
            "they go at most {} at a time",
            settings.max_concurrent_rollouts
        );
        findings.push(Finding::new(Reason::Concurrency.as_str(), message));
    }
    findings
}
