#!/usr/bin/env bash
# Pushes the image and the chart in `dist` to the registry that release.sh was given.
# Needs skopeo, and that skopeo and helm are logged in.
set -euo pipefail
# shellcheck source=scripts/release/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

need jq skopeo
archive=$ROOT/dist/reroll-$VERSION.oci.tar
[[ -e $archive ]] || die "dist holds no release $VERSION; run scripts/release.sh first"
name=$(tar -xOf "$archive" ./index.json | jq -r '.manifests[0].annotations["io.containerd.image.name"]')

skopeo copy --all --preserve-digests "oci-archive:$archive" "docker://$name"
"$("$ROOT/scripts/cluster.sh" bin)/helm" push "$ROOT/dist/reroll-$VERSION.tgz" "oci://${name%:*}/charts"
