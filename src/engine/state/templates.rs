//! Which templates a workload's pods come from, to tell a deploy that replaces them all from a
//! return to a template whose pods still run.

use jiff::Timestamp;

use super::Arrival;
use crate::accessor::{Progress, Restart};
use crate::fingerprint::{Digest, Workload};
use crate::index::Stamp;

const MAX_TEMPLATES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateChange {
    None,
    /// Every pod will be new.
    Deploy,
    /// It is, or may be, back at a template whose pods still run.
    Return,
    /// It leaves old pods, as under `OnDelete`, or we do not know when it happened.
    Partial,
}

#[cfg_attr(test, derive(Clone, Debug))]
pub struct TemplateHistory {
    /// The earlier templates that may still have pods, oldest first; `None` if we do not know all.
    lingering: Option<Vec<Digest>>,
    /// The template before the present one.
    pub previous: Option<Digest>,
    /// The generation at which the spec last changed, and when. Writing the record raises a
    /// Deployment's generation too, and starts no rollout.
    spec_generation: i64,
    pub spec_changed: Timestamp,
    /// For a borrowed template: the generation of its Deployment at which it last changed.
    pub lender_generation: i64,
    /// The date of a failure that the status still shows from an earlier template.
    old_failure: Option<Timestamp>,
    /// The watch event after which every pod is new.
    pub replaced: Option<Stamp>,
    /// The pods of the present template lack a key, so none of them has started.
    pub awaits_key: bool,
}

impl TemplateHistory {
    pub fn new(workload: &Workload, now: Timestamp) -> Self {
        Self {
            lingering: (!workload.status.has_old_pods).then(Vec::new),
            previous: None,
            spec_generation: workload.generation,
            spec_changed: now,
            lender_generation: 0,
            old_failure: None,
            replaced: None,
            awaits_key: false,
        }
    }

    pub fn observe(&mut self, old: &Workload, new: &Workload, arrival: Arrival) -> TemplateChange {
        let event = arrival.event();
        let is_retemplated = old.template.digest != new.template.digest && old.has_template();
        let is_resized =
            (old.status.replicas, old.status.paused) != (new.status.replicas, new.status.paused);
        if is_retemplated || is_resized || old.restart_at != new.restart_at {
            (self.spec_generation, self.spec_changed) = (new.generation, arrival.now);
        }
        self.old_failure
            .take_if(|it| Some(*it) != new.status.failed_at);

        if old.restart_at != new.restart_at {
            self.old_failure = old.status.failed_at;
        }

        let mut change = TemplateChange::None;
        if is_retemplated {
            // An upgraded API server may add a default to the template. That is no deploy, and
            // raises no generation.
            let is_deploy = new.generation > old.generation || new.template_of.is_some();
            let replaces_all =
                new.id.kind.restart == Restart::Patch && new.status.replaces_every_pod();
            change = match &self.lingering {
                None => TemplateChange::Return,
                Some(known) if known.contains(&new.template.digest) => TemplateChange::Return,
                Some(_) if is_deploy && replaces_all && event.is_some() => TemplateChange::Deploy,
                Some(_) => TemplateChange::Partial,
            };
            self.replaced = event.filter(|_| change == TemplateChange::Deploy);
            (self.previous, self.awaits_key) = (Some(old.template.digest), false);
            self.old_failure = old.status.failed_at;
            // A list hides the templates in between.
            self.lingering
                .take_if(|known| event.is_none() || known.len() >= MAX_TEMPLATES);
            if let Some(known) = &mut self.lingering {
                known.push(old.template.digest);
            }
        }
        if self.has_only_new_pods(new) && !(is_retemplated && event.is_some()) {
            self.lingering = Some(Vec::new());
        }
        change
    }

    pub fn has_only_new_pods(&self, workload: &Workload) -> bool {
        self.is_reported(workload) && !workload.status.has_old_pods
    }

    /// Whether the status describes the present spec.
    pub fn is_reported(&self, workload: &Workload) -> bool {
        let status = &workload.status;
        status.covers(self.spec_generation)
            && status
                .lender_generation
                .is_none_or(|seen| seen >= self.lender_generation)
    }

    /// When the spec changed, if a controller that has reported before has yet to report on that.
    pub fn unreported_since(&self, workload: &Workload) -> Option<Timestamp> {
        (workload.status.is_reported() && !self.is_reported(workload)).then_some(self.spec_changed)
    }

    /// Whether the workload is back at `template`, or at one before it whose pods still run.
    pub fn is_back_at(&self, template: Digest, workload: &Workload) -> bool {
        let known = self.lingering.as_deref().unwrap_or_default();
        let position = |digest| known.iter().position(|known| *known == digest);
        let present = workload.template.digest;
        present == template || position(present).is_some_and(|it| Some(it) < position(template))
    }

    pub fn disregard_failure_before(&mut self, began: Timestamp, workload: &Workload) {
        let is_old = |at: &Timestamp| (1..began.as_second()).contains(&at.as_second());
        self.old_failure = self
            .old_failure
            .or(workload.status.failed_at.filter(is_old));
    }

    /// A `Recreate` Deployment keeps its old condition until its old pods have gone.
    pub fn progress(&self, workload: &Workload) -> Progress {
        let status = &workload.status;
        match status.progress(self.spec_generation) {
            Progress::Failed(_)
                if self
                    .old_failure
                    .is_some_and(|it| Some(it) == status.failed_at) =>
            {
                Progress::Rolling
            }
            Progress::Complete | Progress::Failed(_) if !self.is_reported(workload) => {
                Progress::Rolling
            }
            progress => progress,
        }
    }
}
