//! Deletes what a controller keeps for itself: its Lease, its key and its settings.

use serde_json::Value;

use super::{Chore, Treatment, delete};
use crate::accessor::collection;
use crate::accessor::json::text;
use crate::act::SAVED_JOB_LABEL;
use crate::api::escape;
use crate::cli::cluster::{Session, list_metadata};
use crate::cli::state::ObjectRef;
use crate::controller::{KEY_SECRET, PROCESS_ANNOTATION, SETTINGS_CONFIGMAP};
use crate::fingerprint::SourceKind;

pub(super) async fn remove(session: &Session, home: &str, is_dry_run: bool) -> Vec<Chore> {
    let heartbeat = session.installation.heartbeat.as_ref();
    let default_lease = (
        home.to_owned(),
        session.settings().leader_election_id.clone(),
    );
    let (lease_namespace, lease) = heartbeat
        .and_then(|it| it.lease.clone())
        .unwrap_or(default_lease);
    // The settings go last, since they are how another run finds the rest.
    let objects = [
        (
            "coordination.k8s.io/v1",
            "Lease",
            &*lease_namespace,
            &*lease,
            "leader election",
        ),
        ("v1", "Secret", home, KEY_SECRET, "the key of the records"),
        (
            "v1",
            "ConfigMap",
            home,
            SETTINGS_CONFIGMAP,
            "the published settings",
        ),
    ];
    let mut chores = saved_jobs(session, home).await;
    for (api_version, kind, namespace, name, detail) in objects {
        if chores.iter().any(|it| it.action == Treatment::Fail) {
            break;
        }
        let plural = format!("{}s", kind.to_lowercase());
        let path = format!(
            "{}/{}",
            collection(api_version, &plural, Some(namespace)),
            escape(name)
        );
        let object = ObjectRef {
            namespace: namespace.into(),
            kind: kind.into(),
            name: name.into(),
        };
        let chore = match session.api.get_metadata::<Value>(&path).await {
            // The heartbeat's word alone must not get another program's Lease deleted.
            Ok(found)
                if kind == "Lease"
                    && found["metadata"]["annotations"]
                        .get(PROCESS_ANNOTATION)
                        .is_none() =>
            {
                continue;
            }
            Ok(found) => {
                delete(
                    &session.api,
                    object,
                    &path,
                    text(&found["metadata"]["uid"]),
                    detail,
                    is_dry_run,
                )
                .await
            }
            Err(error) if error.is_not_found() => continue,
            Err(error) => Chore {
                object,
                action: Treatment::Fail,
                detail: error.to_string(),
            },
        };
        chores.push(chore);
    }
    chores
}

async fn saved_jobs(session: &Session, home: &str) -> Vec<Chore> {
    let mut chores = Vec::new();
    let keep = |metadata: &Value| {
        let job = text(&metadata["annotations"]["reroll/job"]);
        chores.push(Chore {
            object: ObjectRef { namespace: home.into(), kind: "Secret".into(), name: text(&metadata["name"]).into() },
            action: Treatment::Keep,
            detail: format!("it may be the only copy of the Job {job}; a controller in this namespace would create that again"),
        });
    };
    let secrets = collection("v1", "secrets", Some(home));
    if let Err(error) = list_metadata(&session.api, &secrets, SAVED_JOB_LABEL, keep).await {
        let why = format!("cannot look for saved Jobs: {error}");
        chores.push(Chore::failed_search(SourceKind::Secret, home, why));
    }
    chores
}
