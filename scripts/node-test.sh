#!/usr/bin/env bash
# Tests the image and the chart on a node whose pods really run. `scripts/node.sh check` says
# whether this machine can hold one.
#
#   node-test.sh [SCENARIO...]   scenarios are in scripts/node-test; the default is all of them
#
#   IMAGE_ARCHIVE   an archive of localhost/reroll:test to use, in place of building one
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/lib/observe.sh
source scripts/lib/observe.sh

MAX_IMAGE_BYTES=15000000

(($#)) || set -- secret job failover canary evict after upgrade bad-upgrade hook pinning
for scenario; do
  [[ -x scripts/node-test/$scenario.sh ]] || die "scripts/node-test has no scenario '$scenario'"
done
scripts/node.sh check

NODE_DIR=$(mktemp -d /tmp/reroll-node.XXXXXX)
export NODE_DIR

finish() {
  local status=$?
  if ((status != 0)); then
    scripts/node.sh run kubectl get pods --all-namespaces || true
    scripts/node.sh run kubectl logs --namespace reroll --selector app=reroll --prefix --tail 40 || true
  fi
  scripts/node.sh down
  rm -f "$NODE_DIR/image.tar"
  if ((status == 0)); then rm -rf "$NODE_DIR"; else echo "The node's logs are in $NODE_DIR" >&2; fi
}
trap finish EXIT

archive=${IMAGE_ARCHIVE:-$NODE_DIR/image.tar}
if [[ -z ${IMAGE_ARCHIVE:-} ]]; then
  step "Build the image"
  scripts/node/build-image.sh localhost/reroll:test "$archive"
fi
bytes=$(wc -c <"$archive")
((bytes < MAX_IMAGE_BYTES)) || die "the image has $bytes bytes; the limit is $MAX_IMAGE_BYTES"
ok "the image has $bytes bytes, uncompressed"

step "Start the node"
scripts/node.sh up
scripts/node.sh load "$archive"

for scenario in install "$@"; do
  scripts/node.sh run "scripts/node-test/$scenario.sh" </dev/null
done
step "All $# scenarios passed on the node"
