//! The names by which sources and workloads are known.

use std::fmt;
use std::sync::Arc;

use crate::accessor::Kind;

/// A name that is cheap to copy.
pub type Name = Arc<str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    ConfigMap,
    Secret,
    SecretProviderClass,
}

impl SourceKind {
    pub const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::SecretProviderClass];

    /// The `kind` of the object.
    pub fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
            Self::SecretProviderClass => "SecretProviderClass",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmaps",
            Self::Secret => "secrets",
            Self::SecretProviderClass => "secretproviderclasses",
        }
    }

    /// As kubectl writes it before a name.
    pub fn singular(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmap",
            Self::Secret => "secret",
            Self::SecretProviderClass => "secretproviderclass",
        }
    }
}

/// Sorts by kind, then namespace, so that the sources of one watch lie together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    pub kind: SourceKind,
    pub namespace: Name,
    pub name: Name,
}

impl SourceId {
    pub fn new(kind: SourceKind, namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// `kind/name` as seen from the namespace `home`; `kind/namespace/name` if it lies elsewhere.
    pub fn relative_to(&self, home: &str) -> String {
        if &*self.namespace == home {
            self.to_string()
        } else {
            format!("{}/{}/{}", self.kind.singular(), self.namespace, self.name)
        }
    }

    /// The inverse of [`Self::relative_to`].
    pub fn parse(text: &str, home: &Name) -> Option<Self> {
        let (kind, rest) = text.split_once('/')?;
        let kind = SourceKind::ALL
            .into_iter()
            .find(|known| known.singular() == kind)?;
        Some(match rest.split_once('/') {
            Some((namespace, name)) => Self::new(kind, namespace, name),
            None => Self::new(kind, home.clone(), rest),
        })
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.singular(), self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkloadId {
    pub kind: Kind,
    pub namespace: Name,
    pub name: Name,
}

impl WorkloadId {
    pub fn new(kind: Kind, namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Puts its kind, namespace and name on whatever is logged during work for it.
    pub(crate) fn span(&self) -> tracing::Span {
        let (kind, namespace, name) = (&*self.kind.name, &*self.namespace, &*self.name);
        tracing::error_span!("workload", kind, namespace, name)
    }

    /// The object's path on the API server.
    pub fn path(&self) -> String {
        let collection = self.kind.collection(Some(&self.namespace));
        format!("{collection}/{}", crate::api::escape(&self.name))
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.singular, self.name)
    }
}
