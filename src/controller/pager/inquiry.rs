//! Finds out what the engine does not know of a failure, and warns on its sources.
//!
//! It runs beside the restarts and shares nothing with them. What is refused, or not back by the
//! deadline, is left out.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use jiff::Timestamp;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::accessor::collection;
use crate::api::{Api, ApiError, escape};
use crate::commands;
use crate::engine::{FailureFacts, PodOwner, PodSearch};
use crate::fingerprint::{FailingPod, OwnedObject, Pod, WorkloadId};
use crate::report::Subject;
use crate::report::background::{Aftermath, Background};
use crate::report::events::{Event, Events, NOTE_LIMIT};
use crate::text::{printable, truncate};
use crate::watch::{List, Query};

/// The alerts behind a failure's wait for it, so this bounds their delay too.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
const MAX_CONCURRENT: usize = 4;
const MAX_DETAIL_BYTES: usize = 200;

#[derive(Clone)]
pub(super) struct Investigator {
    api: Api,
    events: Events,
    permits: Arc<Semaphore>,
}

pub(super) struct Inquiry {
    pub workload: WorkloadId,
    pub detail: String,
    pub facts: FailureFacts,
    /// Answers if the restart is undone.
    pub undo: Option<oneshot::Receiver<()>>,
    /// The sources to warn on, without their UIDs, each with the plural of its kind.
    pub sources: Vec<(Subject, String)>,
}

impl Investigator {
    pub fn new(api: Api, events: Events) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_CONCURRENT));
        Self {
            api,
            events,
            permits,
        }
    }

    pub async fn look_into(self, inquiry: Inquiry) -> Background {
        let Inquiry {
            workload,
            detail,
            facts,
            undo,
            sources,
        } = inquiry;
        let deadline = Instant::now() + PATIENCE;
        let search = facts.pods.as_ref();
        let pod = search.map(|it| self.ask(deadline, self.worst_pod(&workload, it, facts.began)));
        let (pod, undone, sources) = tokio::join!(
            OptionFuture::from(pod),
            OptionFuture::from(undo.map(|undo| timeout_at(deadline, undo))),
            join_all(sources.into_iter().map(|it| self.identify(it, deadline))),
        );
        let (pod, undone) = (pod.flatten().flatten(), matches!(undone, Some(Ok(Ok(())))));
        // An undo takes the pod away.
        let next_command = match pod.as_ref().filter(|_| !undone) {
            Some(pod) => commands::inspect(pod, &workload.namespace),
            None => commands::explain(&workload),
        };
        let mut background = Background {
            aftermath: Some(Aftermath {
                pod,
                held: facts.held,
                undone,
                next_command,
            }),
            ..Background::of(facts.changes)
        };
        for source in sources {
            self.events.publish(Event {
                note: note(&workload, &detail, &background, &source.namespace),
                subject: source,
                reason: "RolloutFailed",
                warning: true,
            });
        }
        if let Some(aftermath) = &mut background.aftermath {
            aftermath.held += facts.held_by_copies;
        }
        background
    }

    async fn ask<T>(
        &self,
        deadline: Instant,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Option<T> {
        let in_turn = async {
            let _permit = self.permits.acquire().await;
            request.await
        };
        let answer = timeout_at(deadline, in_turn).await;
        let log =
            |error: &ApiError| tracing::info!(%error, "a failure is reported without some details");
        answer
            .unwrap_or(Err(ApiError::TimedOut))
            .inspect_err(log)
            .ok()
    }

    async fn worst_pod(
        &self,
        workload: &WorkloadId,
        search: &PodSearch,
        began: Timestamp,
    ) -> Result<Option<FailingPod>, ApiError> {
        let mut list = List::new(&self.api, Query::pods_of(workload, &search.selector));
        let is_own = |pod: &Pod| match &search.owner {
            PodOwner::Named(owner) => pod.belongs_to(owner),
            PodOwner::Traced(uids) => uids.contains(&pod.uid),
        };
        let mut worst = None;
        while let Some(json) = list.next().await? {
            let found = Pod::decode(&json).ok().filter(is_own).and_then(|pod| {
                let failing = FailingPod::of(&pod, &json, began)?;
                let is_new = pod.created >= began.as_second();
                Some((
                    (!pod.terminating, is_new, failing.weight(), pod.created),
                    failing,
                ))
            });
            worst = worst.into_iter().chain(found).max_by_key(|(rank, _)| *rank);
        }
        Ok(worst.map(|(_, failing)| failing))
    }

    /// `kubectl describe` shows only the Events that have the object's UID, which the index lacks.
    async fn identify(
        &self,
        (mut source, plural): (Subject, String),
        deadline: Instant,
    ) -> Subject {
        let namespace = Some(&*source.namespace).filter(|it| !it.is_empty());
        let objects = collection(&source.api_version, &plural, namespace);
        let path = format!("{objects}/{}", escape(&source.name));
        let object = self.api.get_metadata::<OwnedObject>(&path);
        if let Some(object) = self.ask(deadline, object).await {
            source.uid = object.uid().into();
        }
        source
    }
}

/// If it is too long, it is cut before the command, which must stay whole.
fn note(workload: &WorkloadId, detail: &str, background: &Background, home: &str) -> String {
    let place = match *workload.namespace == *home {
        true => String::new(),
        false => format!(" in namespace {}", workload.namespace),
    };
    let detail = truncate(detail, MAX_DETAIL_BYTES);
    let detail = detail.trim_end_matches('.');
    let mut sentences = vec![format!("The rollout of {workload}{place} failed: {detail}")];
    sentences.extend(background.cause(home));
    sentences.extend(background.consequences());
    let next = format!(". {}", sentences.pop().unwrap_or_default());
    let story = sentences.join(". ");
    let room = NOTE_LIMIT.saturating_sub(next.len());
    format!("{}{next}", truncate(&printable(&story), room))
}
