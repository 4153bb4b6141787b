//! The last stage: tells people and monitoring what the controller did.
//!
//! Nothing here may hold up a restart. Whatever leaves the process goes through a bounded queue,
//! and is dropped, with a log line, when its receiver cannot keep up.

pub mod alerts;
pub(crate) mod background;
mod courier;
pub mod events;
pub mod logging;
pub mod metrics;
mod outbox;
pub mod server;
pub mod webhook;

/// The workload that a report is about or, for an Event, the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// The source whose content changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Changed {
    /// `ConfigMap`, `Secret`, `SecretProviderClass`, or `CustomSource` with a name of `kind/name`.
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
}

#[cfg(test)]
impl Subject {
    fn deployment(name: &str) -> Self {
        Self {
            api_version: "apps/v1".into(),
            kind: "Deployment".into(),
            namespace: "shop".into(),
            name: name.into(),
            uid: "4d1c".into(),
        }
    }
}
