//! Watches a round's workloads on the real server and enters what the controller did to them.
//!
//! The watches end when the API server is killed. A list then shows the sum of what was missed,
//! which can hide a violation but not make one up.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde_json::Value;

use super::objects::{self, LIFE_LABEL};
use super::oracle::Fact;
use super::plan::Kind;
use super::round::Round;
use super::server::{News, revision_of};

struct Seen {
    life: usize,
    template: Value,
    record: Value,
    present: bool,
}

pub struct Observer {
    round: Arc<Round>,
    kind: Kind,
    by_uid: HashMap<String, Seen>,
}

impl Observer {
    pub async fn run(round: Arc<Round>, kind: Kind) {
        let mut observer = Self {
            round,
            kind,
            by_uid: HashMap::new(),
        };
        loop {
            let _ = observer.list_and_watch().await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn list_and_watch(&mut self) -> anyhow::Result<()> {
        let collection = self.kind.collection(&self.round.site.namespace);
        let list = self.round.site.server.get(&collection).await?;
        let items = list["items"].as_array().map_or(&[][..], Vec::as_slice);
        let listed_at = revision_of(&list);
        let known: Vec<String> = self.by_uid.keys().cloned().collect();
        for item in items {
            self.seen(item);
        }
        for uid in known {
            if !items.iter().any(|item| item["metadata"]["uid"] == uid) {
                self.vanished(&uid, listed_at);
            }
        }

        let mut events = pin!(self.round.site.server.watch(&collection, listed_at).await?);
        while let Some(News { object, is_deleted }) = events.next().await {
            match is_deleted {
                true => self.vanished(uid_of(&object), revision_of(&object)),
                false => self.seen(&object),
            }
        }
        Ok(())
    }

    fn seen(&mut self, object: &Value) {
        let metadata = &object["metadata"];
        let life = metadata["labels"][LIFE_LABEL].as_str();
        let life: usize = life.and_then(|life| life.parse().ok()).expect("our label");
        let now = Seen {
            life,
            template: object["spec"]["template"].clone(),
            record: metadata["annotations"]["reroll/state"].clone(),
            present: true,
        };
        let workload = &self.round.plan.workloads[life];
        let enter = |fact| self.round.ledger.workload(revision_of(object), life, fact);
        let before = self.by_uid.get(uid_of(object));

        let is_run = workload.kind != self.kind;
        let new_pods = before.is_none_or(|before| before.template != now.template);
        let restarted = match before {
            None => is_run || self.by_uid.values().any(|other| other.life == life),
            Some(before) => {
                new_pods && before.template["spec"]["hostname"] == now.template["spec"]["hostname"]
            }
        };
        if restarted {
            enter(Fact::Restarted);
        }
        if let Some(record) = now.record.as_str()
            && !is_run
            && before.is_none_or(|before| before.record != now.record)
        {
            let parsed: Value = serde_json::from_str(record).expect("a record in JSON");
            enter(Fact::Recorded(parsed["key"].to_string()));
            enter(Fact::Note(record.to_owned()));
        }

        let rolls = matches!(self.kind, Kind::Deployment | Kind::StatefulSet);
        if rolls && new_pods && workload.finishes_rollouts {
            self.finish_rollout(&workload.name, &metadata["generation"]);
        }
        self.by_uid.insert(uid_of(object).to_owned(), now);
    }

    /// Stands in for kube-controller-manager, whose status writes race with the controller's.
    fn finish_rollout(&self, name: &str, generation: &Value) {
        let collection = self.kind.collection(&self.round.site.namespace);
        let path = format!("{collection}/{name}/status");
        let (server, status) = (
            self.round.site.server.clone(),
            objects::rolled_out(generation),
        );
        tokio::spawn(async move { server.patch(&path, &status).await });
    }

    fn vanished(&mut self, uid: &str, revision: u64) {
        let Some(gone) = self.by_uid.get_mut(uid).filter(|seen| seen.present) else {
            return;
        };
        gone.present = false;
        let life = gone.life;
        // A list can show a Job's successor together with its absence.
        let replaced = |other: &Seen| other.life == life && other.present;
        if self.round.plan.workloads[life].kind == self.kind && !self.by_uid.values().any(replaced)
        {
            self.round.ledger.workload(revision, life, Fact::Vanished);
        }
    }
}

fn uid_of(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().expect("a UID")
}
