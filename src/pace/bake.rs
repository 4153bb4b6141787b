//! `reroll/bake`: what the pods of a rollout show about its content.

use jiff::Timestamp;

use super::{CLOCK_TOLERANCE, later};
use crate::decide::record::LastRestart;
use crate::fingerprint::Pod;

/// A container of the rollout that has been restarted, as `(pod, container)`. A pod from before the
/// rollout counts only for a crash after `watched_since`.
pub(crate) fn crash<'a>(
    pods: impl Iterator<Item = &'a Pod>,
    rollout: &LastRestart,
    watched_since: Option<Timestamp>,
) -> Option<(&'a str, &'a str)> {
    pods.filter(|pod| !pod.terminating).find_map(|pod| {
        let (container, at) = pod.last_crash.as_ref()?;
        let counts = is_of(rollout, pod) || watched_since.is_some_and(|since| *at > since);
        counts.then_some((&*pod.name, &**container))
    })
}

/// Our clock is the last resort, because the API server dates the pods by its own.
fn is_of(rollout: &LastRestart, pod: &Pod) -> bool {
    let newest_old_pod = rollout.evict_until.or(rollout.requested.map(|it| it.until));
    match (newest_old_pod, &rollout.marker) {
        (Some(created), _) => pod.created > created,
        (None, Some(marker)) if pod.markers.contains(marker) => true,
        (None, _) => pod.created >= rollout.resumed.unwrap_or(rollout.at).as_second(),
    }
}

/// Whether the pods that were there at `since` have been ready ever since. Later ones, as an
/// autoscaler adds them, may still be starting.
pub(crate) fn is_steady(pods: &[Pod], since: Timestamp) -> bool {
    let limit = later(since, CLOCK_TOLERANCE);
    let is_baking = |pod: &&Pod| !pod.terminating && pod.created <= limit.as_second();
    let mut baking = pods.iter().filter(is_baking).peekable();
    (pods.is_empty() || baking.peek().is_some())
        && baking.all(|pod| pod.ready && pod.ready_since <= limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn pod(created: i64, ready_since: Option<i64>, crashed: Option<i64>) -> Pod {
        Pod {
            created,
            ready: ready_since.is_some(),
            ready_since: at(ready_since.unwrap_or(0)),
            last_crash: crashed.map(|second| ("app".into(), at(second))),
            ..Pod::default()
        }
    }

    fn rollout(second: i64) -> LastRestart {
        LastRestart::new(at(second), &[], "shop")
    }

    #[test]
    fn a_new_pods_crash_counts_though_our_clock_is_ahead() {
        let crashed = |created, marker: &str| Pod {
            markers: [marker.into()].into(),
            ..pod(created, Some(100), Some(101))
        };
        let (mut marked, mut evicting) = (rollout(130), rollout(130));
        (marked.marker, evicting.evict_until) = (Some("new".into()), Some(90));
        for (rollout, pod, counts) in [
            (&marked, crashed(100, "new"), true),
            (&marked, crashed(100, "old"), false),
            (&evicting, crashed(100, "old"), true),
            (&evicting, crashed(90, "old"), false),
        ] {
            let found = crash([&pod].into_iter(), rollout, None);
            assert_eq!(found.is_some(), counts, "{pod:?}");
        }
    }

    #[test]
    fn an_old_pods_old_crash_says_nothing_of_a_rollout() {
        for (created, crashed, baking, counts) in [
            (100, 101, None, true),
            (99, 101, None, false),
            (99, 101, Some(110), false),
            (99, 111, Some(110), true),
        ] {
            let pods = [pod(created, Some(100), Some(crashed))];
            assert_eq!(
                crash(pods.iter(), &rollout(100), baking.map(at)).is_some(),
                counts,
                "{created} {crashed}"
            );
        }
    }

    #[test]
    fn a_bake_goes_on_through_a_scale_up_but_not_through_a_lapse() {
        let steady = pod(90, Some(95), None);
        for (case, pods, expected) in [
            ("all ready", vec![steady.clone()], true),
            (
                "a later pod is starting",
                vec![steady.clone(), pod(200, None, None)],
                true,
            ),
            (
                "one is not ready",
                vec![steady.clone(), pod(90, None, None)],
                false,
            ),
            (
                "one was not ready unseen",
                vec![steady, pod(90, Some(150), None)],
                false,
            ),
            ("all were replaced", vec![pod(200, Some(201), None)], false),
        ] {
            assert_eq!(is_steady(&pods, at(100)), expected, "{case}");
        }
    }
}
