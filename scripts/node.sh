#!/usr/bin/env bash
# A one-node Kubernetes whose pods really run, without Docker. It lives in network, mount and
# PID namespaces of its own with no route out, so every image must be loaded from an archive.
# localhost/busybox:test is there from the start. There is no cluster DNS.
#
#   node.sh check          say what this machine lacks, if anything; exit 3 if only packages
#   node.sh packages       print the Debian packages that the node needs
#   node.sh up             start it; returns once pods can be scheduled
#   node.sh load ARCHIVE   import an image
#   node.sh run CMD...     run CMD on the node, with KUBECONFIG and PATH set
#   node.sh down           end its processes and remove everything but the logs
#
#   NODE_DIR   folder for state and logs; keep it short, as it holds Unix sockets
set -euo pipefail

SCRIPTS=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=scripts/node/layout.sh
source "$SCRIPTS/node/layout.sh"
# shellcheck source=scripts/node/cgroups.sh
source "$SCRIPTS/node/cgroups.sh"

PACKAGES=(buildah busybox-static ca-certificates containerd containernetworking-plugins iproute2
  iptables openssl procps runc tini)

check() {
  local package missing=()
  ((EUID == 0)) || die "the node needs root"
  [[ -w /sys/fs/cgroup/memory ]] || die "the node needs a writable cgroup v1 or hybrid hierarchy"
  unshare --net --mount --pid --fork true || die "the node needs the right to create namespaces"
  for package in "${PACKAGES[@]}"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} == 0)) || {
    echo "node.sh: the node needs these Debian packages: ${missing[*]}" >&2
    exit 3
  }
}

# Process ids are reused; an id together with its start time is not.
start_time_of() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}'; }

# Prints the id of the `unshare` that holds the node's namespaces, or fails if there is none.
holder() {
  local pid started
  [[ -s $STATE/holder ]] && read -r pid started <"$STATE/holder" &&
    [[ -n $started && $(start_time_of "$pid") == "$started" ]] && echo "$pid"
}

# Prints the id that the node's process 1 has outside it.
init_process() {
  local pid
  pid=$(holder) && pgrep --parent "$pid"
}

stopped() { ! holder >/dev/null; }
settled() { [[ -e $STATE/ready ]] || stopped; }

up() {
  local bin
  check
  stopped || die "a node is already up in $NODE_DIR"
  bin=$("$SCRIPTS/cluster.sh" bin)
  [[ -x $bin/kubelet ]] || die "$bin has no kubelet; set CLUSTER_VERSION to use a release from conda-forge"
  down # whatever a killed node left
  rm -rf "$LOGS"
  mkdir -p "$STATE" "$LOGS"
  trap down EXIT
  echo "$bin" >"$STATE/bin"
  "$SCRIPTS/node/credentials.sh"
  "$SCRIPTS/node/configure.sh"
  "$SCRIPTS/node/base-images.sh"
  create_cgroups
  (
    join_cgroups
    # With an empty environment, no proxy setting or credential of the caller reaches the node.
    exec env -i PATH="$bin:/usr/sbin:/usr/bin:/sbin:/bin" HOME="$STATE" NODE_DIR="$NODE_DIR" \
      KUBECONFIG="$STATE/kubeconfig" \
      setsid unshare --net --mount --propagation private --pid --uts --ipc --cgroup \
      --kill-child --mount-proc tini -- "$SCRIPTS/node/boot.sh"
  ) </dev/null >"$LOGS/boot.log" 2>&1 &
  echo "$! $(start_time_of $!)" >"$STATE/holder"
  await "the node to start" settled
  [[ -e $STATE/ready ]] || die "the node did not start: $(tail -n 5 "$LOGS/boot.log")"
  trap - EXIT
}

run() {
  local pid
  pid=$(init_process) || die "no node is up in $NODE_DIR"
  exec nsenter --target "$pid" --net --mount --pid --uts --ipc --wdns="$PWD" \
    env -i PATH="$(<"$STATE/bin"):$PATH" HOME="$STATE" TERM="${TERM:-dumb}" \
    KUBECONFIG="$STATE/kubeconfig" "$@"
}

down() {
  local pid
  # The kernel ends a PID namespace with its process 1; mounts, links and firewall rules follow.
  if pid=$(init_process || holder); then
    kill -KILL "$pid"
    await "the node to stop" stopped
  fi
  remove_cgroups
  rm -rf --one-file-system "$STATE"
}

case "${1:-}:$#" in
  check:1 | up:1 | down:1) "$1" ;;
  packages:1) printf '%s\n' "${PACKAGES[@]}" ;;
  load:2) run ctr --namespace k8s.io images import "$2" ;;
  run:1) die "run needs a command" ;;
  run:*) run "${@:2}" ;;
  *) die "usage: node.sh check | packages | up | load ARCHIVE | run CMD... | down" ;;
esac
