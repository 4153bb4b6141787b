//! What one round will do, drawn from the seed alone. Only the timing differs between two runs.

use std::time::Duration;

use fastrand::Rng;

pub const EDITS_PER_ROUND: usize = 60;
const SOURCES: usize = 30;
const FIRST_WORKLOADS: usize = 22;

/// Keeps clear of the flap guard. It also keeps the oracle sharp: a later restart would repair a
/// lost change, and two changes that shared a restart would hide a needless one.
const CHANGES_PER_WORKLOAD: usize = 4;

/// The first source and the first workload belong together and take no part in the plan. The
/// round edits that source at the end, to learn that the controller is at work again.
pub const SENTINEL: usize = 0;

/// The values of a source's two keys.
pub type Content = [u32; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Deployment,
    StatefulSet,
    Job,
    CronJob,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Volume,
    EnvFrom,
    FirstKeyOnly,
}

#[derive(Clone, Copy, Debug)]
pub struct Reference {
    pub source: usize,
    pub form: Form,
}

impl Reference {
    pub fn visible(self, content: &Content) -> &[u32] {
        match self.form {
            Form::FirstKeyOnly => &content[..1],
            Form::Volume | Form::EnvFrom => content,
        }
    }
}

/// One life of a workload, from its creation to its deletion. A later one may take its name.
#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: Kind,
    pub name: String,
    pub references: Vec<Reference>,
    pub finishes_rollouts: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Creates a source before the round begins.
    Furnish(usize),
    /// Writes this content, which may be what the source holds already, and a new label.
    Edit(usize, Content),
    /// Deletes the source and creates it again with this content.
    Recreate(usize, Content),
    /// Changes the pod template. `kubectl replace` also strips the record.
    Deploy {
        workload: usize,
        strips_record: bool,
    },
    Create(usize),
    Delete(usize),
}

pub struct Plan {
    pub sources: usize,
    /// Those that no step creates are there before the controller.
    pub workloads: Vec<Workload>,
    pub first_workloads: usize,
    /// Each step with the pause before it.
    pub steps: Vec<(Duration, Step)>,
}

impl Plan {
    pub fn draw(rng: &mut Rng) -> Self {
        let mut draft = Draft {
            rng,
            contents: vec![[[0, 0]; 2]; SOURCES],
            last_value: 0,
            last_source: 1,
            workloads: Vec::new(),
            changes: Vec::new(),
            alive: Vec::new(),
        };
        draft.add_sentinel();
        for _ in 0..FIRST_WORKLOADS {
            draft.add_workload(None);
        }
        let first_workloads = draft.workloads.len();

        let mut steps = Vec::new();
        for _ in 0..EDITS_PER_ROUND {
            let mut next = vec![draft.edit()];
            match draft.rng.u8(..100) {
                0..12 => next.extend(draft.deploy()),
                12..17 => next.push(draft.add_workload(None)),
                17..22 => next.extend(draft.delete()),
                _ => {}
            }
            for step in next {
                // Half of the steps come at once, to race the controller.
                let pause = draft.rng.u64(..400).saturating_sub(200);
                steps.push((Duration::from_millis(pause), step));
            }
        }
        Self {
            sources: SOURCES,
            workloads: draft.workloads,
            first_workloads,
            steps,
        }
    }
}

struct Draft<'a> {
    rng: &'a mut Rng,
    /// Of each source: what it holds, and what it held before.
    contents: Vec<[Content; 2]>,
    last_value: u32,
    last_source: usize,
    workloads: Vec<Workload>,
    changes: Vec<usize>,
    alive: Vec<usize>,
}

