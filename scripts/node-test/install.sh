#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

step "The chart installs with two replicas, under the restricted Pod Security level"
kubectl create namespace reroll >/dev/null
kubectl label namespace reroll pod-security.kubernetes.io/enforce=restricted >/dev/null
# shellcheck disable=SC2119
install_chart
kubectl config set-context --current --namespace reroll >/dev/null
expect "both are ready" 2 field deployment/reroll .status.readyReplicas

one_leads() { [[ -n $(leader) ]] && kubectl get "pod/$(leader)"; }
eventually "one of them leads" one_leads
