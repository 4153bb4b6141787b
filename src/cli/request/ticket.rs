//! One request to the controller about one workload, and what its answer means.

use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::accessor::Restart;
use crate::accessor::json::text;
use crate::act::dry_run::changes_template;
use crate::api::Patch;
use crate::cli::cluster::{CONTESTED, MUTATING_ADMISSION, RecordWarnings, Session};
use crate::cli::state::{Standing, is_managed};
use crate::engine::{Report, Snapshot, State, reasons, record_of};
use crate::fingerprint::{Name, RELEASE_VERB, REQUEST_ANNOTATION, Workload};
use crate::pace::{Reason, WaitClass};

/// A running controller answers at once, unless a debounce is under way.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a request waits for the workload's controller to report on its spec.
const LONGEST_YIELD: Duration = Duration::from_secs(2);
/// A replace or a recreation takes a request away once. This many times is a fight.
const MAX_LOST_REQUESTS: u32 = 3;

const WOULD_RESTART: &str = "mutating admission would change its pod template at any write, so reroll \
    cannot be asked about it before its next rollout";
const STRIPPED: &str = "something keeps removing reroll's annotations from it, as an operator that \
    owns it may; annotate it through its owner";

pub const RELEASED: &str = "released";
pub const WOULD_RELEASE: &str = "would-release";
pub const NOTHING_TO_RELEASE: &str = "nothing-to-release";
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
    /// We may not send it. The record tells of a change once the debounce is over.
    Forbidden,
    /// At this version, the request would have restarted the workload.
    Withheld(u64),
}

pub struct Ticket {
    purpose: Purpose,
    workload: Workload,
    is_gone: bool,
    stage: Stage,
    /// The token that we may have put on the workload.
    token: Option<String>,
    /// How often the request was taken away unanswered.
    lost: u32,
    /// While the request is withheld: when we last looked for Events, and what they said.
    warning: Option<(Instant, Option<Report>)>,
    began: Instant,
    last_restart_before: Option<Timestamp>,
}

fn last_restart(workload: &Workload) -> Option<Timestamp> {
    Some(record_of(workload)?.body.notes.last?.at)
}

/// Whether it waits because its content has failed in another workload.
pub fn is_halted(standing: &Standing) -> bool {
    class_of(standing) == Some(WaitClass::Halted)
}

fn class_of(standing: &Standing) -> Option<WaitClass> {
    let reason = reasons().find(|it| it.as_str() == standing.reason);
    reason.map(Reason::class)
}

/// A token that no other request has.
pub fn new_token(purpose: Purpose) -> String {
    let verb = match purpose {
        Purpose::Wait => "wait",
        Purpose::Release => RELEASE_VERB,
    };
    format!("{verb}:{:016x}", fastrand::u64(..))
}

