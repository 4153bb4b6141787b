//! The built binary against a real control plane. `harness` shows how a test is written.

mod harness;
mod proxy;

mod alerts;
mod campaign;
mod cli;
mod cron_jobs;
mod debounce;
mod event_limits;
mod failover;
mod flapping;
mod harness_checks;
mod hashing_key;
mod job_recovery;
mod kinds;
mod matching;
mod metrics;
mod pause_period;
mod proxy_checks;
mod references;
mod refused_writes;
mod relists;
mod reloader_flags;
mod requests;
mod scope;
mod secrecy;
mod sources;
mod strategies;
mod waits;
mod wave;
mod webhook_mode;
