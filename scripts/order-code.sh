#!/usr/bin/env bash
# Writes config/often-run.ld: the functions that a controller runs in the benchmark, which build.rs
# links side by side. Run it when the benchmark shows that resident code has grown. Needs valgrind.
#
#   order-code.sh [PATH]   PATH is a release build with its symbols; by default it makes one
set -euo pipefail
binary=${1:+$(realpath "$1")}
cd "$(dirname "${BASH_SOURCE[0]}")/.."

valgrind=$(type -P valgrind) || {
  echo "order-code.sh: install valgrind" >&2
  exit 1
}
if [[ -z $binary ]]; then
  cargo rustc --release --locked --bin reroll -- -C strip=none
  binary=$(realpath "${CARGO_TARGET_DIR:-target}/release/reroll")
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The benchmark ends a controller with SIGKILL, so callgrind must write as it goes.
printf '#!%s\nexec %s "$@"\n' "$BASH" "$(printf '%q ' "$valgrind" --quiet --tool=callgrind --demangle=no \
  --compress-strings=no --dump-every-bb=3000000 "--callgrind-out-file=$work/calls.%p" "$binary")" >"$work/reroll"
chmod +x "$work/reroll"
# A fan-out leaves spare connections. The code that runs when the server closes one is spread widely.
scripts/bench.sh --reroll "$work/reroll" --scale 0.1 --rows unrelated,restart,fan-out,downtime,soak --soak-minutes 1 \
  --out "$work/results" >/dev/null

{
  echo "/* Written by scripts/order-code.sh. A pattern that no longer matches costs memory, and nothing else. */"
  echo "SECTIONS { .text.often : {"
  # The hashes in a name change with each build, and its first 70 characters tell enough.
  cat "$work"/calls.* | sed -En "s/^fn=(_(ZN|R)[^']*).*/\1/p" |
    sed -E 's/17h[0-9a-f]{16}E.*/17h/; s/Cs[0-9a-zA-Z]+_/Cs*_/g; s/\.[0-9]+$//' | cut -c1-70 |
    LC_ALL=C sort -u | sed 's/.*/*(.text*.&*)/'
  echo "} } INSERT AFTER .text;"
} >config/often-run.ld
