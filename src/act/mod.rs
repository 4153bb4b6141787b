//! Stage 6, I/O: carries out what the engine has decided. Every write to a user's object is here.

mod bake;
mod cronjob;
pub(crate) mod dry_run;
mod evict;
mod job;
pub(crate) mod leadership;
pub(crate) mod owners;
pub(crate) mod patch;
mod pod_request;
mod selected;
mod snapshot;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub(crate) use job::SAVED_JOB_LABEL;
pub use job::SavedJob;

use self::leadership::Leadership;
use crate::api::{Api, ApiError};
use crate::engine::{Action, Input, Reply, Write};
use crate::fingerprint::{Workload, WorkloadId};
use crate::settings::Settings;

/// The right to write, for one term of leadership.
#[derive(Clone)]
pub struct Actor {
    pub api: Api,
    pub settings: Arc<Settings>,
    /// The controller's own namespace.
    pub namespace: Arc<str>,
    pub leadership: Leadership,
    pub term: u64,
    /// Ends every wait. Requests that are under way run to their end.
    pub stopping: CancellationToken,
    pub inputs: mpsc::Sender<Input>,
}

/// We are no longer the leader, are shutting down, or have been told to stop. The next leader picks
/// up whatever is left.
#[derive(Clone, Copy, Debug)]
struct Interrupted;

impl From<Interrupted> for Reply {
    fn from(_: Interrupted) -> Self {
        Self::Conflict
    }
}

impl From<ApiError> for Reply {
    fn from(error: ApiError) -> Self {
        match error {
            _ if error.is_conflict() || error.is_not_found() => Self::Conflict,
            // Being told to slow down is no verdict on the write.
            _ if error.may_have_applied() || error.code() == Some(429) => {
                Self::Unknown(error.to_string())
            }
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl Actor {
    pub async fn write(&self, write: &Write) -> Reply {
        // The futures of the rare writes are large. Unboxed, they would be part of every patch's.
        let version = match &write.action {
            Action::Record | Action::Resume | Action::Restart { .. } | Action::Undo { .. } => {
                self.patch(write).await
            }
            Action::Recreate { marker } => Box::pin(self.recreate(write, marker)).await,
            Action::Trigger {
                marker,
                name,
                content,
                replaces,
            } => Box::pin(self.trigger(&write.workload, marker, name, *content, replaces)).await,
        };
        version.map_or_else(|reply| reply, Reply::Applied)
    }

    /// Checks that a write of the record would leave the pod template alone.
    pub(crate) async fn rehearse_record(&self, write: &Write) -> Result<(), Reply> {
        let patch = patch::for_write(write, &self.settings.pause_deployment_time_annotation);
        match dry_run::changes_template(self.writer()?, &write.workload, &patch).await? {
            true => Err(Reply::WouldRestart),
            false => Ok(()),
        }
    }

    async fn patch(&self, write: &Write) -> Result<u64, Reply> {
        let patch = patch::for_write(write, &self.settings.pause_deployment_time_annotation);
        let path = write.workload.id.path();
        let version = self.writer()?.patch_for_version(&path, &patch).await?;
        Ok(version.parse().unwrap_or_default())
    }

    /// The only way to a write: leadership is checked at the last moment before each.
    fn writer(&self) -> Result<&Api, Interrupted> {
        if self.leadership.term() == Some(self.term) {
            Ok(&self.api)
        } else {
            Err(Interrupted)
        }
    }

    /// The whole object, provided that it is still the one that the decision was made on.
    async fn read_unchanged(&self, workload: &Workload) -> Result<Value, Reply> {
        let object: Value = self.api.get(&workload.id.path()).await?;
        if version(&object) == workload.version {
            Ok(object)
        } else {
            Err(Reply::Conflict)
        }
    }

    async fn unless_stopping<T>(&self, wait: impl Future<Output = T>) -> Result<T, Interrupted> {
        self.stopping
            .run_until_cancelled(wait)
            .await
            .ok_or(Interrupted)
    }

    async fn pause(&self, delay: Duration) -> Result<(), Interrupted> {
        self.unless_stopping(tokio::time::sleep(delay)).await?;
        self.writer().map(drop)
    }

    /// Tells the user why a long-running write is stuck, once for each reason in a row.
    async fn obstructed(&self, workload: &WorkloadId, why: String, last: &mut String) {
        if why != *last {
            last.clone_from(&why);
            // The receiver is gone only when the controller is ending.
            let _ = self
                .inputs
                .send(Input::Obstructed(workload.clone(), why))
                .await;
        }
    }
}

fn version(object: &Value) -> u64 {
    let version = crate::accessor::json::text(&object["metadata"]["resourceVersion"]);
    version.parse().unwrap_or_default()
}
