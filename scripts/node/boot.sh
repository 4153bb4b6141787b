#!/usr/bin/env bash
# The node's main process, started by `node.sh up` in new namespaces. The node ends with it.
set -euo pipefail
# shellcheck source=scripts/node/layout.sh
source "$(dirname "${BASH_SOURCE[0]}")/layout.sh"

# shellcheck source=scripts/node/isolate.sh
source "$(dirname "${BASH_SOURCE[0]}")/isolate.sh"

# Anywhere else, what follows would remount the machine's own /etc and /sys.
[[ $$ == 2 && -z $(ip route) && -e $STATE/cgroups ]] || die "only node.sh may start this"

start() { "$@" >"$LOGS/$1.log" 2>&1 & }

schedulable() {
  [[ $(kubectl get node "$NODE_NAME" \
    --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}') == True ]]
}

isolate

start containerd --config "$STATE/containerd.toml"
start etcd --data-dir "$STATE/etcd" --logger zap --unsafe-no-fsync \
  --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --authorization-mode RBAC \
  --advertise-address "$NODE_IP" --service-cluster-ip-range "$SERVICE_RANGE" \
  --tls-cert-file "$PKI/node.crt" --tls-private-key-file "$PKI/node.key" \
  --client-ca-file "$PKI/ca.crt" \
  --kubelet-client-certificate "$PKI/node.crt" --kubelet-client-key "$PKI/node.key" \
  --kubelet-certificate-authority "$PKI/ca.crt" --kubelet-preferred-address-types InternalIP \
  --feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true \
  --service-account-issuer https://kubernetes.default.svc \
  --service-account-key-file "$PKI/tokens.pub" --service-account-signing-key-file "$PKI/tokens.key"

await containerd test -S /run/containerd/containerd.sock
ctr --namespace k8s.io images import "$STATE/base-images.tar"
await "the API server" kubectl get --raw /readyz

start kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
  --root-ca-file "$PKI/ca.crt" --service-account-private-key-file "$PKI/tokens.key" \
  --flex-volume-plugin-dir "$STATE/volume-plugins"
start kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
start kubelet --kubeconfig "$KUBECONFIG" --config "$STATE/kubelet.yaml" --node-ip "$NODE_IP" \
  --root-dir "$STATE/kubelet" --cert-dir "$STATE/kubelet/pki"
await "the node to register" kubectl get node "$NODE_NAME"
start kube-proxy --config "$STATE/kube-proxy.yaml"

await "the node to accept pods" schedulable
await "the default service account" kubectl get serviceaccount/default configmap/kube-root-ca.crt
await "the API server's Service" \
  kubectl --server "https://$API_SERVICE_IP" --request-timeout 2s get --raw /readyz
touch "$STATE/ready"
exec sleep infinity
