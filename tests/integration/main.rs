//! The built binary against a real control plane. `harness` shows how a test is written.

mod harness;
mod proxy;

mod campaign;
mod cron_jobs;
mod debounce;
mod flapping;
mod harness_checks;
mod hashing_key;
mod job_recovery;
mod matching;
mod proxy_checks;
mod references;
mod refused_writes;
mod relists;
mod requests;
mod secrecy;
mod sources;
mod strategies;
mod waits;
