#!/usr/bin/env bash
# Runs the tests beside programs that the test cluster does not bring. Arguments choose among them:
#
#   helm_3       HELM_3
#   flux         FLUX_KUSTOMIZE_CONTROLLER, FLUX_HELM_CONTROLLER, and FLUX_CRDS with the CRDs of both
#   argo_cd      ARGO_CD (`argocd`, with its git-verify-wrapper.sh beside it), ARGO_CD_CRDS, REDIS_SERVER
#   real_argo    ARGO_ROLLOUTS_CONTROLLER, ARGO_ROLLOUTS_CRDS; RECORD_INTO, a folder, to record statuses
#   real_crds        OPERATOR_CRDS, with the CRDs of every operator that has a preset
#   real_prometheus  PROMETHEUS_OPERATOR, OPERATOR_CRDS
#   real_rabbitmq    RABBITMQ_OPERATOR, OPERATOR_CRDS
#
# Each variable holds the absolute path of a program, or of a folder of CRDs.
# Linux only. Everything runs in a network namespace with no way in or out, because Argo's
# controllers listen on every address.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

(($#)) || set -- helm_3 flux argo_cd real_argo real_crds real_prometheus real_rabbitmq
# While there is still a network.
scripts/test.sh --test integration --no-run

isolate=(unshare --net)
((EUID == 0)) || isolate+=(--map-root-user)
# Most of these tests start a cluster of their own.
RUST_TEST_THREADS=${RUST_TEST_THREADS:-2} exec "${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' - \
  scripts/test.sh --offline --test integration -- --ignored "$@"
