//! Deletes the snapshots that no pod uses or will use. They may hold revoked credentials.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{Chore, Treatment, delete};
use crate::accessor::collection;
use crate::accessor::json::text;
use crate::api::{Api, ApiError, escape};
use crate::cli::cluster::{CONCURRENCY, Session, list, list_metadata};
use crate::cli::pinning::policies_in_force;
use crate::cli::state::ObjectRef;
use crate::fingerprint::pin::{SNAPSHOT_LABEL, SOURCE_ANNOTATION};
use crate::fingerprint::{SourceId, SourceKind};

pub(super) async fn prune(
    session: &Session,
    scope: Option<&str>,
    is_ours: impl Fn(&str) -> bool,
    is_dry_run: bool,
) -> Vec<Chore> {
    let (api, mut chores) = (&session.api, Vec::new());
    let mut by_namespace = find(session, scope, &mut chores).await;
    by_namespace.retain(|namespace, _| is_ours(namespace));
    if by_namespace.is_empty() {
        return chores;
    }
    let need = match policies_in_force(api).await {
        Ok(policies) => policies.into_iter().flatten().next().map(|name| {
            (
                Treatment::Keep,
                format!("the policy {name} still points new pods at snapshots"),
            )
        }),
        Err(error) => Some((
            Treatment::Fail,
            format!("cannot tell whether the pinning policy is gone: {error}"),
        )),
    };
    for (namespace, snapshots) in by_namespace {
        let used = match &need {
            Some(need) => Err(need.clone()),
            None => words_of_pods(api, &namespace).await.map_err(|error| {
                (
                    Treatment::Fail,
                    format!("cannot tell whether a pod uses it: {error}"),
                )
            }),
        };
        let treat = async |(id, uid): &(SourceId, String)| {
            let object = ObjectRef::from(id);
            let (action, detail) = match &used {
                Err(why) => why.clone(),
                Ok(words) if words.contains(&*id.name) => (
                    Treatment::Keep,
                    "a pod uses this snapshot; it goes with its revision".into(),
                ),
                Ok(_) => {
                    let path = format!(
                        "{}/{}",
                        collection("v1", id.kind.plural(), Some(&namespace)),
                        escape(&id.name)
                    );
                    return delete(
                        api,
                        object,
                        &path,
                        uid,
                        "a snapshot that no pod uses",
                        is_dry_run,
                    )
                    .await;
                }
            };
            Chore {
                object,
                action,
                detail,
            }
        };
        chores.extend(
            stream::iter(&snapshots)
                .map(treat)
                .buffered(CONCURRENCY)
                .collect::<Vec<_>>()
                .await,
        );
    }
    chores
}

/// Each snapshot with its UID, by namespace.
async fn find(
    session: &Session,
    scope: Option<&str>,
    chores: &mut Vec<Chore>,
) -> BTreeMap<String, Vec<(SourceId, String)>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
        let add = |metadata: &Value| {
            let [namespace, name, uid] = ["namespace", "name", "uid"].map(|it| text(&metadata[it]));
            // A user's copy of a snapshot has its label too, but not a name that reroll would give.
            let source = text(&metadata["annotations"][SOURCE_ANNOTATION]);
            if name.starts_with(&format!("{source}.")) && metadata["ownerReferences"].is_array() {
                found
                    .entry(namespace.to_owned())
                    .or_default()
                    .push((SourceId::new(kind, namespace, name), uid.to_owned()));
            }
        };
        let sources = collection("v1", kind.plural(), scope);
        let Err(error) = list_metadata(&session.api, &sources, SNAPSHOT_LABEL, add).await else {
            continue;
        };
        let why = format!("cannot look for snapshots among {}: {error}", kind.plural());
        match session.settings().pinning.covers(kind) {
            true => chores.push(Chore::failed_search(kind, scope.unwrap_or_default(), why)),
            false => session.note(why),
        }
    }
    found
}

/// Every string in the spec of any pod. That errs towards keeping, whatever way a pod names a source.
async fn words_of_pods(api: &Api, namespace: &str) -> Result<BTreeSet<String>, ApiError> {
    fn collect(value: &Value, words: &mut BTreeSet<String>) {
        match value {
            Value::String(word) => _ = words.insert(word.clone()),
            Value::Array(items) => items.iter().for_each(|it| collect(it, words)),
            Value::Object(fields) => fields.values().for_each(|it| collect(it, words)),
            _ => {}
        }
    }
    let (mut words, mut failure) = (BTreeSet::new(), None);
    let add = |json: &[u8]| match serde_json::from_slice::<Value>(json) {
        Ok(pod) => collect(&pod["spec"], &mut words),
        Err(error) => failure = Some(ApiError::unreadable(&error)),
    };
    list(api, &collection("v1", "pods", Some(namespace)), None, add).await?;
    failure.map_or(Ok(words), Err)
}
