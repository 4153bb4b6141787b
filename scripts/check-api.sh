#!/usr/bin/env bash
# Fails if code written against the released library would no longer compile.
# The first run builds cargo-semver-checks into ~/.cache/reroll. Arguments go to that program.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

RELEASES=(
  5dae42c6ff4a8167167f6f1aa2ee14ab832edaa0
  0c95753c56db5a6c81c1ee5c3c5e50382e59db8e
  f727c6dcdd6a91affc00de89dbaf95cd1a3fa82b
  2047796f468fdd5cafd3ed9ab7002de3c02b5fac
  374503a665ffcb08bba231d0193ef8ffc2d413ce
  113774b7207a215e7d68c8916f2c9ff9dbb11e55
)
VERSION=0.51.0

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/reroll/cargo-semver-checks-$VERSION
if [[ ! -x $prefix/bin/cargo-semver-checks ]]; then
  # Optimising it would take far longer than running it does.
  CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 \
    cargo install --locked --debug --root "$prefix" "cargo-semver-checks@$VERSION"
fi

has_commit() { git cat-file -e "$1^{commit}" 2>/dev/null; }
for release in "${RELEASES[@]}"; do
  has_commit "$release" || git fetch --quiet --unshallow || true
  has_commit "$release" || {
    echo "check-api.sh: this clone lacks the released commit $release, and cannot fetch it" >&2
    exit 1
  }
  # Without --release-type, raising the version from 0.1 to 0.2 would permit every break.
  "$prefix/bin/cargo-semver-checks" semver-checks --baseline-rev "$release" --release-type minor "$@"
done
