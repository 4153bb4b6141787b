#!/usr/bin/env bash
# Installs and runs what release.sh has left in `dist`.
#
#   release-test.sh [PART...]
#
#   files   the checksums, and that each binary is static
#   arm64   the demo, with the arm64 binary under qemu-aarch64-static
#   node    install.yaml and then the chart, with the image, on a real node (see node.sh)
set -euo pipefail
# shellcheck source=scripts/release/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/release/common.sh"
cd "$ROOT"
# shellcheck source=scripts/lib/observe.sh
source scripts/lib/observe.sh

(($#)) || set -- files arm64 node
[[ -e dist/SHA256SUMS ]] || die "dist holds no release; run scripts/release.sh first"
work=$(mktemp -d /tmp/reroll-release.XXXXXX)
export NODE_DIR=$work/node
trap '[[ ! -d $NODE_DIR ]] || scripts/node.sh down; rm -rf "$work"' EXIT
for arch in amd64 arm64; do
  mkdir "$work/$arch"
  tar -xzf "dist/reroll-$VERSION-linux-$arch.tar.gz" -C "$work/$arch"
done

test_files() {
  local arch headers
  (cd dist && sha256sum --check --strict SHA256SUMS)
  for arch in amd64 arm64; do
    headers=$(readelf --program-headers "$work/$arch/reroll")
    [[ $headers != *INTERP* ]] || die "the $arch binary is not static"
    grep -q "$(digest_of "dist/reroll-$VERSION-linux-$arch.tar.gz")" dist/reroll.yaml ||
      die "the krew manifest lacks the $arch archive"
  done
  ok "both binaries are static, and in the krew manifest"
}

test_arm64() {
  need qemu-aarch64-static
  printf '#!/bin/sh\nexec qemu-aarch64-static %q "$@"\n' "$work/arm64/reroll" >"$work/reroll"
  chmod +x "$work/reroll"
  DEMO_BINARY=$work/reroll scripts/demo.sh </dev/null
}

test_node() {
  mkdir "$NODE_DIR"
  scripts/node.sh up
  scripts/node.sh load "$ROOT/dist/reroll-$VERSION.oci.tar"
  scripts/node.sh run scripts/node-test/release.sh "$VERSION" </dev/null
}

for part; do
  declare -F "test_$part" >/dev/null || die "there is no part '$part'"
  step "The release: $part"
  "test_$part"
done
