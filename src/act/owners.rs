//! Finds out which pods are a workload's, by following the UIDs of their controllers up to it.
//!
//! Labels and names cannot tell: selectors may overlap, and a Job `db-backup` is no part of `db`.

use std::collections::BTreeMap;

use crate::accessor::{collection, group_of};
use crate::api::{Api, ApiError, escape};
use crate::fingerprint::{Digest, OwnedObject, Owner, Pod, WorkloadId};
use crate::index::Traced;
use crate::settings::is_dns_subdomain;
use crate::watch::discover_plural;

/// The most owners between a pod and its workload. Owner references can form a cycle.
const LONGEST_CHAIN: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Ownership {
    Own,
    Foreign,
    /// A ReplicaSet or ReplicationController that we may not read, so its name has to decide.
    Unreadable,
}

/// What is known about the controllers of one workload's selected pods.
pub(super) struct Owners<'a> {
    api: &'a Api,
    workload: &'a WorkloadId,
    workload_uid: Option<String>,
    known: BTreeMap<Owner, Ownership>,
    /// By API version and kind.
    plurals: BTreeMap<(String, String), String>,
}

/// The digests of the UIDs from `owner` up to the workload, or none if it leads elsewhere.
pub(crate) async fn trace(api: &Api, workload: &WorkloadId, uid: &str, owner: &Owner) -> Traced {
    let mut owners = Owners::new(api, workload);
    owners.workload_uid = Some(uid.into());
    owners.trace(owner).await?;
    let chain = owners.known.iter().filter(|(_, it)| **it == Ownership::Own);
    Ok(chain.map(|(owner, _)| Digest::of([&owner.uid])).collect())
}

impl<'a> Owners<'a> {
    pub fn new(api: &'a Api, workload: &'a WorkloadId) -> Self {
        Self {
            api,
            workload,
            workload_uid: None,
            known: BTreeMap::new(),
            plurals: BTreeMap::new(),
        }
    }

    /// Whether `pod` is the workload's. Its `controller` must have been traced.
    pub fn is_own(&self, pod: &Pod, controller: &Owner) -> bool {
        match self.known.get(controller) {
            Some(Ownership::Own) => true,
            Some(Ownership::Unreadable) => pod.belongs_to(self.workload),
            Some(Ownership::Foreign) | None => false,
        }
    }

    /// The workload may adopt a ReplicaSet later, and no event of a pod would show that.
    pub fn forget_others(&mut self) {
        self.known.retain(|_, known| *known == Ownership::Own);
    }

    /// Learns whether `controller` leads to the workload. The error is a sentence for the user.
    pub async fn trace(&mut self, controller: &Owner) -> Result<(), String> {
        if self.known.contains_key(controller) {
            return Ok(());
        }
        let workload_uid = self.workload_uid().await?;
        let (mut chain, mut next) = (Vec::new(), Some(controller.clone()));
        let ownership = loop {
            let Some(owner) = next else {
                break match chain.last().is_some_and(|it| self.stands_in(it)) {
                    true => Ownership::Own,
                    false => Ownership::Foreign,
                };
            };
            match self.known.get(&owner) {
                Some(Ownership::Own) => break Ownership::Own,
                Some(_) => break Ownership::Foreign,
                None => chain.push(owner.clone()),
            }
            if owner.uid == workload_uid {
                break Ownership::Own;
            }
            if chain.len() > LONGEST_CHAIN {
                // The owners further up are nearer to the workload, and may be within the limit.
                chain.truncate(1);
                break Ownership::Foreign;
            }
            next = match self.controller_of(&owner).await {
                Ok(controller) => controller,
                // An installation from before this right was needed must keep working.
                Err(error) if error.is_forbidden() && !self.workload.kind.is_custom() => {
                    break Ownership::Unreadable;
                }
                // Someone else's pod, such as a backup's, must not keep the workload waiting.
                Err(error) if error.is_forbidden() && self.is_unexpected(&owner) => {
                    break Ownership::Foreign;
                }
                Err(error) => return Err(self.explain(&owner, &error)),
            };
        };
        let learnt = chain.into_iter().map(|owner| (owner, ownership));
        self.known.extend(learnt);
        Ok(())
    }

