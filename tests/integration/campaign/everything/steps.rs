//! Takes one step, as a user would, and enters it in the journal.

use serde_json::Value;

use super::journal::{Event, Moment};
use super::manifests::{self, name, source_kind, source_name};
use super::plan::{CUSTOM_SOURCE, Slot, Step, Version};
use super::round::Round;
use crate::campaign::server::{revision_of, unless};
use crate::harness::POD;

impl Round {
    pub async fn furnish(&self) {
        let (server, namespace) = (&self.site.server, &self.site.namespace);
        let _up = server.keep_up().await;
        for source in 0..=CUSTOM_SOURCE {
            let slots = Slot::all().filter(|it| it.source == source);
            let values = Vec::from_iter(slots.map(|it| (it, Version::first_of(it))));
            let (all, object) = (
                source_kind(source).collection(namespace),
                manifests::source(source, &values),
            );
            server.create(&all, &object).await.expect("a source");
        }
        for (number, workload) in self.plan.workloads.iter().enumerate() {
            let (all, object) = (
                workload.shape.kind().collection(namespace),
                manifests::workload(number, &self.plan),
            );
            server.create(&all, &object).await.expect("a workload");
        }
    }

    /// False if a webhook that is down has refused it.
    pub async fn perform(&self, step: Step) -> bool {
        let (server, namespace) = (&self.site.server, &self.site.namespace);
        match step {
            Step::Edit(slot, value) => {
                let _up = server.keep_up().await;
                let _no_pod_starts = self.editing.write().await;
                let all = source_kind(slot.source).collection(namespace);
                let path = format!("{all}/{}", source_name(slot.source));
                let written = server
                    .patch(&path, &manifests::source(slot.source, &[(slot, value)]))
                    .await;
                self.journal.add(
                    self.moment_of(&written.expect("an edit")),
                    Event::Edited(slot, value),
                );
                true
            }
            Step::Deploy(workload, release) => {
                let deployed = self
                    .patch_workload(workload, &manifests::deploy(release))
                    .await;
                deployed
                    .map(|at| self.journal.add(at, Event::Deployed(workload, release)))
                    .is_some()
            }
            Step::Close(workload, bar) | Step::Open(workload, bar) => {
                let patch = manifests::bar(bar, matches!(step, Step::Close(..)));
                self.patch_workload(workload, &patch).await.is_some()
            }
            Step::Reschedule(workload) => {
                let pod = self.world().apps.swap_remove(workload).pods.pop_first();
                if let Some((_, pod)) = pod {
                    self.delete_pod(&pod.seen.name).await;
                }
                true
            }
        }
    }

    pub async fn patch_workload(&self, workload: usize, patch: &Value) -> Option<Moment> {
        let _up = self.site.server.keep_up().await;
        let all = self.plan.workloads[workload]
            .shape
            .kind()
            .collection(&self.site.namespace);
        let written = self
            .site
            .server
            .patch(&format!("{all}/{}", name(workload)), patch)
            .await;
        unless(500, written).map(|it| self.moment_of(&it))
    }

    pub async fn delete_pod(&self, name: &str) {
        let _up = self.site.server.keep_up().await;
        let path = format!("{}/{name}", POD.collection(&self.site.namespace));
        unless(404, self.site.server.delete(&path).await);
    }

    /// For an object that was written since the server was last down.
    fn moment_of(&self, object: &Value) -> Moment {
        Moment {
            outages: self.site.server.outages().len(),
            revision: revision_of(object),
        }
    }
}
