//! Takes in revisions and snapshots, and asks for each snapshot that is missing.
//!
//! The policy pins every pod with the label. So this goes by revisions alone, whether or not their
//! workload has opted in to restarts.

use std::sync::Arc;

use crate::engine::{Effect, Engine, RevisionProblem, SnapshotOrder};
use crate::fingerprint::{Revision, SourceId, WorkloadId};
use crate::index::{PinObject, PinResource, Resource, Watch};

impl Engine {
    /// What a list brings is looked at when it ends, in [`Self::review_revisions`].
    pub(in crate::engine) fn on_pin_event(&mut self, object: PinObject, exists: bool) {
        let pins = &mut self.cluster.pins;
        let before = match exists {
            true => pins.insert(object.clone(), self.cluster.arrival),
            false => pins.remove(&object),
        };
        // Most events are of a status, and what follows looks at every revision of the namespace.
        let controlled = match (&before, &object) {
            (Some(PinObject::Revision(old)), PinObject::Revision(new)) if exists && old == new => {
                return;
            }
            (Some(PinObject::UnpinnedPod(old)), PinObject::UnpinnedPod(new))
                if exists && old.controller == new.controller =>
            {
                return;
            }
            (Some(PinObject::UnpinnedPod(old)), _) => Some(old),
            _ => None,
        };
        let is_concerned = |it: &&Arc<Revision>| match &object {
            // Two workloads with one template share their snapshots' names.
            PinObject::Revision(revision) => it.suffix == revision.suffix,
            PinObject::Snapshot(snapshot) => snapshot.id.name.ends_with(&*it.suffix),
            PinObject::UnpinnedPod(pod) => {
                it.controls(pod) || controlled.is_some_and(|old| it.controls(old))
            }
        };
        let concerned = pins.named(object.namespace(), "").filter(is_concerned);
        let concerned: Vec<_> = concerned.cloned().collect();
        if let PinObject::Revision(revision) = &object {
            self.withdraw_needless_orders();
            self.mark_owner(revision);
        }
        concerned.iter().for_each(|it| self.review_revision(it));
    }

    pub(in crate::engine) fn finish_pin_list(
        &mut self,
        resource: PinResource,
        watch: &Watch,
        began: u64,
    ) {
        self.cluster.pins.drop_unlisted(resource, watch, began);
        self.cluster.pins.pack();
        self.cluster.watches_mut().list_ended(watch, true);
        self.review_revisions(Some(watch));
    }

    /// Those that `watch` covers, or all.
    pub(in crate::engine) fn review_revisions(&mut self, watch: Option<&Watch>) {
        self.withdraw_needless_orders();
        let namespace = watch.and_then(|it| it.namespace.as_ref());
        for revision in self.cluster.pins.revisions(namespace) {
            self.review_revision(&revision);
        }
    }

    pub(in crate::engine) fn on_snapshot_obstructed(&mut self, snapshot: &SourceId, why: String) {
        if let Some(order) = self.snapshot_orders.get(snapshot) {
            let problem = RevisionProblem::NoSnapshot {
                source: order.source.id.clone(),
                why,
            };
            self.effects
                .push(Effect::RevisionWarning(order.revision.clone(), problem));
        }
    }

    fn review_revision(&mut self, revision: &Arc<Revision>) {
        self.mark_owner(revision);
        if !self.may_pin() {
            return;
        }
        for (source, id) in revision.snapshots() {
            let resource = Resource::Pinning(PinResource::Snapshots(id.kind));
            let watch = self.cluster.watches().covering(resource, &id.namespace);
            if self.cluster.pins.snapshot(&id).is_some() {
                if self.snapshot_orders.remove(&id).is_some() {
                    self.effects.push(Effect::Snapshot(id, None));
                }
            } else if watch.complete && !self.snapshot_orders.contains_key(&id) {
                let order = Arc::new(SnapshotOrder {
                    revision: revision.clone(),
                    source: source.clone(),
                });
                self.snapshot_orders.insert(id.clone(), order.clone());
                self.effects.push(Effect::Snapshot(id, Some(order)));
            }
        }
        let controller = revision.controller_of_pods();
        if !self.cluster.pins.has_unpinned_pod(revision) {
            self.told_unpinned.remove(controller);
        } else if self.told_unpinned.insert(controller.into()) {
            let warning = Effect::RevisionWarning(revision.clone(), RevisionProblem::NotPinned);
            self.effects.push(warning);
        }
    }

    fn may_pin(&self) -> bool {
        let settings = &self.cluster.settings;
        self.cluster.is_leading && !settings.dry_run && settings.webhook_url.is_none()
    }

    fn withdraw_needless_orders(&mut self) {
        let (pins, may_pin) = (&self.cluster.pins, self.may_pin());
        let needless = self.snapshot_orders.extract_if(.., |_, order| {
            let present = pins.revision(&order.revision.id);
            !may_pin || present.is_none_or(|it| it.uid != order.revision.uid || it.pin.is_none())
        });
        self.effects
            .extend(needless.map(|(id, _)| Effect::Snapshot(id, None)));
    }

    fn mark_owner(&mut self, revision: &Revision) {
        if let Some(owner) = &revision.owner
            && let Some(kind) = self.cluster.kinds.find(&owner.kind)
        {
            let id = WorkloadId::new(kind.clone(), revision.id.namespace.clone(), &*owner.name);
            self.update(&id, |_| ());
        }
    }
}
