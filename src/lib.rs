//! reroll restarts Kubernetes workloads when the ConfigMaps and Secrets they use change.

pub mod api;
pub mod cli;
pub mod controller;
pub mod pace;
pub mod report;
pub mod settings;
pub mod text;
