//! Recreates a Job without ever being the only one who knows what it was.
//!
//! Clean a copy, rehearse its creation, save it, delete the Job, create the copy, drop the saved
//! one. From the moment that it is saved, every step can be repeated, by any leader.

mod kueue;
mod saved;

use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};

pub(crate) use saved::LABEL as SAVED_JOB_LABEL;
pub use saved::SavedJob;

use super::{Actor, Interrupted, dry_run, patch, version};
use crate::accessor::collection;
use crate::api::{self, Api, ApiError, Objects, Patch};
use crate::engine::{Input, Marker, Reply, Write};
use crate::fingerprint::WorkloadId;
use crate::pace::Backoff;
use crate::watch::{List, Query, Watcher};

/// A quota takes a moment to notice that the old Job has gone. That is not worth a Warning.
const QUIET_FAILURES: u32 = 2;

/// Repeats a step that must not be given up, because a saved copy depends on it.
struct Persistence<'a> {
    actor: &'a Actor,
    id: &'a WorkloadId,
    copy: &'a SavedJob,
    backoff: Backoff,
    reported: String,
}

impl Persistence<'_> {
    async fn failed(&mut self, doing: &str, error: &ApiError) -> Result<(), Interrupted> {
        let (namespace, workload) = (&*self.id.namespace, self.id.to_string());
        let secret = self.copy.secret_name();
        // A deleted namespace takes its Roles with it, and then looks like a right that is only
        // withdrawn for a while. Whoever knows better deletes the copy.
        if error.is_forbidden() && self.is_copy_gone().await {
            tracing::warn!(namespace, workload, secret, %error, "the saved copy has been deleted; giving up");
            return Err(Interrupted);
        }
        tracing::warn!(namespace, workload, secret, %error, "cannot {doing}; trying again");
        if self.backoff.failures() >= QUIET_FAILURES {
            let why = format!("cannot {doing} (a copy of the Job is kept): {error}");
            self.actor
                .obstructed(self.id, why, &mut self.reported)
                .await;
        }
        self.actor.pause(self.backoff.fail()).await
    }

    async fn is_copy_gone(&self) -> bool {
        matches!(self.get_copy().await, Ok(None))
    }

    async fn get_copy(&self) -> Result<Option<Secret>, ApiError> {
        let secrets = self.actor.secrets(&self.actor.api);
        secrets.get(&self.copy.secret_name()).await
    }

    /// What is saved under the copy's name, which may be an earlier copy.
    async fn read_copy(&mut self) -> Result<Option<SavedJob>, Interrupted> {
        loop {
            match self.get_copy().await {
                Ok(secret) => return Ok(secret.as_ref().and_then(SavedJob::held_by)),
                Err(error) => self.failed("read it", &error).await?,
            }
        }
    }

    /// The object, or `None` if there is none.
    async fn read(&mut self, path: &str) -> Result<Option<Value>, Interrupted> {
        loop {
            match self.actor.api.get(path).await {
                Ok(object) => return Ok(Some(object)),
                Err(error) if error.is_not_found() => return Ok(None),
                Err(error) => self.failed("read it", &error).await?,
            }
        }
    }
}

impl Actor {
    pub(super) async fn recreate(&self, write: &Write, marker: &Marker) -> Result<u64, Reply> {
        let (workload, id) = (&write.workload, &write.workload.id);
        let mut job = self.read_unchanged(workload).await?;
        let warning = kueue::requeue(&self.api, &mut job).await?;
        patch::mark(&mut job, workload, marker).map_err(Reply::Refused)?;
        let copy = SavedJob::new(job, marker.value().clone(), write.record.as_deref());
        self.rehearse(&id.kind.collection(Some(&id.namespace)), &copy.job)
            .await?;

        if let Some(warning) = warning {
            // The receiver is gone only when the controller is ending.
            let _ = self.inputs.send(Input::Warn(id.clone(), warning)).await;
        }
        let mut persistence = self.persistence(id, &copy);
        if let Err(error) = self.secrets(self.writer()?).create(&copy.to_secret()).await {
            let refusal = Reply::Refused(format!(
                "cannot save a copy in namespace {}: {error}",
                self.namespace
            ));
            if !error.is_conflict() && !error.may_have_applied() {
                return Err(refusal);
            }
            let found = persistence.read_copy().await?.ok_or(refusal)?;
            if found != copy {
                self.finish(&found, None, &mut persistence).await?;
                return Err(Reply::Conflict);
            }
        }
        self.finish(&copy, Some(workload.version), &mut persistence)
            .await
    }

