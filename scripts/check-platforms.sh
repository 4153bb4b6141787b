#!/usr/bin/env bash
# Fails if reroll no longer compiles for macOS or Windows, where people run its command line.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

for target in aarch64-apple-darwin x86_64-pc-windows-gnu; do
  rustup target add "$target"
  # A check links nothing, so the dependencies' C code needs no compiler for that system.
  env "CC_$target=true" "AR_$target=true" cargo clippy --locked --bin reroll --target "$target" -- -D warnings
done
