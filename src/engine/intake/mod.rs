//! Takes in what the watches show. Nothing is decided here; workloads are only marked for review.

mod lists;
mod pins;
mod rewind;
mod scope;
mod sources;
mod watches;
mod workload_refs;
mod workloads;

pub use lists::WorkloadLists;
