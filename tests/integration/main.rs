//! The built binary against a real control plane. `harness` shows how a test is written.

mod harness;

mod harness_checks;
