//! Leader election on a Lease, so that one replica acts while the others stand by.

mod elector;
mod lease;
mod rules;

use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

pub use crate::act::leadership::Leadership;

use crate::api::Api;
use crate::settings::Settings;
use elector::Elector;
use lease::LeaseLock;

/// This replica's part in the election. Dropping it withdraws the replica.
pub struct Election {
    leadership: Leadership,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Election {
    /// Competes in the background. The Lease is in `own_namespace` unless the settings name another.
    pub fn start(api: Api, settings: &Settings, own_namespace: &str) -> Self {
        let (tenure, receiver) = watch::channel(None);
        let (stop, stopped) = oneshot::channel();
        let lease = LeaseLock::new(&api, settings, own_namespace);
        Self {
            leadership: Leadership::of(receiver),
            stop,
            task: tokio::spawn(Elector::new(lease, settings, tenure).run(stopped)),
        }
    }

    pub fn leadership(&self) -> Leadership {
        self.leadership.clone()
    }

    /// Ends the term and releases the Lease. Call it once no write is in flight.
    pub async fn resign(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}
