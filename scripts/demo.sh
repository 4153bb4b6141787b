#!/usr/bin/env bash
# Builds reroll and shows it at work on a throwaway control plane. Your own cluster is never used.
# In a terminal, the cluster stays up afterwards until you press Enter.
#
#   DEMO_BINARY   a reroll to show, in place of building one
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build() {
  command -v cargo >/dev/null || {
    echo "demo.sh: install Rust, which builds reroll: https://rustup.rs" >&2
    exit 1
  }
  cargo build --locked --bin reroll --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}

# Before the long build, so that a missing installer is told at once.
scripts/cluster.sh bin >/dev/null
reroll=${DEMO_BINARY:-$(build)}

echo "Starting etcd, kube-apiserver and kube-controller-manager"
CLUSTER_POLICIES=true exec scripts/cluster.sh run scripts/demo/tour.sh "$reroll"
