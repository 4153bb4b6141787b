# shellcheck shell=bash
# Observations about config/examples/canary.yaml. Needs observe.sh.

SHOP=(deployment/cart deployment/checkout deployment/search)

# Sets CANARY to the one whose rollout has failed and SPARED to the others; fails until there is one.
# shellcheck disable=SC2034
canary_failed() {
  local workload
  CANARY='' SPARED=()
  for workload in "${SHOP[@]}"; do
    if [[ -z $CANARY ]] && has_outcome failed "$workload"; then CANARY=$workload; else SPARED+=("$workload"); fi
  done
  [[ -n $CANARY ]]
}

shop_rolled_out() {
  local workload
  for workload in "${SHOP[@]}"; do has_outcome succeeded "$workload" || return 1; done
}
