#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

step "An edited Secret reaches the inside of a new pod"
enter secret
apply scripts/node-test/api.yaml
apply config/examples/unrelated.yaml
settle deployment/api deployment/unrelated
expect "the first pod has the first value" first seen_by api TOKEN
bystander=$(pods_of unrelated)

set_key secret/api-token TOKEN second
eventually "reroll saw the rollout succeed" has_outcome succeeded deployment/api
expect "the new pod has the new value" second seen_by api TOKEN
expect "there was one restart" 2 revision deployment/api
expect "an unrelated workload kept its pod" "$bystander" pods_of unrelated
kubectl delete deployments --all >/dev/null
