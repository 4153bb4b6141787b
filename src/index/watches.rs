//! The watches that fill the index, and how complete each one's picture is.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::PinResource;
use crate::accessor::{CustomSourceKind, Kind, Kinds, Scope};
use crate::fingerprint::{Name, SourceId, SourceKind};
use crate::settings::Settings;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Source(SourceKind),
    /// SecretProviderClassPodStatuses.
    Rotations,
    Workload(Kind),
    /// The namespaces that the namespace selector picks.
    Namespaces,
    Pinning(PinResource),
    /// The pods that describe the workloads of this kind.
    Pods(Kind),
    /// A kind's scope is known only once the cluster serves it, so each scope has its watches.
    /// Those for the scope that it does not have never list.
    CustomSource(Arc<CustomSourceKind>, Scope),
}

impl Resource {
    pub fn plural(&self) -> &str {
        match self {
            Self::Source(kind) => kind.plural(),
            Self::Rotations => "secretproviderclasspodstatuses",
            Self::Workload(kind) => kind.resource(),
            Self::Namespaces => "namespaces",
            Self::Pinning(resource) => resource.plural(),
            Self::Pods(_) => "pods",
            Self::CustomSource(kind, _) => kind.resource(),
        }
    }

    /// The resource that has this source. `None` for a kind that is not among `custom`.
    pub(crate) fn of_source(id: &SourceId, custom: &[Arc<CustomSourceKind>]) -> Option<Self> {
        if id.kind != SourceKind::Custom {
            return Some(Self::Source(id.kind));
        }
        let kind = custom
            .iter()
            .find(|it| it.singular == id.kind_and_name().0)?;
        let scope = match id.namespace.is_empty() {
            true => Scope::Cluster,
            false => Scope::Namespaced,
        };
        Some(Self::CustomSource(kind.clone(), scope))
    }

    pub(crate) fn is_namespaced(&self) -> bool {
        !matches!(
            self,
            Self::Namespaces | Self::CustomSource(_, Scope::Cluster)
        )
    }
}

/// One watch: a resource in one namespace, or in all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Watch {
    pub resource: Resource,
    pub namespace: Option<Name>,
}

impl Watch {
    /// The watches that the settings call for. None is for a kind that is switched off.
    pub fn all(settings: &Settings, kinds: &Kinds) -> Vec<Self> {
        let is_watched = |kind: &SourceKind| match kind {
            SourceKind::SecretProviderClass => settings.enable_csi_integration,
            kind => !settings
                .resources_to_ignore
                .iter()
                .any(|plural| plural == kind.plural()),
        };
        let sources = SourceKind::ALL
            .into_iter()
            .filter(is_watched)
            .map(Resource::Source);
        let custom_sources = |scope| {
            let custom = kinds.custom_sources().iter();
            custom.map(move |kind| Resource::CustomSource(kind.clone(), scope))
        };
        let resources = sources
            .chain(
                settings
                    .enable_csi_integration
                    .then_some(Resource::Rotations),
            )
            .chain(kinds.enabled().iter().cloned().map(Resource::Workload))
            .chain(PinResource::all(settings.pinning).map(Resource::Pinning))
            .chain(kinds.described_by_pods().cloned().map(Resource::Pods))
            .chain(custom_sources(Scope::Namespaced));

        let mut scopes: Vec<Option<Name>> = settings
            .namespaces
            .iter()
            .map(|name| Some(name.as_str().into()))
            .collect();
        scopes.sort();
        scopes.dedup();
        let mut watches = Vec::new();
        if scopes.is_empty() {
            scopes.push(None);
            if settings.namespace_selector.is_some() {
                watches.push(Self {
                    resource: Resource::Namespaces,
                    namespace: None,
                });
            }
        }
        for resource in resources {
            let watch = |namespace: &Option<Name>| Self {
                resource: resource.clone(),
                namespace: namespace.clone(),
            };
            watches.extend(scopes.iter().map(watch));
        }
        watches.extend(custom_sources(Scope::Cluster).map(|resource| Self {
            resource,
            namespace: None,
        }));
        watches
    }

