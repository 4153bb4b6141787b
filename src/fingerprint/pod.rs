//! A pod, reduced to when it started and whether it serves.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use super::template::markers;
use super::{DecodeError, Name, WorkloadId};
use crate::accessor::json::{condition, items, text};

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub name: Name,
    pub uid: Name,
    /// In Unix seconds, by the API server's clock.
    pub created: i64,
    /// The latest start of any of its containers.
    pub last_start: Option<Timestamp>,
    pub ready: bool,
    /// When its readiness last changed.
    pub ready_since: Timestamp,
    pub terminating: bool,
    /// It has ended for good.
    pub finished: bool,
    /// The kind and name of its controller.
    pub owner: Option<(String, String)>,
    /// The container that was restarted last, and when its run before that ended.
    pub last_crash: Option<(Name, Timestamp)>,
    /// It reads snapshots in place of the sources that its template pins.
    pub is_pinned: bool,
    /// What restarts had left on the template that it was made from.
    pub markers: Box<[Name]>,
}

impl Pod {
    pub fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct PodObject<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
            #[serde(default)]
            spec: PodSpec,
            #[serde(default)]
            status: Value,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct PodSpec {
            containers: Option<Vec<ContainerSpec>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ContainerSpec {
            env: Value,
        }
        let PodObject {
            metadata,
            spec,
            status,
        } = serde_json::from_slice(json)?;
        let containers = ["containerStatuses", "initContainerStatuses"]
            .iter()
            .flat_map(|list| items(&status[list]));
        let crashes = containers
            .clone()
            .filter(|it| it["restartCount"].as_u64() > Some(0))
            .map(|it| {
                let ended = text(&it["lastState"]["terminated"]["finishedAt"]);
                (
                    Name::from(text(&it["name"])),
                    ended.parse::<Timestamp>().unwrap_or_default(),
                )
            });
        let starts = containers
            .flat_map(|container| {
                let (state, last) = (&container["state"], &container["lastState"]);
                [&state["running"], &state["terminated"], &last["terminated"]]
            })
            .filter_map(|run| text(&run["startedAt"]).parse().ok());
        let variables = (spec.containers.iter().flatten()).flat_map(|it| items(&it.env));
        Ok(Self {
            name: (*metadata.name).into(),
            uid: (*metadata.uid).into(),
            created: metadata.created(),
            last_start: starts.max(),
            ready: condition(&status, "Ready")["status"] == "True",
            ready_since: text(&condition(&status, "Ready")["lastTransitionTime"])
                .parse()
                .unwrap_or_default(),
            last_crash: crashes.max_by_key(|(_, ended)| *ended),
            is_pinned: metadata.labels.iter().any(|it| it.pinned.is_some()),
            markers: markers(|key| metadata.annotation(key), variables),
            terminating: metadata.is_deleting(),
            finished: matches!(text(&status["phase"]), "Succeeded" | "Failed"),
            owner: metadata
                .controller()
                .map(|owner| (owner.kind.clone(), owner.name.clone())),
        })
    }

    /// Whether its controller has the workload's name, or is named after it as a ReplicaSet is.
    /// Names can mislead, so this is only for where the owners' UIDs cannot be read.
    pub fn belongs_to(&self, workload: &WorkloadId) -> bool {
        let Some((kind, name)) = &self.owner else {
            return false;
        };
        let suffix = name.strip_prefix(&*workload.name);
        match suffix.map(|suffix| suffix.strip_prefix('-').ok_or(suffix)) {
            Some(Err("")) => *kind == workload.kind.name || workload.kind.is_custom(),
            Some(Ok(_)) if workload.kind.is_custom() => true,
            Some(Ok(hash)) => !hash.contains('-') && kind.starts_with("Replica"),
            _ => false,
        }
    }
}
