#!/usr/bin/env bash
# Fails if two structs, enums, traits or type aliases in src have the same name.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

visibility='(pub(\([a-z: ]+\))? )?'
# An indented `type` without `pub` is an associated type, whose name its trait dictates.
declaration="^( *$visibility(struct|enum|trait)|${visibility}type| +pub[^ ]* type) [A-Z][A-Za-z0-9_]*"

{
  grep -rnoE --include='*.rs' "$declaration" src
  # The `choices!` macro declares its enums without the keyword.
  grep -HnE '^    [A-Z][A-Za-z0-9_]* \{$' src/settings/choices.rs | tr -d '{'
} | sort | awk '
  { split($1, at, ":"); places[$NF] = places[$NF] " " at[1] ":" at[2]; count[$NF]++ }
  END {
    for (name in count) if (count[name] > 1) {
      print name " is declared more than once:" places[name]
      failed = 1
    }
    exit failed
  }' >&2
