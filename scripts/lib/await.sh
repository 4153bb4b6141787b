# shellcheck shell=bash
# Failing and waiting, for the scripts that drive a cluster.

PATIENCE_SECONDS=180

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# await WHAT CMD...: polls until CMD succeeds.
await() {
  local deadline=$((SECONDS + PATIENCE_SECONDS))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up after $PATIENCE_SECONDS s waiting for $1"
    sleep 0.3
  done
}
