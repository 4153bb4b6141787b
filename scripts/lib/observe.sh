# shellcheck shell=bash
# Reading what reroll did, through kubectl's present context. Objects are named KIND/NAME.

# shellcheck source=scripts/lib/await.sh
source "$(dirname "${BASH_SOURCE[0]}")/await.sh"

step() { printf '\n== %s\n' "$*"; }
ok() { echo "ok: $*"; }

# field OBJECT JSONPATH
field() { kubectl get "$1" --output "jsonpath={$2}"; }

# prints TEXT CMD...
prints() { [[ $("${@:2}") == "$1" ]]; }

# expect WHAT TEXT CMD...: CMD must print TEXT now.
expect() {
  local actual
  actual=$("${@:3}")
  [[ $actual == "$2" ]] || die "expected that $1 ('$2'), but found '$actual'"
  ok "$1"
}

# eventually WHAT CMD...
eventually() {
  await "this to be so: $1" "${@:2}"
  ok "$1"
}

record() { field "$1" '.metadata.annotations.reroll/state'; }

adopted() {
  local object
  for object; do [[ -n $(record "$object") ]] || return 1; done
}

# waits_for REASON OBJECT...: each reason of a wait has an Event, while the record keeps only the first.
waits_for() {
  local object events
  for object in "${@:2}"; do
    events=$(kubectl get events --field-selector "involvedObject.name=${object#*/},reason=RestartWaiting" \
      --output 'jsonpath={.items[*].message}')
    [[ $events == *"($1)"* ]] || return 1
  done
}

# has_outcome OUTCOME OBJECT
has_outcome() { [[ $(record "$2") == *"\"outcome\":\"$1\""* ]]; }

# A Deployment's revision rises by one with each new pod template.
revision() { field "$1" '.metadata.annotations.deployment\.kubernetes\.io/revision'; }

# replaced OBJECT UID: an object of that name exists, and it is another one.
replaced() {
  local uid
  uid=$(field "$1" .metadata.uid) && [[ $uid != "$2" ]]
}

# set_key SOURCE KEY VALUE
set_key() {
  local section=data
  [[ $1 != secret/* ]] || section=stringData
  kubectl patch "$1" --patch "{\"$section\":{\"$2\":\"$3\"}}"
}
