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

# The hashes and back references in a name change with each build, and its start tells enough.
patterns_in() {
  sed -En "s/^fn=(_R[^']*).*/\1/p" "$1" |
    sed -E 's/Cs[0-9a-zA-Z]+_/Cs*_/g; s/B[0-9a-zA-Z]{0,2}_/B*_/g; s/\.[0-9]+$//' | cut -c1-130 | sort -u
}

export LC_ALL=C
dumps=("$work"/calls.*)
{
  echo "/* Written by scripts/order-code.sh. A pattern that no longer matches costs memory, and nothing else. */"
  echo "SECTIONS { .text.often : {"
  # What runs for each restart is in many dumps. It comes first, and so lies on few pages.
  for dump in "${dumps[@]}"; do patterns_in "$dump"; done | sort | uniq -c |
    awk -v dumps="${#dumps[@]}" '{ print ($1 * 8 >= dumps ? "first" : "second"), $2 }' | sort |
    sed -E 's/^[a-z]+ (.*[^*])\*?$/*(.text*.\1*)/'
  echo "} } INSERT AFTER .text;"
} >config/often-run.ld
