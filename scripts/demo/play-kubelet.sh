#!/usr/bin/env bash
# The demo's cluster has no node, so this writes the status that each new pod would reach:
# a Job's pod succeeds, a shop pod with a bad WORKERS never gets ready, any other is ready.
set -uo pipefail
export KUBECONFIG=${CLUSTER_DIR:?only scripts/demo.sh may start this}/kubeconfig

running() {
  echo "{\"status\":{\"phase\":\"Running\",\"conditions\":[{\"type\":\"Ready\",\"status\":\"$1\"}]}}"
}

# status_for RESTART_POLICY PART_OF CONFIGMAP
status_for() {
  if [[ $1 != Always ]]; then
    echo '{"status":{"phase":"Succeeded"}}'
  elif [[ $2 == shop ]]; then
    local workers
    # A pinned pod stays Pending until its snapshot exists.
    workers=$(kubectl get "configmap/$3" -o 'jsonpath={.data.WORKERS}') || return
    if [[ $workers =~ ^[1-9][0-9]*$ ]]; then running True; else running False; fi
  else
    running True
  fi
}

columns='{.metadata.namespace} {.metadata.name} {.spec.restartPolicy} {.metadata.labels.part-of}'
columns+=' {.spec.containers[0].envFrom[0].configMapRef.name}'
while [[ -e $KUBECONFIG ]] && sleep 0.5; do
  kubectl get pods --all-namespaces --field-selector status.phase=Pending \
    -o "jsonpath={range .items[*]}$columns{\"\\n\"}{end}" |
    while read -r namespace name policy part_of config; do
      kubectl patch --namespace "$namespace" "pod/$name" --subresource status \
        --patch "$(status_for "$policy" "$part_of" "$config")"
    done
done
