#!/usr/bin/env bash
# Builds reroll for one Rust target, and packs it as FOLDER/reroll-VERSION-OS-ARCH.tar.gz.
#
#   binary.sh TARGET FOLDER
set -euo pipefail
# shellcheck source=scripts/release/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

(($# == 2)) || die "usage: binary.sh TARGET FOLDER"
target=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
cd "$ROOT"

case $target in
  x86_64-*) arch=amd64 ;;
  aarch64-*) arch=arm64 ;;
  *) die "reroll is not released for $target" ;;
esac
options=(--target "$target" --target-dir target)
case $target in
  *-linux-gnu)
    os=linux
    options+=(--config "target.$target.linker='${target%%-*}-linux-gnu-gcc'")
    export CARGO_BUILD_RUSTFLAGS='-C target-feature=+crt-static'
    ;;
  *-apple-darwin) os=darwin ;;
  *) die "reroll is not released for $target" ;;
esac

rustup target add "$target"
cargo build --release --locked --bin reroll "${options[@]}"
tar -czf "$out/reroll-$VERSION-$os-$arch.tar.gz" LICENSE -C "target/$target/release" reroll
