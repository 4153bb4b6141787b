//! Takes one step of the plan, as a user would, and enters it in the ledger.

use super::objects;
use super::oracle::Fact;
use super::plan::Step;
use super::round::Round;
use super::server::{revision_of, unless};

impl Round {
    pub async fn perform(&self, step: Step) {
        let (server, ledger) = (&self.site.server, &self.ledger);
        let _up = server.keep_up().await;
        let stamp = ledger.revision();
        let source_paths = |source| {
            let collection = objects::source_collection(source, &self.site.namespace);
            let path = format!("{collection}/{}", objects::source_name(source));
            (collection, path)
        };
        let workload_paths = |life: usize| {
            let workload = &self.plan.workloads[life];
            let collection = workload.kind.collection(&self.site.namespace);
            let path = format!("{collection}/{}", workload.name);
            (collection, path)
        };

        match step {
            Step::Furnish(source) => {
                let (collection, _) = source_paths(source);
                let object = objects::source(source, [0, 0], stamp);
                let written = server.create(&collection, &object).await.expect("a source");
                ledger.source_written(revision_of(&written), source, [0, 0], None);
            }
            Step::Edit(source, content) => {
                let (_, path) = source_paths(source);
                let patch = objects::source(source, content, stamp);
                let written = server.patch(&path, &patch).await.expect("an edit");
                ledger.source_written(revision_of(&written), source, content, None);
            }
            Step::Recreate(source, content) => {
                let (collection, path) = source_paths(source);
                let missing_since = unless(404, server.delete(&path).await).map(|_| stamp);
                let object = objects::source(source, content, stamp);
                let written = server.create(&collection, &object).await.expect("a source");
                ledger.source_written(revision_of(&written), source, content, missing_since);
            }
            Step::Deploy {
                workload: life,
                strips_record,
            } => {
                let (_, path) = workload_paths(life);
                let patch = objects::deploy(self.plan.workloads[life].kind, stamp, strips_record);
                let revision = revision_of(&server.patch(&path, &patch).await.expect("a deploy"));
                ledger.workload(revision, life, Fact::Deployed);
                if strips_record {
                    ledger.workload(revision, life, Fact::RecordStripped);
                }
            }
            Step::Create(life) => {
                let (collection, _) = workload_paths(life);
                let object = objects::workload(life, &self.plan.workloads[life]);
                // The controller may have brought back the Job that had this name.
                if let Some(created) = unless(409, server.create(&collection, &object).await) {
                    ledger.workload(revision_of(&created), life, Fact::Created);
                }
            }
            Step::Delete(life) => {
                // A Job that is being recreated is not there to delete; its user gave it up all
                // the same. The name may by now be that of an earlier life, given up before.
                let (_, path) = workload_paths(life);
                ledger.workload(stamp, life, Fact::DeletedByUser);
                unless(404, server.delete(&path).await);
            }
        }
    }
}
