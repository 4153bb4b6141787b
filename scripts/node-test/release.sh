#!/usr/bin/env bash
# Not one of node-test.sh's scenarios: release-test.sh runs it, with the release's version.
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

controller=(deployment/reroll-reroll --namespace reroll)

step "install.yaml installs the release's image"
kubectl apply -f dist/install.yaml >/dev/null
kubectl rollout status "${controller[@]}" "${TIMEOUT[@]}"
scripts/node-test/secret.sh

step "The packaged chart takes that installation over, with no value set"
helm install reroll "dist/reroll-$1.tgz" --namespace reroll --force-conflicts >/dev/null
kubectl rollout status "${controller[@]}" "${TIMEOUT[@]}"
expect "the image is of this version" "reroll $1" kubectl exec "${controller[@]}" -- /reroll --version
