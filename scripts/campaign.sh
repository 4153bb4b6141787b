#!/usr/bin/env bash
# Runs the fault campaign on a control plane of its own. docs/promises.md describes it.
#
#   campaign.sh [OPTION...] [-- ARGUMENT...]
#
#   --everything       with Kubernetes' controllers, pods and pacing; the oracle goes by the pods
#   --seed N           default: a random one, which is printed
#   --edits N          at least this many edits (10000)
#   --faults N         at least this many faults (500)
#   --minutes N        but begin no round after this long
#   --round N          play only this round of that run
#   --lanes N          rounds at once (10)
#   --patience N       seconds that the controller may take to catch up after the faults (240)
#   --controller PATH  another build of reroll
#   --peer PATH        another controller that reads Reloader's annotations and KUBERNETES_NAMESPACE;
#                      one that listens on a fixed port needs --lanes 1
#   --previous PATH    with --everything: an earlier release, from which some rounds upgrade
#   --faketime PATH    with --everything: libfaketime.so.1, to give some replicas a wrong clock; the
#                      controller must be linked dynamically
#   ARGUMENT...        go to the controller
set -euo pipefail

usage() {
  echo "campaign.sh: $1" >&2
  sed -n '4,/^set /s/^#//p' "${BASH_SOURCE[0]}" >&2
  exit 2
}

export CAMPAIGN_SEED=$((RANDOM * 32768 + RANDOM)) CAMPAIGN_EDITS=10000 CAMPAIGN_FAULTS=500
export CAMPAIGN_LANES=10 CAMPAIGN_LEAVE_SILENT=true
# Trades the control plane's memory for its CPU time.
export GOGC=${GOGC:-400}

test=the_promises_hold_through_faults

while (($#)); do
  case $1 in
    --everything)
      test=everything::the_promises_hold_for_what_the_pods_run
      shift
      continue
      ;;
    --previous | --faketime)
      [[ -f ${2:-} ]] || usage "$1 needs the path of a file"
      export "CAMPAIGN_$(tr '[:lower:]' '[:upper:]' <<<"${1#--}")=$(realpath "$2")"
      ;;
    --seed | --edits | --faults | --minutes | --round | --lanes | --patience)
      [[ ${2:-} =~ ^[0-9]+$ ]] || usage "$1 needs a number"
      [[ $1 != --lanes || $2 =~ [1-9] ]] || usage "--lanes must be at least 1"
      export "CAMPAIGN_$(tr '[:lower:]' '[:upper:]' <<<"${1#--}")=$2"
      ;;
    --controller | --peer)
      [[ -f ${2:-} && -x $2 ]] || usage "$1 needs the path of a program"
      CAMPAIGN_CONTROLLER=$(realpath "$2")
      export CAMPAIGN_CONTROLLER
      if [[ $1 == --peer ]]; then export CAMPAIGN_PEER=true; fi
      ;;
    --)
      CAMPAIGN_ARGUMENTS=$(printf '%s\n' "${@:2}")
      export CAMPAIGN_ARGUMENTS
      break
      ;;
    *) usage "unknown option $1" ;;
  esac
  shift 2
done

if [[ $test == everything::* ]]; then
  [[ -z ${CAMPAIGN_PEER:-} ]] || usage "--everything judges only reroll, so it takes no --peer"
else
  [[ -z ${CAMPAIGN_PREVIOUS:-}${CAMPAIGN_FAKETIME:-} ]] || usage "--previous and --faketime need --everything"
fi

exec "$(dirname "${BASH_SOURCE[0]}")/test.sh" --test integration -- --nocapture --include-ignored --exact \
  "campaign::$test"
