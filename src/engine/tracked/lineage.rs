//! Which templates a workload's pods come from, to tell a deploy that replaces them all from a
//! return to a template whose pods still run.

use crate::accessor::{Progress, Restart};
use crate::decide::Change;
use crate::fingerprint::{Digest, Workload};
use crate::index::Stamp;

const MAX_TEMPLATES: usize = 32;

pub struct Lineage {
    /// The earlier templates that may still have pods; `None` if we do not know them all.
    lingering: Option<Vec<Digest>>,
    /// The generation at which the spec last changed. Writing the record raises a Deployment's
    /// generation too, and starts no rollout.
    spec_generation: i64,
    /// The watch event after which every pod is new.
    pub replaced: Option<Stamp>,
    /// Changes that a deploy has absorbed, for as long as pods from before it run.
    pub absorbed: Vec<Change>,
}

impl Lineage {
    pub fn new(workload: &Workload) -> Self {
        Self {
            lingering: (!workload.status.has_old_pods).then(Vec::new),
            spec_generation: workload.generation,
            replaced: None,
            absorbed: Vec::new(),
        }
    }

    /// Takes in a newer view, with its stamp if a watch event brought it. Returns whether the
    /// template may have gone back to one whose pods still run.
    pub fn observe(&mut self, old: &Workload, new: &Workload, event: Option<Stamp>) -> bool {
        let is_retemplated = old.template.digest != new.template.digest && old.has_template();
        let is_resized =
            (old.status.replicas, old.status.paused) != (new.status.replicas, new.status.paused);
        if is_retemplated || is_resized || old.restart_at != new.restart_at {
            self.spec_generation = new.generation;
        }

        let mut has_returned = false;
        if is_retemplated {
            has_returned = self
                .lingering
                .as_ref()
                .is_none_or(|known| known.contains(&new.template.digest));
            // An upgraded API server may add a default to the template. That is no deploy, and
            // raises no generation.
            let is_deploy = new.generation > old.generation || new.template_of.is_some();
            let replaces_all =
                new.id.kind.restart == Restart::Patch && new.status.replaces_every_pod();
            self.replaced = event.filter(|_| is_deploy && replaces_all && !has_returned);
            // A list hides the templates in between.
            self.lingering = self
                .lingering
                .take()
                .filter(|known| event.is_some() && known.len() < MAX_TEMPLATES);
            if let Some(known) = &mut self.lingering {
                known.push(old.template.digest);
            }
        }
        let is_status_current =
            new.status.covers(self.spec_generation) && !(is_retemplated && event.is_some());
        if is_status_current && !new.status.has_old_pods {
            self.lingering = Some(Vec::new());
            self.absorbed = Vec::new();
        }
        has_returned
    }

    pub fn progress(&self, workload: &Workload) -> Progress {
        workload.status.progress(self.spec_generation)
    }
}
