//! Keeps one copy of what many objects repeat: namespaces, the names of keys, policies.
//!
//! It remembers a fixed number of recent values, so it cannot grow however names come and go. A
//! value that it has forgotten is merely stored twice.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Name, Policy};

const NAMES: usize = 1024;
const POLICIES: usize = 16;

pub(super) struct Sharing {
    /// A name's hash picks its place, which it takes from whatever was there.
    names: Mutex<Box<[Name]>>,
    policies: Mutex<VecDeque<Arc<Policy>>>,
}

impl Default for Sharing {
    fn default() -> Self {
        Self {
            names: Mutex::new(vec![Name::default(); NAMES].into()),
            policies: Mutex::default(),
        }
    }
}

impl Sharing {
    pub(super) fn name(&self, text: &str) -> Name {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let place = &mut names[hash as usize % NAMES];
        if **place != *text {
            *place = text.into();
        }
        place.clone()
    }

    pub(super) fn policy(&self, policy: Policy) -> Arc<Policy> {
        let mut recent = self.policies.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(same) = recent.iter().find(|known| ***known == policy) {
            return same.clone();
        }
        let policy = Arc::new(policy);
        recent.truncate(POLICIES - 1);
        recent.push_front(policy.clone());
        policy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_name_is_stored_once() {
        let sharing = Sharing::default();
        let first = sharing.name("tls.crt");
        assert!(Arc::ptr_eq(&first, &sharing.name("tls.crt")));
    }

    #[test]
    fn names_that_compete_for_a_place_keep_their_text() {
        let sharing = Sharing::default();
        for number in (0..4 * NAMES).chain(0..4 * NAMES) {
            let text = number.to_string();
            assert_eq!(*sharing.name(&text), *text);
        }
    }
}
