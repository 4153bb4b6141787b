#!/usr/bin/env bash
# A throwaway Kubernetes control plane on loopback: etcd, kube-apiserver and
# kube-controller-manager. It needs no root and no Docker, and never reads your kubeconfig.
# There is no node, so a pod stays Pending until someone writes its status.
#
#   cluster.sh up DIR                  start it; returns once it serves
#   cluster.sh down DIR                stop it and remove what `up` wrote
#   cluster.sh restart-apiserver DIR   kill the API server and start it on the same port
#   cluster.sh restart-controller-manager DIR
#                                      start it anew, with the variables below as they are now
#   cluster.sh back-up-etcd DIR        copy etcd's data folder
#   cluster.sh restore-etcd DIR        stop everything, put that copy back, and start again
#   cluster.sh run CMD...              up in a temporary folder, CMD, down;
#                                      CMD gets KUBECONFIG, PATH and CLUSTER_DIR
#   cluster.sh bin                     print the folder that holds kubectl and helm
#
# DIR holds kubeconfig (an administrator's), audit.log, etcd-url and a log for each program.
# The API server takes client certificates signed by DIR/cluster-state/client-ca.{crt,key}.
#
#   CLUSTER_VERSION      Kubernetes release to take from conda-forge, whatever is on PATH
#   CLUSTER_ETCD         etcd binary to use
#   CLUSTER_CONTROLLERS  kube-controller-manager's --controllers, or `none` not to start it
#   CLUSTER_OVERRIDES    the API server's --etcd-servers-overrides
#   CLUSTER_POLICIES     set to `true` to serve MutatingAdmissionPolicies on 1.34 and 1.35
#   CLUSTER_RATE         its requests a second (1000), or `default` for Kubernetes' own limits
set -euo pipefail

PINNED_KUBERNETES=1.34.3
PINNED_TOOLS=(etcd=3.4.16 kubernetes-helm=4 openssl=3)
PROGRAMS=(etcd kube-apiserver kube-controller-manager kubectl helm openssl)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/reroll
# The CronJob controller is left out, so that every run of a CronJob is one that reroll made.
CONTROLLERS=${CLUSTER_CONTROLLERS:-deployment,replicaset,statefulset,daemonset,job,disruption,garbagecollector,resourcequota,namespace}
RATE=${CLUSTER_RATE:-1000}
PATIENCE_SECONDS=180

die() {
  echo "cluster.sh: $*" >&2
  exit 1
}

# ------------------------------------------------------------------- programs

all_on_path() {
  local program
  for program in "${PROGRAMS[@]}"; do
    command -v "$program" >/dev/null || return 1
  done
}

# Gathers the programs of PATH in one folder, wherever each of them lives.
link_from_path() {
  local program
  BIN=$CACHE/links-$(command -v "${PROGRAMS[@]}" | cksum | cut -d' ' -f1)
  mkdir -p "$BIN"
  for program in "${PROGRAMS[@]}"; do
    [[ -e $BIN/$program ]] || ln -sf "$(command -v "$program")" "$BIN/$program"
  done
}

install_from_conda_forge() {
  local version=$1 prefix=$CACHE/kubernetes-$1 installer
  BIN=$prefix/bin
  [[ ! -e $prefix/installed ]] || return 0
  installer=$(type -P micromamba || type -P mamba || type -P conda) ||
    die "install micromamba, mamba or conda, which this script uses to fetch Kubernetes" \
      "$version; or put all of these on PATH: ${PROGRAMS[*]}"
  mkdir -p "$CACHE"
  (
    # Two first runs at once must not write the same folder. macOS has no flock.
    if command -v flock >/dev/null; then flock 9; fi
    [[ ! -e $prefix/installed ]] || exit 0
    echo "Installing Kubernetes $version from conda-forge into $prefix" >&2
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "kubernetes-server=$version" "kubernetes-client=$version" "${PINNED_TOOLS[@]}" >&2
    touch "$prefix/installed"
  ) 9>"$prefix.lock"
}

