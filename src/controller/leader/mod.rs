//! Leader election on a Lease, so that one replica acts while the others stand by.
//!
//! Leadership is a deadline, not a flag: it is checked against the clock whenever it is asked for.
//! A replica that cannot renew, or wakes from a freeze, is not the leader from that instant on,
//! whether or not the election's task has run since.

mod elector;
mod lease;
mod rules;

use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::api::Api;
use crate::settings::Settings;
use elector::Elector;
use lease::Lease;
use rules::{Moment, Tenure};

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
        let lease = Lease::new(api, settings, own_namespace);
        Self {
            leadership: Leadership(Some(receiver)),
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

/// Whether this replica may write.
#[derive(Clone)]
pub struct Leadership(Option<watch::Receiver<Option<Tenure>>>);

impl Leadership {
    /// For a controller that runs alone: one term that never ends.
    pub fn always() -> Self {
        Self(None)
    }

    pub fn is_leader(&self) -> bool {
        self.term().is_some()
    }

    /// The term that holds at this instant. Between two terms another replica may have acted.
    pub fn term(&self) -> Option<u64> {
        let Some(tenure) = &self.0 else {
            return Some(1);
        };
        let tenure = (*tenure.borrow())?;
        tenure.remaining(Moment::now()).map(|_| tenure.term)
    }

    /// Resolves when a term has started or ended since the last call. One call may cover both, so
    /// compare [`Self::term`] with the one before. Safe to cancel.
    pub async fn changed(&mut self) {
        if let Some(tenure) = &mut self.0
            && tenure.changed().await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn leadership_lapses_without_any_task_running() {
        let tenure = |renew_deadline| Tenure {
            term: 7,
            sent: Moment::now(),
            renew_deadline,
        };
        let term = |tenure| Leadership(Some(watch::channel(Some(tenure)).1)).term();
        assert_eq!(term(tenure(Duration::from_secs(3600))), Some(7));
        assert_eq!(term(tenure(Duration::ZERO)), None);
    }

    #[test]
    fn a_controller_that_runs_alone_leads_for_good() {
        let mut alone = Leadership::always();
        assert!(alone.is_leader());
        assert_eq!(alone.changed().now_or_never(), None);
    }
}
