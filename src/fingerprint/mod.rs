//! Stage 2, pure: reduces each object, as it is decoded, to the little that decisions need.
//!
//! No value of a ConfigMap or Secret leaves this module; keyed digests do.

mod custom_source;
mod digest;
mod ids;
pub(crate) mod managers;
mod metadata;
mod operated;
mod operator;
mod pattern;
pub(crate) mod pin;
mod pod;
pub mod policy;
mod references;
mod revision;
mod selection;
mod sharing;
mod source;
mod template;
mod trouble;
mod workload;

use std::sync::Arc;

pub use digest::{Digest, Key};
pub use ids::{Name, SourceId, SourceKind, WorkloadId};
pub use managers::{Author, ManagedFields};
pub(crate) use metadata::OwnedObject;
pub use metadata::Owner;
pub use metadata::{DecodeError, object_name};
pub use operated::OperatedPod;
pub use operator::Operator;
pub use pattern::Pattern;
pub use pin::Pin;
pub use pod::Pod;
pub use policy::Policy;
pub use references::Reference;
pub(crate) use revision::RevisionId;
pub use revision::{Revision, SourceSnapshot, UnpinnedPod};
pub use selection::Selection;
pub use source::{Content, Rotation, Source};
pub use template::{Container, MARKER_ANNOTATION, Template, variable_name};
pub(crate) use template::{Marks, RESTARTED_AT_ANNOTATION};
pub(crate) use trouble::{FailingPod, TellingLog};
pub(crate) use workload::RELEASE_VERB;
pub use workload::{CONTENT_ANNOTATION, RECORD_ANNOTATION, REQUEST_ANNOTATION, Run, Workload};

use self::sharing::Sharing;
use crate::accessor::Kinds;
use crate::settings::Settings;

/// What decoding depends on. Its methods are in the files of the things they decode.
pub struct Fingerprinter {
    pub key: Key,
    pub settings: Arc<Settings>,
    pub kinds: Kinds,
    sharing: Sharing,
}

impl Fingerprinter {
    pub fn new(key: Key, settings: Arc<Settings>) -> Self {
        let kinds = Kinds::new(&settings);
        Self {
            key,
            settings,
            kinds,
            sharing: Sharing::default(),
        }
    }
}
