//! Where the cluster serves a kind, which only discovery can tell for a custom one.

use std::sync::{PoisonError, RwLock};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Served {
    pub api_version: String,
    pub plural: String,
    pub is_namespaced: bool,
}

/// A kind's group, and the version in which we ask for it.
pub(crate) struct GroupVersion {
    pub group: String,
    /// `None` to take the one that the server prefers, which may change while we run.
    pub wanted: Option<String>,
    found: RwLock<Option<String>>,
}

impl GroupVersion {
    /// An empty `version` is left to discovery.
    pub fn new(group: &str, version: &str) -> Self {
        let wanted = match (group, version) {
            ("", "") => Some("v1".into()),
            ("", version) => Some(version.into()),
            (_, "") => None,
            (group, version) => Some(format!("{group}/{version}")),
        };
        Self {
            group: group.into(),
            found: RwLock::new(wanted.clone()),
            wanted,
        }
    }

    pub fn is_known(&self) -> bool {
        self.found().is_some()
    }

    /// Until discovery has answered, this is a guess.
    pub fn api_version(&self) -> String {
        self.found().unwrap_or_else(|| format!("{}/v1", self.group))
    }

    pub fn learn(&self, served: &Served) {
        let mut found = self.found.write().unwrap_or_else(PoisonError::into_inner);
        *found = Some(served.api_version.clone());
    }

    fn found(&self) -> Option<String> {
        let found = self.found.read().unwrap_or_else(PoisonError::into_inner);
        found.clone()
    }
}

/// The group of an `apiVersion`.
pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
