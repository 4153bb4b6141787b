//! Completes the workloads that have no pod template of their own.

use jiff::Timestamp;

use super::{Reading, Session};
use crate::act::owners::trace;
use crate::api::ApiError;
use crate::engine::record_of;
use crate::fingerprint::{Digest, Workload, WorkloadId};
use crate::index::{FirstSight, PodGroup};
use crate::watch::{List, Query};

impl Session {
    /// Gives a Rollout with a `workloadRef` its Deployment's template, and a kind that is described
    /// by its pods what those say.
    pub async fn complete_template(&self, workload: &mut Workload) -> anyhow::Result<()> {
        if workload.id.kind.is_described_by_pods() {
            self.describe_by_pods(workload).await;
        }
        let Some(name) = workload.template_of.clone() else {
            return Ok(());
        };
        let id = WorkloadId::new(
            self.kinds.deployment.clone(),
            workload.id.namespace.clone(),
            name,
        );
        if let Reading::Object(object) = self.read_workload(&id).await?
            && let Some(owner) = self.decode(&id.kind, object.to_string().as_bytes())
        {
            workload.template = owner.template;
        }
        Ok(())
    }

    async fn describe_by_pods(&self, workload: &mut Workload) {
        let id = workload.id.clone();
        let listed = self.pods_of(&id).await;
        let is_listed = listed.is_ok();
        let mut group = listed.unwrap_or_else(|error| {
            self.note(format!(
                "what {id} uses is taken from its record: cannot list its pods: {error}"
            ));
            PodGroup::default()
        });
        for question in group.take_untraced(workload) {
            let owner = &question.owner;
            let traced = trace(&self.api, &id, &workload.uid, owner).await;
            let chain = traced.unwrap_or_else(|_| {
                self.note(format!("the pods of {} are told by their labels alone, since their owners cannot be read", id.kind.resource()));
                [Digest::of([&owner.uid])].into()
            });
            group.learn(&question, Ok(chain));
        }
        let recorded = record_of(workload).map(|it| it.baseline(&id.namespace).references());
        group.describe(workload, || recorded.unwrap_or_default());
        workload.status.replicas.take_if(|_| !is_listed);
    }

    async fn pods_of(&self, id: &WorkloadId) -> Result<PodGroup, ApiError> {
        let mut group = PodGroup::default();
        let Some(selector) = id.pod_selector() else {
            return Ok(group);
        };
        let mut list = List::new(&self.api, Query::pods_of(id, &selector));
        while let Some(json) = list.next().await? {
            let pod = self.fingerprinter.operated_pod(&id.kind, &json).ok();
            if let Some(pod) = pod.filter(|pod| !pod.is_finished) {
                group.insert(pod, 0, FirstSight::Other, Timestamp::UNIX_EPOCH);
            }
        }
        Ok(group)
    }
}
