#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

refused_evictions() {
  kubectl get --raw /metrics | grep '^apiserver_request_total{code="429".*subresource="eviction"'
}

step "evict replaces a StatefulSet's pods one at a time, within its PodDisruptionBudget"
enter evict
apply scripts/node-test/evict.yaml
settle statefulset/store
template=$(field statefulset/store .spec.template)

ready_counts=$(mktemp -p "$HOME")
kubectl get statefulset/store --watch --output 'jsonpath={.status.readyReplicas}{"\n"}' >"$ready_counts" &
watcher=$!
trap 'kill "$watcher"' EXIT

set_key configmap/store-config MODE new
eventually "the budget refused an eviction" refused_evictions
expect "every pod is still the old one" "old old old" seen_by store MODE

# The budget now allows two at once, so going one at a time is reroll's own doing.
kubectl patch poddisruptionbudget/store --patch '{"spec":{"minAvailable":1}}'
eventually "reroll saw the rollout succeed" has_outcome succeeded statefulset/store
expect "every pod has the new value" "new new new" seen_by store MODE
expect "two pods were ready at all times" 2 sed -n 1p <(sort -n "$ready_counts")
expect "the template is as it was" "$template" field statefulset/store .spec.template
kubectl delete statefulset/store >/dev/null
