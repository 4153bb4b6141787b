#!/usr/bin/env bash
# Writes the configuration of the pod network, containerd, the kubelet and kube-proxy.
set -euo pipefail
# shellcheck source=scripts/node/layout.sh
source "$(dirname "${BASH_SOURCE[0]}")/layout.sh"

mkdir "$STATE/cni"
cat >"$STATE/cni/bridge.conflist" <<END
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
    "ipam": {"type": "host-local", "subnet": "$POD_RANGE", "dataDir": "$STATE/addresses"}
  }]
}
END

cat >"$STATE/containerd.toml" <<END
version = 2
root = "$STATE/containerd"
[plugins."io.containerd.internal.v1.opt"]
  path = "$STATE/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:test"
  disable_apparmor = true
  # Root in a sandbox may lack the capability to lower an OOM score.
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "$STATE/cni"
END

cat >"$STATE/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: $PKI/node.crt
tlsPrivateKeyFile: $PKI/node.key
authentication: {x509: {clientCAFile: $PKI/ca.crt}}
podLogsDir: $LOGS/pods
volumePluginDir: $STATE/volume-plugins
resolvConf: ""
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
# Forbids the kubelet to change the machine's kernel settings.
protectKernelDefaults: true
# On a nearly full disk, keep the pods and the images, which cannot be pulled again.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
END

cat >"$STATE/kube-proxy.yaml" <<END
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: $STATE/kubeconfig}
clusterCIDR: $POD_RANGE
mode: iptables
oomScoreAdj: 0
# The connection table belongs to the whole machine; zeros leave it as it is.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
END
