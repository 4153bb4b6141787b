#!/usr/bin/env bash
# Prints a CycloneDX bill of materials for the Linux binaries: the crates that are linked into them,
# Rust's standard library and the C library. What only builds or tests reroll is left out.
set -euo pipefail
# shellcheck source=scripts/release/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
cd "$ROOT"

# Each line is a name, a version, a licence and a package URL, with tabs between them.
crates() {
  cargo tree --locked "${LINUX_TARGETS[@]/#/--target=}" --edges normal,no-proc-macro --prefix none \
    --no-dedupe --format $'{p}\t{l}' |
    awk -F '\t' -v OFS='\t' 'NF && !/^kube-reroll / {
      split($1, crate, " v"); gsub(/ ?\/ ?/, " OR ", $2)
      print crate[1], crate[2], $2, "pkg:cargo/" crate[1] "@" crate[2]
    }'
}

toolchain() {
  local target version
  version=$(rustc --version | cut -d' ' -f2)
  printf 'rust-std\t%s\tMIT OR Apache-2.0\tpkg:generic/rust-std@%s\n' "$version" "$version"
  for target in "${LINUX_TARGETS[@]}"; do
    version=$("${target%%-*}-linux-gnu-gcc" -E -P -include features.h - <<<'__GLIBC__ __GLIBC_MINOR__' | tail -n 1 | tr ' ' .)
    printf 'glibc\t%s\tLGPL-2.1-or-later\tpkg:generic/glibc@%s\n' "$version" "$version"
  done
}

{ crates && toolchain; } | jq -Rn --arg version "$VERSION" '
  def component($type): {
    type: $type, name: .[0], version: .[1], licenses: [{expression: .[2]}],
    purl: (.[3] | gsub("\\+"; "%2B")), "bom-ref": .[3]
  };
  {
    bomFormat: "CycloneDX", specVersion: "1.5", version: 1,
    metadata: {component: (["reroll", $version, "Apache-2.0", "pkg:cargo/kube-reroll@" + $version] | component("application"))},
    components: [inputs | split("\t")] | unique | map(component("library"))
  }'
