//! What several checks go by: the workloads, and the other installations.

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::Value;

use crate::accessor::Kind;
use crate::api::ApiError;
use crate::cli::cluster::{CONCURRENCY, Installation, RecordWarnings, Session, list, place};
use crate::fingerprint::Workload;
use crate::watch::discover;

pub(super) struct Survey<'a> {
    pub session: &'a Session,
    /// The one namespace whose objects are looked at; `None` for all.
    pub only: Option<&'a str>,
    /// Of the kinds that are switched on, in whatever namespace.
    workloads: Vec<(Workload, Value)>,
    /// Why no workload at all could be listed.
    failure: Option<ApiError>,
    pub others: Vec<Installation>,
    pub warnings: RecordWarnings,
}

impl<'a> Survey<'a> {
    pub async fn take(session: &'a Session, only: Option<&'a str>) -> Self {
        let (all, warnings) = futures::join!(
            Installation::all(&session.api, None),
            RecordWarnings::find(session, only)
        );
        let mut others = all.unwrap_or_default();
        others.retain(|it| it.home() != session.installation.home());
        let mut survey = Self {
            session,
            only,
            workloads: Vec::new(),
            failure: None,
            others,
            warnings,
        };

        let kinds = session.fingerprinter.kinds.enabled();
        let lists = join_all(kinds.iter().map(|kind| survey.objects(kind))).await;
        let mut has_listed = false;
        for (kind, objects) in kinds.iter().zip(lists) {
            match objects {
                Ok(None) => {}
                Ok(Some(objects)) => {
                    has_listed = true;
                    let decode = |object: Value| {
                        Some((session.decode(kind, object.to_string().as_bytes())?, object))
                    };
                    survey
                        .workloads
                        .extend(objects.into_iter().filter_map(decode));
                }
                Err(error) => {
                    session.note(format!("{} are left out: {error}", kind.resource()));
                    survey.failure = Some(error);
                }
            }
        }
        survey.failure.take_if(|_| has_listed);

        let workloads = survey.workloads.iter_mut().map(|(workload, _)| workload);
        let incomplete = workloads.filter(|it| it.is_opted_in() && !it.has_template());
        let complete = async |workload| {
            if let Err(error) = session.complete_template(workload).await {
                session.note(format!("{error:#}"));
            }
        };
        stream::iter(incomplete)
            .for_each_concurrent(CONCURRENCY, complete)
            .await;
        survey
    }

    /// Whether the controller looks at this namespace, as far as we know.
    pub fn is_watched(&self, namespace: &str) -> bool {
        self.session.installation.out_of_scope(namespace).is_none()
    }

    pub fn workloads(&self) -> anyhow::Result<&[(Workload, Value)]> {
        match &self.failure {
            Some(error) => anyhow::bail!("cannot list any workload: {error}"),
            None => Ok(&self.workloads),
        }
    }

    /// The workloads that the controller looks after.
    pub fn managed(&self) -> impl Iterator<Item = &Workload> {
        let all = self.workloads.iter().map(|(workload, _)| workload);
        all.filter(|it| it.is_opted_in() && self.is_watched(&it.id.namespace))
    }

    /// `None` if the cluster does not serve the kind.
    pub async fn objects(&self, kind: &Kind) -> Result<Option<Vec<Value>>, ApiError> {
        if !discover(&self.session.api, kind).await? {
            return Ok(None);
        }
        let read = async |scope: Option<&str>| {
            let mut objects = Vec::new();
            let add = |json: &[u8]| objects.extend(serde_json::from_slice::<Value>(json));
            list(&self.session.api, &kind.collection(scope), None, add).await?;
            Ok(objects)
        };
        self.gather(read).await.map(Some)
    }

    /// Reads in all namespaces at once. For a user who may not, it reads in those that the
    /// controller names, or else in the context's.
    pub async fn gather<T>(
        &self,
        read: impl AsyncFn(Option<&str>) -> Result<Vec<T>, ApiError>,
    ) -> Result<Vec<T>, ApiError> {
        let session = self.session;
        let refusal = match read(self.only).await {
            Err(error) if error.is_forbidden() && self.only.is_none() => error,
            read => return read,
        };
        let namespaces = session.installation.namespaces().unwrap_or_else(|| {
            session.note(format!(
                "only the objects {} were looked at: you may not list all",
                place(Some(&session.namespace))
            ));
            vec![&session.namespace]
        });
        let reads = stream::iter(&namespaces).map(|namespace| read(Some(namespace)));
        let reads: Vec<_> = reads.buffered(CONCURRENCY).collect().await;
        if reads.iter().all(Result::is_err) {
            return Err(refusal);
        }
        let mut all = Vec::new();
        for (namespace, read) in namespaces.iter().zip(reads) {
            match read {
                Ok(objects) => all.extend(objects),
                Err(_) => session.note(format!(
                    "some objects of namespace {namespace} could not be listed"
                )),
            }
        }
        Ok(all)
    }
}

/// Whether a user has asked for restarts on this very workload.
pub(super) fn asks_for_restarts(workload: &Workload) -> bool {
    workload.policy.is_opted_in() && !workload.policy.is_implicit()
}