impl Draft<'_> {
    fn add_sentinel(&mut self) {
        self.changes.push(0);
        self.workloads.push(Workload {
            kind: Kind::Deployment,
            name: "sentinel".into(),
            references: vec![Reference {
                source: SENTINEL,
                form: Form::Volume,
            }],
            finishes_rollouts: true,
        });
    }

    fn add_workload(&mut self, heir_of: Option<usize>) -> Step {
        use Kind::{CronJob, Deployment, Job, StatefulSet};
        let index = self.workloads.len();
        let (kind, name) = match heir_of.map(|dead| &self.workloads[dead]) {
            Some(dead) => (dead.kind, dead.name.clone()),
            None => {
                let kinds = [Deployment, Deployment, StatefulSet, Job, CronJob];
                (kinds[self.rng.usize(..kinds.len())], format!("app-{index}"))
            }
        };
        // Its first source is the one edited last, and likely to be edited next.
        let mut sources = vec![self.last_source];
        sources.extend((0..self.rng.usize(..3)).map(|_| self.rng.usize(1..SOURCES)));
        if self.last_value == 0 {
            sources[0] = self.rng.usize(1..SOURCES);
        }
        sources.sort_unstable();
        sources.dedup();
        let forms = [Form::Volume, Form::EnvFrom, Form::FirstKeyOnly];
        let references = sources.into_iter().map(|source| Reference {
            source,
            form: forms[self.rng.usize(..forms.len())],
        });
        let references = references.collect();
        self.workloads.push(Workload {
            kind,
            name,
            references,
            finishes_rollouts: self.rng.bool(),
        });
        self.changes.push(0);
        self.alive.push(index);
        Step::Create(index)
    }

    fn edit(&mut self) -> Step {
        loop {
            let source = match self.rng.u8(..5) {
                0 => self.last_source,
                _ => self.rng.usize(1..SOURCES),
            };
            let [present, former] = self.contents[source];
            let fresh = self.last_value + 1;
            let content = match self.rng.u8(..100) {
                0..8 => present,
                8..18 => former,
                18..58 => [fresh, present[1]],
                58..85 => [present[0], fresh],
                _ => [fresh, fresh],
            };
            let affected = self.affected(source, &content);
            let spent = |workload: &usize| self.changes[*workload] == CHANGES_PER_WORKLOAD;
            if affected.iter().any(spent) {
                continue;
            }
            for workload in affected {
                self.changes[workload] += 1;
            }
            self.contents[source] = [content, present];
            (self.last_value, self.last_source) = (fresh, source);
            return match self.rng.u8(..20) {
                0 => Step::Recreate(source, content),
                _ => Step::Edit(source, content),
            };
        }
    }

    fn users(&self, source: usize) -> impl Iterator<Item = (usize, Reference)> {
        self.alive.iter().filter_map(move |&workload| {
            let mut references = self.workloads[workload].references.iter();
            Some((workload, *references.find(|to| to.source == source)?))
        })
    }

    fn affected(&self, source: usize, content: &Content) -> Vec<usize> {
        let present = &self.contents[source][0];
        self.users(source)
            .filter(|(_, to)| to.visible(present) != to.visible(content))
            .map(|(workload, _)| workload)
            .collect()
    }

    /// Prefers a workload that the last edit may have made stale.
    fn victim(&mut self) -> Option<usize> {
        let users = self.users(self.last_source).map(|(workload, _)| workload);
        let users: Vec<usize> = users.collect();
        let pool = if users.is_empty() {
            &self.alive
        } else {
            &users
        };
        self.rng.choice(pool).copied()
    }

    fn deploy(&mut self) -> Vec<Step> {
        match self.victim() {
            // A Job's template cannot be changed.
            Some(job) if self.workloads[job].kind == Kind::Job => {
                vec![self.retire(job), self.add_workload(Some(job))]
            }
            Some(workload) => vec![Step::Deploy {
                workload,
                strips_record: self.rng.u8(..5) == 0,
            }],
            None => Vec::new(),
        }
    }

    fn delete(&mut self) -> Vec<Step> {
        let Some(workload) = self.victim() else {
            return Vec::new();
        };
        let mut steps = vec![self.retire(workload)];
        if self.rng.bool() {
            steps.push(self.add_workload(Some(workload)));
        }
        steps
    }

    fn retire(&mut self, workload: usize) -> Step {
        self.alive.retain(|other| *other != workload);
        Step::Delete(workload)
    }
}
