//! A kind that `customSources` lists, with what discovery has found out about it.

use std::cmp::Ordering;
use std::fmt;
use std::sync::OnceLock;

use super::served::{GroupVersion, Served};
use crate::settings::CustomSource;

/// Whether objects of a kind lie in namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Namespaced,
    Cluster,
}

pub struct CustomSourceKind {
    pub(crate) entry: CustomSource,
    /// The kind in lower case, which no other kind of source has.
    pub(crate) singular: String,
    pub(crate) version: GroupVersion,
    plural: OnceLock<String>,
    scope: OnceLock<Scope>,
}

impl CustomSourceKind {
    pub(super) fn new(entry: &CustomSource) -> Self {
        let plural = entry.plural.clone();
        Self {
            singular: entry.kind.to_ascii_lowercase(),
            version: GroupVersion::new(&entry.group, &entry.version),
            plural: plural.map_or_else(OnceLock::new, OnceLock::from),
            scope: OnceLock::new(),
            entry: entry.clone(),
        }
    }

    pub(crate) fn learn(&self, served: &Served) {
        self.version.learn(served);
        self.plural.get_or_init(|| served.plural.clone());
        self.scope.get_or_init(|| match served.is_namespaced {
            true => Scope::Namespaced,
            false => Scope::Cluster,
        });
    }

    /// The plural, or the singular until discovery has found it.
    pub(crate) fn resource(&self) -> &str {
        self.plural.get().unwrap_or(&self.singular)
    }

    /// Both scopes are possible until the cluster has served the kind.
    pub(crate) fn may_be(&self, scope: Scope) -> bool {
        self.scope.get().is_none_or(|known| *known == scope)
    }

    /// Takes the kind in any letter case, with or without its group.
    pub(super) fn is_called(&self, word: &str) -> bool {
        let (name, group) = word.split_once('.').unwrap_or((word, &self.entry.group));
        name.eq_ignore_ascii_case(&self.singular) && group.eq_ignore_ascii_case(&self.entry.group)
    }
}

impl Ord for CustomSourceKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.singular.cmp(&other.singular)
    }
}

impl PartialOrd for CustomSourceKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for CustomSourceKind {
    fn eq(&self, other: &Self) -> bool {
        self.singular == other.singular
    }
}

impl Eq for CustomSourceKind {}

impl fmt::Debug for CustomSourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.entry.kind)
    }
}