    /// Whether the workload's kind lets a chain end here, at an object that only a label ties to it.
    fn stands_in(&self, owner: &Owner) -> bool {
        let (kind, group) = (&self.workload.kind, group_of(&owner.api_version));
        let is_listed = kind
            .entry
            .iter()
            .any(|it| it.has_owner_kind(group, &owner.kind));
        is_listed && kind.is_described_by_pods() && group == kind.group()
    }

    /// Whether the workload's kind, being described by its pods, has no place for such an owner.
    fn is_unexpected(&self, owner: &Owner) -> bool {
        let (kind, group) = (&self.workload.kind, group_of(&owner.api_version));
        let is_listed = kind
            .entry
            .iter()
            .any(|it| it.has_owner_kind(group, &owner.kind));
        kind.is_described_by_pods() && group != "apps" && !is_listed
    }

    async fn workload_uid(&mut self) -> Result<String, String> {
        if let Some(uid) = &self.workload_uid {
            return Ok(uid.clone());
        }
        let read = self.api.get_metadata(&self.workload.path()).await;
        let workload: OwnedObject = read.map_err(|error| error.to_string())?;
        Ok(self.workload_uid.insert(workload.uid().into()).clone())
    }

    /// `None` where the chain ends: at an owner that has no controller, is gone, or cannot be a link.
    async fn controller_of(&mut self, owner: &Owner) -> Result<Option<Owner>, ApiError> {
        if !self.may_be_a_link(owner) {
            return Ok(None);
        }
        let Some(plural) = self.plural(owner).await? else {
            return Ok(None);
        };
        let objects = collection(&owner.api_version, &plural, Some(&self.workload.namespace));
        let path = format!("{objects}/{}", escape(&owner.name));
        match self.api.get_metadata::<OwnedObject>(&path).await {
            Ok(object) if object.uid() != owner.uid => Ok(None),
            Ok(object) if self.workload.kind.is_described_by_pods() => {
                Ok(object.main_owner().cloned())
            }
            Ok(object) => Ok(object.into_controller()),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn may_be_a_link(&self, owner: &Owner) -> bool {
        // Whoever makes a pod writes these, and they go into a URL.
        let is_well_formed = owner.api_version.splitn(2, '/').all(is_dns_subdomain)
            && !matches!(&*owner.name, "" | "." | "..")
            && !owner.name.contains(['/', '%']);
        match (&*owner.api_version, &*owner.kind) {
            _ if !is_well_formed => false,
            // Evicting a Job's pod would throw away its work.
            _ if owner.is_job() => false,
            ("apps/v1", "ReplicaSet") | ("v1", "ReplicationController") => true,
            _ => self.workload.kind.is_custom(),
        }
    }

    /// `None` if the cluster serves no such kind in namespaces.
    async fn plural(&mut self, owner: &Owner) -> Result<Option<String>, ApiError> {
        let kind = (owner.api_version.clone(), owner.kind.clone());
        if !self.plurals.contains_key(&kind)
            && let Some(plural) = discover_plural(self.api, &kind.0, &kind.1).await?
        {
            self.plurals.insert(kind.clone(), plural);
        }
        Ok(self.plurals.get(&kind).cloned())
    }

    fn explain(&self, owner: &Owner, error: &ApiError) -> String {
        let Owner { kind, name, .. } = owner;
        let plural = self.plurals.get(&(owner.api_version.clone(), kind.clone()));
        let Some(plural) = plural.filter(|_| error.is_forbidden()) else {
            return format!("cannot read their owner {kind} {name}: {error}");
        };
        let resource = match owner.api_version.split_once('/') {
            Some((group, _)) => format!("{plural}.{group}"),
            None => plural.clone(),
        };
        format!("reroll needs the right `get` on {resource} to read their owner {kind} {name}")
    }
}
