//! reroll restarts Kubernetes workloads when the ConfigMaps and Secrets they use change.

pub mod accessor;
pub mod act;
pub mod api;
pub mod cli;
mod clock;
mod commands;
pub mod controller;
pub mod decide;
pub mod engine;
pub mod fingerprint;
pub mod index;
pub mod pace;
pub mod report;
pub mod settings;
mod signal;
mod task;
pub mod text;
pub mod watch;

#[cfg(test)]
mod fixtures;
