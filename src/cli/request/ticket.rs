//! One request to the controller about one workload, and what its answer means.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::accessor::json::text;
use crate::accessor::{Progress, Restart};
use crate::api::Patch;
use crate::cli::cluster::Session;
use crate::cli::managers::last_deploy;
use crate::cli::state::{Standing, State, is_managed, record_of};
use crate::decide::record::{LastRestart, Outcome};
use crate::fingerprint::{Name, RELEASE_VERB, REQUEST_ANNOTATION, Workload};
use crate::pace::{Reason, later};

/// A running controller answers at once, unless a debounce is under way.
const PATIENCE: Duration = Duration::from_secs(3);

pub const UNANSWERED: &str = "unanswered";
pub const NO_ANSWER: &str = "the controller has not answered; is reroll running?";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Wait,
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Pending,
    Done,
    Failed,
}

#[derive(PartialEq)]
enum Stage {
    Unsent,
    /// Our write made this version. Any request found from then on is ours, or a later one whose
    /// answer serves as well, unless it is the one that ours replaced.
    Sent {
        version: u64,
        replaced: Option<Name>,
    },
    Answered,
}

pub struct Ticket {
    purpose: Purpose,
    workload: Workload,
    is_gone: bool,
    stage: Stage,
    /// The token that we may have put on the workload.
    token: Option<String>,
    /// When someone last wrote to the pod template, as of our request.
    deployed: Option<Timestamp>,
    began: Instant,
    last_restart_before: Option<Timestamp>,
}

fn last_restart(workload: &Workload) -> Option<Timestamp> {
    Some(record_of(workload)?.body.notes.last?.at)
}

impl Ticket {
    pub fn new(purpose: Purpose, workload: Workload) -> Self {
        Self {
            purpose,
            last_restart_before: last_restart(&workload),
            workload,
            is_gone: false,
            stage: Stage::Unsent,
            token: None,
            deployed: None,
            began: Instant::now(),
        }
    }

    /// Takes in a newer view; `None` if the workload is gone.
    pub fn observe(&mut self, view: Option<Workload>) {
        self.is_gone = view.is_none();
        let Some(view) = view else { return };
        self.workload = view;
        let Stage::Sent { version, replaced } = &self.stage else {
            return;
        };
        if self.workload.version < *version {
            return;
        }
        if self.workload.request.is_none() || self.workload.request == *replaced {
            // A replace, or a Job's recreation, took it away.
            self.stage = Stage::Unsent;
        } else if !self.has_open_request() {
            self.stage = Stage::Answered;
        }
    }

    fn has_open_request(&self) -> bool {
        let answered = record_of(&self.workload).and_then(|record| record.body.notes.ack);
        self.workload.request.is_some() && self.workload.request != answered
    }

    fn has_open_release(&self) -> bool {
        self.workload.requests_release() && self.has_open_request()
    }