/// Puts `token` on the workload, unless that has changed since this view.
pub fn request_patch(workload: &Workload, token: &str) -> Patch {
    Patch::Merge(json!({"metadata": {
        "resourceVersion": workload.version.to_string(),
        "annotations": {REQUEST_ANNOTATION: token},
    }}))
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
            lost: 0,
            warning: None,
            began: Instant::now(),
        }
    }

    /// Its latest view, unless it is gone.
    pub fn workload(&self) -> Option<&Workload> {
        (!self.is_gone).then_some(&self.workload)
    }

    /// Takes in a newer view; `None` if the workload is gone.
    pub fn observe(&mut self, view: Option<Workload>) {
        self.is_gone = view.is_none();
        let Some(view) = view else { return };
        self.workload = view;
        if matches!(self.stage, Stage::Withheld(version) if version != self.workload.version) {
            self.stage = Stage::Unsent;
        }
        let Stage::Sent { version, replaced } = &self.stage else {
            return;
        };
        if self.workload.version < *version {
            return;
        }
        if self.workload.request.is_none() || self.workload.request == *replaced {
            // A replace, or a Job's recreation, took it away.
            self.stage = Stage::Unsent;
            self.lost += 1;
        } else if !self.has_open_request() {
            self.stage = Stage::Answered;
        }
    }

    fn has_open_request(&self) -> bool {
        let answered = record_of(&self.workload).and_then(|record| record.body.notes.ack);
        self.workload.request.is_some() && self.workload.request != answered
    }

    fn is_contested(&self) -> bool {
        self.lost >= MAX_LOST_REQUESTS
    }

    fn has_open_release(&self) -> bool {
        self.workload.requests_release() && self.has_open_request()
    }

    /// Sends the request if that is due. One that loses a race is left for the next call.
    pub async fn send(&mut self, session: &Session) -> anyhow::Result<()> {
        self.read_warnings_if_withheld(session).await;
        // Overwriting someone's release would cancel it.
        let must_yield = self.purpose == Purpose::Wait && self.has_open_release();
        // A write that overtakes the Deployment controller's first report on a new template
        // switches the progress deadline off.
        let (status, generation) = (&self.workload.status, self.workload.generation);
        let is_unreported = status.is_reported() && !status.covers(generation);
        let must_yield = must_yield || (is_unreported && self.began.elapsed() < LONGEST_YIELD);
        if self.stage != Stage::Unsent || self.is_gone || must_yield || self.is_contested() {
            return Ok(());
        }
        let Workload { id, version, .. } = &self.workload;
        let patch = request_patch(&self.workload, self.token.insert(new_token(self.purpose)));
        let reply = match changes_template(&session.api, &self.workload, &patch).await {
            Ok(true) => {
                (self.stage, self.token) = (Stage::Withheld(*version), None);
                return Ok(());
            }
            Ok(false) => session.api.patch::<Value>(&id.path(), &patch).await,
            Err(error) => Err(error),
        };
        if reply.as_ref().is_err_and(|error| !error.may_have_applied()) {
            self.token = None;
        }
        match reply {
            Ok(reply) => {
                let written = text(&reply["metadata"]["resourceVersion"]).parse();
                self.stage = Stage::Sent {
                    version: written.unwrap_or(version.saturating_add(1)),
                    replaced: self.workload.request.clone(),
                }
            }
            Err(error) if error.is_forbidden() && self.purpose == Purpose::Wait => {
                let kind = id.kind.resource();
                if let Some(absence) = session.installation.absence() {
                    bail!("you may not patch {kind}, and their records prove nothing: {absence}");
                }
                session.note(format!("you may not patch {kind}, so this waits for the debounce and then goes by their records alone"));
                self.stage = Stage::Forbidden;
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

    /// A restart that is due comes within the debounce, and the request can follow it. After that,
    /// only an Event would tell of a restart that waits.
    async fn read_warnings_if_withheld(&mut self, session: &Session) {
        let id = &self.workload.id;
        if matches!(self.stage, Stage::Withheld(_))
            && !self.may_be_debouncing()
            && self.warning.iter().all(|(at, _)| at.elapsed() >= PATIENCE)
        {
            session.note(format!(
                "{id}: {WOULD_RESTART}; this goes by its record and its Events"
            ));
            let warnings = RecordWarnings::find(session, Some(&id.namespace)).await;
            self.warning = Some((Instant::now(), warnings.of(&self.workload)));
        }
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

    pub fn verdict(&self, session: &Session, snapshot: &Snapshot) -> (Answer, Standing) {
        use State::{Failed, Waiting};
        let is_withheld = matches!(self.stage, Stage::Withheld(_));
        let warning = self.warning.clone().filter(|_| is_withheld);
        let standing = Standing::of(session, snapshot, &self.workload)
            .warned(warning.and_then(|(_, report)| report));
        let report = if self.is_gone && self.workload.id.kind.restart == Restart::Recreate {
            Report::new(Waiting, "deleted", "until it is created again")
        } else if self.is_gone {
            Report::new(Failed, "deleted", "it no longer exists")
        } else if !is_managed(session, &self.workload) {
            Report::new(Failed, "opted-out", "it is no longer opted in")
        } else if self.is_contested() {
            Report::new(Failed, CONTESTED, STRIPPED)
        } else if is_withheld && self.purpose == Purpose::Release {
            Report::new(Failed, MUTATING_ADMISSION, WOULD_RESTART)
        } else if is_withheld && self.warning.is_none() {
            Report::new(Waiting, MUTATING_ADMISSION, WOULD_RESTART)
        } else if self.stage == Stage::Forbidden && self.may_be_debouncing() {
            Report::new(Waiting, Reason::Debounce.as_str(), "")
        } else if matches!(self.stage, Stage::Unsent | Stage::Sent { .. }) {
            Report::new(Waiting, UNANSWERED, self.silence())
        } else if self.purpose == Purpose::Release {
            return self.after_release(standing);
        } else {
            // The content may be going out with someone else's deploy.
            let with_pods = snapshot.report_with_pods(&self.workload.id);
            match with_pods
                .filter(|it| standing.state == State::Current && it.state != State::Current)
            {
                Some(report) => report,
                None => Report::new(standing.state, standing.reason, &standing.detail),
            }
        };
        let mut standing = standing.amended(report);
        // An undo is a verdict on the content, and no wait will get it rolled out.
        if class_of(&standing) == Some(WaitClass::Undone) {
            standing.state = Failed;
        }
        let answer = match standing.state {
            State::Current => Answer::Done,
            Failed => Answer::Failed,
            Waiting if is_halted(&standing) => Answer::Failed,
            Waiting | State::Rolling => Answer::Pending,
        };
        (answer, standing)
    }

    /// Whether a change made just before the command may have yet to reach the record.
    fn may_be_debouncing(&self) -> bool {
        let debounce = self.workload.policy.pacing.debounce;
        self.began.elapsed() < debounce.saturating_add(PATIENCE)
    }

    /// Empty while the silence is nothing unusual.
    fn silence(&self) -> String {
        let may_be_debouncing = self.purpose == Purpose::Wait && self.may_be_debouncing();
        match (self.began.elapsed() < PATIENCE, may_be_debouncing) {
            (true, _) => String::new(),
            (false, true) => {
                "the controller answers when the debounce is over, if it is running".into()
            }
            (false, false) => NO_ANSWER.into(),
        }
    }

    fn after_release(&self, standing: Standing) -> (Answer, Standing) {
        let report = if last_restart(&self.workload) != self.last_restart_before {
            Report::new(standing.state, RELEASED, standing.cause())
        } else if standing.waiting_since.is_some() {
            return (Answer::Failed, standing);
        } else {
            Report::new(standing.state, NOTHING_TO_RELEASE, "")
        };
        (Answer::Done, standing.amended(report))
    }
}
