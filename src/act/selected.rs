//! The pods that a watch by a workload's selector has shown.

use std::collections::BTreeMap;

use bytes::Bytes;
use kube::runtime::watcher::Event;

use super::owners::Owners;
use crate::fingerprint::{Name, OwnedObject, Owner, Pod};

/// The unfinished pods that a workload's selector matches, by UID, each with its controller.
#[derive(Default)]
pub(super) struct Selected(BTreeMap<Name, (Pod, Option<Owner>)>);

impl Selected {
    pub fn take(&mut self, event: Event<Bytes>) {
        match event {
            Event::Init => self.0.clear(),
            Event::InitApply(json) | Event::Apply(json) => self.update(&json, true),
            Event::Delete(json) => self.update(&json, false),
            Event::InitDone => {}
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Pod> {
        self.0.values().map(|(pod, _)| pod)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn update(&mut self, json: &[u8], exists: bool) {
        let Ok(pod) = Pod::decode(json) else { return };
        if exists && !pod.finished {
            let object = serde_json::from_slice(json).ok();
            let controller = object.and_then(OwnedObject::into_controller);
            self.0.insert(pod.uid.clone(), (pod, controller));
        } else {
            self.0.remove(&pod.uid);
        }
    }

    /// The workload's own pods. One pod in doubt fails them all: it could be a replacement that is
    /// not ready yet.
    pub async fn own(&self, owners: &mut Owners<'_>) -> Result<Vec<&Pod>, String> {
        let mut own = Vec::new();
        for (pod, controller) in self.0.values() {
            let Some(controller) = controller else {
                continue;
            };
            owners.trace(controller).await?;
            if owners.is_own(pod, controller) {
                own.push(pod);
            }
        }
        Ok(own)
    }
}
