//! Which keys of a source count.

use std::sync::Arc;

use super::{Digest, Name};

/// The lists are sorted and hold no key twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    AllExcept(Arc<[Name]>),
    Only(Arc<[Name]>),
}

impl Selection {
    pub fn all() -> Self {
        Self::AllExcept(Arc::default())
    }

    pub fn all_except(keys: impl IntoIterator<Item = Name>) -> Self {
        Self::AllExcept(sorted(keys))
    }

    pub fn only(keys: impl IntoIterator<Item = Name>) -> Self {
        Self::Only(sorted(keys))
    }

    pub fn is_all(&self) -> bool {
        matches!(self, Self::AllExcept(keys) if keys.is_empty())
    }

    pub fn includes(&self, key: &str) -> bool {
        let listed = |keys: &[Name]| keys.binary_search_by(|listed| (**listed).cmp(key)).is_ok();
        match self {
            Self::AllExcept(keys) => !listed(keys),
            Self::Only(keys) => listed(keys),
        }
    }

    #[must_use]
    pub fn without(self, ignored: &[Name]) -> Self {
        match self {
            _ if ignored.is_empty() => self,
            Self::AllExcept(keys) => Self::all_except(keys.iter().chain(ignored).cloned()),
            Self::Only(keys) => {
                Self::only(keys.iter().filter(|key| !ignored.contains(key)).cloned())
            }
        }
    }

    /// What either of two containers can see. A container sees all keys, or some by name.
    pub(super) fn or(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Only(some), Self::Only(more)) => Self::only(some.iter().chain(&**more).cloned()),
            _ => Self::all(),
        }
    }

    pub fn digest(&self) -> Digest {
        let (form, keys) = match self {
            Self::AllExcept(keys) => ("except", keys),
            Self::Only(keys) => ("only", keys),
        };
        Digest::of([form].into_iter().chain(keys.iter().map(|key| &**key)))
    }
}

fn sorted(keys: impl IntoIterator<Item = Name>) -> Arc<[Name]> {
    let mut keys: Vec<Name> = keys.into_iter().collect();
    keys.sort_unstable();
    keys.dedup();
    keys.into()
}
