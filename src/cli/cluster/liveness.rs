//! Whether a controller is alive, as far as its heartbeat tells.

use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::Installation;
use crate::accessor::collection;
use crate::api::{Api, escape};
use crate::controller::Heartbeat;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::cli) enum ControllerLife {
    Alive,
    /// It was shut down at this time.
    Stopped(Timestamp),
    /// Its last heartbeat was at this time, which is too long ago.
    Silent(Timestamp),
    /// Its service account has been deleted.
    Uninstalled,
    /// No controller has published anything.
    Absent,
    /// The heartbeat cannot be read, or the controller is of a release that has none.
    Unknown,
}

impl ControllerLife {
    pub fn of(heartbeat: &Heartbeat, now: Timestamp) -> Self {
        if heartbeat.stopped {
            Self::Stopped(heartbeat.at)
        } else if heartbeat.lapses_at() <= now {
            Self::Silent(heartbeat.at)
        } else {
            Self::Alive
        }
    }

    /// How we know that it is not alive, if we do.
    pub fn absence(self) -> Option<String> {
        match self {
            Self::Alive | Self::Unknown => None,
            Self::Stopped(at) => Some(format!("it was shut down at {at}")),
            Self::Silent(at) => Some(format!("its last heartbeat was at {at}")),
            Self::Uninstalled => Some("its service account has been deleted".into()),
            Self::Absent => Some("none has published its settings".into()),
        }
    }

    /// Stable, for scripts.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Alive => "alive",
            Self::Stopped(_) | Self::Silent(_) | Self::Uninstalled | Self::Absent => "gone",
            Self::Unknown => "unknown",
        }
    }
}

impl Installation {
    /// As [`Self::liveness`], at the cost of a request. An uninstall takes the controller's rights
    /// away before it stops, so its last heartbeat stays fresh for a while.
    pub(in crate::cli) async fn confirmed_liveness(&self, api: &Api) -> ControllerLife {
        let (liveness, account) = (self.liveness(), self.service_account());
        let Some((namespace, name)) = account.filter(|_| liveness == ControllerLife::Alive) else {
            return liveness;
        };
        let accounts = collection("v1", "serviceaccounts", Some(namespace));
        let path = format!("{accounts}/{}", escape(name));
        match api.get_metadata::<IgnoredAny>(&path).await {
            Err(error) if error.is_not_found() => ControllerLife::Uninstalled,
            _ => liveness,
        }
    }

    fn service_account(&self) -> Option<(&str, &str)> {
        let username = &self.heartbeat.as_ref()?.account.as_ref()?.username;
        username
            .strip_prefix("system:serviceaccount:")?
            .split_once(':')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heartbeat_outlasts_one_lost_beat_but_not_two_nor_a_shutdown() {
        let json = r#"{"at":"2026-01-01T00:00:00Z","fromALaterRelease":1}"#;
        let mut heartbeat: Heartbeat = serde_json::from_str(json).unwrap();
        let at = heartbeat.at;
        let after = |seconds| at + jiff::SignedDuration::from_secs(seconds);
        assert_eq!(
            ControllerLife::of(&heartbeat, after(-30)),
            ControllerLife::Alive
        );
        assert_eq!(
            ControllerLife::of(&heartbeat, after(125)),
            ControllerLife::Alive
        );
        assert_eq!(
            ControllerLife::of(&heartbeat, after(175)),
            ControllerLife::Silent(at)
        );
        heartbeat.stopped = true;
        assert_eq!(
            ControllerLife::of(&heartbeat, after(1)),
            ControllerLife::Stopped(at)
        );
    }
}
