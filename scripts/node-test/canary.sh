#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh
# shellcheck source=scripts/lib/shop.sh
source scripts/lib/shop.sh

# answer_of WORKLOAD: what its Service serves.
answer_of() { timeout 10 busybox wget -qO- "http://$(field "service/${1#*/}" .spec.clusterIP):8080"; }

crashed() {
  kubectl get pods --selector "app=${1#*/}" \
    --output 'jsonpath={.items[*].status.containerStatuses[*].restartCount}' | grep '[1-9]'
}

step "The canary stops a value that crashes pods, and the others keep serving"
enter canary
apply config/examples/canary.yaml
kubectl expose "${SHOP[@]}" --port 8080 >/dev/null
settle "${SHOP[@]}"

set_key configmap/shop-config WORKERS many
eventually "the canary's rollout failed" canary_failed
eventually "its new pod crashed" crashed "$CANARY"
eventually "the others are halted" waits_for halted "${SPARED[@]}"
for workload in "${SPARED[@]}"; do
  expect "$workload was not restarted" 1 revision "$workload"
  expect "$workload serves the old value" 4 answer_of "$workload"
done

set_key configmap/shop-config WORKERS 8
eventually "the corrected value rolled out to all" shop_rolled_out
for workload in "${SHOP[@]}"; do
  eventually "$workload serves it" prints 8 answer_of "$workload"
done
for workload in "${SPARED[@]}"; do expect "$workload restarted once" 2 revision "$workload"; done
kubectl delete deployments --all >/dev/null
