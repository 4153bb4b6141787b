#!/usr/bin/env bash
# Writes the node's certificates and kubeconfig. One certificate serves every component and the
# administrator; pods get real service account tokens and are subject to RBAC.
set -euo pipefail
# shellcheck source=scripts/node/layout.sh
source "$(dirname "${BASH_SOURCE[0]}")/layout.sh"

umask 077
mkdir "$PKI"
cd "$PKI"
for key in ca node tokens; do
  openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$key.key"
done
openssl pkey -in tokens.key -pubout -out tokens.pub
openssl req -x509 -days 30 -key ca.key -subj /CN=reroll-node-ca -out ca.crt
openssl req -x509 -days 30 -key node.key -subj /O=system:masters/CN=admin -out node.crt \
  -CA ca.crt -CAkey ca.key \
  -addext basicConstraints=critical,CA:FALSE \
  -addext extendedKeyUsage=serverAuth,clientAuth \
  -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:$API_SERVICE_IP,DNS:$NODE_NAME"

cat >"$STATE/kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: $NODE_NAME
contexts:
  - name: $NODE_NAME
    context: {cluster: $NODE_NAME, user: admin}
clusters:
  - name: $NODE_NAME
    cluster: {server: "https://127.0.0.1:6443", certificate-authority: "$PKI/ca.crt"}
users:
  - name: admin
    user: {client-certificate: "$PKI/node.crt", client-key: "$PKI/node.key"}
END
