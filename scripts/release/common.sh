# shellcheck shell=bash
# shellcheck disable=SC2034 # the scripts that source this use them

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
VERSION=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$ROOT/Cargo.toml")
LINUX_TARGETS=(x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu)

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

need() {
  local program
  for program; do
    command -v "$program" >/dev/null || die "$program is not on PATH; docs/releasing.md says what to install"
  done
}

digest_of() { sha256sum "$1" | cut -d' ' -f1; }
