#!/usr/bin/env bash
# Builds the Dockerfile with buildah, without pulling an image. Needs root.
#
#   build-image.sh TAG ARCHIVE
#
# In place of the Rust image stands an empty one, with this machine's /usr, toolchain and
# crates mounted into it. Compiled dependencies are kept in the cache folder between builds.
set -euo pipefail

tag=${1:?usage: build-image.sh TAG ARCHIVE}
archive=$(realpath -m "${2:?usage: build-image.sh TAG ARCHIVE}")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

store=$(mktemp -d)
trap 'rm -rf --one-file-system "$store"' EXIT

# buildah keeps `RUN --mount=type=cache` under TMPDIR.
export TMPDIR=${XDG_CACHE_HOME:-$HOME/.cache}/reroll/image-build
mkdir -p "$TMPDIR"

in_store() { buildah --root "$store/root" --runroot "$store/run" --storage-driver vfs "$@"; }

make_builder() {
  local container root folder
  container=$(in_store from scratch)
  root=$(in_store mount "$container")
  mkdir -p "$root"/{usr,cargo,etc/ssl/certs}
  mkdir -m 1777 "$root/tmp"
  for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$root/$folder"; done
  cp -a /etc/alternatives "$root/etc/" # /usr/bin/cc points here
  cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
  in_store config --env PATH=/rust/bin:/usr/bin --env CARGO_HOME=/cargo \
    --env CARGO_NET_OFFLINE=true "$container"
  in_store commit --quiet --rm "$container" localhost/builder >/dev/null
}

cargo fetch --locked --quiet
make_builder
in_store build --pull-never --isolation chroot --build-arg BUILDER=localhost/builder \
  --volume /usr:/usr:ro \
  --volume "$(rustc --print sysroot):/rust:ro" \
  --volume "${CARGO_HOME:-$HOME/.cargo}/registry:/cargo/registry:ro" \
  --tag "$tag" .
rm -f "$archive"
in_store push --quiet "$tag" "docker-archive:$archive:$tag"
