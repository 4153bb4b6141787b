//! Tells a history in words. What people, pods and faults do is on the left, and the rest is indented.

use jiff::SignedDuration;

use super::bound::{Incident, READS, SOURCES, WORKLOADS};
use super::system::{Conduit, Move};
use super::world::{News, Stream, World};
use crate::engine::simulation::kinds::RolloutStage;
use crate::engine::{Action, Effect, Input, Write};

/// The default one is silent, so that the search spends no time on words.
#[derive(Default)]
pub struct Narrator(Option<String>);

fn pods_of(workload: usize, world: &World) -> String {
    let read = world.workloads[workload].newest().read;
    let entry = |source: &usize| format!("{}={}", SOURCES[*source], read[*source].value);
    Vec::from_iter(READS[workload].iter().map(entry)).join(", ")
}

impl Narrator {
    pub fn aloud() -> Self {
        Self(Some(String::new()))
    }

    pub fn into_text(self) -> String {
        self.0.unwrap_or_default()
    }

    fn say(&mut self, line: impl FnOnce() -> String) {
        if let Some(text) = &mut self.0 {
            *text += &line();
            text.push('\n');
        }
    }

    pub fn incident(&mut self, incident: Incident) {
        self.say(|| match incident {
            Incident::Crash => "reroll crashes, starts again and lists everything.".into(),
            Incident::Takeover => "The leader dies, and the standby takes over.".into(),
            _ => format!("A user: {incident}."),
        });
    }

    pub fn lag(&mut self, conduit: Conduit) {
        self.say(|| {
            let what = match conduit {
                Conduit::Watch(Stream::Sources) => "The watch of sources begins",
                Conduit::Watch(Stream::Workloads) => "The watch of workloads begins",
                Conduit::Watch(Stream::Dependents) => "The watch of what they own begins",
                Conduit::Watch(Stream::Snapshots) => "The watch of snapshots begins",
                Conduit::Requests => "reroll's requests begin",
                Conduit::Replies => "The server's replies begin",
            };
            format!("{what} to lag.")
        });
    }

    pub fn lists(&mut self) {
        self.say(|| "    reroll lists the workloads again".into());
    }

    pub fn wait(&mut self, time: SignedDuration) {
        self.say(|| format!("Time passes: {time:#}."));
    }

    pub fn conclusion(&mut self, workload: usize, world: &World) {
        self.say(|| {
            let has_failed = world.workloads[workload].stage == RolloutStage::Failed;
            let end = if has_failed { "fails" } else { "succeeds" };
            let (name, pods) = (WORKLOADS[workload], pods_of(workload, world));
            format!("The rollout of {name} {end}, with {pods}.")
        });
    }

    pub fn creation(&mut self, name: &str, world: &World) {
        let [one, two] = world.values.map(|it| it.value);
        self.say(|| format!("reroll creates {name}, while one={one}, two={two}."));
    }

    pub fn news(&mut self, news: &News) {
        self.say(|| {
            let field = |name| news.object.json["metadata"][name].as_str().unwrap();
            let what = match news.source {
                Some((_, source)) => format!("={}", source.value),
                None if news.is_deletion => " deleted".into(),
                None => String::new(),
            };
            let (name, version) = (field("name"), field("resourceVersion"));
            format!("    reroll sees {name}{what} at version {version}")
        });
    }

    pub fn reply(&mut self, input: &Input) {
        self.say(|| match input {
            Input::Written(id, reply) => format!("    reroll gets the reply for {id}: {reply:?}"),
            Input::Read { source, .. } => format!("    reroll has read {source} afresh"),
            Input::Evicted { workload, .. } => format!("    reroll has evicted {workload}"),
            Input::Recovered(id) => format!("    reroll has recovered {id}"),
            _ => "    reroll gets a list of pods".into(),
        });
    }

    pub fn effect(&mut self, effect: &Effect) {
        match effect {
            Effect::Notice(workload, notice) => self.say(|| {
                let id = &workload.id;
                format!("    reroll says of {id}: {}", notice.text(id))
            }),
            Effect::Write(write) if write.action.restarts() => {
                self.say(|| format!("    reroll decides to restart {}", write.workload.id))
            }
            _ => {}
        }
    }

    pub fn write(&mut self, write: &Write, fate: Move, landed: Option<u64>, world: &World) {
        self.say(|| {
            let name = &*write.workload.id.name;
            let restarts = write.action.restarts();
            let end = match (fate, landed) {
                (Move::LoseRequest, _) => "is lost on its way".into(),
                (_, None) => "meets a conflict".into(),
                (_, Some(version)) if restarts => {
                    let [one, two] = world.values.map(|it| it.value);
                    format!("lands as version {version}, while one={one}, two={two}")
                }
                (_, Some(version)) => format!("lands as version {version}"),
            };
            let what = match write.action {
                Action::Undo { .. } => "undo",
                _ if restarts => "restart",
                _ => "record",
            };
            match fate {
                Move::LoseReply => format!("The {what} of {name} {end}. The reply is lost."),
                Move::Arrive(_) if what == "record" => format!("    the record of {name} {end}"),
                _ => format!("The {what} of {name} {end}."),
            }
        });
    }
}
