//! Takes in what the watches show. Nothing is decided here; workloads are only marked for review.

mod lists;
mod pins;
mod pods;
mod rewind;
mod scope;
mod sources;
mod warnings;
mod watches;
mod workload_refs;
mod workloads;

pub use lists::WorkloadLists;
