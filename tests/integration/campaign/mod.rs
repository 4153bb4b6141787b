//! The fault campaign: random edits, deploys, creations and deletions under random faults, judged
//! by an oracle. `docs/promises.md` describes it, and `scripts/campaign.sh` runs it at length.
//!
//! A run is many short rounds side by side on one control plane. In one long round, each restart
//! of the controller would repair what the fault before it had broken.

mod everything;
mod faults;
mod ledger;
mod objects;
mod observer;
mod options;
mod oracle;
mod plan;
mod replica;
mod round;
mod server;
mod site;
mod steps;
mod tally;

use std::sync::Arc;
use std::time::Instant;

use tokio::task::JoinSet;

use crate::harness::{Cluster, runtime};
use options::Options;
use plan::EDITS_PER_ROUND;
use round::Round;
use server::Server;
use tally::Tally;

#[test]
fn the_promises_hold_through_faults() {
    let options = Arc::new(Options::from_environment("campaign"));
    // Without pods, a rollout costs a small part of what it does with everything on.
    let server = runtime().block_on(Server::of(Cluster::bare()));
    let play = |number| Round::play(server.clone(), Arc::clone(&options), number);
    runtime().block_on(run(&options, "scripts/campaign.sh", play));
}

/// `script` is the command that plays these rounds.
async fn run<F>(options: &Options, script: &str, play: impl Fn(usize) -> F)
where
    F: Future<Output = Tally> + Send + 'static,
{
    println!("campaign with seed {}", options.seed);

    let began = Instant::now();
    let mut total = Tally::default();
    let mut playing = JoinSet::new();
    if let Some(number) = options.round {
        playing.spawn(play(number));
    }
    loop {
        // A fault that meets nothing does not count, so more rounds may be needed than planned.
        while options.round.is_none()
            && began.elapsed() < options.time_limit
            && playing.len() < options.lanes
            && (total.edits + playing.len() * EDITS_PER_ROUND < options.edits
                || total.faults.len() + playing.len() * options.faults_per_round() < options.faults)
        {
            playing.spawn(play(total.rounds + playing.len()));
        }
        let Some(round) = playing.join_next().await else {
            break;
        };
        let round = round.expect("a round to be played to its end");
        print!("{}", round.violations.concat());
        total.add(round);
        println!("so far: {}", total.headline());
    }

    let seconds = began.elapsed().as_secs();
    println!("\nseed {}, {seconds} s: {total}", options.seed);
    assert!(
        total.violations.is_empty(),
        "promises were broken; the controllers' logs are in {}. To play one round again:\n\
         {script} --seed {} --edits {} --faults {} --round ROUND",
        options.logs.display(),
        options.seed,
        options.edits,
        options.faults,
    );
}
