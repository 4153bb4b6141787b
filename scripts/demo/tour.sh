#!/usr/bin/env bash
# The demo's steps, on the cluster that scripts/demo.sh has started. Fails if one does not happen.
set -euo pipefail
export KUBECONFIG=${CLUSTER_DIR:?only scripts/demo.sh may start this}/kubeconfig
# shellcheck source=scripts/lib/observe.sh
source scripts/lib/observe.sh
# shellcheck source=scripts/lib/shop.sh
source scripts/lib/shop.sh

REROLL=$1
LOG=$CLUSTER_DIR/reroll.log
PINNING=none
background=()

finish() {
  local status=$?
  kill "${background[@]}" 2>/dev/null || true
  wait
  ((status == 0 || status > 128)) || { echo "The end of reroll's log:" && tail -n 30 "$LOG"; } >&2
}

# show CMD...: prints the command as you would type it, then runs it.
show() {
  local word line="\$ ${1##*/}"
  for word in "${@:2}"; do
    if [[ $word == '{'* ]]; then line+=" '$word'"; else line+=" $word"; fi
  done
  echo "$line"
  "$@"
}

start() {
  step "Start reroll, and apply config/examples"
  echo "No pod really runs here: a script stands in for the kubelet."
  scripts/demo/play-kubelet.sh </dev/null >/dev/null 2>&1 &
  background+=($!)
  if kubectl get mutatingadmissionpolicies >/dev/null 2>&1; then
    PINNING=configmaps
    helm template reroll charts/reroll --dry-run=server --show-only templates/pinning.yaml \
      --set image.repository=unused --set config.pinning=configmaps | kubectl apply -f - >/dev/null
  fi
  # An empty environment keeps your own settings, an alert URL above all, out of the demo.
  env -i "$REROLL" --kubeconfig "$KUBECONFIG" --metrics-addr 127.0.0.1:0 --halt-on-failure \
    --pinning "$PINNING" --on-failure undo \
    </dev/null >"$LOG" 2>&1 &
  background+=($!)
  trap finish EXIT
  show kubectl apply -f config/examples
  eventually "reroll has adopted every workload" \
    adopted deployment/web deployment/unrelated job/grant-access "${SHOP[@]}"
  kubectl wait --for condition=Available deployments --all --timeout "${PATIENCE_SECONDS}s" >/dev/null
  expect "adopting restarted nothing" 1 revision deployment/web
}

edit_a_configmap() {
  step "Edit a ConfigMap"
  show kubectl patch configmap/web-config -p '{"data":{"GREETING":"good morning"}}'
  eventually "web rolled out" has_outcome succeeded deployment/web
  show kubectl get replicasets -l app=web
  expect "it restarted once" 2 revision deployment/web
}

edit_a_secret() {
  local uid
  step "Edit a Secret"
  uid=$(field job/grant-access .metadata.uid)
  show kubectl patch secret/db-credentials -p '{"stringData":{"DB_PASSWORD":"rotated"}}'
  eventually "the Job was recreated" replaced job/grant-access "$uid"
  echo "Its UID was $uid and is now $(field job/grant-access .metadata.uid)."
}

break_a_shared_configmap() {
  local workload
  step "Break a ConfigMap that three Deployments share"
  show kubectl patch configmap/shop-config -p '{"data":{"WORKERS":"many"}}'
  echo "One goes first, as the canary. It has 20 s to become ready."
  eventually "the canary failed" canary_failed
  eventually "the other two are halted" waits_for halted "${SPARED[@]}"
  for workload in "${SPARED[@]}"; do expect "$workload kept its pods" 1 revision "$workload"; done
  show "$REROLL" status

  step "Correct it"
  show kubectl patch configmap/shop-config -p '{"data":{"WORKERS":"8"}}'
  eventually "all three rolled out" shop_rolled_out
}

# workers_of WORKLOAD: what each of its pods would read.
workers_of() {
  local name
  for name in $(kubectl get pods --selector "app=${1#*/}" --output 'jsonpath={..configMapRef.name}'); do
    field "configmap/$name" .data.WORKERS && echo
  done | paste -sd' '
}

break_it_again_with_pinning() {
  local workload
  step "Pin the three, and break it again"
  if [[ $PINNING == none ]]; then
    echo "Left out: this cluster has no MutatingAdmissionPolicies."
    return
  fi
  show kubectl patch "${SHOP[@]}" -p '{"spec":{"template":{"metadata":{"labels":{"reroll/pin":"configmaps"}}}}}'
  for workload in "${SHOP[@]}"; do kubectl rollout status "$workload" --timeout "${PATIENCE_SECONDS}s" >/dev/null; done
  show kubectl patch configmap/shop-config -p '{"data":{"WORKERS":"-1"}}'
  eventually "the canary failed, and reroll put it back" waits_for undone "$CANARY"
  eventually "it runs on the old value" prints 8 workers_of "$CANARY"
  show kubectl scale "${SPARED[0]}" --replicas 3
  eventually "new pods of the others get the old value too" prints "8 8 8" workers_of "${SPARED[0]}"
  show "$REROLL" history "$CANARY"
}

sum_up() {
  step "What reroll reported"
  show kubectl get events --field-selector reportingComponent=reroll --sort-by .eventTime \
    -o custom-columns=OBJECT:.involvedObject.name,REASON:.reason,MESSAGE:.message
  expect "the unrelated Deployment was never restarted" 1 revision deployment/unrelated
}

stay_up() {
  step "The cluster is yours. In another terminal:"
  printf '  export KUBECONFIG=%q\n' "$KUBECONFIG"
  # shellcheck disable=SC2016
  printf '  export PATH=%q:%q:"$PATH"\n' "$(dirname "$(command -v kubectl)")" "$(dirname "$REROLL")"
  echo "  kubectl edit configmap/web-config"
  echo "  reroll explain deployment/web"
  printf '  tail -f %q\n\n' "$LOG"
  read -r -p "Press Enter to stop it and remove everything. " || true
}

start
edit_a_configmap
edit_a_secret
break_a_shared_configmap
break_it_again_with_pinning
sum_up
if [[ -t 0 && -t 1 ]]; then stay_up; fi
