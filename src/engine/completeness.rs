//! Whether we know enough of a workload and its sources to decide anything.

use jiff::Timestamp;

use super::Engine;
use super::tracked::Tracked;
use crate::accessor::Restart;
use crate::fingerprint::{SourceKind, Workload, WorkloadId};
use crate::index::{Resource, WatchState};

impl Engine {
    pub(super) fn assess(&self, tracked: &mut Tracked, now: Timestamp) {
        let sees_everything = self
            .source_feeds(&tracked.workload)
            .all(|feed| !feed.listing && !feed.refused);
        tracked.assess(&self.sources, self.triggers, sees_everything, now);
    }

    /// Whether its rollouts are our business. Those of any other must hold up nobody.
    pub(super) fn is_followed(&self, tracked: &Tracked) -> bool {
        let workload = &tracked.workload;
        workload.is_opted_in()
            && (tracked.writes.is_recreating() || !(workload.deleting || tracked.is_gone))
            && !tracked.ledger.is_foreign_format
            && workload.has_template()
            && self.is_in_scope(&workload.id.namespace)
    }

    /// Whether every list that a decision on this workload needs is complete.
    pub(super) fn may_decide(&mut self, tracked: &Tracked) -> bool {
        let (workload, id) = (&tracked.workload, &tracked.workload.id);
        let is_ours = self.is_in_scope(&id.namespace) && !tracked.ledger.is_foreign_format;
        let own = self.feed_of(id);
        if !is_ours || workload.deleting || tracked.is_gone || !own.complete || own.listing {
            return false;
        }
        if !workload.is_opted_in() {
            return true;
        }
        let is_kind_ready = match id.kind.restart {
            Restart::Patch => true,
            Restart::Recreate => self
                .recovering
                .as_ref()
                .is_some_and(|jobs| !jobs.contains(id)),
            Restart::Trigger => !self.feed_of_runs(tracked).listing,
        };

        is_kind_ready
            && workload.has_template()
            && !self.source_feeds(workload).any(|feed| feed.listing)
            && !self.is_listing_for_others(workload)
    }

    /// Whether a list is under way without which we cannot tell how other workloads stand.
    fn is_listing_for_others(&self, workload: &Workload) -> bool {
        let feeds = &self.sources.feeds;
        let is_ordered = !workload.policy.pacing.after.is_empty();
        (self.is_paced_globally() && feeds.is_listing_workloads())
            || (is_ordered && feeds.is_listing_in(&workload.id.namespace))
    }

    pub(super) fn feed_of(&self, id: &WorkloadId) -> WatchState {
        self.sources
            .feeds
            .covering(Resource::Workload(id.kind.clone()), &id.namespace)
    }

    fn source_feeds(&self, workload: &Workload) -> impl Iterator<Item = WatchState> {
        let (policy, namespace) = (&workload.policy, &workload.id.namespace);
        let is_used = |kind: &SourceKind| {
            let mut references = workload.template.references.iter();
            !policy.rules(*kind).named.is_empty()
                || references.any(|reference| reference.source.kind == *kind)
        };
        let rotations =
            is_used(&SourceKind::SecretProviderClass).then_some((Resource::Rotations, namespace));
        let kinds = SourceKind::ALL.into_iter().filter(is_used);
        kinds
            .map(move |kind| (Resource::Source(kind), namespace))
            .chain(rotations)
            .chain(
                policy
                    .extras
                    .iter()
                    .map(|extra| (Resource::Source(extra.kind), &extra.namespace)),
            )
            .map(|(resource, namespace)| self.sources.feeds.covering(resource, namespace))
    }
}
