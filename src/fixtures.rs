//! Small objects for the unit tests of the pure stages, passed through the real decoder.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::fingerprint::{Fingerprinter, Key, SourceId, SourceKind, Workload};
use crate::index::{Sources, Watch, WatchEvent};
use crate::settings::Settings;

pub const AUTO: &str = "reloader.stakater.com/auto";
pub const NAMED: &str = "configmap.reloader.stakater.com/reload";

/// The sources of namespace `shop`, with every list complete.
pub struct Shop {
    pub fingerprinter: Fingerprinter,
    pub sources: Sources,
    version: u64,
}

impl Default for Shop {
    fn default() -> Self {
        Self::new(Settings::default())
    }
}

impl Shop {
    pub fn new(settings: Settings) -> Self {
        let fingerprinter = Fingerprinter::new(Key::new(&[7; Key::LENGTH]), Arc::new(settings));
        let mut sources = Sources::default();
        for watch in Watch::all(&fingerprinter.settings, &fingerprinter.kinds) {
            sources.feeds.list_ended(&watch, true);
        }
        Self {
            fingerprinter,
            sources,
            version: 0,
        }
    }

    /// Creates or replaces a ConfigMap; `fields` are merged into it.
    pub fn put(&mut self, name: &str, fields: &Value) {
        self.version += 1;
        let mut object = json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": self.version.to_string()}});
        json_patch::merge(&mut object, fields);
        let (id, source) = self
            .fingerprinter
            .source(SourceKind::ConfigMap, object.to_string().as_bytes())
            .unwrap();
        self.sources
            .apply(&id, WatchEvent::Present(source), self.version, None);
    }

    pub fn delete(&mut self, name: &str) {
        self.version += 1;
        self.sources.apply(
            &configmap(name),
            WatchEvent::Deleted {
                version: self.version,
            },
            self.version,
            None,
        );
    }

    pub fn workload(&self, kind: &str, fields: &Value) -> Workload {
        let mut object = json!({"metadata": {"namespace": "shop", "name": "web", "uid": "u", "resourceVersion": "9"}});
        json_patch::merge(&mut object, fields);
        let kind = self.fingerprinter.kinds.find(kind).unwrap();
        self.fingerprinter
            .workload(kind, object.to_string().as_bytes())
            .unwrap()
    }

    pub fn deployment(&self, annotations: &Value, pod: &Value) -> Workload {
        self.workload(
            "deploy",
            &json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": pod}}}),
        )
    }
}

pub fn configmap(name: &str) -> SourceId {
    SourceId::new(SourceKind::ConfigMap, "shop", name)
}

/// A pod that takes all of ConfigMap `app`.
pub fn env_from(optional: bool) -> Value {
    json!({"containers": [{"name": "app", "envFrom": [{"configMapRef": {"name": "app", "optional": optional}}]}]})
}
