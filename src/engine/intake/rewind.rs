//! Recognises an object that has gone back in time, as after a restore of etcd. The version of its
//! list does not show that once the restored etcd has passed the old one.

use kube::runtime::watcher::Event;

use crate::engine::{Engine, Input, Object};
use crate::fingerprint::SourceKind;
use crate::index::Watch;

impl Engine {
    /// The watch of `input`, if that lists an object as older than we knew it before the list began.
    pub(crate) fn rewound_watch<'a>(&self, input: &'a Input) -> Option<&'a Watch> {
        let Input::Feed(watch, Event::InitApply(object)) = input else {
            return None;
        };
        let began = self.cluster.watches().state(watch).list_began;
        let is_older = match object {
            // A class is put together from two watches, so its versions need not rise.
            Object::Source(id, source) if id.kind != SourceKind::SecretProviderClass => {
                let held = self.cluster.sources.stamp(id);
                held.arrival < began && source.version < held.version
            }
            // The generation tells even if its controller has written to it since the restore.
            Object::Workload(listed) => self.fleet.workloads.get(&listed.id).is_some_and(|state| {
                let held = &state.workload;
                state.seen.view < began
                    && (listed.version < held.version
                        || (listed.uid == held.uid && listed.generation < held.generation))
            }),
            _ => false,
        };
        is_older.then_some(watch)
    }
}
