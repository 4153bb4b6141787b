#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

step "A finished Job is recreated and runs again"
enter job
apply config/examples/job.yaml
kubectl wait job/grant-access --for condition=Complete "${TIMEOUT[@]}" >/dev/null
await "reroll to adopt the Job" adopted job/grant-access
expect "the first run had the first value" "granting access to app" kubectl logs job/grant-access
uid=$(field job/grant-access .metadata.uid)

set_key secret/db-credentials DB_USER admin
eventually "the Job was recreated" replaced job/grant-access "$uid"
eventually "reroll saw it complete" has_outcome succeeded job/grant-access
expect "the second run had the new value" "granting access to admin" kubectl logs job/grant-access
eventually "no saved copy is left" \
  prints "" kubectl get secrets --namespace reroll --selector reroll/saved-job --output name
