#!/usr/bin/env bash
# Runs every test: unit, property, and integration tests on a real control plane.
# Arguments go to `cargo test`. scripts/cluster.sh names the variables that choose the cluster.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Install first, so that a download shows its progress and a failure is told once.
scripts/cluster.sh bin >/dev/null

# Integration tests mostly wait for the cluster, so more of them than cores can run at once.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-12}
exec cargo test --locked "$@"
