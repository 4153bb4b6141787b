#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

controllers() { kubectl get pods --namespace reroll --selector app=reroll --output name; }
none_left_of() { ! controllers | grep -Fx "$1"; }
one_replica=(--set reloader.enableHA=false --set reloader.deployment.replicas=1)

step "An upgrade with a setting that reroll refuses leaves its only pod at work"
enter bad-upgrade
apply scripts/node-test/api.yaml
settle deployment/api
before=$(controllers)
install_chart "${one_replica[@]}"
await "the replicas to end" none_left_of "$before"
before=$(controllers)
if said=$(install_chart "${one_replica[@]}" --set 'config.window=Mon-Fry 22:00-05:00' 2>&1); then
  die "the upgrade passed"
fi
echo "$said"
[[ $said == *Fry* ]] || die "Helm did not say what is wrong"
expect "the pod is the same" "$before" controllers
set_key secret/api-token TOKEN after-the-upgrade
eventually "it still restarts a Deployment" has_outcome succeeded deployment/api

step "The next upgrade passes"
install_chart
eventually "the pod is replaced" none_left_of "$before"
kubectl delete deployments --all >/dev/null
