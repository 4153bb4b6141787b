//! The built binary against a real control plane. `harness` shows how a test is written.

mod harness;
mod proxy;

mod campaign;
mod harness_checks;
mod proxy_checks;
