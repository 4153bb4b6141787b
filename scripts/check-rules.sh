#!/usr/bin/env bash
# Plays the series of tests/alert-rules.yaml to the chart's alert rules, with Prometheus's promtool.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/reroll/promtool
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# conda-forge's Prometheus has no promtool. Debian's package is only unpacked, because installing it starts a server.
fetch_promtool() {
  local package=prometheus
  command -v apt-get >/dev/null || {
    echo "check-rules.sh: put promtool on PATH; it comes with Prometheus" >&2
    return 1
  }
  if ((EUID == 0)); then apt-get update -qq; fi
  # Newer releases give it a package of its own.
  if [[ -n $(apt-cache search --names-only '^promtool$') ]]; then package=promtool; fi
  (cd "$work" && apt-get download -qq "$package")
  dpkg-deb --extract "$work"/*.deb "$work/package"
  install -D "$work/package/usr/bin/promtool" "$cache/promtool"
}

PATH=$PATH:$cache
command -v promtool >/dev/null || fetch_promtool
helm=$(scripts/cluster.sh bin)/helm

# The spec of a PrometheusRule is a rule file.
"$helm" template reroll charts/reroll --namespace reroll --show-only templates/prometheusrule.yaml \
  --set image.repository=registry.example/reroll --set prometheusRule.enabled=true |
  sed '1,/^spec:$/d' >"$work/rules.yaml"
cp tests/alert-rules.yaml "$work/"
cd "$work"
promtool check rules rules.yaml
promtool test rules alert-rules.yaml
