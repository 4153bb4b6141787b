//! The names by which sources and workloads are known.

use std::cmp::Ordering;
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
    /// Any kind of `customSources`. The source's name is then `kind/name`.
    Custom,
}

impl SourceKind {
    /// Those that are built in.
    pub const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::SecretProviderClass];

    /// The `kind` of the object.
    pub fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
            Self::SecretProviderClass => "SecretProviderClass",
            Self::Custom => "CustomSource",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmaps",
            Self::Secret => "secrets",
            Self::SecretProviderClass => "secretproviderclasses",
            Self::Custom => "customsources",
        }
    }

    /// The built-in kind that kubectl would take `word` for.
    pub(crate) fn called(word: &str) -> Option<Self> {
        let mut kinds = Self::ALL.into_iter().zip(["cm", "secret", "spc"]);
        let is_it = |(kind, short): &(Self, &str)| {
            [*short, kind.singular(), kind.plural()]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(word))
        };
        kinds.find(is_it).map(|(kind, _)| kind)
    }

    /// As kubectl writes it before a name.
    pub fn singular(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmap",
            Self::Secret => "secret",
            Self::SecretProviderClass => "secretproviderclass",
            Self::Custom => "customsource",
        }
    }
}

/// Sorts by kind, then namespace, so that the sources of one watch lie together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

    /// `kind` is in lower case. `namespace` is empty for a cluster-scoped kind.
    pub(crate) fn custom(kind: &str, namespace: impl Into<Name>, name: &str) -> Self {
        Self::new(SourceKind::Custom, namespace, format!("{kind}/{name}"))
    }

    /// Its kind in lower case, and the object's own name.
    pub(crate) fn kind_and_name(&self) -> (&str, &str) {
        let custom = self
            .name
            .split_once('/')
            .filter(|_| self.kind == SourceKind::Custom);
        custom.unwrap_or((self.kind.singular(), &self.name))
    }

    /// `kind/name` as seen from the namespace `home`; `kind/namespace/name` if it lies elsewhere.
    pub fn relative_to(&self, home: &str) -> String {
        if &*self.namespace == home {
            self.to_string()
        } else {
            let (kind, name) = self.kind_and_name();
            format!("{kind}/{}/{name}", self.namespace)
        }
    }

    /// As [`Self::relative_to`], for people: a cluster-scoped source has no namespace to show.
    pub(crate) fn shown_in(&self, home: &str) -> String {
        match self.namespace.is_empty() {
            true => self.to_string(),
            false => self.relative_to(home),
        }
    }

    /// The inverse of [`Self::relative_to`], for the kinds that are built in.
    pub fn parse(text: &str, home: &Name) -> Option<Self> {
        Self::parse_any(text, home).filter(|id| id.kind != SourceKind::Custom)
    }

    /// Takes any other kind for a custom one.
    pub(crate) fn parse_any(text: &str, home: &Name) -> Option<Self> {
        let (kind, rest) = text.split_once('/')?;
        let (namespace, name) = match rest.split_once('/') {
            Some((namespace, name)) => (namespace.into(), name),
            None => (home.clone(), rest),
        };
        Some(
            match SourceKind::ALL.into_iter().find(|it| it.singular() == kind) {
                Some(built_in) => Self::new(built_in, namespace, name),
                None => Self::custom(kind, namespace, name),
            },
        )
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.kind_and_name();
        write!(f, "{kind}/{name}")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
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

/// Orders by kind, namespace and name. Most equal names are one allocation, and need not be read.
macro_rules! ordered_by_place {
    ($($id:ty),*) => {$(
        impl Ord for $id {
            fn cmp(&self, other: &Self) -> Ordering {
                let by = |a: &Name, b: &Name| match Arc::ptr_eq(a, b) {
                    true => Ordering::Equal,
                    false => a.cmp(b),
                };
                (self.kind.cmp(&other.kind))
                    .then_with(|| by(&self.namespace, &other.namespace))
                    .then_with(|| by(&self.name, &other.name))
            }
        }

        impl PartialOrd for $id {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }
    )*};
}

ordered_by_place!(SourceId, WorkloadId);
