//! Finds out, once for each resource, whether its resourceVersions may be compared with the others'.

use std::sync::OnceLock;
use std::time::Duration;

use super::Services;
use crate::index::Watch;
use crate::watch::{Query, share_an_etcd};

/// How long a list waits for the answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// Holds the first watch whose list answered, with which all others are compared.
#[derive(Default)]
pub(super) struct StorageProbe(OnceLock<Watch>);

impl StorageProbe {
    /// For a watch whose list has just answered. `None` if the server did not tell.
    pub async fn is_apart(&self, shared: &Services, watch: &Watch) -> Option<bool> {
        let reference = self.0.get_or_init(|| watch.clone());
        if reference.resource == watch.resource {
            return Some(false);
        }
        let [first, second] = [reference, watch].map(|it| Query::of_watch(it, &shared.settings));
        let is_apart = !share_an_etcd(&shared.api, &first, &second).await.ok()?;
        if is_apart {
            tracing::warn!(
                "{} and {} are kept in different etcds; \
                 edits and deploys are ordered by when they reach reroll",
                reference.resource.plural(),
                watch.resource.plural(),
            );
        }
        Some(is_apart)
    }
}
