//! Ends a session whose picture of the cluster is ahead of the cluster itself.

use tokio_util::sync::CancellationToken;

use crate::index::Watch;

#[derive(Clone, Default)]
pub(super) struct Rewind(CancellationToken);

impl Rewind {
    /// `watch` has shown a version lower than one that it had shown before.
    pub fn notice(&self, watch: &Watch) {
        if !self.is_noticed() {
            tracing::warn!(
                resource = watch.resource.plural(),
                "resourceVersions have gone back, so etcd has been restored from a backup; \
                 starting anew from the records"
            );
            self.0.cancel();
        }
    }

    pub fn is_noticed(&self) -> bool {
        self.0.is_cancelled()
    }

    pub async fn noticed(&self) {
        self.0.cancelled().await;
    }
}
