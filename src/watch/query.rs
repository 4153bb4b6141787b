//! Which objects a list or watch asks for.

use crate::accessor::collection;
use crate::api::escape;
use crate::fingerprint::pin::{PIN_LABEL, PINNED_LABEL, SNAPSHOT_LABEL};
use crate::fingerprint::{SourceKind, WorkloadId};
use crate::index::{PinResource, Resource, Watch};
use crate::settings::Settings;

const CSI_API: &str = "secrets-store.csi.x-k8s.io/v1";

#[derive(Clone, Debug)]
pub struct Query {
    collection: String,
    labels: Option<String>,
    fields: Vec<String>,
}

impl Query {
    pub fn new(collection: String) -> Self {
        Self {
            collection,
            labels: None,
            fields: Vec::new(),
        }
    }

    #[doc(hidden)]
    #[deprecated = "renamed to `of_watch`"]
    pub fn of_feed(watch: &Watch, settings: &Settings) -> Self {
        Self::of_watch(watch, settings)
    }

    /// What a watch watches. The server does all the filtering that it can.
    pub fn of_watch(watch: &Watch, settings: &Settings) -> Self {
        let namespace = watch.namespace.as_deref();
        let mut query = Self::new(Self::collection(&watch.resource, namespace));
        let selector = match watch.resource {
            Resource::Source(SourceKind::ConfigMap | SourceKind::Secret)
            | Resource::CustomSource(..) => &settings.resource_label_selector,
            Resource::Namespaces => &settings.namespace_selector,
            _ => &None,
        };
        query.labels = selector.as_ref().map(ToString::to_string);
        query = match &watch.resource {
            Resource::Pods(kind) => kind.entry.iter().fold(query, |query, entry| {
                query.labelled(&entry.selector_of_all_pods())
            }),
            Resource::Source(kind) if settings.pinning.covers(*kind) => {
                query.labelled(&format!("!{SNAPSHOT_LABEL}"))
            }
            Resource::Pinning(PinResource::Snapshots(_)) => query.labelled(SNAPSHOT_LABEL),
            Resource::Pinning(PinResource::Revisions(_)) => query.labelled(PIN_LABEL),
            Resource::Pinning(PinResource::UnpinnedPods) => {
                query.labelled(&format!("{PIN_LABEL},!{PINNED_LABEL}"))
            }
            _ => query,
        };
        if watch.resource == Resource::Source(SourceKind::Secret) {
            query.fields.push("type!=helm.sh/release.v1".into());
        }
        if namespace.is_none() && watch.resource.is_namespaced() {
            let ignore = |name: &String| format!("metadata.namespace!={}", field_value(name));
            query
                .fields
                .extend(settings.namespaces_to_ignore.iter().map(ignore));
        }
        query
    }

    /// The path of a resource's objects in one namespace, or in all.
    pub(crate) fn collection(resource: &Resource, namespace: Option<&str>) -> String {
        let api_version = match resource {
            Resource::Workload(kind) => kind.version.api_version(),
            Resource::CustomSource(kind, _) => kind.version.api_version(),
            other => Self::api_version(other).into(),
        };
        let namespace = namespace.filter(|_| resource.is_namespaced());
        collection(&api_version, resource.plural(), namespace)
    }

    /// As configured. For a custom kind, discovery may have to find the version.
    pub fn api_version(resource: &Resource) -> &str {
        match resource {
            Resource::Source(SourceKind::SecretProviderClass) | Resource::Rotations => CSI_API,
            Resource::Pinning(PinResource::Revisions(_)) => "apps/v1",
            Resource::Source(_)
            | Resource::Namespaces
            | Resource::Pinning(_)
            | Resource::Pods(_) => "v1",
            Resource::CustomSource(kind, _) => {
                kind.version.wanted.as_ref().unwrap_or(&kind.version.group)
            }
            Resource::Workload(kind) => &kind.api_version,
        }
    }

    pub fn pods_of(workload: &WorkloadId, selector: &str) -> Self {
        Self::new(collection("v1", "pods", Some(&workload.namespace))).labelled(selector)
    }

    #[must_use]
    pub fn labelled(mut self, selector: &str) -> Self {
        self.labels = Some(match self.labels {
            Some(labels) => format!("{labels},{selector}"),
            None => selector.into(),
        });
        self
    }

    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.fields
            .push(format!("metadata.name={}", field_value(name)));
        self
    }

    /// A list that is cheap, and has the collection's present version.
    pub(super) fn first_object_path(&self) -> String {
        self.path("limit=1")
    }

    /// The request's path, with `parameters` (already escaped) in its query.
    pub(super) fn path(&self, parameters: &str) -> String {
        let mut path = format!("{}?{parameters}", self.collection);
        if let Some(labels) = &self.labels {
            path += &format!("&labelSelector={}", escape(labels));
        }
        if !self.fields.is_empty() {
            path += &format!("&fieldSelector={}", escape(&self.fields.join(",")));
        }
        path
    }
}

/// Keeps a name from a pod spec from being read as further terms of a selector.
fn field_value(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace(',', "\\,")
        .replace('=', "\\=")
}
