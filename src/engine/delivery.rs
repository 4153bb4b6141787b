//! How a restart reaches the pods. It is chosen here, and nowhere else.

use crate::accessor::Restart;
use crate::decide::record::{LastRestart, Outcome};
use crate::fingerprint::Workload;
use crate::settings::Strategy;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// Change the pod template.
    Template(MarkerPlace),
    /// Set the time at this JSON pointer, which restarts the pods and leaves the template alone.
    Field(&'static str),
    Evict,
    /// Ask the operator, through the kind's restart annotation.
    Request,
    /// Delete the Job and create it again.
    Recreate(MarkerPlace),
    /// Start a run of the CronJob.
    Trigger(MarkerPlace),
    /// Only tell people.
    Notify,
}

/// Where in a pod template the marker goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MarkerPlace {
    Annotation,
    Variable,
    /// The annotation that `kubectl rollout restart` sets.
    RestartedAt,
}

impl Delivery {
    /// The delivery of the next restart. `last` is the restart before it.
    pub fn choose(workload: &Workload, last: Option<&LastRestart>) -> Self {
        let (kind, policy) = (&workload.id.kind, &workload.policy);
        let has_container = !workload.template.containers.is_empty();
        let place = match (policy.strategy, kind.restart) {
            (Strategy::Notify, _) => return Self::Notify,
            // Only the operator knows which pod may go when.
            _ if kind.is_described_by_pods() => return Self::Request,
            (Strategy::Evict, Restart::Patch) => return Self::Evict,
            (Strategy::EnvVars, _) if has_container => MarkerPlace::Variable,
            _ if workload.status.updates_in_place && has_container => MarkerPlace::Variable,
            (Strategy::RolloutRestart, Restart::Patch) => MarkerPlace::RestartedAt,
            (
                Strategy::Annotations
                | Strategy::EnvVars
                | Strategy::Evict
                | Strategy::RolloutRestart,
                _,
            ) => MarkerPlace::Annotation,
        };
        // A marker on an aborted Rollout sends its template out again. That is right only if the
        // template was rejected for nothing but the content of our own last restart.
        let is_our_failure = |last: &LastRestart| {
            let is_in_template = |marker| workload.template.markers.contains(marker);
            last.outcome == Outcome::Failed
                && !last.mixed
                && last.marker.as_ref().is_some_and(is_in_template)
        };
        let is_rejected = workload.status.abort.is_some() && !last.is_some_and(is_our_failure);
        match (kind.restart, kind.restart_field) {
            (Restart::Recreate, _) => Self::Recreate(place),
            (Restart::Trigger, _) => Self::Trigger(place),
            (Restart::Patch, Some(field)) if policy.by_field || is_rejected => Self::Field(field),
            (Restart::Patch, _) => Self::Template(place),
        }
    }

    /// The delivery that a past restart had, whatever the strategy has become since.
    pub fn of_past(workload: &Workload, last: &LastRestart) -> Self {
        let (kind, place) = (&workload.id.kind, MarkerPlace::Annotation);
        let is_in_field = last.marker.is_some() && last.marker == workload.restart_at;
        match (kind.restart, kind.restart_field) {
            (Restart::Recreate, _) => Self::Recreate(place),
            (Restart::Trigger, _) => Self::Trigger(place),
            (Restart::Patch, _) if last.evict_until.is_some() => Self::Evict,
            (Restart::Patch, _) if kind.is_described_by_pods() => Self::Request,
            (Restart::Patch, Some(field)) if is_in_field => Self::Field(field),
            (Restart::Patch, _) => Self::Template(place),
        }
    }

    /// Whether the workload's own controller replaces the pods. Its pause, its update strategy and
    /// its partition then decide how far the restart gets.
    pub fn relies_on_controller(self) -> bool {
        match self {
            Self::Template(_)
            | Self::Field(_)
            | Self::Request
            | Self::Recreate(_)
            | Self::Trigger(_) => true,
            Self::Evict | Self::Notify => false,
        }
    }

    /// Whether it replaces the pods within their revision, which so goes through none of a rollout's steps.
    pub fn keeps_revision(self) -> bool {
        match self {
            Self::Evict | Self::Field(_) => true,
            Self::Template(_)
            | Self::Request
            | Self::Recreate(_)
            | Self::Trigger(_)
            | Self::Notify => false,
        }
    }

    /// Whether it starts pods that run to completion, in place of replacing ones that serve.
    pub fn starts_a_job(self) -> bool {
        match self {
            Self::Recreate(_) | Self::Trigger(_) => true,
            Self::Template(_) | Self::Field(_) | Self::Request | Self::Evict | Self::Notify => {
                false
            }
        }
    }
}
