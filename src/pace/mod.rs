//! When a restart may go.

pub mod window;
