//! Watches a round's objects on the real server. It enters them in the journal, and passes them on
//! to the kubelet and the operator.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use futures::StreamExt;
use serde_json::Value;
use tokio::task::JoinSet;

use super::journal::{Event, Moment};
use super::manifests::{DATABASE, WORKLOAD_LABEL, number_of};
use super::round::Round;
use super::sightings::{PodSighting, WorkloadSighting};
use super::{kubelet, operator};
use crate::campaign::server::{News, revision_of};
use crate::harness::{Kind, POD, SECRET, is_being_deleted};

pub struct Observer {
    round: Arc<Round>,
    /// Secrets are watched in the controller's namespace, for its key.
    kind: Kind,
    /// How far the watch has got.
    reached: Option<Moment>,
    /// Most writes of a workload's status change nothing that the oracle looks at.
    workloads: HashMap<usize, WorkloadSighting>,
    starting_pods: JoinSet<()>,
}

impl Observer {
    pub async fn run(round: Arc<Round>, kind: Kind) {
        let mut observer = Self {
            round,
            kind,
            reached: None,
            workloads: HashMap::new(),
            starting_pods: JoinSet::new(),
        };
        loop {
            let _ = observer.list_and_watch().await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn list_and_watch(&mut self) -> kube::Result<()> {
        let round = Arc::clone(&self.round);
        let (site, journal) = (&round.site, &round.journal);
        let namespace = if self.kind == SECRET {
            &site.home
        } else {
            &site.namespace
        };
        let collection = self.kind.collection(namespace);

        let up = site.server.keep_up().await;
        let outages = site.server.outages().len();
        let at = |revision| Moment { outages, revision };
        let list = site.server.get(&collection).await?;
        let listed_at = revision_of(&list);
        let mut events = pin!(site.server.watch(&collection, listed_at).await?);
        drop(up);

        if let Some(reached) = self.reached.replace(at(listed_at)) {
            journal.add(reached.max(at(0)), Event::BlindUntil(listed_at));
        }
        self.workloads.clear();
        let items = list["items"].as_array().into_iter().flatten();
        let (going, items): (Vec<_>, Vec<_>) = items.partition(|it| is_being_deleted(it));
        if self.kind == POD {
            // A deletion takes two writes, and an outage can fall between them.
            for name in going
                .iter()
                .filter_map(|it| it["metadata"]["name"].as_str())
            {
                site.server.delete(&format!("{collection}/{name}")).await?;
            }
            journal.add(
                at(listed_at),
                Event::PodsListed(items.iter().copied().map(uid_of).collect()),
            );
        }
        for item in items {
            self.seen(at(revision_of(item)), item.clone()).await?;
        }
        while let Some(News { object, is_deleted }) = events.next().await {
            let moment = at(revision_of(&object));
            self.reached = Some(moment);
            // No node has the pods, so a deleted one is gone at once.
            let is_going = is_deleted || is_being_deleted(&object);
            match (is_going, self.kind) {
                (true, POD) => journal.add(moment, Event::PodGone(uid_of(&object))),
                (true, _) => {}
                (false, _) => self.seen(moment, object).await?,
            }
        }
        Ok(())
    }

    async fn seen(&mut self, moment: Moment, object: Value) -> kube::Result<()> {
        let round = &self.round;
        if let Some(key) = object["data"]["key"].as_str() {
            let key = BASE64_STANDARD.decode(key).expect("base64");
            round.keys.lock().unwrap().insert(key);
        }
        let label = object["metadata"]["labels"][WORKLOAD_LABEL].as_str();
        let Some(workload) = label.and_then(number_of) else {
            return Ok(());
        };
        if self.kind == POD {
            let pod = PodSighting::of(&object);
            let is_waiting = pod.values.is_empty();
            round
                .journal
                .add(moment, Event::Pod(workload, uid_of(&object), pod));
            if is_waiting {
                self.starting_pods
                    .spawn(kubelet::start(Arc::clone(round), workload, object));
            }
            while let Some(ended) = self.starting_pods.try_join_next() {
                ended.expect("the kubelet not to panic");
            }
            return Ok(());
        }
        let sighting = WorkloadSighting::of(&object);
        let before = self.workloads.insert(workload, sighting.clone());
        let has_new_template = before
            .as_ref()
            .is_none_or(|it| it.template != sighting.template);
        if before.as_ref() != Some(&sighting) {
            round
                .journal
                .add(moment, Event::Workload(workload, sighting));
        }
        if self.kind == DATABASE && has_new_template {
            operator::reconcile(&round.site, &object).await?;
        }
        Ok(())
    }
}

fn uid_of(object: &Value) -> String {
    object["metadata"]["uid"]
        .as_str()
        .expect("a UID")
        .to_owned()
}
