//! Recognises a workload that an operator has made for a resource of its own.

use serde_json::Value;

use super::metadata::Metadata;
use super::{Fingerprinter, Name, Owner};
use crate::accessor::{Kind, group_of};
use crate::settings::operators::preset_entries;
use crate::settings::{CustomWorkload, Strategy};
use crate::text::printable;

/// The resource that a user should annotate in place of the workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    /// As kubectl takes it: `prometheus.monitoring.coreos.com`.
    pub(crate) kind: String,
    /// `None` if the workload's owner is only a go-between.
    pub(crate) name: Option<Name>,
    /// The kind, if we watch it.
    pub(crate) watched: Option<Kind>,
    pub(crate) preset: Option<&'static str>,
}

impl Operator {
    pub(super) const EXEMPTION: &str = "it is left to the resource that owns it";

    /// `evict` is how a workload below a kind with a template has always been restarted by itself.
    pub(super) fn takes_over(&self, own_strategy: Option<Strategy>) -> bool {
        let kind = self.watched.as_ref();
        kind.is_some_and(|it| it.is_described_by_pods() || own_strategy != Some(Strategy::Evict))
    }

    pub(crate) fn resource(&self) -> String {
        match &self.name {
            Some(name) => format!("{}/{}", self.kind, printable(name)),
            None => format!("the {} above it", self.kind),
        }
    }

    /// What the user should do.
    pub(crate) fn advice(&self) -> String {
        let resource = self.resource();
        match (&self.watched, self.preset) {
            (None, Some(preset)) => format!(
                "An operator owns this workload, and may undo a restart or be disturbed by it. Move \
                 the annotations to {resource}, and start reroll with --operators={preset}"
            ),
            _ => format!(
                "This workload is left to its owner, which has not opted in. Annotate {resource}"
            ),
        }
    }
}

impl Fingerprinter {
    pub(super) fn operator(&self, metadata: &Metadata, template: &Value) -> Option<Operator> {
        let owner = metadata.main_owner()?;
        let watched = |entry: &CustomWorkload| {
            let mut kinds = self.kinds.enabled().iter().filter(|it| it.is_custom());
            kinds.find(|it| entry.is(it.group(), &it.name)).cloned()
        };
        let own = self.settings.custom_workloads.iter().map(|it| (None, it));
        let mut entries = own.chain(preset_entries().map(|(name, entry)| (Some(name), entry)));
        entries.find_map(|(preset, entry)| {
            Some(Operator {
                name: made_for(entry, owner, template)?.name(),
                kind: format!("{}.{}", entry.kind.to_lowercase(), entry.group),
                watched: watched(entry),
                preset,
            })
        })
    }
}

enum MadeFor<'a> {
    Named(&'a str),
    Unnamed,
}

impl MadeFor<'_> {
    fn name(self) -> Option<Name> {
        match self {
            Self::Named(name) => Some(name.into()),
            Self::Unnamed => None,
        }
    }
}

/// The resource of the entry's kind, if any, that a workload with this owner and template is part of.
fn made_for<'a>(
    entry: &CustomWorkload,
    owner: &'a Owner,
    template: &'a Value,
) -> Option<MadeFor<'a>> {
    let group = group_of(&owner.api_version);
    let is_direct = entry.is(group, &owner.kind);
    if !is_direct && !entry.has_owner_kind(group, &owner.kind) {
        return None;
    }
    if entry.pod_labels.is_empty() {
        return Some(if is_direct {
            MadeFor::Named(&owner.name)
        } else {
            MadeFor::Unnamed
        });
    }
    // A restart of the resource reaches only the pods with its labels, and not an exporter beside them.
    let labels = &template["metadata"]["labels"];
    entry
        .name_in(|key| labels[key].as_str())
        .map(MadeFor::Named)
}
