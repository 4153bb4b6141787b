//! Finds the settings that the controller has published, and tells what they leave out.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;

use super::{ControllerLife, list};
use crate::api::{Api, ApiError, escape};
use crate::cli::finding::Finding;
use crate::clock;
use crate::controller::{
    HEARTBEAT_ANNOTATION, Heartbeat, SETTINGS_CONFIGMAP, SETTINGS_KEY, SETTINGS_LABEL,
};
use crate::fingerprint::{Name, object_name};
use crate::settings::Settings;

/// Where the settings came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Provenance {
    /// From the controller in this namespace.
    Published(String),
    /// No controller has published any.
    Absent,
    /// They cannot be read, for this reason.
    Unreadable(String),
}

pub struct Installation {
    pub provenance: Provenance,
    pub settings: Settings,
    /// An earlier release publishes none.
    pub heartbeat: Option<Heartbeat>,
    /// The namespaces that the namespace selector picks, if there is one and we may list them.
    selected: Option<BTreeSet<Name>>,
    /// Other installations that cover the same namespace.
    rivals: Vec<String>,
    /// What points a suggested command at this cluster.
    flags: String,
}

#[derive(Deserialize)]
struct Published {
    metadata: ConfigMapMeta,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct ConfigMapMeta {
    namespace: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

impl Installation {
    /// Of several installations, takes one that covers `namespace`, and one that runs if it can.
    pub async fn find(api: &Api, home: Option<&str>, namespace: &str) -> Result<Self, ApiError> {
        let mut candidates = match Self::all(api, home).await {
            Ok(candidates) => candidates,
            Err(error) if error.is_forbidden() => {
                let why = format!(
                    "you may not read the ConfigMap {SETTINGS_CONFIGMAP}; --controller-namespace says where it is"
                );
                let why = home.map_or(why, |home| {
                    format!("you may not read {home}/{SETTINGS_CONFIGMAP}")
                });
                return Ok(Self::assumed(Provenance::Unreadable(why)));
            }
            Err(error) if error.is_not_found() => Vec::new(),
            Err(error) => return Err(error),
        };
        let now = clock::now();
        let is_gone = |it: &Self| it.liveness_at(now).absence().is_some();
        candidates.sort_by_key(|it| {
            (
                !it.covers(namespace),
                is_gone(it),
                it.heartbeat.is_none(),
                it.settings.namespaces.is_empty(),
            )
        });
        let rivals = candidates
            .iter()
            .skip(1)
            .filter(|it| it.covers(namespace) && !is_gone(it));
        let rivals = rivals
            .filter_map(|it| it.home().map(str::to_owned))
            .collect();
        let best = candidates.into_iter().next();
        Ok(Self {
            rivals,
            ..best.unwrap_or_else(|| Self::assumed(Provenance::Absent))
        })
    }

    /// Every installation that has published its settings, or only the one in `home`.
    pub async fn all(api: &Api, home: Option<&str>) -> Result<Vec<Self>, ApiError> {
        let mut all = Vec::new();
        for Published { metadata, data } in published(api, home).await? {
            let json = data.get(SETTINGS_KEY).map_or("", String::as_str);
            let heartbeat = metadata.annotations.get(HEARTBEAT_ANNOTATION);
            let installation = match Settings::from_published(json) {
                Ok(settings) => Self {
                    selected: selected_namespaces(api, &settings).await,
                    settings,
                    ..Self::assumed(Provenance::Published(metadata.namespace))
                },
                Err(error) => Self::assumed(Provenance::Unreadable(format!(
                    "{}/{SETTINGS_CONFIGMAP}: {error}",
                    metadata.namespace
                ))),
            };
            all.push(Self {
                heartbeat: heartbeat.and_then(|json| serde_json::from_str(json).ok()),
                ..installation
            });
        }
        Ok(all)
    }

    #[must_use]
    pub(super) fn reached_with(self, flags: String) -> Self {
        Self { flags, ..self }
    }

    /// The defaults, but with the optional kinds on: better to show too much than to hide them.
    fn assumed(provenance: Provenance) -> Self {
        let settings = Settings {
            is_argo_rollouts: true,
            enable_csi_integration: true,
            ..Settings::default()
        };
        Self {
            provenance,
            settings,
            heartbeat: None,
            selected: None,
            rivals: Vec::new(),
            flags: String::new(),
        }
    }

    /// The controller's namespace, if the settings are really its own.
    pub fn home(&self) -> Option<&str> {
        match &self.provenance {
            Provenance::Published(home) => Some(home),
            Provenance::Absent | Provenance::Unreadable(_) => None,
        }
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.home().is_some() && self.out_of_scope(namespace).is_none()
    }

    /// Whether some namespace is watched by both.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self.namespaces(), other.namespaces()) {
            (Some(own), _) => own.iter().any(|it| self.covers(it) && other.covers(it)),
            (None, Some(_)) => other.overlaps(self),
            (None, None) => self.home().is_some() && other.home().is_some(),
        }
    }

