//! Step 4: the one write, together with the state that will hold once it lands.

use std::time::Duration;

use jiff::Timestamp;

use super::{Pass, Step, request, runs, undo};
use crate::accessor::Concurrency;
use crate::decide::record::{Body, LastRestart, Notes, Outcome, Record};
use crate::decide::{Baseline, expressions};
use crate::engine::cluster::Cluster;
use crate::engine::delivery::{Delivery, MarkerPlace};
use crate::engine::state::{Attempt, BodyDigest, PodCheck, RecordVersion, Renewal, WorkloadState};
use crate::engine::{Action, Marker};
use crate::fingerprint::{Digest, Name, RESTARTED_AT_ANNOTATION, SourceKind};
use crate::pace::{later, whole_seconds};

impl Pass<'_> {
    /// Whether the delivery has all that it needs. `Err` says why it cannot be had.
    pub(super) fn prepare_delivery(&mut self) -> Result<bool, String> {
        match self.state.delivery() {
            Delivery::Evict => {
                let pods = self.pods().transpose();
                let pods = pods.inspect_err(|_| self.state.staleness.pods = PodCheck::NotAsked);
                Ok(pods?.is_some())
            }
            Delivery::Template(_)
            | Delivery::Field(_)
            | Delivery::Recreate(_)
            | Delivery::Trigger(_) => Ok(true),
            Delivery::Request => Ok(self.is_past_newest_pod()),
            Delivery::Notify => Ok(false),
        }
    }
}

/// The write for a step, and the text of the record that goes with it.
pub fn write(
    state: &WorkloadState,
    cluster: &Cluster,
    step: Step,
    now: Timestamp,
) -> (Attempt, Option<String>) {
    let (action, restart) = match step {
        Step::Record => (Action::Record, None),
        Step::Resume => (Action::Resume, None),
        Step::Undo => (
            undo::undo(state, cluster)
                .and_then(Result::ok)
                .unwrap_or(Action::Record),
            None,
        ),
        Step::Restart => {
            restart(state, cluster, now).map_or((Action::Record, None), |it| (it.0, Some(it.1)))
        }
    };
    let writes_record = state.workload.is_opted_in() && !matches!(action, Action::Trigger { .. });
    let (record, text) = writes_record
        .then(|| record(state, cluster, restart.as_ref(), now))
        .unzip();
    let attempt = Attempt {
        version: state.workload.version,
        action,
        record,
        restart,
    };
    (attempt, text)
}

fn record(
    state: &WorkloadState,
    cluster: &Cluster,
    restart: Option<&Renewal>,
    now: Timestamp,
) -> (RecordVersion, String) {
    let workload = &state.workload;
    let (baseline, body) = match restart {
        Some(Renewal {
            baseline, notes, ..
        }) => {
            let body = Body::new(baseline, notes.clone(), &workload.id.namespace);
            (
                baseline,
                body.with_annex(state.annex.clone().after_restart()),
            )
        }
        None => (&state.baseline, state.body()),
    };
    let counter = state.record.next_counter();
    let mut record = Record::new(counter, cluster.key, workload.uid.clone(), body);
    record.refs = Some(workload.template.references_digest());
    let has_expression = |kind| expressions(workload, kind).next().is_some();
    if !cluster.sources.filtered && SourceKind::ALL.into_iter().any(has_expression) {
        record.matched_until = Some(baseline.matched_until.unwrap_or(now.as_second()));
    }
    let text = record.to_text();
    let version = RecordVersion {
        counter,
        text: Digest::of_record(&text),
        body: BodyDigest::of(record.body),
    };
    (version, text)
}

