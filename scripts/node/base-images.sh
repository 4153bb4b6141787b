#!/usr/bin/env bash
# Packs this machine's static busybox as two images: one for test pods, one for pod sandboxes.
set -euo pipefail
# shellcheck source=scripts/node/layout.sh
source "$(dirname "${BASH_SOURCE[0]}")/layout.sh"

mkdir -p "$STATE/images/bin"
cd "$STATE/images"
mkdir -m 1777 tmp
cp /bin/busybox bin/
for applet in $(/bin/busybox --list); do
  [[ -e bin/$applet ]] || ln -s busybox "bin/$applet"
done
tar -cf layer.tar bin tmp

# describe_image JSON_MEMBERS
describe_image() {
  cat <<END
{
  "os": "linux",
  "architecture": "$(dpkg --print-architecture)",
  "config": {"Env": ["PATH=/bin"], $1},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d' ' -f1)"]}
}
END
}
describe_image '"Cmd": ["sh"]' >busybox.json
describe_image '"User": "65535:65535", "Entrypoint": ["sleep", "2147483647"]' >pause.json

cat >manifest.json <<END
[
  {"RepoTags": ["localhost/busybox:test"], "Config": "busybox.json", "Layers": ["layer.tar"]},
  {"RepoTags": ["localhost/pause:test"], "Config": "pause.json", "Layers": ["layer.tar"]}
]
END
tar -cf "$STATE/base-images.tar" manifest.json busybox.json pause.json layer.tar
