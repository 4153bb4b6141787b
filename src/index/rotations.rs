//! Folds a SecretProviderClass and the statuses of the pods that mount it into one source.
//!
//! Only an update of a status is a rotation. A new pod's status is not: some providers give every
//! pod its own versions, and each restart would then cause the next.

use std::collections::BTreeMap;

use super::Watch;
use crate::fingerprint::{Name, Rotation, Source, SourceId};

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Rotations {
    /// Supplies the annotations.
    classes: BTreeMap<SourceId, Source>,
    /// The status that speaks for each class.
    latest: BTreeMap<SourceId, Rotation>,
    /// Every status by namespace and name, with its arrival.
    statuses: BTreeMap<(Name, Name), (Rotation, u64)>,
}

impl Rotations {
    pub fn set_class(&mut self, id: &SourceId, class: Source) {
        self.classes.insert(id.clone(), class);
    }

    pub fn remove_class(&mut self, id: &SourceId) {
        self.classes.remove(id);
        self.latest.remove(id);
    }

    pub fn set_status(&mut self, mut status: Rotation, arrival: u64, is_listed: bool) {
        let key = (status.class.namespace.clone(), status.name.clone());
        let previous = self.statuses.insert(key, (status.clone(), arrival));
        let speaks = match (previous, self.latest.get(&status.class)) {
            (Some((previous, _)), _) if previous.content != status.content => {
                status.updated = true;
                true
            }
            (_, None) => true,
            // In a list, the newest rotation wins; failing that, the oldest pod.
            (None, Some(latest)) if is_listed && status.updated => {
                !latest.updated || status.version > latest.version
            }
            (None, Some(latest)) if is_listed => !latest.updated && status.version < latest.version,
            _ => false,
        };
        if speaks {
            self.latest.insert(status.class.clone(), status);
        }
    }

    pub fn remove_status(&mut self, status: &Rotation) {
        self.statuses
            .remove(&(status.class.namespace.clone(), status.name.clone()));
    }

    /// Forgets the statuses that a list which began at `began` did not hold.
    pub fn drop_unlisted(&mut self, watch: &Watch, began: u64) {
        self.statuses
            .retain(|(namespace, _), (_, arrival)| *arrival > began || !watch.covers(namespace));
    }

    pub fn classes(&self) -> Vec<SourceId> {
        self.latest.keys().cloned().collect()
    }

    /// The class as a source, once some pod has mounted it.
    pub fn source(&self, id: &SourceId) -> Option<Source> {
        let status = self.latest.get(id)?;
        Some(Source {
            version: status.version,
            provisional: !status.updated,
            content: status.content.clone(),
            ..self.classes.get(id).cloned().unwrap_or_default()
        })
    }
}
