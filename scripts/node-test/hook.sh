#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh
# shellcheck source=scripts/lib/shop.sh
source scripts/lib/shop.sh

chart=$(mktemp -d)
trap 'rm -rf "$chart"' EXIT
mkdir "$chart/templates"
printf 'apiVersion: v2\nname: shop\nversion: 1.0.0\n' >"$chart/Chart.yaml"
# With Kubernetes' own deadline, and a bake to notice the crash long before it.
sed -e 's|image: busybox:.*|image: localhost/busybox:test|' \
  -e 's|WORKERS: "4"|WORKERS: {{ quote .Values.workers }}|' \
  -e '/progressDeadlineSeconds/d' \
  -e 's|^\( *\)reloader.stakater.com/auto: .*|&\n\1reroll/bake: 3s|' \
  config/examples/canary.yaml >"$chart/templates/shop.yaml"
sed -e 's|image: .*|image: localhost/reroll:test|' -e 's|reroll-reroll-ci|reroll-ci|' \
  config/helm-hook.yaml >"$chart/templates/hook.yaml"

deploy() { helm upgrade --install shop "$chart" --rollback-on-failure --set "workers=$1" 2>&1; }

all_see() {
  local workload
  for workload in "${SHOP[@]}"; do prints "$1" seen_by "${workload#*/}" WORKERS || return; done
}

step "A post-upgrade hook holds Helm until a good value has reached every pod"
enter hook
deploy 4 >/dev/null
settle "${SHOP[@]}"
said=$(deploy 8) || die "the upgrade failed: $said"
all_see 8 || die "Helm returned before every pod had the value"
ok "every pod has it when Helm returns"

step "It makes Helm take back a value that crashes pods"
if said=$(deploy many); then die "the upgrade passed: $said"; fi
echo "$said"
[[ $said == *"has been rolled back"* ]] || die "Helm did not roll back"
expect "the ConfigMap has the earlier value" 8 field configmap/shop-config .data.WORKERS
expect "the release is deployed" shop helm list --deployed --short
eventually "every pod has the earlier value" all_see 8
kubectl delete deployments --all >/dev/null
