//! When a replica may take the Lease. No I/O.
//!
//! No clock is ever compared with another machine's. A holder counts the renew deadline from
//! before it sent its last accepted write; a rival counts the longer lease duration from after it
//! first saw that write. So the holder stops before the rival starts.

use std::time::{Duration, Instant};

use jiff::Timestamp;

/// What the Lease says while someone holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub holder: String,
    /// Whether this very process wrote it.
    pub ours: bool,
    /// Compared for equality only.
    pub renewed: Option<Timestamp>,
    pub duration: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeaseView {
    Absent,
    Released,
    Held(Claim),
}

/// Remembers a rival's claim, and since when it has stood unchanged.
#[derive(Default)]
pub struct Candidate {
    rival: Option<Rival>,
}

struct Rival {
    seen: LeaseView,
    since: Instant,
    duration: Duration,
}

impl Candidate {
    /// Whether we may write the Lease, given what a read that ended at `now` showed.
    pub fn may_take(&mut self, seen: &LeaseView, now: Instant) -> bool {
        let duration = match (seen, &self.rival) {
            (LeaseView::Held(claim), _) if !claim.ours => claim.duration,
            // Deleting the Lease does not tell its holder to stop, so it counts as a renewal.
            (LeaseView::Absent, Some(rival)) => rival.duration,
            _ => {
                self.rival = None;
                return true;
            }
        };
        self.rival.take_if(|rival| rival.seen != *seen);
        let rival = self.rival.get_or_insert_with(|| Rival {
            seen: seen.clone(),
            since: now,
            duration,
        });
        now.saturating_duration_since(rival.since) >= rival.duration
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::act::leadership::{Moment, Tenure};

    const LEASE: Duration = Duration::from_secs(15);
    const DEADLINE: Duration = Duration::from_secs(10);
    const SECOND: Duration = Duration::from_secs(1);

    fn held(ours: bool, renewal: usize) -> LeaseView {
        LeaseView::Held(Claim {
            holder: "pod".into(),
            ours,
            renewed: Timestamp::from_second(renewal as i64).ok(),
            duration: LEASE,
        })
    }

    fn after(start: Moment, time: Duration) -> Moment {
        Moment {
            monotonic: start.monotonic + time,
            wall: start.wall + time,
        }
    }

    fn tenure(sent: Moment) -> Tenure {
        Tenure {
            term: 1,
            sent,
            renew_deadline: DEADLINE,
        }
    }

    #[test]
    fn a_lease_that_is_absent_released_or_ours_is_taken_at_once() {
        for seen in [LeaseView::Absent, LeaseView::Released, held(true, 0)] {
            assert!(Candidate::default().may_take(&seen, Instant::now()));
        }
    }

    #[test]
    fn a_rivals_lease_expires_a_full_duration_after_we_saw_it_change() {
        let (mut candidate, start) = (Candidate::default(), Instant::now());
        assert!(!candidate.may_take(&held(false, 0), start));
        assert!(!candidate.may_take(&held(false, 1), start + 14 * SECOND));
        assert!(!candidate.may_take(&held(false, 1), start + 28 * SECOND));
        assert!(candidate.may_take(&held(false, 1), start + 29 * SECOND));
    }

    #[test]
    fn a_release_ends_the_wait_but_a_deletion_starts_it_anew() {
        let (mut candidate, start) = (Candidate::default(), Instant::now());
        assert!(!candidate.may_take(&held(false, 0), start));
        assert!(!candidate.may_take(&LeaseView::Absent, start + 14 * SECOND));
        assert!(!candidate.may_take(&LeaseView::Absent, start + 28 * SECOND));
        assert!(candidate.may_take(&LeaseView::Absent, start + 29 * SECOND));

        assert!(!candidate.may_take(&held(false, 1), start + 30 * SECOND));
        assert!(candidate.may_take(&LeaseView::Released, start + 31 * SECOND));
    }

    #[test]
    fn a_tenure_ends_at_the_deadline_by_either_clock() {
        let sent = Moment::now();
        let (early, due) = (after(sent, 9 * SECOND), after(sent, DEADLINE));
        assert_eq!(tenure(sent).remaining(early), Some(SECOND));

        let suspended = Moment {
            wall: due.wall,
            ..sent
        };
        let set_back = Moment {
            wall: sent.wall - LEASE,
            ..due
        };
        for now in [due, suspended, set_back] {
            assert_eq!(tenure(sent).remaining(now), None);
        }
    }

    /// Three replicas read and write a versioned Lease in random order, with random stalls between
    /// a read, its write and the reply, and with replies that get lost.
    #[test]
    fn two_replicas_never_lead_at_once() {
        #[derive(Default)]
        struct Replica {
            candidate: Candidate,
            writing: Option<(usize, Moment)>,
            reply: Option<Moment>,
            tenure: Option<Tenure>,
        }
        let mut takeovers = 0;
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut replicas: [Replica; 3] = Default::default();
            let (mut version, mut holder, mut now) = (0, None, Moment::now());
            for _ in 0..500 {
                now = after(now, Duration::from_millis(random.u64(..3000)));
                let id = random.usize(..replicas.len());
                let replica = &mut replicas[id];
                if let Some(sent) = replica.reply.take() {
                    replica.tenure = Some(tenure(sent));
                } else if let Some((read, sent)) = replica.writing.take() {
                    if read == version {
                        takeovers += usize::from(holder.is_some_and(|it| it != id));
                        (version, holder) = (version + 1, Some(id));
                        replica.reply = Some(sent).filter(|_| random.u8(..10) > 0);
                    }
                } else {
                    let seen = holder.map_or(LeaseView::Absent, |it| held(it == id, version));
                    if replica.candidate.may_take(&seen, now.monotonic) {
                        replica.writing = Some((version, now));
                    }
                }
                let leading = replicas.iter().filter_map(|it| it.tenure?.remaining(now));
                assert!(leading.count() <= 1, "seed {seed}");
            }
        }
        assert!(takeovers > 200, "only {takeovers} takeovers were tried");
    }
}
