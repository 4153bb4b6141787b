//! `reroll/bake`: what the pods of a rollout show about its content.

use jiff::Timestamp;

use super::{CLOCK_TOLERANCE, later};
use crate::fingerprint::Pod;

/// A container of the rollout that has been restarted, as `(pod, container)`. A pod from before the
/// rollout `began` counts only for a crash after `watched_since`.
pub(crate) fn crash<'a>(
    pods: impl Iterator<Item = &'a Pod>,
    began: Timestamp,
    watched_since: Option<Timestamp>,
) -> Option<(&'a str, &'a str)> {
    pods.filter(|pod| !pod.terminating).find_map(|pod| {
        let (container, at) = pod.last_crash.as_ref()?;
        let counts =
            pod.created >= began.as_second() || watched_since.is_some_and(|since| *at > since);
        counts.then_some((&*pod.name, &**container))
    })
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
                crash(pods.iter(), at(100), baking.map(at)).is_some(),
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
