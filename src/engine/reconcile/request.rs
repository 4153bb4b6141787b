//! A restart that an operator is asked for. Only the pods can show how it is doing.

use jiff::Timestamp;

use super::field::LATE_RECHECK;
use super::{Need, Pass};
use crate::accessor::Progress;
use crate::decide::Change;
use crate::decide::record::{LastRestart, Outcome, Requested};
use crate::engine::PodRequest;
use crate::engine::cluster::Cluster;
use crate::engine::state::WorkloadState;
use crate::fingerprint::{OperatedPod, WorkloadId};
use crate::index::{PodGroup, RequestMoment, SCALE_DOWN_PATIENCE};
use crate::pace::{CLOCK_TOLERANCE, later, whole_seconds};

/// Creation times are whole seconds, and we know the API server's time only to within one more.
const SECONDS_TO_TELL_APART: i64 = 2;

impl Pass<'_> {
    /// A replacement in the second of the newest pod would pass for old.
    pub(super) fn is_past_newest_pod(&mut self) -> bool {
        let newest = requested(&self.state.workload.id, self.cluster, self.now).until;
        let past = newest.saturating_add(SECONDS_TO_TELL_APART);
        let past = Timestamp::from_second(past).unwrap_or_default();
        past > later(self.now, CLOCK_TOLERANCE) || self.is_due(past)
    }

    /// `reported` says whether the pods, and the kind's condition, are ready.
    pub(super) fn progress_of_request(
        &mut self,
        last: &LastRestart,
        reported: Progress,
    ) -> Progress {
        let (cluster, id) = (self.cluster, &self.state.workload.id);
        let (count, wanted) = (
            pods(id, cluster).count(),
            last.requested.map_or(0, |it| it.pods),
        );
        let changed = cluster
            .pods
            .of(id)
            .map(|it| it.changed)
            .filter(|_| count > 0);
        let has_finished = old_pods(self.state, last, cluster).next().is_none()
            && (count >= wanted
                || changed.is_some_and(|it| self.is_scaled_down(later(it, SCALE_DOWN_PATIENCE))));
        if has_finished {
            reported
        } else {
            Progress::Rolling
        }
    }

    /// Whether the missing pods have stayed away until `time`, by a fresh read too.
    fn is_scaled_down(&mut self, time: Timestamp) -> bool {
        if self.state.workload.template.selector.is_none() {
            return self.is_due(time);
        }
        let check = &self.state.delivering.replacement;
        let (is_out, answered) = (check.is_out, check.answered);
        if answered >= time && self.has_watched_newest_pod() {
            return true;
        }
        if !is_out && self.is_due(time.max(later(answered, LATE_RECHECK))) {
            self.decision.needs.push(Need::LivePods);
        }
        false
    }

    /// A broken watch shows no new pod either. So before a request counts as ignored, which lets the
    /// content go to another workload, the pods are read afresh.
    pub(super) fn awaits_pods_of_request(
        &mut self,
        last: &LastRestart,
        deadline: Timestamp,
    ) -> bool {
        let can_read = self.state.workload.template.selector.is_some();
        let check = &self.state.delivering.replacement;
        let awaits =
            can_read && last.telling && self.looks_ignored(last) && check.answered < deadline;
        if awaits && !check.is_out {
            self.decision.needs.push(Need::LivePods);
        }
        awaits
    }

    fn looks_ignored(&self, last: &LastRestart) -> bool {
        let (id, cluster) = (&self.state.workload.id, self.cluster);
        last.requested.is_some_and(|it| {
            let has_lost_none = it.pods.saturating_sub(it.missing) <= pods(id, cluster).count();
            !it.tried && has_lost_none && !has_new_pod(it, id, cluster)
        })
    }

    /// A read that failed shows no pod, and so confirms only a watch that shows none.
    fn has_watched_newest_pod(&self) -> bool {
        let (id, cluster) = (&self.state.workload.id, self.cluster);
        match &self.state.delivering.replacement.pods {
            Some(read) => {
                Some(read.newest) <= cluster.pods.of(id).and_then(PodGroup::newest_labelled)
            }
            None => pods(id, cluster).next().is_none(),
        }
    }

    /// What was asked, and what has not come of it.
    pub(super) fn obstacle_of_request(&self, last: &mut LastRestart) -> String {
        let (workload, cluster) = (&self.state.workload, self.cluster);
        let Some(request) = workload.id.kind.restart_annotation() else {
            return String::new();
        };
        let place = match request.target.as_str() {
            "object" => "on the object".into(),
            "pods" => "on its pods".into(),
            pointer => format!("in {pointer}"),
        };
        let is_removed =
            request.map().is_some() && !request.is_constant() && workload.restart_at.is_none();
        let removal = if is_removed {
            ", which someone has removed"
        } else {
            ""
        };
        let mut all = pods(&workload.id, cluster);
        let is_untried = self.looks_ignored(last) && self.has_watched_newest_pod();
        let old = old_pods(self.state, last, cluster).next();
        let state = match (all.find(|pod| !pod.is_serving), old) {
            (Some(unready), _) => format!("pod {} is not ready", unready.name),
            (None, Some(old)) => format!("pod {} has not been replaced", old.name),
            (None, None) => "not all of its pods are back".into(),
        };
        // If no pod has had the content, this is no verdict on it.
        last.telling &= !is_untried;
        format!(
            "; its operator was asked through {} {place}{removal}, and {state}",
            request.key
        )
    }

    /// It goes on past the timeout, so that the rollout can recover.
    pub(super) fn due_pod_request(&self) -> Option<Timestamp> {
        let request = self.state.workload.id.kind.restart_annotation()?;
        let last = self.state.notes.last.as_ref().filter(|it| it.is_open())?;
        (request.map().is_none() && last.requested.is_some()).then_some(last.at)
    }

    /// Pods that were all created after a change have its content.
    pub(super) fn note_replaced_pods(&mut self) {
        if self.state.staleness.is_stale()
            && let Some(group) = self.cluster.pods.of(&self.state.workload.id)
        {
            self.state.templates.replaced = group.replaced();
        }
    }
}