# Sets BIN.
find_programs() {
  if [[ -z ${CLUSTER_VERSION:-} ]] && all_on_path; then
    # Inside `run`, PATH already begins with the folder.
    BIN=$(dirname "$(command -v kube-apiserver)")
    [[ $BIN == "$CACHE"/* ]] || link_from_path
  else
    [[ ${CLUSTER_VERSION:-0} =~ ^[0-9.]+$ ]] || die "CLUSTER_VERSION must look like $PINNED_KUBERNETES"
    install_from_conda_forge "${CLUSTER_VERSION:-$PINNED_KUBERNETES}"
  fi
}

# ------------------------------------------------------------------ processes

# start NAME CMD...
start() {
  : >"$DIR/$1.log"
  "${@:2}" </dev/null >>"$DIR/$1.log" 2>&1 &
  echo $! >"$STATE/$1.pid"
  disown
}

command_line() {
  if [[ -d /proc/self ]]; then tr '\0' ' ' <"/proc/$1/cmdline"; else ps -ww -o args= -p "$1"; fi
}

# Process ids are reused, so a process is ours only if its arguments name our state folder.
running() {
  [[ -s $STATE/$1.pid && $(command_line "$(<"$STATE/$1.pid")" 2>/dev/null) == *"$STATE/"* ]]
}

# Nothing here is worth a clean shutdown, which takes the API server up to a minute.
stop() {
  if running "$1"; then kill -KILL "$(<"$STATE/$1.pid")" 2>/dev/null || true; fi
  while running "$1"; do sleep 0.05; done
}

give_up_on() {
  tail -n 20 "$DIR/$1.log" >&2
  die "$1 $2; the end of its log is above"
}

# await NAME CMD...: polls until CMD succeeds. Fails if the process NAME has ended.
await() {
  local deadline=$((SECONDS + PATIENCE_SECONDS))
  until "${@:2}" >/dev/null 2>&1; do
    kill -0 "$(<"$STATE/$1.pid")" 2>/dev/null || return 1
    ((SECONDS < deadline)) || give_up_on "$1" "was not ready after $PATIENCE_SECONDS s"
    sleep 0.2
  done
}

# on_free_port NAME FUNCTION: only binding a port shows that it is free, so try until one binds.
# The range lies below the one that the kernel hands to outgoing connections.
on_free_port() {
  until "$2" $((10000 + RANDOM % 20000)); do
    grep -q 'address already in use' "$DIR/$1.log" || give_up_on "$1" "did not start"
  done
}

# on_same_port NAME FUNCTION PORT: a process that has lost its command line may hold its port a
# moment longer.
on_same_port() {
  local deadline=$((SECONDS + PATIENCE_SECONDS))
  until "$2" "$3"; do
    if ((SECONDS > deadline)) || ! grep -q 'address already in use' "$DIR/$1.log"; then
      give_up_on "$1" "did not start again"
    fi
  done
}

# --------------------------------------------------------------- the programs

start_empty_etcd() {
  rm -rf "$STATE/etcd"
  start_etcd "$1"
}

start_etcd() {
  local client=http://127.0.0.1:$1 peer=http://127.0.0.1:$(($1 + 1))
  echo "$client" >"$DIR/etcd-url"
  start etcd "${CLUSTER_ETCD:-$BIN/etcd}" --data-dir "$STATE/etcd" --logger zap --unsafe-no-fsync \
    --listen-client-urls "$client" --advertise-client-urls "$client" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
    --initial-cluster "default=$peer" --quota-backend-bytes $((8 * 1024 ** 3))
  await etcd grep -q 'serving client traffic' "$DIR/etcd.log"
}

start_apiserver() {
  local flags=(--etcd-servers "$(<"$DIR/etcd-url")")
  [[ -z ${CLUSTER_OVERRIDES:-} ]] || flags+=(--etcd-servers-overrides "$CLUSTER_OVERRIDES")
  if [[ ${CLUSTER_POLICIES:-} == true && $("$BIN/kube-apiserver" --version) == *" v1.3"[45].* ]]; then
    flags+=(--feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true)
  fi
  echo "$1" >"$STATE/port"
  start kube-apiserver "$BIN/kube-apiserver" "${flags[@]}" \
    --bind-address 127.0.0.1 --secure-port "$1" --cert-dir "$STATE/pki" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --service-cluster-ip-range 10.96.0.0/16 \
    --token-auth-file "$STATE/tokens.csv" --authorization-mode RBAC \
    --client-ca-file "$STATE/client-ca.crt" \
    --disable-admission-plugins ServiceAccount \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$STATE/signing.key" \
    --service-account-signing-key-file "$STATE/signing.key" \
    --audit-policy-file "$STATE/audit-policy.yaml" --audit-log-path "$DIR/audit.log" \
    --audit-log-maxsize 100000
  # Our token goes to the port only once our own server has said that it holds it.
  await kube-apiserver grep -q 'Serving securely on' "$DIR/kube-apiserver.log"
}

admin() { "$BIN/kubectl" --kubeconfig "$DIR/kubeconfig" --cache-dir "$STATE/kubectl" "$@"; }

await_apiserver() {
  await kube-apiserver admin get --raw /readyz || give_up_on kube-apiserver "has ended"
  await kube-apiserver admin get --raw /api/v1/namespaces/default || give_up_on kube-apiserver "has ended"
}

start_controller_manager() {
  local flags=(--leader-elect=false --secure-port 0)
  if [[ $RATE != default ]]; then
    [[ $RATE =~ ^[1-9][0-9]*$ ]] || die "CLUSTER_RATE must be a whole number above 0, or default"
    flags+=(--kube-api-qps "$RATE" --kube-api-burst "$RATE"
      --concurrent-deployment-syncs 30 --concurrent-replicaset-syncs 30)
  fi
  start kube-controller-manager "$BIN/kube-controller-manager" \
    --kubeconfig "$STATE/unaudited.kubeconfig" --controllers "$CONTROLLERS" "${flags[@]}"
  await kube-controller-manager grep -Eq 'Starting|Started' "$DIR/kube-controller-manager.log" ||
    give_up_on kube-controller-manager "did not start"
}

write_credentials() {
  local user
  "$BIN/openssl" ecparam -name prime256v1 -genkey -noout -out "$STATE/signing.key"
  "$BIN/openssl" ecparam -name prime256v1 -genkey -noout -out "$STATE/client-ca.key"
  "$BIN/openssl" req -x509 -new -key "$STATE/client-ca.key" -subj /CN=client-ca -days 365 \
    -out "$STATE/client-ca.crt"
  for user in admin unaudited; do
    echo "$("$BIN/openssl" rand -hex 16),$user,$user,system:masters"
  done >"$STATE/tokens.csv"
}

# kubeconfig_of USER
kubeconfig_of() {
  cat <<END
apiVersion: v1
kind: Config
current-context: reroll-test
contexts:
  - name: reroll-test
    context:
      cluster: reroll-test
      user: $1
clusters:
  - name: reroll-test
    cluster:
      server: https://127.0.0.1:$(<"$STATE/port")
      certificate-authority-data: $("$BIN/openssl" base64 -A <"$STATE/pki/apiserver.crt")
users:
  - name: $1
    user:
      token: "$(grep ",$1," "$STATE/tokens.csv" | cut -d, -f1)"
END
}

write_audit_policy() {
  cat >"$STATE/audit-policy.yaml" <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ["system:apiserver", unaudited]}
  - {level: Metadata}
END
}

# ------------------------------------------------------------------- commands

use_folder() {
  DIR=$(cd "$1" && pwd -P)
  STATE=$DIR/cluster-state
}

up() {
  find_programs
  [[ -z ${CLUSTER_ETCD:-} ]] || command -v "$CLUSTER_ETCD" >/dev/null ||
    die "CLUSTER_ETCD is not a program: $CLUSTER_ETCD"
  if running etcd || running kube-apiserver; then die "a cluster is already up in $DIR"; fi
  [[ -d $STATE || ! -e $DIR/kubeconfig ]] || die "$DIR/kubeconfig is not this script's; choose another folder"
  down # whatever a killed cluster left
  mkdir -p "$DIR"
  mkdir -m 700 "$STATE"
  trap down EXIT
  write_credentials
  write_audit_policy
  on_free_port etcd start_empty_etcd
  on_free_port kube-apiserver start_apiserver
  (umask 077 && kubeconfig_of admin >"$DIR/kubeconfig")
  kubeconfig_of unaudited >"$STATE/unaudited.kubeconfig"
  await_apiserver
  [[ $CONTROLLERS == none ]] || start_controller_manager
  trap - EXIT
}

down() {
  local name
  [[ -d $STATE ]] || return 0
  for name in kube-controller-manager kube-apiserver etcd; do
    stop "$name"
    rm -f "$DIR/$name.log"
  done
  rm -rf "$STATE" "$DIR"/{kubeconfig,audit.log,etcd-url}
  rmdir "$DIR" 2>/dev/null || true
}

restart_apiserver() {
  running etcd || die "no cluster is up in $DIR"
  find_programs
  stop kube-apiserver
  on_same_port kube-apiserver start_apiserver "$(<"$STATE/port")"
  await_apiserver
}

restart_controller_manager() {
  running etcd || die "no cluster is up in $DIR"
  find_programs
  stop kube-controller-manager
  [[ $CONTROLLERS == none ]] || start_controller_manager
}

back_up_etcd() {
  running etcd || die "no cluster is up in $DIR"
  rm -rf "$STATE/etcd-backup"
  # The files of a paused etcd are what a crash would leave, and it recovers from that.
  kill -STOP "$(<"$STATE/etcd.pid")"
  trap 'kill -CONT "$(<"$STATE/etcd.pid")"' EXIT
  cp -Rp "$STATE/etcd" "$STATE/etcd-backup"
}

# Kubernetes' own programs keep versions in memory, so a restore restarts them all.
restore_etcd() {
  running etcd || die "no cluster is up in $DIR"
  [[ -d $STATE/etcd-backup ]] || die "there is no backup in $DIR; run back-up-etcd first"
  find_programs
  running kube-controller-manager || CONTROLLERS=none
  local name url
  for name in kube-controller-manager kube-apiserver etcd; do stop "$name"; done
  rm -rf "$STATE/etcd"
  cp -Rp "$STATE/etcd-backup" "$STATE/etcd"
  url=$(<"$DIR/etcd-url")
  on_same_port etcd start_etcd "${url##*:}"
  on_same_port kube-apiserver start_apiserver "$(<"$STATE/port")"
  await_apiserver
  [[ $CONTROLLERS == none ]] || start_controller_manager
}

run() {
  find_programs
  use_folder "$(mktemp -d "${TMPDIR:-/tmp}/reroll-cluster.XXXXXX")"
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 141' PIPE
  trap 'exit 143' TERM
  up
  trap 'down; rm -rf "$DIR"' EXIT
  CLUSTER_DIR=$DIR KUBECONFIG=$DIR/kubeconfig KUBECACHEDIR=$STATE/kubectl PATH=$BIN:$PATH "$@"
}

case "${1:-}:$#" in
  up:2) mkdir -p "$2" && use_folder "$2"; up ;;
  down:2) [[ -d $2 ]] || exit 0; use_folder "$2"; down ;;
  restart-apiserver:2) use_folder "$2"; restart_apiserver ;;
  restart-controller-manager:2) use_folder "$2"; restart_controller_manager ;;
  back-up-etcd:2) use_folder "$2"; back_up_etcd ;;
  restore-etcd:2) use_folder "$2"; restore_etcd ;;
  bin:1) find_programs; echo "$BIN" ;;
  run:1) die "run needs a command" ;;
  run:*) run "${@:2}" ;;
  *) die "usage: cluster.sh up DIR | down DIR | restart-apiserver DIR |" \
    "restart-controller-manager DIR | back-up-etcd DIR | restore-etcd DIR | run CMD... | bin" ;;
esac
