//! How far a change has got although its restart waits. Kubernetes gives a source's present content
//! to every container that starts, and to every volume that is mounted whole.

use jiff::Timestamp;

use super::Change;
use crate::fingerprint::{Pod, SourceId, Workload};

impl Pod {
    /// Whether a container has started in the second of `since`, or later.
    pub(crate) fn has_started_since(&self, since: Timestamp) -> bool {
        let start = self.last_start.map(Timestamp::as_second);
        start >= Some(since.as_second())
    }
}

/// How many of `pods`, which are of the workload's namespace, have had a container start on
/// `changes`, the first of which came at `since`.
pub(crate) fn pods_on_new_content(
    workload: &Workload,
    changes: &[Change],
    since: Timestamp,
    pods: &[Pod],
) -> usize {
    let reaches_pinned_pods = changes
        .iter()
        .any(|it| !workload.template.pins_wholly(&it.source));
    let is_exposed = |pod: &&Pod| {
        pod.has_started_since(since)
            && !pod.terminating
            && !pod.finished
            && (reaches_pinned_pods || !pod.is_pinned)
            && pod.belongs_to(&workload.id)
    };
    pods.iter().filter(is_exposed).count()
}

/// The changed sources whose files the kubelet updates in running pods.
pub(crate) fn mounted_live<'a>(
    workload: &'a Workload,
    changes: &'a [Change],
    is_pinned: bool,
) -> impl Iterator<Item = &'a SourceId> {
    let template = &workload.template;
    changes.iter().map(|it| &it.source).filter(move |source| {
        template
            .reference(source)
            .is_some_and(|it| it.is_mounted_whole)
            && !(is_pinned && template.pins_wholly(source))
    })
}
