#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

step "reroll/after holds a Deployment until a StatefulSet is ready"
enter after
apply scripts/node-test/after.yaml
settle statefulset/db deployment/api

set_key secret/db-password PASSWORD new
eventually "the database runs with the new value, not yet ready" prints new seen_by db PASSWORD
eventually "the API waits for it" waits_for after deployment/api
expect "the API was not restarted" 1 revision deployment/api

kubectl exec db-0 -- touch /tmp/ready
eventually "once the database is ready, the API rolls out" has_outcome succeeded deployment/api
expect "the API has the new value" new seen_by api PASSWORD
kubectl delete deployments,statefulsets --all >/dev/null
