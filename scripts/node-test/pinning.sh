#!/usr/bin/env bash
# It uninstalls the chart, so it comes last.
set -euo pipefail
# shellcheck source=scripts/node-test/common.sh
source scripts/node-test/common.sh

APPS=(one two three four five)

# runs_on APP VALUES: the variable and the mounted file in each of its pods.
runs_on() {
  local pod files
  files=$(for pod in $(pods_of "$1"); do kubectl exec "$pod" -- sh -c 'cat /config/MODE; echo'; done | paste -sd' ')
  [[ $files == "$2" && $(seen_by "$1" MODE) == "$2" ]]
}

pins_pods() {
  kubectl create --dry-run=server --output yaml -f - <<END | grep reroll/pinned
apiVersion: v1
kind: Pod
metadata:
  name: probe
  labels: {reroll/pin: configmaps, pod-template-hash: probe}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: probe, uid: probe, controller: true}]
spec: {containers: [{name: app, image: probe}]}
END
}

step "A bad edit reaches one of five workloads, and is taken back"
install_chart --set config.pinning=configmaps
enter pinning
await "the policy to be in force" pins_pods
kubectl create configmap shared --from-literal MODE=first >/dev/null
for app in "${APPS[@]}"; do sed "s/NAME/$app/" scripts/node-test/pinning.yaml | kubectl apply -f - >/dev/null; done
settle "${APPS[@]/#/deployment/}"
kubectl annotate deployment/one reroll/canary=first >/dev/null

set_key configmap/shared MODE bad
eventually "the canary crashed after it had got ready, and was put back" waits_for undone deployment/one
eventually "it runs on the old value again" runs_on one first
kubectl scale deployment/two --replicas 2 >/dev/null
kubectl delete pods --selector app=three >/dev/null
eventually "a scale-up during the halt gets the old value" runs_on two "first first"
eventually "so does a pod that replaces a deleted one" runs_on three first
for app in "${APPS[@]:1}"; do expect "$app was not restarted" 1 revision "deployment/$app"; done

set_key configmap/shared MODE second
for app in one three four five; do eventually "$app has the fix" runs_on "$app" second; done
eventually "two has the fix" runs_on two "second second"

step "kubectl rollout undo restores a variable and a mounted file"
kubectl rollout undo deployment/four >/dev/null 2>&1
eventually "both are as before" runs_on four first
eventually "reroll respects the undo" waits_for undone deployment/four

step "After an uninstall, running pods stay and new ones read the live source"
kept=$(pods_of four)
helm uninstall reroll --namespace reroll --wait >/dev/null
pins_no_pods() { ! pins_pods; }
await "the policy to end" pins_no_pods
kubectl scale deployment/four --replicas 2 >/dev/null
has_both() { runs_on four "first second" || runs_on four "second first"; }
eventually "the new pod has the live value, beside the old one" has_both
[[ $(pods_of four) == *"$kept"* ]] || die "the pinned pod was replaced"
kubectl delete deployments --all >/dev/null
