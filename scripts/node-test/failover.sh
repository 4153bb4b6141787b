#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

step "An edit is not lost when the leader's pod is deleted"
enter failover
apply scripts/node-test/api.yaml
settle deployment/api
old_leader=$(leader)

kubectl delete --namespace reroll "pod/$old_leader" --wait=false
set_key secret/api-token TOKEN after-failover

another_leads() { [[ $(leader) != @(""|"$old_leader") ]]; }
eventually "another replica leads" another_leads
eventually "it rolled the Deployment out" has_outcome succeeded deployment/api
expect "the new pod has the new value" after-failover seen_by api TOKEN
expect "there was one restart" 2 revision deployment/api
kubectl delete deployments --all >/dev/null
