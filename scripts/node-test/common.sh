# shellcheck shell=bash
# Shared by the scenarios, which run on the node from the repository's root.

# shellcheck source=scripts/lib/observe.sh
source scripts/lib/observe.sh

[[ $(kubectl config current-context) == reroll-node ]] || die "only scripts/node-test.sh may start this"

TIMEOUT=(--timeout "${PATIENCE_SECONDS}s")

# enter NAMESPACE: creates it and makes it kubectl's default.
enter() {
  kubectl create namespace "$1" >/dev/null
  kubectl config set-context --current --namespace "$1" >/dev/null
  await "the namespace's service account" kubectl get serviceaccount/default
}

# apply FILE: with the node's own busybox, and deadlines that a busy machine can keep.
apply() {
  sed -e 's|image: busybox:.*|image: localhost/busybox:test|' \
    -e 's|progressDeadlineSeconds: .*|progressDeadlineSeconds: 45|' "$1" | kubectl apply -f - >/dev/null
}

# settle WORKLOAD...: waits until each is ready and reroll has its record.
settle() {
  local workload
  for workload; do kubectl rollout status "$workload" "${TIMEOUT[@]}" >/dev/null; done
  await "reroll to adopt $*" adopted "$@"
}

# pods_of APP: those that are not on their way out.
pods_of() {
  kubectl get pods --selector "app=$1" \
    --output 'go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}'
}

# seen_by APP VARIABLE: its value inside each pod, on one line.
seen_by() {
  local pod
  for pod in $(pods_of "$1"); do kubectl exec "$pod" -- sh -c "echo \$$2"; done | paste -sd' '
}

leader() { kubectl get lease/reroll-leader --namespace reroll --output 'jsonpath={.spec.holderIdentity}'; }

# install_chart [HELM_FLAG...]
install_chart() {
  helm upgrade --install reroll charts/reroll --namespace reroll --wait "${TIMEOUT[@]}" \
    --values scripts/node-test/values.yaml "$@" >/dev/null
}
