//! The watches of workloads that have broken off, and so cannot show whether a write has landed.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::fingerprint::WorkloadId;
use crate::index::{Resource, Watch};
use crate::pace::later;

/// How long a working watch gets to show a write.
pub const LANDING_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
struct Outage {
    began: Timestamp,
    resumed: Option<Timestamp>,
}

impl Outage {
    fn is_over(self, now: Timestamp) -> bool {
        self.resumed
            .is_some_and(|resumed| later(resumed, LANDING_PATIENCE) <= now)
    }
}

/// The latest outage of each watch.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub struct WatchOutages(BTreeMap<Watch, Outage>);

impl WatchOutages {
    /// A watch that breaks again at once is still in the same outage.
    pub fn interrupted(&mut self, watch: &Watch, now: Timestamp) {
        let ongoing = self.0.get(watch).filter(|it| !it.is_over(now));
        let outage = Outage {
            began: ongoing.map_or(now, |it| it.began),
            resumed: None,
        };
        self.0.insert(watch.clone(), outage);
    }

    pub fn resumed(&mut self, watch: &Watch, now: Timestamp) {
        if let Some(outage) = self.0.get_mut(watch) {
            outage.resumed.get_or_insert(now);
        }
    }

    /// Whether an outage that is younger than `limit` may be hiding a write to this workload.
    pub fn may_hide_write(&self, id: &WorkloadId, limit: Duration, now: Timestamp) -> bool {
        [None, Some(id.namespace.clone())]
            .into_iter()
            .filter_map(|namespace| {
                let resource = Resource::Workload(id.kind.clone());
                self.0.get(&Watch {
                    resource,
                    namespace,
                })
            })
            .any(|it| !it.is_over(now) && now < later(it.began, limit))
    }
}
