#!/usr/bin/env bash
# Builds everything that a release consists of into the folder `dist`. It publishes nothing.
#
#   release.sh IMAGE URL [ARCHIVE...]
#
#   IMAGE     the repository that the image will be pushed to, such as registry.example.com/reroll
#   URL       the folder that the archives will be downloaded from
#   ARCHIVE   what release/binary.sh has made on another system, such as macOS
#
# Needs Linux, rustup, jq, and gcc for both architectures. It needs no root and no Docker.
set -euo pipefail
# shellcheck source=scripts/release/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/release/common.sh"

(($# >= 2)) || die "usage: release.sh IMAGE URL [ARCHIVE...]"
image=$1 url=${2%/}
[[ $image =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)+$ ]] ||
  die "IMAGE must be a registry and a path, in lower case and without a tag: $image"
[[ $url =~ ^https?://[^[:space:]]+$ ]] || die "URL must begin with https:// or http://"
for line in "version: $VERSION" "appVersion: $VERSION"; do
  grep -qFx "$line" "$ROOT/charts/reroll/Chart.yaml" || die "Chart.yaml must say '$line', as Cargo.toml does"
done
need jq rustup x86_64-linux-gnu-gcc aarch64-linux-gnu-gcc
helm=$("$ROOT/scripts/cluster.sh" bin)/helm

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
out=$work/dist
mkdir "$out"
for archive in "${@:3}"; do
  [[ ${archive##*/} == "reroll-$VERSION-"*-*.tar.gz ]] || die "$archive is no archive of version $VERSION"
  cp "$archive" "$out"
done

package_chart() {
  cp -r "$ROOT/charts/reroll" "$work/chart"
  sed -i "0,/^  repository: \"\"$/s||  repository: \"$image\"|" "$work/chart/values.yaml"
  "$helm" package "$work/chart" --destination "$out" >/dev/null
}

# The chart's defaults. Its labels let a later `helm install` take the objects over.
render_manifests() {
  cat <<END
apiVersion: v1
kind: Namespace
metadata:
  name: reroll
  labels:
    pod-security.kubernetes.io/enforce: restricted
END
  "$helm" template reroll "$out/reroll-$VERSION.tgz" --namespace reroll \
    --api-versions admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy
}

for target in "${LINUX_TARGETS[@]}"; do "$ROOT/scripts/release/binary.sh" "$target" "$out"; done
"$ROOT/scripts/release/image.sh" "$image:$VERSION" "$out"
package_chart
render_manifests >"$out/install.yaml"
"$ROOT/scripts/release/krew.sh" "$url" "$out" >"$out/reroll.yaml"
"$ROOT/scripts/release/sbom.sh" >"$out/reroll-$VERSION.cdx.json"
(cd "$out" && sha256sum -- * >"$work/SHA256SUMS")
mv "$work/SHA256SUMS" "$out"

rm -rf "$ROOT/dist"
mv "$out" "$ROOT/dist"
ls -l "$ROOT/dist"
