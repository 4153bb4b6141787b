//! reroll restarts Kubernetes workloads when the ConfigMaps and Secrets they use change.

pub mod api;
