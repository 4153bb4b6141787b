//! reroll restarts Kubernetes workloads when the ConfigMaps and Secrets they use change.

pub mod api;
pub mod cli;
pub mod pace;
pub mod settings;
pub mod text;
