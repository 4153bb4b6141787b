//! Stage 4, pure: which sources count for a workload, and whether its pods are behind them.

mod authors;
mod baseline;
mod change;
pub(crate) mod exposure;
mod matching;
pub mod record;

pub(crate) use authors::authors;
pub use baseline::{Baseline, Entry, Overflow, Seen};
pub(crate) use change::describe_with_authors;
pub use change::{Change, ChangeKind, Triggers, compare, describe};
pub use matching::{Missing, Skip, Use, candidates, missing, usage, uses};
pub(crate) use matching::{expressions, is_pattern_match, named_and, pattern_matches, uses_among};

#[cfg(test)]
mod tests;
