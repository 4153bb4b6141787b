//! The task that competes for the Lease, keeps it, and gives it back.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use super::lease::LeaseLock;
use super::rules::{Candidate, LeaseView};
use crate::act::leadership::{Moment, Tenure};
use crate::api::ApiError;
use crate::settings::Settings;

const RELEASE_LIMIT: Duration = Duration::from_secs(5);

pub struct Elector {
    lease: LeaseLock,
    candidate: Candidate,
    /// Wakes its receivers when a term starts or ends, not at each renewal.
    tenure: watch::Sender<Option<Tenure>>,
    terms: u64,
    /// The Lease as our last write left it, which saves a read per renewal.
    written: Option<Lease>,
    /// Set before a write and not after it, since its reply may never come.
    may_hold: bool,
    last_logged: String,
    renew_deadline: Duration,
    retry_period: Duration,
    release_on_stop: bool,
}

impl Elector {
    pub fn new(
        lease: LeaseLock,
        settings: &Settings,
        tenure: watch::Sender<Option<Tenure>>,
    ) -> Self {
        Self {
            lease,
            candidate: Candidate::default(),
            tenure,
            terms: 0,
            written: None,
            may_hold: false,
            last_logged: String::new(),
            renew_deadline: settings.leader_election_renew_deadline,
            retry_period: settings.leader_election_retry_period,
            release_on_stop: settings.leader_election_release_on_cancel,
        }
    }

    pub async fn run(mut self, stop: oneshot::Receiver<()>) {
        let tenure = self.tenure.clone();
        tokio::select! {
            () = self.compete() => {}
            () = end_lapsed_terms(&tenure) => {}
            _ = stop => {}
        }
        end_term(&tenure, "stopping");
        if self.release_on_stop && self.may_hold {
            let released = timeout(RELEASE_LIMIT, self.lease.release()).await;
            if let Err(error) = released.unwrap_or(Err(ApiError::TimedOut)) {
                tracing::warn!(%error, "cannot release the Lease; it will expire");
            }
        }
    }

    async fn compete(&mut self) {
        loop {
            // Half the deadline, so that a connection gone silent leaves time for another try.
            let round = timeout(self.renew_deadline / 2, self.round()).await;
            match round.unwrap_or(Err(ApiError::TimedOut)) {
                // A conflict is a race that another replica won.
                Err(error) if !error.is_conflict() && self.is_news(&error.to_string()) => {
                    let lease = self.lease.name();
                    tracing::warn!(%lease, %error, "cannot read or write the Lease");
                }
                _ => {}
            }
            // The jitter only shortens the period, so that a hand-over fits within one.
            let share = 0.6 + 0.2 * fastrand::f64();
            sleep(self.retry_period.mul_f64(share)).await;
        }
    }

    async fn round(&mut self) -> Result<(), ApiError> {
        if let Some(written) = self.written.take() {
            match self.claim(Some(written)).await {
                // Someone edited, deleted or took it: learn which without delay.
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                renewed => return renewed,
            }
        }
        let current = self.lease.read().await?;
        let seen = self.lease.seen(current.as_ref());
        if !matches!(&seen, LeaseView::Held(claim) if claim.ours) {
            self.may_hold = false;
            end_term(&self.tenure, "the Lease is no longer ours");
        }
        if self.candidate.may_take(&seen, Instant::now()) {
            return self.claim(current).await;
        }
        if let LeaseView::Held(claim) = seen
            && self.is_news(&claim.holder)
        {
            tracing::info!(leader = %claim.holder, "standing by");
        }
        Ok(())
    }

    async fn claim(&mut self, current: Option<Lease>) -> Result<(), ApiError> {
        self.may_hold = true;
        let sent = Moment::now();
        self.written = Some(self.lease.claim(current).await?);
        self.candidate = Candidate::default();
        self.last_logged.clear();

        end_term_if_lapsed(&self.tenure);
        let starts = self.tenure.borrow().is_none();
        if starts {
            self.terms += 1;
            tracing::info!(lease = %self.lease.name(), term = self.terms, "leading");
        }
        self.tenure.send_if_modified(|tenure| {
            *tenure = Some(Tenure {
                term: self.terms,
                sent,
                renew_deadline: self.renew_deadline,
            });
            starts
        });
        Ok(())
    }

    /// Keeps a state that lasts from being logged at every round.
    fn is_news(&mut self, state: &str) -> bool {
        std::mem::replace(&mut self.last_logged, state.to_owned()) != state
    }
}

/// Announces a lapse when it happens, even while a request is still hanging.
async fn end_lapsed_terms(tenure: &watch::Sender<Option<Tenure>>) {
    let mut terms = tenure.subscribe();
    loop {
        match end_term_if_lapsed(tenure) {
            Some(remaining) => sleep(remaining).await,
            None => drop(terms.changed().await),
        }
    }
}

/// Returns the time left of a term that goes on.
fn end_term_if_lapsed(tenure: &watch::Sender<Option<Tenure>>) -> Option<Duration> {
    let remaining = tenure.borrow().and_then(|it| it.remaining(Moment::now()));
    if remaining.is_none() {
        end_term(tenure, "the Lease was not renewed in time");
    }
    remaining
}

fn end_term(tenure: &watch::Sender<Option<Tenure>>, reason: &str) {
    if tenure.send_if_modified(|tenure| tenure.take().is_some()) {
        tracing::info!(reason, "no longer leading");
    }
}
