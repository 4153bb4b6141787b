//! What real clusters have around a workload: admission, queues, hooks and other tools' habits.

mod admission;
mod kueue;
mod owners;
mod sources;