    /// Whether it is of workloads, or of the pods that describe them.
    fn shows_rollouts(&self) -> bool {
        matches!(self.resource, Resource::Workload(_) | Resource::Pods(_))
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|own| own == namespace)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WatchState {
    /// A list is due or under way; decisions that need this watch wait for it.
    pub listing: bool,
    /// A list has completed and the watch has not been refused since, so absence means something.
    pub complete: bool,
    /// The resource is forbidden or not served. Nothing waits for it.
    pub refused: bool,
    /// When the latest list began, in order of arrival.
    pub list_began: u64,
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct Watches {
    states: BTreeMap<Watch, WatchState>,
    /// The lists under way are counted, because each decision asks and there may be thousands of
    /// watches. A namespace without any has no entry.
    lists_in: BTreeMap<Name, usize>,
    cluster_wide_lists: usize,
    workload_lists: usize,
    custom_sources: Vec<Arc<CustomSourceKind>>,
}

impl Watches {
    /// Announces a watch. Returns whether it is new.
    pub fn expect(&mut self, watch: Watch) -> bool {
        let is_new = !self.states.contains_key(&watch);
        if is_new {
            self.change(&watch, |state| state.listing = true);
        }
        is_new
    }

    pub fn list_began(&mut self, watch: &Watch, arrival: u64) {
        self.change(watch, |state| {
            state.listing = !state.refused;
            state.list_began = arrival;
        });
    }

    pub fn list_ended(&mut self, watch: &Watch, complete: bool) {
        self.change(watch, |state| {
            state.listing = false;
            state.complete = complete;
            state.refused = !complete;
        });
    }

    /// For a watch of a scope that its kind does not have: it hides nothing, and shows nothing.
    pub(crate) fn retire(&mut self, watch: &Watch) {
        self.change(watch, |state| *state = WatchState::default());
    }

    fn change(&mut self, watch: &Watch, change: impl FnOnce(&mut WatchState)) {
        if let Resource::CustomSource(kind, _) = &watch.resource
            && !self.custom_sources.contains(kind)
        {
            self.custom_sources.push(kind.clone());
        }
        let state = self.states.entry(watch.clone()).or_default();
        let before = usize::from(state.listing);
        change(state);
        let recount = |count: &mut usize| *count = *count + usize::from(state.listing) - before;
        if watch.shows_rollouts() {
            recount(&mut self.workload_lists);
        }
        let Some(namespace) = &watch.namespace else {
            return recount(&mut self.cluster_wide_lists);
        };
        let count = self.lists_in.entry(namespace.clone()).or_default();
        recount(count);
        if *count == 0 {
            self.lists_in.remove(namespace);
        }
    }

    pub fn state(&self, watch: &Watch) -> WatchState {
        self.states.get(watch).copied().unwrap_or_default()
    }

    /// The state of whichever watch covers `namespace`. With none, nothing is known or awaited.
    pub fn covering(&self, resource: Resource, namespace: &Name) -> WatchState {
        let mut watch = Watch {
            resource,
            namespace: None,
        };
        if let Some(state) = self.states.get(&watch) {
            return *state;
        }
        watch.namespace = Some(namespace.clone());
        self.state(&watch)
    }

    pub(crate) fn resource_of(&self, source: &SourceId) -> Option<Resource> {
        Resource::of_source(source, &self.custom_sources)
    }

    /// The state of the watch that would show this source.
    pub(crate) fn showing(&self, source: &SourceId) -> WatchState {
        let covering = |resource| self.covering(resource, &source.namespace);
        self.resource_of(source).map(covering).unwrap_or_default()
    }

    pub fn is_listing_in(&self, namespace: &str) -> bool {
        self.cluster_wide_lists > 0 || self.lists_in.contains_key(namespace)
    }

    pub(crate) fn is_listing(&self) -> bool {
        self.cluster_wide_lists > 0 || !self.lists_in.is_empty()
    }

    /// The watches that show rollouts, and whose list has completed.
    pub(crate) fn listed_workloads(&self) -> Vec<Watch> {
        let listed = self
            .states
            .iter()
            .filter(|(_, it)| it.complete && !it.listing);
        let watches = listed.map(|(watch, _)| watch);
        watches.filter(|it| it.shows_rollouts()).cloned().collect()
    }

    /// Whether some list of workloads, or of the pods that describe them, is under way.
    pub fn is_listing_workloads(&self) -> bool {
        self.workload_lists > 0
    }
}