/// The pods that a request made now is to replace.
fn requested(id: &WorkloadId, cluster: &Cluster, now: Timestamp) -> Requested {
    let (pods, missing) = (pods(id, cluster), cluster.pods.missing(id, now));
    Requested {
        until: pods
            .clone()
            .map(|pod| pod.created)
            .max()
            .unwrap_or_default(),
        pods: pods.count() + missing,
        missing,
        tried: false,
    }
}

/// As [`requested`], with what a request for `changes` takes over from one that has not succeeded.
pub(super) fn next_request(
    state: &WorkloadState,
    changes: &[Change],
    cluster: &Cluster,
    now: Timestamp,
) -> Requested {
    let id = &state.workload.id;
    let mut next = requested(id, cluster, now);
    let open = state.notes.last.as_deref().filter(|it| it.is_open());
    let Some((last, earlier)) = open.zip(open.and_then(|it| it.requested)) else {
        return next;
    };
    // In the middle of the restart before, a pod may be missing.
    if earlier.pods > next.pods {
        (next.pods, next.missing) = (earlier.pods, earlier.missing);
    }
    let may_be_corrected = |cause: &Change| changes.iter().any(|it| it.touches_same_content(cause));
    next.tried = last.telling
        && (earlier.tried || has_new_pod(earlier, id, cluster) || last.outcome == Outcome::Failed)
        && !last.causes(&id.namespace).iter().any(may_be_corrected);
    next
}

/// The order for those old pods that do not carry the request yet.
pub fn pod_request(state: &WorkloadState, cluster: &Cluster) -> Option<PodRequest> {
    let (id, last) = (&state.workload.id, state.notes.last.as_ref()?);
    let request = id.kind.restart_annotation()?;
    let value = request.value_at(&whole_seconds(last.at).to_string());
    let lacking =
        old_pods(state, last, cluster).filter(|pod| pod.request.as_deref() != Some(&value));
    Some(PodRequest {
        pods: lacking
            .map(|pod| (pod.name.clone(), pod.uid.clone()))
            .collect(),
        key: request.key.clone(),
        value,
    })
}

pub(super) fn pods<'a>(
    id: &WorkloadId,
    cluster: &'a Cluster,
) -> impl Iterator<Item = &'a OperatedPod> + Clone + use<'a> {
    cluster.pods.of(id).into_iter().flat_map(PodGroup::own)
}

/// Whether any pod is newer than those that we knew when we decided. One that a lagging watch had
/// hidden may be from before the request, and yet have been made for the request before it.
fn has_new_pod(request: Requested, id: &WorkloadId, cluster: &Cluster) -> bool {
    pods(id, cluster).any(|pod| pod.created > request.until)
}

/// A pod that we heard of only after we had decided is old too, if it is from before the request.
fn old_pods<'a>(
    state: &WorkloadState,
    last: &LastRestart,
    cluster: &'a Cluster,
) -> impl Iterator<Item = &'a OperatedPod> + use<'a> {
    let asked = last.at.as_second();
    let landed_as = cluster.has_one_etcd.then_some(state.delivering.landed_as);
    let request = RequestMoment {
        newest_known: last.requested.map_or(asked, |it| it.until),
        version: landed_as.unwrap_or_default(),
        surely_before: asked - SECONDS_TO_TELL_APART,
    };
    let group = cluster.pods.of(&state.workload.id).into_iter();
    group.flat_map(move |it| it.own_from_before(request))
}
