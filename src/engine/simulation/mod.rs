//! Property tests of the pure stages: seeded histories run through the real decoder, engine and
//! patch builder, and judged by what the pods of a model end up holding.
//!
//! The model stands in for time and chance, not for Kubernetes; what Kubernetes really does is the
//! integration tests' business. `REROLL_TEST_SEEDS` sets how many histories each property gets.

mod agreement;
mod driver;
mod exhaustive;
mod kinds;
mod model;
mod pacing;
mod promises;
mod scenarios;
mod tables;

/// Runs `check` on each seed, and names the seed that fails.
fn for_each_seed(check: impl Fn(&mut fastrand::Rng) -> Result<(), String>) {
    let seeds = std::env::var("REROLL_TEST_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        if let Err(violation) = check(&mut fastrand::Rng::with_seed(seed)) {
            panic!("seed {seed}: {violation}");
        }
    }
}
