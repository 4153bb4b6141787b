//! Takes reroll's annotations off workloads, and ends the pauses that it began.

use anyhow::{anyhow, bail};
use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::{Chore, Treatment};
use crate::act::dry_run::changes_template;
use crate::api::Patch;
use crate::cli::args::{Controller, SelectionArgs};
use crate::cli::cluster::{CONCURRENCY, Found, Reading, Session};
use crate::cli::managers::is_set_by_reroll;
use crate::cli::names;
use crate::fingerprint::{
    CONTENT_ANNOTATION, RECORD_ANNOTATION, REQUEST_ANNOTATION, Workload, WorkloadId,
};

/// A write loses to each update of the workload's status.
const TRIES: usize = 8;

/// What reroll has left on one workload.
#[derive(Debug, PartialEq)]
struct Traces<'a> {
    annotations: Vec<&'a str>,
    is_paused: bool,
}

impl<'a> Traces<'a> {
    fn on(object: &Value, paused_at: &'a str) -> Self {
        let metadata = &object["metadata"];
        let has = |key: &&str| metadata["annotations"].get(key).is_some();
        // Reloader begins its pauses with the same annotation.
        let has_own_pause = has(&paused_at)
            && is_set_by_reroll(metadata, paused_at).unwrap_or(has(&RECORD_ANNOTATION));
        let own = [RECORD_ANNOTATION, REQUEST_ANNOTATION, CONTENT_ANNOTATION]
            .into_iter()
            .filter(has);
        Self {
            annotations: own.chain(has_own_pause.then_some(paused_at)).collect(),
            is_paused: has_own_pause && object["spec"]["paused"] == true,
        }
    }

    fn removal(&self, version: u64) -> Patch {
        let nulls = self
            .annotations
            .iter()
            .map(|key| (key.to_string(), Value::Null));
        let mut patch = json!({"metadata": {"resourceVersion": version.to_string(), "annotations": Map::from_iter(nulls)}});
        if self.is_paused {
            patch["spec"] = json!({"paused": null});
        }
        Patch::Merge(patch)
    }
}

fn traces<'a>(session: &'a Session, object: &Value) -> Traces<'a> {
    Traces::on(object, &session.settings().pause_deployment_time_annotation)
}

/// The workloads that have traces, those of kinds that are switched off included.
pub(super) async fn find(session: &Session, scope: Option<&str>) -> anyhow::Result<Vec<Workload>> {
    let selection = SelectionArgs {
        all_namespaces: scope.is_none(),
        selector: None,
        controller: Controller {
            controller_namespace: None,
        },
    };
    let mut kinds = Vec::new();
    for target in names::parse(&[], &session.kinds)? {
        // The server refuses a kind before it looks whether there is one.
        if let names::AnyKind::Workload(kind) = &target.kind
            && crate::watch::discover(&session.api, kind).await != Ok(false)
        {
            kinds.push(target);
        }
    }
    let found = session.find(&kinds, &selection).await?.into_iter();
    let with_traces = found.filter_map(|found| match found {
        Found::Workload(workload, object) => {
            (!traces(session, &object).annotations.is_empty()).then_some(*workload)
        }
        Found::Source(_) => None,
    });
    Ok(with_traces.collect())
}

pub(super) async fn clean(
    session: &Session,
    workloads: &[Workload],
    is_dry_run: bool,
) -> Vec<Chore> {
    let clean = async |workload: &Workload| {
        let (action, detail) = match clean_one(session, &workload.id, is_dry_run).await {
            Ok(done) => done?,
            Err(error) => (Treatment::Fail, format!("{error:#}")),
        };
        let object = (&workload.id).into();
        Some(Chore {
            object,
            action,
            detail,
        })
    };
    // An operator may copy its resource's annotations to the workloads below, so those go last.
    let (custom, built_in): (Vec<_>, Vec<_>) =
        workloads.iter().partition(|it| it.id.kind.is_custom());
    let mut chores = Vec::new();
    for batch in [custom, built_in] {
        let done: Vec<_> = stream::iter(batch)
            .map(&clean)
            .buffer_unordered(CONCURRENCY)
            .collect()
            .await;
        chores.extend(done.into_iter().flatten());
    }
    chores.sort_by(|a, b| a.object.cmp(&b.object));
    chores
}

/// `None` if there is nothing to do any more.
async fn clean_one(
    session: &Session,
    id: &WorkloadId,
    is_dry_run: bool,
) -> anyhow::Result<Option<(Treatment, String)>> {
    for _ in 0..TRIES {
        let object = match session.read_workload(id).await? {
            Reading::Object(object) => object,
            Reading::Missing => return Ok(None),
            Reading::Forbidden => bail!("you may not read it"),
        };
        let traces = traces(session, &object);
        if traces.annotations.is_empty() {
            return Ok(None);
        }
        let workload = session.decode(&id.kind, object.to_string().as_bytes());
        let workload = workload.ok_or_else(|| anyhow!("it cannot be read"))?;
        let patch = traces.removal(workload.version);
        let written = match changes_template(&session.api, &workload, &patch).await {
            // The end of a pause replaces the pods in any case.
            Ok(true) if !traces.is_paused => bail!(
                "mutating admission would change its pod template at any write; run this again after its next deploy"
            ),
            Ok(_) if is_dry_run => Ok(()),
            Ok(_) => session
                .api
                .patch::<IgnoredAny>(&id.path(), &patch)
                .await
                .map(drop),
            Err(error) => Err(error),
        };
        match written {
            Err(error) if error.is_conflict() || error.is_not_found() => continue,
            written => written?,
        }
        let annotations = traces.annotations.join(", ");
        return Ok(Some(match traces.is_paused {
            true => (
                Treatment::Resume,
                format!("{annotations}; the rollout that the pause held begins"),
            ),
            false => (Treatment::Clean, annotations),
        }));
    }
    bail!("it keeps changing")
}