/// `None` if there is nothing to deliver, or no way to.
fn restart(state: &WorkloadState, cluster: &Cluster, now: Timestamp) -> Option<(Action, Renewal)> {
    let (workload, changes) = (&state.workload, state.staleness.changes.clone());
    let baseline = state.renewed_baseline(cluster);
    let mut notes = Notes {
        wait: None,
        ack: workload.request.clone().or(state.notes.ack.clone()),
        ..state.notes.clone()
    };
    if workload.policy.has_flap_guard {
        notes.flap.note_restart(now);
    }

    let mut last = LastRestart::new(now, &state.causes_with(&changes), &workload.id.namespace);
    last.telling = state.counts_as_canary();
    last.fallback = undo::fallback(state);
    last.immutable = cluster
        .first_cached(&changes)
        .map(|id| id.relative_to(&workload.id.namespace));
    let is_capped = cluster.settings.max_concurrent_rollouts > 0;
    last.slot_since = state.slot_since().filter(|_| is_capped);
    let is_purely_ours = |earlier: &LastRestart| earlier.is_open() && !earlier.mixed;
    last.mixed = workload.status.has_old_pods && !notes.last.as_deref().is_some_and(is_purely_ours);

    let in_template = |place| template_marker(state, &baseline, place, now);
    let in_place = |marker| Action::Restart {
        marker: Some(marker),
        pause: state.restart_begins_pause().then(|| whole_seconds(now)),
    };
    let action = match state.delivery() {
        Delivery::Template(place) => in_place(in_template(place)?),
        Delivery::Field(pointer) => in_place(Marker::Field {
            pointer,
            time: unused_value(state, now, str::to_owned),
        }),
        Delivery::Request => {
            let annotation = workload.id.kind.restart_annotation()?;
            last.requested = Some(request::next_request(state, &changes, cluster, now));
            // Without a map, the pods are annotated once the record has landed.
            let marker = annotation.map().map(|map| Marker::Entry {
                map: map.into(),
                key: annotation.key.clone(),
                value: unused_value(state, now, |time| annotation.value_at(time)),
            });
            Action::Restart {
                marker,
                pause: None,
            }
        }
        Delivery::Evict => {
            let PodCheck::Known(Ok(pods)) = &state.staleness.pods else {
                return None;
            };
            last.evict_until = Some(pods.newest);
            Action::Restart {
                marker: None,
                pause: None,
            }
        }
        Delivery::Recreate(place) => Action::Recreate {
            marker: in_template(place)?,
        },
        Delivery::Trigger(place) => {
            let count = notes.runs.unwrap_or_default();
            notes.runs = Some(count.wrapping_add(1));
            Action::Trigger {
                marker: in_template(place)?,
                name: runs::name(workload, count),
                content: baseline.digest(),
                replaces: match workload.status.concurrency {
                    Concurrency::Replace => runs::active(state, cluster),
                    Concurrency::Allow | Concurrency::Forbid => Vec::new(),
                },
            }
        }
        Delivery::Notify => return None,
    };
    last.marker = match &action {
        Action::Trigger { name, .. } => Some(name.clone()),
        action => action.marker().cloned(),
    };

    let blocking_pod = state.blocking_pod();
    if let Some(pod) = &blocking_pod {
        last.outcome = Outcome::Owner;
        last.detail = format!("pod {pod} is not ready, and must be deleted");
    }
    notes.last = Some(Box::new(last));
    let renewal = Renewal {
        baseline,
        notes,
        changes,
        arrival: cluster.arrival,
        at: now,
        blocking_pod,
    };
    Some((action, renewal))
}

/// The value for the present time, which is moved on if restarts within the same second have taken it.
fn unused_value(state: &WorkloadState, now: Timestamp, value_at: impl Fn(&str) -> String) -> Name {
    let value_after = |seconds| {
        let time = later(whole_seconds(now), Duration::from_secs(seconds));
        value_at(&time.to_string())
    };
    // The marker of an undone restart would bring back that revision, with its snapshots.
    let last = state
        .notes
        .last
        .as_ref()
        .and_then(|it| it.marker.as_deref());
    let is_taken = |value: &str| state.workload.has_marker(value) || last == Some(value);
    let taken = (0..60).rfind(|it| is_taken(&value_after(*it)));
    value_after(taken.map_or(0, |seconds| seconds + 1)).into()
}

/// A marker that differs from any before it, even when content returns to an earlier value.
fn template_marker(
    state: &WorkloadState,
    baseline: &Baseline,
    place: MarkerPlace,
    now: Timestamp,
) -> Option<Marker> {
    let source = state.staleness.changes.first()?.source.clone();
    let parts: [&[u8]; 4] = [
        state.workload.uid.as_bytes(),
        &state.workload.version.to_be_bytes(),
        &state.record.next_counter().to_be_bytes(),
        &baseline.digest().to_string().into_bytes(),
    ];
    let hash = Digest::of(parts).to_string().into();
    Some(match place {
        MarkerPlace::Annotation => Marker::Annotation {
            source,
            hash,
            at: now,
        },
        MarkerPlace::RestartedAt => Marker::Entry {
            map: format!(
                "{}/metadata/annotations",
                state.workload.id.kind.pod_template
            ),
            key: RESTARTED_AT_ANNOTATION.into(),
            value: unused_value(state, now, str::to_owned),
        },
        MarkerPlace::Variable => Marker::Variable {
            source,
            hash,
            in_use: baseline.ids().cloned().collect(),
        },
    })
}
