#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

controllers() { kubectl get pods --namespace reroll --output name; }
none_left_of() { ! controllers | grep -Fx "$1"; }

step "A changed config replaces the controller's pods, and no others"
enter upgrade
apply scripts/node-test/api.yaml
settle deployment/api
old_controllers=$(controllers)
install_chart --set config.debounce=1s
eventually "the old controllers are gone" none_left_of "$old_controllers"

step "An edit between an uninstall and the next install is not lost"
helm uninstall reroll --namespace reroll >/dev/null
await "the controllers to end" prints "" controllers
expect "nothing has restarted so far" 1 revision deployment/api
set_key secret/api-token TOKEN while-away
install_chart
eventually "the Deployment rolled out" has_outcome succeeded deployment/api
expect "the new pod has the new value" while-away seen_by api TOKEN
kubectl delete deployments --all >/dev/null