    /// The namespaces that it lists or selects; `None` if it watches all but those that it ignores.
    pub fn namespaces(&self) -> Option<Vec<&str>> {
        match (self.settings.namespaces.as_slice(), &self.selected) {
            ([], selected) => Some(selected.as_ref()?.iter().map(|it| &**it).collect()),
            (listed, _) => Some(listed.iter().map(String::as_str).collect()),
        }
    }

    pub fn liveness(&self) -> ControllerLife {
        self.liveness_at(clock::now())
    }

    fn liveness_at(&self, now: Timestamp) -> ControllerLife {
        match (&self.provenance, &self.heartbeat) {
            (Provenance::Absent, _) => ControllerLife::Absent,
            (_, Some(heartbeat)) => ControllerLife::of(heartbeat, now),
            (_, None) => ControllerLife::Unknown,
        }
    }

    /// Says that no controller is alive, if that is known.
    pub fn absence(&self) -> Option<String> {
        let place = self.home().map(|home| format!(" in namespace {home}"));
        let why = self.liveness().absence()?;
        Some(format!(
            "no controller is alive{}, so nothing is restarted: {why}",
            place.unwrap_or_default()
        ))
    }

    /// What an answer that rests on these settings takes for granted.
    pub fn caveat(&self) -> Option<String> {
        let caveats = self.absence().into_iter().chain(self.assumption());
        caveats.reduce(|absence, assumption| format!("{absence}; {assumption}"))
    }

    /// Whoever can write a ConfigMap can publish settings, so a verdict must not rest on a guess among several.
    pub fn check_unrivalled(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.rivals.is_empty(),
            "settings that cover this namespace are published in {} and {}; say which are the controller's with --controller-namespace",
            self.home().unwrap_or_default(),
            self.rivals.join(", ")
        );
        Ok(())
    }

    fn assumption(&self) -> Option<String> {
        Some(match &self.provenance {
            Provenance::Absent => "assuming the default settings".into(),
            Provenance::Unreadable(why) => format!("assuming the default settings: {why}"),
            Provenance::Published(home) if !self.rivals.is_empty() => format!(
                "using the settings of the controller in {home}; others cover this namespace from {} (choose with --controller-namespace)",
                self.rivals.join(", ")
            ),
            Provenance::Published(_) if self.settings.namespace_selector.is_some() && self.selected.is_none() => {
                "assuming that the controller's namespace selector matches: you may not list namespaces".into()
            }
            Provenance::Published(_) => return None,
        })
    }

    /// Why the controller does not look at this namespace.
    pub fn out_of_scope(&self, namespace: &str) -> Option<Finding> {
        let Settings {
            namespaces,
            namespaces_to_ignore,
            namespace_selector,
            ..
        } = &self.settings;
        let (why, fix) = if !namespaces.is_empty()
            && !namespaces.iter().any(|listed| listed == namespace)
        {
            let listed = namespaces.join(",");
            (
                format!("it watches only {listed}"),
                format!("--namespaces={listed},{namespace}"),
            )
        } else if namespaces_to_ignore
            .iter()
            .any(|ignored| ignored == namespace)
        {
            let others: Vec<&str> = namespaces_to_ignore
                .iter()
                .map(String::as_str)
                .filter(|it| *it != namespace)
                .collect();
            (
                "it is told to ignore it".into(),
                format!("--namespaces-to-ignore={}", others.join(",")),
            )
        } else if let (Some(selector), Some(selected)) = (namespace_selector, &self.selected)
            && !selected.contains(namespace)
        {
            let message = format!(
                "the controller does not watch namespace {namespace}: its labels do not match {selector}"
            );
            return Some(
                Finding::new("out-of-scope", message)
                    .fixed_by_labels(&format!("namespace {namespace}{}", self.flags), selector),
            );
        } else {
            return None;
        };
        let message = format!("the controller does not watch namespace {namespace}: {why}");
        Some(Finding::new("out-of-scope", message).fixed_by_flag(&fix))
    }
}

async fn published(api: &Api, home: Option<&str>) -> Result<Vec<Published>, ApiError> {
    #[derive(Deserialize)]
    struct ConfigMapList {
        items: Vec<Published>,
    }
    if let Some(home) = home {
        return Ok(vec![
            api.get(&format!(
                "/api/v1/namespaces/{}/configmaps/{SETTINGS_CONFIGMAP}",
                escape(home)
            ))
            .await?,
        ]);
    }
    // Version 0 is served from the server's cache, and spares etcd a scan of every ConfigMap.
    let path = format!(
        "/api/v1/configmaps?resourceVersion=0&labelSelector={}&fieldSelector=metadata.name%3D{SETTINGS_CONFIGMAP}",
        escape(SETTINGS_LABEL)
    );
    Ok(api.get::<ConfigMapList>(&path).await?.items)
}

async fn selected_namespaces(api: &Api, settings: &Settings) -> Option<BTreeSet<Name>> {
    let selector = settings.namespace_selector.as_ref()?;
    let mut names = BTreeSet::new();
    let add = |json: &[u8]| names.extend(object_name(json).ok().map(|(_, name)| name));
    list(api, "/api/v1/namespaces", Some(selector), add)
        .await
        .ok()?;
    Some(names)
}
