//! The sources that a command has read, indexed as the controller would have them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Session;
use crate::accessor::json::text;
use crate::fingerprint::{SourceId, SourceKind};
use crate::index::{Resource, Sources, Watch, WatchEvent};

/// The controller leaves these out by field selector.
const HELM_RELEASE: &str = "helm.sh/release.v1";

/// What the API server said about a source.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Object(Value),
    Missing,
    Forbidden,
}

/// Why the controller cannot see a source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unwatched {
    Kind,
    Labels,
    HelmRelease,
}

impl Unwatched {
    pub fn why(self) -> &'static str {
        match self {
            Self::Kind => "the controller does not watch this kind",
            Self::Labels => "its labels do not match the controller's selector",
            Self::HelmRelease => "Helm's release Secrets are not watched",
        }
    }
}

/// What is known of a source besides its fingerprint. Holds no value.
#[derive(Debug, Default)]
pub struct Facts {
    /// `None` if the user may not read it.
    pub exists: Option<bool>,
    pub unwatched: Option<Unwatched>,
    pub metadata: Value,
}

#[derive(Default)]
pub struct Inventory {
    pub sources: Sources,
    facts: BTreeMap<SourceId, Facts>,
}

pub fn labels_of(object: &Value) -> BTreeMap<String, String> {
    let labels = object["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    labels
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}

impl Inventory {
    pub fn add(
        &mut self,
        session: &Session,
        id: &SourceId,
        reading: &Reading,
    ) -> anyhow::Result<()> {
        let settings = session.settings();
        let is_kind_watched = match id.kind {
            SourceKind::SecretProviderClass => settings.enable_csi_integration,
            kind => !settings
                .resources_to_ignore
                .iter()
                .any(|plural| plural == kind.plural()),
        };
        let mut facts = Facts {
            unwatched: (!is_kind_watched).then_some(Unwatched::Kind),
            ..Facts::default()
        };
        let mut event = WatchEvent::Hidden { version: 0 };
        match reading {
            Reading::Forbidden => {}
            Reading::Missing => {
                facts.exists = Some(false);
                if is_kind_watched && settings.resource_label_selector.is_none() {
                    event = WatchEvent::Deleted { version: 0 };
                }
            }
            Reading::Object(object) => {
                let labels = labels_of(object);
                let selector = settings.resource_label_selector.as_ref();
                if selector.is_some_and(|selector| !selector.matches(&labels)) {
                    facts.unwatched.get_or_insert(Unwatched::Labels);
                } else if text(&object["type"]) == HELM_RELEASE {
                    facts.unwatched.get_or_insert(Unwatched::HelmRelease);
                }
                facts.exists = Some(true);
                facts.metadata = object["metadata"].clone();
                // kubectl's copy of the manifest holds a Secret's values.
                if let Some(annotations) = facts
                    .metadata
                    .get_mut("annotations")
                    .and_then(Value::as_object_mut)
                {
                    annotations.retain(|key, _| !key.starts_with("kubectl.kubernetes.io/"));
                }
                if facts.unwatched.is_none() {
                    let decoded = session
                        .fingerprinter
                        .any_source(id, object.to_string().as_bytes());
                    let source =
                        decoded.map_err(|error| anyhow::anyhow!("cannot read {id}: {error}"))?;
                    event = WatchEvent::Present(source);
                }
            }
        }
        // Each source that is asked about has been read, so absence from the index means absence.
        if let Some(resource) =
            Resource::of_source(id, session.fingerprinter.kinds.custom_sources())
        {
            let watch = Watch {
                resource,
                namespace: None,
            };
            self.sources.feeds.list_ended(&watch, true);
        }
        self.sources.apply(id, event, 0, Some(1));
        self.facts.insert(id.clone(), facts);
        Ok(())
    }

    pub fn facts(&self, id: &SourceId) -> &Facts {
        static UNREAD: Facts = Facts {
            exists: None,
            unwatched: None,
            metadata: Value::Null,
        };
        self.facts.get(id).unwrap_or(&UNREAD)
    }

    pub fn has(&self, id: &SourceId) -> bool {
        self.facts.contains_key(id)
    }
}
