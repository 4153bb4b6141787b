//! Visits every state within a bound. It goes depth first, so memory holds only their identities.

use std::collections::HashSet;

use super::bound::{Bound, Incident};
use super::identity::StateKey;
use super::oracle::Judgement;
use super::story::Narrator;
use super::system::{Move, System};

/// The incidents and mishaps are few, so only an engine that never rests gets this far.
const LONGEST_HISTORY: usize = 300;

#[derive(Default)]
pub struct Visited {
    pub states: usize,
    /// Those states, less what reroll holds in memory.
    pub clusters: HashSet<u128>,
}

/// An error is the story of a history that breaks a property. The story needs each of its incidents
/// and mishaps.
pub fn explore(bound: &Bound) -> Result<Visited, String> {
    let mut search = Search {
        bound,
        seen: HashSet::new(),
        visited: Visited::default(),
        history: Vec::new(),
    };
    let Err(violation) = search.go_on(System::new(bound)) else {
        return Ok(search.visited);
    };
    for smaller in search.bound_of_history().smaller() {
        explore(&smaller)?;
    }
    Err(search.tell(&violation))
}

struct Search<'a> {
    bound: &'a Bound,
    seen: HashSet<StateKey>,
    visited: Visited,
    history: Vec<Move>,
}

impl Search<'_> {
    /// After an error, `history` is what led to it.
    fn go_on(&mut self, mut system: System) -> Judgement {
        let depth = self.history.len();
        // While a conduit delivers promptly, little can come between, so those states are not compared.
        while system.prompt_conduit().is_some() || self.is_new(system.identity(self.bound)) {
            let moves = system.moves(self.bound);
            let Some((last, others)) = moves.split_last() else {
                break;
            };
            for next in others {
                let mut branch = system.clone();
                self.make(&mut branch, *next)?;
                self.go_on(branch)?;
                self.history.pop();
            }
            self.make(&mut system, *last)?;
        }
        self.history.truncate(depth);
        Ok(())
    }

    fn is_new(&mut self, state: StateKey) -> bool {
        if !self.seen.insert(state) {
            return false;
        }
        let incidents = self.bound.incidents.iter().enumerate();
        let changes = incidents.filter(|it| matches!(it.1, Incident::Crash | Incident::Takeover));
        let changes = changes.map(|(number, _)| 1 << number).sum();
        self.seen.insert(state.without_spare_leaders(changes));
        self.visited.clusters.insert(state.cluster);
        self.visited.states += 1;
        if self.visited.states.is_multiple_of(500_000) {
            println!("{:>8} states so far", self.visited.states);
        }
        true
    }

    fn make(&mut self, system: &mut System, next: Move) -> Judgement {
        self.history.push(next);
        if self.history.len() > LONGEST_HISTORY {
            return Err("an end: the engine never comes to rest".into());
        }
        system.make(next, self.bound, &mut Narrator::default())
    }

    fn bound_of_history(&self) -> Bound {
        let incidents = self.history.iter().filter_map(|it| match it {
            Move::Happen(number) => Some(self.bound.incidents[*number]),
            _ => None,
        });
        Bound {
            incidents: incidents.collect(),
            ..self.bound.clone()
        }
    }

    fn tell(&self, violation: &str) -> String {
        let (mut system, mut story) = (System::new(self.bound), Narrator::aloud());
        for next in &self.history {
            // Only the last move breaks a property, and the search has said which.
            let _ = system.make(*next, self.bound, &mut story);
        }
        format!(
            "{}\n\n{}\nBroken: {violation}.",
            self.bound,
            story.into_text()
        )
    }
}
