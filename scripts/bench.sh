#!/usr/bin/env bash
# Measures reroll, and any peers whose binaries you give, on a throwaway control plane.
#
#   bench.sh --reloader-v1 PATH --reloader-v2 PATH --wave PATH
#   bench.sh --rows large-secrets
#   bench.sh --rows deploys --reroll old=PATH --reroll new=PATH
#   bench.sh --help
#
# Linux only. Everything runs in a network namespace with no way in or out, because Reloader v1
# and Wave listen on every address and have no flag against it.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)

# built NAME CARGO-ARGS...: prints the path of the program NAME that cargo makes.
built() {
  cargo "${@:2}" --manifest-path "$root/Cargo.toml" --locked --message-format json-render-diagnostics |
    sed -n "s|.*\"executable\":\"\([^\"]*/$1[^\"/]*\)\".*|\1|p"
}

benchmark=$(built compare bench --profile benchmark --bench compare --no-run)
# Given no cluster it checks its arguments and ends, so a mistake shows before the long steps.
"$benchmark" "$@"
case " $* " in
  *" -h "* | *" --help "*) exit 0 ;;
  *" --reroll"[\ =]*) ;;
  *)
    reroll=$(built reroll build --release)
    set -- "$@" --reroll "reroll=$reroll"
    ;;
esac

# Installs Kubernetes, if need be, while there is still a network.
"$root/scripts/cluster.sh" bin >/dev/null

isolate=(unshare --net)
((EUID == 0)) || isolate+=(--map-root-user)
# Without the controller manager, only the benchmark and the controller under test make requests.
# The row `deploys` starts it for itself.
# shellcheck disable=SC2016 # the inner shells expand these
CLUSTER_CONTROLLERS=none exec "${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' - \
  "$root/scripts/cluster.sh" run sh -c 'exec "$@" --cluster "$CLUSTER_DIR"' - "$benchmark" "$@"
