# shellcheck shell=bash disable=SC2034
# The node's folders and addresses, shared by its scripts.

# shellcheck source=scripts/lib/await.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/await.sh"

NODE_DIR=$(realpath -m "${NODE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/reroll/node}")
export NODE_DIR
STATE=$NODE_DIR/node-state
LOGS=$NODE_DIR/node-logs
PKI=$STATE/pki

# These exist only in the node's network namespace.
NODE_NAME=reroll-node
NODE_IP=10.244.0.1
POD_RANGE=10.244.0.0/24
SERVICE_RANGE=10.96.0.0/16
API_SERVICE_IP=10.96.0.1

CGROUP_CONTROLLERS=(blkio cpu cpuacct cpuset devices freezer memory pids)