    /// Checks that a Job could be created once the one in its way is gone.
    pub(super) async fn rehearse(&self, jobs: &str, job: &Value) -> Result<(), Reply> {
        match self
            .writer()?
            .create::<Value>(&format!("{jobs}?dryRun=All"), job)
            .await
        {
            // The name is checked last, so a conflict means that validation and admission passed.
            Err(error) if !error.is_conflict() && !is_quota_just_full(&error) => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// The copies that an earlier leader, or an earlier run of this one, left behind.
    pub async fn saved(&self) -> Result<Vec<SavedJob>, ApiError> {
        let secrets = collection("v1", "secrets", Some(&self.namespace));
        let query = Query::new(secrets).labelled(&format!("{}=true", saved::LABEL));
        let (mut list, mut copies) = (List::new(&self.api, query), Vec::new());
        while let Some(json) = list.next().await? {
            let secret: Secret = api::decode(&json).unwrap_or_default();
            match SavedJob::held_by(&secret) {
                Some(copy) => copies.push(copy),
                None => {
                    let secret = secret.metadata.name;
                    tracing::warn!(secret, "cannot read a saved Job; leaving it alone");
                }
            }
        }
        Ok(copies)
    }

    /// Completes a recreation that was cut short.
    pub async fn recover(&self, copy: &SavedJob, id: &WorkloadId) {
        let outcome = self
            .finish(copy, None, &mut self.persistence(id, copy))
            .await;
        let (namespace, workload) = (&*id.namespace, id.to_string());
        tracing::info!(
            namespace,
            workload,
            recreated = outcome.is_ok(),
            "dealt with a saved Job"
        );
    }

    /// `unchanged` is the old Job's version if we know that nothing has tried to delete it yet.
    async fn finish(
        &self,
        copy: &SavedJob,
        unchanged: Option<u64>,
        persistence: &mut Persistence<'_>,
    ) -> Result<u64, Reply> {
        let outcome = match self.delete_old(copy, unchanged, persistence).await? {
            Ok(()) => self
                .create_new(copy, persistence)
                .await?
                .ok_or(Reply::Conflict),
            Err(reply) => Err(reply),
        };
        let name = copy.secret_name();
        while let Err(error) = self.secrets(self.writer()?).delete(&name).await {
            if error.is_not_found() {
                break;
            }
            persistence.failed("drop the saved copy", &error).await?;
        }
        outcome
    }

    /// The inner error means that we have not deleted it, so the copy is not needed.
    async fn delete_old(
        &self,
        copy: &SavedJob,
        mut unchanged: Option<u64>,
        persistence: &mut Persistence<'_>,
    ) -> Result<Result<(), Reply>, Interrupted> {
        let path = persistence.id.path();
        loop {
            let preconditions = json!({"uid": copy.old_uid, "resourceVersion": unchanged.map(|version| version.to_string())});
            let options =
                json!({"propagationPolicy": copy.propagation(), "preconditions": preconditions});
            let Err(error) = self.writer()?.delete(&path, &options).await else {
                return Ok(Ok(()));
            };
            if error.may_have_applied() {
                unchanged = None;
                persistence.failed("delete it", &error).await?;
            } else if unchanged.is_some() {
                return Ok(Err(error.into()));
            } else {
                // An earlier try may have deleted it, and we cannot tell that from another's doing.
                let live = persistence.read(&path).await?.unwrap_or_default();
                let is_intact = live["metadata"]["uid"] == *copy.old_uid
                    && live["metadata"]["deletionTimestamp"].is_null();
                if !is_intact {
                    return Ok(Ok(()));
                }
                // That try may also be on its way still, so the copy must stay.
                persistence.failed("delete it", &error).await?;
            }
        }
    }

    /// Returns the new Job's version; `None` if someone else's has the name or the namespace is gone.
    async fn create_new(
        &self,
        copy: &SavedJob,
        persistence: &mut Persistence<'_>,
    ) -> Result<Option<u64>, Interrupted> {
        let id = persistence.id;
        let jobs = id.kind.collection(Some(&id.namespace));
        let live = loop {
            match persistence.read(&id.path()).await? {
                Some(live) if live["metadata"]["uid"] == *copy.old_uid => {
                    let query = Query::new(jobs.clone()).named(&id.name);
                    self.unless_stopping(self.until_gone(query, &copy.old_uid, persistence))
                        .await??;
                }
                Some(live) if copy.is_original_of(&live) => break live,
                Some(_) => return Ok(None),
                None => match self.writer()?.create(&jobs, &copy.job).await {
                    Ok(live) => break live,
                    Err(error) if is_namespace_gone(&error) => return Ok(None),
                    Err(error) => persistence.failed("create it", &error).await?,
                },
            }
        };

        self.hand_over(copy, &live, persistence).await.map(Some)
    }

    /// Returns the new Job's version. Until this is done its record names the old Job, and the next
    /// leader would adopt it afresh and miss what has changed since.
    async fn hand_over(
        &self,
        copy: &SavedJob,
        new: &Value,
        persistence: &mut Persistence<'_>,
    ) -> Result<u64, Interrupted> {
        let Some(handover) = copy.handover(new).map(Patch::Merge) else {
            return Ok(version(new));
        };
        let path = persistence.id.path();
        loop {
            let error = match self.writer()?.patch::<Value>(&path, &handover).await {
                Ok(patched) => return Ok(version(&patched)),
                // Admission edits the template at each update, so no write to this Job can land.
                Err(error) if dry_run::is_template_immutable(&error) => return Ok(version(new)),
                Err(error) => error,
            };
            // Its owner may have deleted or replaced it. The code alone does not say so: contention
            // also gives 409, and an admission policy 422.
            let live = persistence.read(&path).await?.unwrap_or_default();
            if live["metadata"]["uid"] != new["metadata"]["uid"] {
                return Ok(version(new));
            }
            persistence
                .failed("restore its record and field managers", &error)
                .await?;
        }
    }

    async fn until_gone(
        &self,
        query: Query,
        uid: &str,
        persistence: &mut Persistence<'_>,
    ) -> Result<(), Interrupted> {
        let is_old = |json: &[u8]| {
            serde_json::from_slice::<Value>(json).is_ok_and(|job| job["metadata"]["uid"] == uid)
        };
        let (mut watcher, mut is_listed) = (Watcher::new(&self.api, query), false);
        loop {
            match watcher.next().await {
                Ok(Some(Event::Init)) => is_listed = false,
                Ok(Some(Event::InitApply(job))) => is_listed = is_old(&job),
                Ok(Some(Event::InitDone)) if !is_listed => return Ok(()),
                Ok(Some(Event::Delete(_))) => return Ok(()),
                Ok(_) => {}
                Err(error) => persistence.failed("watch it go", &error).await?,
            }
        }
    }

    fn persistence<'a>(&'a self, id: &'a WorkloadId, copy: &'a SavedJob) -> Persistence<'a> {
        Persistence {
            actor: self,
            id,
            copy,
            backoff: Backoff::default(),
            reported: String::new(),
        }
    }

    /// Where the copies are kept.
    fn secrets(&self, api: &Api) -> Objects<Secret> {
        api.objects(&self.namespace)
    }
}

/// Whether a quota is exactly used up, so that deleting one Job makes room for one. The server says
/// `exceeded quota: NAME, requested: R, used: U, limited: L`.
fn is_quota_just_full(error: &ApiError) -> bool {
    let ApiError::Status {
        code: 403, message, ..
    } = error
    else {
        return false;
    };
    let amounts = message
        .split_once("exceeded quota: ")
        .and_then(|(_, rest)| rest.split_once(", used: "));
    let amounts = amounts.and_then(|(_, amounts)| amounts.split_once(", limited: "));
    amounts.is_some_and(|(used, limited)| used == limited)
}

fn is_namespace_gone(error: &ApiError) -> bool {
    match error {
        ApiError::Status {
            code: 404, message, ..
        } => message.starts_with("namespaces "),
        ApiError::Status {
            code: 403, message, ..
        } => message.contains("because it is being terminated"),
        _ => false,
    }
}
