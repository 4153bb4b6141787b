#!/usr/bin/env bash
# Makes FOLDER/reroll-VERSION.oci.tar, one OCI image for every Linux archive in FOLDER.
# It has the contents and the settings of the Dockerfile's.
#
#   image.sh NAME:TAG FOLDER
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=scripts/release/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

(($# == 2)) || die "usage: image.sh NAME:TAG FOLDER"
name=$1 folder=$2
CERTIFICATES=etc/ssl/certs/ca-certificates.crt
TYPE=application/vnd.oci.image
revision=$(git -C "$ROOT" rev-parse HEAD)
committed=$(git -C "$ROOT" log -1 --format=%ct)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
layout=$work/layout
mkdir -p "$layout/blobs/sha256"

# pack FOLDER: the same files give the same bytes, whoever packs them.
pack() {
  tar -c --sort=name --mtime="@$committed" --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX -C "$1" .
}

# store MEDIA-TYPE: keeps its input as a blob, and prints the descriptor.
store() {
  local file digest
  file=$(mktemp -p "$work")
  cat >"$file"
  digest=$(digest_of "$file")
  jq -cn --arg type "$1" --arg digest "sha256:$digest" --argjson size "$(wc -c <"$file")" \
    '{mediaType: $type, digest: $digest, size: $size}'
  mv "$file" "$layout/blobs/sha256/$digest"
}

# config_of ARCH LAYER
config_of() {
  jq -cn --arg arch "$1" --arg layer "sha256:$(digest_of "$2")" --arg version "$VERSION" \
    --arg revision "$revision" --argjson committed "$committed" '{
      architecture: $arch, os: "linux", created: ($committed | todate),
      rootfs: {type: "layers", diff_ids: [$layer]},
      config: {
        User: "65532:65532", Entrypoint: ["/reroll"], ExposedPorts: {"9090/tcp": {}},
        Labels: ({title: "reroll", licenses: "Apache-2.0", version: $version, revision: $revision}
          | with_entries(.key |= "org.opencontainers.image." + .))
      }
    }'
}

# image_of ARCHIVE: stores the image of one architecture, and prints its descriptor.
image_of() {
  local arch=${1##*-} layer config
  arch=${arch%.tar.gz}
  install -D "/$CERTIFICATES" -m 644 "$work/$arch/$CERTIFICATES"
  tar -xzf "$1" -C "$work/$arch"
  pack "$work/$arch" >"$work/$arch.tar"
  layer=$(gzip --no-name <"$work/$arch.tar" | store "$TYPE.layer.v1.tar+gzip")
  config=$(config_of "$arch" "$work/$arch.tar" | store "$TYPE.config.v1+json")
  jq -cn --arg type "$TYPE.manifest.v1+json" --argjson config "$config" --argjson layer "$layer" \
    '{schemaVersion: 2, mediaType: $type, config: $config, layers: [$layer]}' |
    store "$TYPE.manifest.v1+json" | jq -c --arg arch "$arch" '.platform = {os: "linux", architecture: $arch}'
}

index_of() { jq -cs --arg type "$TYPE.index.v1+json" '{schemaVersion: 2, mediaType: $type, manifests: .}'; }

# containerd reads the image's name from an annotation of its own.
for archive in "$folder/reroll-$VERSION"-linux-*.tar.gz; do image_of "$archive"; done |
  index_of | store "$TYPE.index.v1+json" |
  jq -c --arg name "$name" --arg tag "${name##*:}" \
    '.annotations = {"io.containerd.image.name": $name, "org.opencontainers.image.ref.name": $tag}' |
  index_of >"$layout/index.json"
echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
pack "$layout" >"$folder/reroll-$VERSION.oci.tar"
