name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The public API is compared with that of an earlier commit.
          fetch-depth: 0
      # The oldest supported Rust, so that a new release's lints do not fail an unrelated change.
      - name: Install Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - uses: actions/cache@v4
        with:
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock', 'Cargo.toml', 'scripts/cluster.sh', 'scripts/check-api.sh', '.ci/run') }}
          path: |
            ~/.cargo/registry
            ~/.cache/reroll
            target
      # The runner's own conda fetches Kubernetes and the linters.
      - run: .ci/run
      - run: scripts/check-platforms.sh
