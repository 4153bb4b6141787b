//! The properties. They go by what the pods run and by what the engine has been told, and never by
//! the engine's state or its records.

use super::bound::{API, BAD, Bound, DB, READS, SOURCES, TWO, WORKLOADS};
use super::world::{Application, EditSet, SourceValue, Stream, World};
use crate::engine::simulation::kinds::RolloutStage;

/// `Err` names the property, and says how it is broken.
pub type Judgement = Result<(), String>;

/// How things stood when the engine decided on a restart. It is judged only if the write lands.
#[derive(Clone, Copy, Debug)]
pub struct Grounds {
    heard: EditSet,
    is_out_of_order: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tab {
    /// The edits that may still cost it a restart.
    owed: EditSet,
    /// Those that may cost it one if the leader dies before it has dealt with a deploy or an undo.
    owed_after_crash: EditSet,
    /// The edits whose restart its owner has undone.
    waived: EditSet,
    /// Its latest rollout is a restart, and no deploy.
    is_ours: bool,
    restarted_for: EditSet,
    /// That restart has neither succeeded nor failed yet.
    is_in_flight: bool,
    is_released: bool,
    /// A release has let it past the cap, and it has not been settled since. It keeps that slot
    /// for its next restart, as does whoever it overtook.
    is_past_cap: bool,
    /// The edits in a rollout that has failed or was undone, and that has not been mended.
    condemned: EditSet,
    /// Its restart has been undone, and its pods are still those from before.
    is_reverted: bool,
    /// A revision of its own was undone before it had its snapshots.
    has_late_snapshots: bool,
    /// It had old pods when the leader started. A deploy might be a return to their template.
    has_unknown_pods: bool,
    /// We have restarted it onto a bad value that we had heard of.
    is_poisoned: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Oracle([Tab; 3]);

fn edits_for(workload: usize, values: &[SourceValue; 2]) -> EditSet {
    let sources = READS[workload].iter();
    sources.fold(0, |all, source| all | values[*source].edits)
}

impl Oracle {
    pub fn edited(&mut self, source: usize, edit: EditSet) {
        for (tab, reads) in self.0.iter_mut().zip(READS) {
            if reads.contains(&source) {
                tab.owed |= edit;
            }
        }
    }

    /// A deploy delivers the edits that the engine has heard of by then.
    pub fn deployed(&mut self, workload: usize, heard: &[SourceValue; 2]) {
        let tab = &mut self.0[workload];
        let delivered = tab.owed & edits_for(workload, heard);
        if !tab.has_unknown_pods {
            tab.owed &= !delivered;
        }
        tab.owed_after_crash |= delivered;
        (tab.is_ours, tab.is_in_flight, tab.waived) = (false, false, 0);
    }

    /// `left` is what the pods of the undone template had read.
    pub fn undone(
        &mut self,
        workload: usize,
        left: &[SourceValue; 2],
        were_running: bool,
        world: &World,
    ) {
        let tab = &mut self.0[workload];
        let had = edits_for(workload, left) | if tab.is_ours { tab.restarted_for } else { 0 };
        let lost = had & !edits_for(workload, &world.workloads[workload].newest().read);
        if (tab.is_ours && were_running) || world.fixed.means.is_pinned() {
            tab.waived |= had;
            tab.condemned |= had;
            tab.is_reverted = true;
        } else {
            tab.owed |= lost;
        }
        tab.owed_after_crash |= had;
        (tab.is_ours, tab.is_in_flight) = (false, false);
    }

    /// No pod of that revision has started, so it has delivered nothing.
    pub fn undone_before_snapshots(&mut self, workload: usize) {
        let tab = &mut self.0[workload];
        tab.owed |= tab.owed_after_crash;
        tab.has_late_snapshots = true;
    }

    /// Nothing shows that a snapshot is later than the undo, so its content may count as undone.
    pub fn left_snapshot_made(&mut self, workload: usize, of: SourceValue) {
        let tab = &mut self.0[workload];
        if tab.has_late_snapshots {
            tab.waived |= of.edits;
            tab.condemned |= of.edits;
        }
    }

    /// For an undo of reroll's own.
    pub fn taken_back(
        &mut self,
        workload: usize,
        before: &Application,
        world: &World,
    ) -> Judgement {
        let left = &before.newest().read;
        if before.image() != world.workloads[workload].image()
            || READS[workload].iter().all(|it| left[*it].value != BAD)
        {
            return Err(format!(
                "no needless undo: what was taken back from {} was no failed restart",
                WORKLOADS[workload]
            ));
        }
        self.undone(workload, left, true, world);
        Ok(())
    }

    pub fn owes(&self, workload: usize) -> bool {
        self.0[workload].owed != 0
    }

    pub fn released(&mut self, workload: usize) {
        self.0[workload].is_released = true;
    }

    pub fn concluded(&mut self, workload: usize, world: &World) {
        let (tab, it) = (&mut self.0[workload], &world.workloads[workload]);
        let read = edits_for(workload, &it.newest().read);
        tab.is_in_flight = false;
        if it.stage == RolloutStage::Done {
            tab.has_unknown_pods = false;
            tab.is_past_cap &= tab.owed != 0;
        }
        if it.stage == RolloutStage::Failed {
            tab.condemned |= read;
        } else if tab.condemned & !read == 0 && tab.waived == 0 {
            (tab.condemned, tab.is_reverted) = (0, false);
        }
    }

    /// A standby that takes over has watched every rollout from its start.
    pub fn leader_replaced(&mut self, has_watched: bool, world: &World) {
        for (tab, it) in self.0.iter_mut().zip(&world.workloads) {
            tab.has_unknown_pods = !has_watched && it.stage != RolloutStage::Done;
        }
    }

    pub fn events_missed(&mut self) {
        for tab in &mut self.0 {
            tab.owed |= std::mem::take(&mut tab.owed_after_crash);
        }
    }

    /// The engine has heard of everything, and has nothing left to write.
    pub fn caught_up(&mut self, world: &World) -> Judgement {
        for tab in &mut self.0 {
            (tab.owed_after_crash, tab.is_released) = (0, false);
        }
        match world.workloads.iter().find(|it| it.awaits_snapshots()) {
            Some(it) => Err(format!(
                "no pod waits for ever: nobody makes the snapshots of {}",
                it.object.name()
            )),
            None => Ok(()),
        }
    }

    pub fn grounds(&self, workload: usize, heard: &[SourceValue; 2], world: &World) -> Grounds {
        let db = &world.workloads[DB];
        let (read, known) = (db.newest().read[TWO], heard[TWO]);
        let is_behind = known.edits & !read.edits != 0 && read.value != known.value;
        let is_unsettled = is_behind || db.stage != RolloutStage::Done;
        // What its owner has just done to it may not have been heard of yet.
        let is_known = self.0[DB].is_ours || world.news[Stream::Workloads as usize].is_empty();
        Grounds {
            heard: edits_for(workload, heard),
            is_out_of_order: workload == API && is_unsettled && is_known,
        }
    }

    /// The safety properties, for a restart that has just landed.
    pub fn restarted(
        &mut self,
        workload: usize,
        grounds: Grounds,
        before: &Application,
        world: &World,
        bound: &Bound,
    ) -> Judgement {
        let (name, tab) = (WORKLOADS[workload], self.0[workload]);
        let other = |is_it: fn(&Tab) -> bool| {
            let others = (0..WORKLOADS.len()).filter(|it| *it != workload && is_it(&self.0[*it]));
            Vec::from_iter(others.map(|it| WORKLOADS[it]))
        };
        let in_flight = other(|it| it.is_in_flight && !it.is_past_cap);
        let poisoned = other(|it| it.is_poisoned);
        let is_poison = READS[workload].iter().any(|source| {
            let present = world.values[*source];
            // Its owner's deploy may have given it the value, and a restart may bring the cure.
            let is_new = before.newest().read[*source].value != BAD;
            present.value == BAD && present.latest & grounds.heard != 0 && is_new
        });
        let asked_for = if tab.is_released { tab.waived } else { 0 };
        if (tab.owed | asked_for) & grounds.heard == 0 {
            return Err(format!(
                "no needless restart: {name} has restarted, with no edit left to deliver"
            ));
        }
        if !tab.is_released {
            let has_slot = tab.is_in_flight || tab.is_past_cap;
            if bound.cap > 0 && !has_slot && in_flight.len() >= bound.cap {
                return Err(format!(
                    "the cap: {name} has restarted during the rollout of {}",
                    in_flight.join(" and ")
                ));
            }
            if bound.halts && is_poison && !tab.is_poisoned && !poisoned.is_empty() {
                return Err(format!(
                    "the halt: {name} has been given the bad value, after {}",
                    poisoned.join(" and ")
                ));
            }
            if grounds.is_out_of_order {
                return Err(format!(
                    "the order: {name} has restarted before db was current and rolled out"
                ));
            }
        }
        self.0[workload] = Tab {
            owed: tab.owed & !grounds.heard,
            owed_after_crash: tab.owed_after_crash & !grounds.heard,
            is_ours: true,
            restarted_for: grounds.heard,
            is_in_flight: true,
            is_past_cap: tab.is_past_cap || tab.is_released,
            is_poisoned: tab.is_poisoned || is_poison,
            condemned: tab.condemned,
            has_late_snapshots: tab.has_late_snapshots,
            has_unknown_pods: tab.has_unknown_pods,
            ..Tab::default()
        };
        Ok(())
    }

    /// Liveness, for a state in which nothing more happens by itself.
    pub fn at_rest(&self, world: &World, bound: &Bound) -> Judgement {
        let is_behind = |workload: usize, source: usize| {
            world.workloads[workload].newest().read[source].value != world.values[source].value
        };
        let is_db_settled = !is_behind(DB, TWO)
            && world.workloads[DB].stage == RolloutStage::Done
            && !self.0[DB].is_reverted;
        for (workload, tab) in self.0.iter().enumerate() {
            let reads = || READS[workload].iter().copied();
            let is_halted = |source: usize| {
                let mut others = self.0.iter().enumerate().filter(|(it, _)| *it != workload);
                others.any(|(_, other)| other.condemned & world.values[source].latest != 0)
            };
            // A new revision would take the undone content out too.
            let is_undone = bound.means.is_pinned()
                && reads()
                    .any(|it| tab.waived & world.values[it].latest != 0 && is_behind(workload, it));
            let is_blocked = is_undone
                || (bound.halts && reads().any(is_halted))
                || (workload == API && !is_db_settled);
            let is_due = |source: &usize| {
                is_behind(workload, *source) && tab.waived & world.values[*source].latest == 0
            };
            if let Some(source) = reads().find(is_due).filter(|_| !is_blocked) {
                return Err(format!(
                    "no lost change: nothing holds {} back, and it never gets the present value of {}",
                    WORKLOADS[workload], SOURCES[source]
                ));
            }
        }
        Ok(())
    }
}
