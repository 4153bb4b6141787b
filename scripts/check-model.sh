#!/usr/bin/env bash
# Shows that the model checker can fail: takes one rule at a time out of a copy of the engine, and
# expects the small bound to break a property. With --match, it only checks that each rule is still
# written as it is quoted here.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

mode=${1:-}
[[ -z $mode || $mode == --match ]] || { echo "usage: check-model.sh [--match]" >&2 && exit 2; }
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
copy=$CARGO_TARGET_DIR/without-a-rule
if [[ -z $mode ]]; then
  rm -rf "$copy" && mkdir -p "$copy"
  git ls-files -z | xargs -0 tar c | tar x --touch -C "$copy"
fi

status=0
# without RULE FILE OLD NEW
without() {
  local text broken
  text=$(<"src/$2")
  if [[ $text != *"$3"* || $text == *"$3"*"$3"* ]]; then
    echo "$1: src/$2 must have this once: $3" >&2
    status=1
  elif [[ -z $mode ]]; then
    printf '%s\n' "${text/"$3"/"$4"}" >"$copy/src/$2"
    # The first story is enough, so the rest of the search is cut off.
    broken=$(cd "$copy" && cargo test --locked --lib exhaustive -- --nocapture 2>&1 | grep -m1 -o 'Broken: [^:]*') || true
    cp "src/$2" "$copy/src/$2"
    echo "$1: ${broken:-NO PROPERTY BROKE}"
    [[ -n $broken ]] || status=1
  fi
}

without "The cap" engine/reconcile/gates.rs \
  'it.lacks_slot() && !it.state.restart_would_pause()' 'false'
without "The halt" engine/reconcile/gates.rs \
  'it.fleet.canaries.check_halt(&it.state.workload.id, it.changes())' 'Ok(())'
without "The canary" engine/reconcile/gates.rs \
  '&it.state.workload.id, &unproven' '&it.state.workload.id, &[]'
without "reroll/after" engine/reconcile/gates.rs \
  '&workload.policy.pacing.after, readiness' '&[], readiness'
without "Undone content waits" engine/reconcile/gates.rs \
  'it.state.undone().into_iter().next()' 'None::<Change>'
without "A deploy delivers a change" engine/state/assess.rs \
  'self.templates.replaced.take()' 'self.templates.replaced.take().filter(|_| false)'
without "A start goes by the record" engine/state/views.rs \
  'record.baseline(&workload.id.namespace)' 'Baseline::default()'
without "A write is conditional" act/patch.rs \
  '"resourceVersion": version, "annotations"' '"annotations"'
without "A new leader lists again" engine/mod.rs \
  'self.catch_up_with_last_leader(now);' ''
without "A pod from before the request is old" engine/state/views.rs \
  'landed_as.unwrap_or_default()' '0'
without "An undo is a verdict" engine/rollout.rs \
  'Some(Failed),  false, (State::Failed, "reverted")' 'None, false, (State::Failed, "reverted")'
exit "$status"