    /// Sends the request if that is due. One that loses a race is left for the next call.
    pub async fn send(&mut self, session: &Session) -> anyhow::Result<()> {
        // Overwriting someone's release would cancel it.
        let must_yield = self.purpose == Purpose::Wait && self.has_open_release();
        if self.stage != Stage::Unsent || self.is_gone || must_yield {
            return Ok(());
        }
        let verb = match self.purpose {
            Purpose::Wait => "wait",
            Purpose::Release => RELEASE_VERB,
        };
        let Workload { id, version, .. } = &self.workload;
        let token = self
            .token
            .insert(format!("{verb}:{:016x}", fastrand::u64(..)));
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": version.to_string(),
            "annotations": {REQUEST_ANNOTATION: token},
        }}));
        let reply = session.api.patch::<Value>(&id.path(), &patch).await;
        if reply.as_ref().is_err_and(|error| !error.may_have_applied()) {
            self.token = None;
        }
        match reply {
            Ok(reply) => {
                let written = text(&reply["metadata"]["resourceVersion"]).parse();
                self.deployed = last_deploy(&reply["metadata"], &id.kind.pod_template);
                self.stage = Stage::Sent {
                    version: written.unwrap_or(version.saturating_add(1)),
                    replaced: self.workload.request.clone(),
                }
            }
            Err(error) if error.is_forbidden() && self.purpose == Purpose::Wait => {
                let kind = id.kind.resource();
                session.note(format!("you may not patch {kind}, so this goes by their records alone, which may lag a change made just now"));
                self.stage = Stage::Answered;
            }
            Err(error)
                if error.is_conflict() || error.is_not_found() || error.code() == Some(429) => {}
            // Sending a release again could let two restarts go.
            Err(error) if error.may_have_applied() && self.purpose == Purpose::Wait => {
                session.note(format!("retrying: {error}"))
            }
            Err(error) => return Err(error).with_context(|| format!("cannot annotate {id}")),
        }
        Ok(())
    }

    /// Takes back an unanswered release, which would otherwise go off whenever a controller starts.
    pub async fn withdraw(&self, session: &Session) {
        let is_open = self.purpose == Purpose::Release && self.stage != Stage::Answered;
        let Some(token) = self.token.as_ref().filter(|_| is_open) else {
            return;
        };
        // Conditional on the token alone: the workload's status may be changing all the while.
        let path = format!(
            "/metadata/annotations/{}",
            REQUEST_ANNOTATION.replace('/', "~1")
        );
        let patch = Patch::Json(json!([
            {"op": "test", "path": path, "value": token},
            {"op": "remove", "path": path},
        ]));
        let id = &self.workload.id;
        if let Err(error) = session.api.patch::<Value>(&id.path(), &patch).await
            && !error.is_not_found()
        {
            session.note(format!("the release of {id} may still stand: {error}"));
        }
    }

    pub fn verdict(&self, session: &Session) -> (Answer, Standing) {
        let standing = Standing::of(session, &self.workload);
        let (verdict, amendment) =
            if self.is_gone && self.workload.id.kind.restart == Restart::Recreate {
                (
                    Answer::Pending,
                    Some((
                        State::Waiting,
                        "deleted",
                        "until it is created again".into(),
                    )),
                )
            } else if self.is_gone {
                (
                    Answer::Failed,
                    Some((State::Failed, "deleted", "it no longer exists".into())),
                )
            } else if !is_managed(session, &self.workload) {
                (
                    Answer::Failed,
                    Some((
                        State::Failed,
                        "opted-out",
                        "it is no longer opted in".into(),
                    )),
                )
            } else if self.stage != Stage::Answered {
                (
                    Answer::Pending,
                    Some((State::Waiting, UNANSWERED, self.silence())),
                )
            } else if self.purpose == Purpose::Release {
                self.after_release(&standing)
            } else {
                self.after_wait(session, &standing)
            };
        match amendment {
            Some((state, reason, detail)) => (
                verdict,
                Standing {
                    state,
                    reason,
                    detail,
                    ..standing
                },
            ),
            None => (verdict, standing),
        }
    }

    /// Empty while the silence is nothing unusual.
    fn silence(&self) -> String {
        let debounce = self.workload.policy.pacing.debounce;
        let may_be_debouncing = self.purpose == Purpose::Wait
            && self.began.elapsed() < debounce.saturating_add(PATIENCE);
        match (self.began.elapsed() < PATIENCE, may_be_debouncing) {
            (true, _) => String::new(),
            (false, true) => {
                "the controller answers when the debounce is over, if it is running".into()
            }
            (false, false) => NO_ANSWER.into(),
        }
    }

    fn after_release(&self, standing: &Standing) -> (Answer, Amendment) {
        if last_restart(&self.workload) != self.last_restart_before {
            (
                Answer::Done,
                Some((standing.state, "released", standing.cause().into())),
            )
        } else if standing.waiting_since.is_some() {
            (Answer::Failed, None)
        } else {
            (
                Answer::Done,
                Some((standing.state, "nothing-to-release", String::new())),
            )
        }
    }

    /// Whether the workload's own status says more than the outcome of our last restart.
    fn is_overtaken(&self, session: &Session, last: &LastRestart) -> bool {
        let is_recent = |time| Timestamp::now() <= later(time, session.settings().rollout_timeout);
        if last.outcome == Outcome::Reverted {
            // The record says so until our next restart, however many deploys come between.
            return !is_recent(last.at);
        }
        // A deploy may be the fix. One that took newer content out has cleared `telling`; any other
        // gets as long as a rollout of ours.
        let may_be_fixed = !last.telling
            || self
                .deployed
                .is_some_and(|time| time > last.at && is_recent(time));
        may_be_fixed
            && last.evict_until.is_none()
            && self.workload.id.kind.restart == Restart::Patch
    }

    fn after_wait(&self, session: &Session, standing: &Standing) -> (Answer, Amendment) {
        let last = record_of(&self.workload).and_then(|record| record.body.notes.last);
        let is_old_news = last.is_some_and(|last| self.is_overtaken(session, &last));
        match standing.state {
            State::Waiting if standing.reason == Reason::Halted.as_str() => {
                return (Answer::Failed, None);
            }
            State::Failed if !is_old_news => return (Answer::Failed, None),
            State::Waiting | State::Rolling => return (Answer::Pending, None),
            State::Current | State::Failed => {}
        }
        // The content may be going out with someone else's deploy.
        match self.workload.status.progress(self.workload.generation) {
            Progress::Complete => (
                Answer::Done,
                is_old_news.then(|| (State::Current, "", String::new())),
            ),
            Progress::Rolling => (
                Answer::Pending,
                Some((
                    State::Rolling,
                    "not-ready",
                    "not all of its pods are ready".into(),
                )),
            ),
            Progress::AwaitsOwner(why) => {
                (Answer::Pending, Some((State::Waiting, "owner", why.into())))
            }
            Progress::Failed(why) => (
                Answer::Failed,
                Some((State::Failed, "rollout-failed", why.into())),
            ),
        }
    }
}

/// A state, reason and detail to show in place of the record's.
type Amendment = Option<(State, &'static str, String)>;
