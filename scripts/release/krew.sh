#!/usr/bin/env bash
# Prints the krew manifest of the archives in FOLDER, which are to be downloaded from URL.
#
#   krew.sh URL FOLDER
set -euo pipefail
# shellcheck source=scripts/release/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

(($# == 2)) || die "usage: krew.sh URL FOLDER"

cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: reroll
spec:
  version: v$VERSION
  shortDescription: Explain and plan restarts on config changes
  description: |
    The command line of reroll, a controller that restarts workloads when the
    ConfigMaps and Secrets they use change. It shows why a workload waits, what
    a change would restart, and waits until a change is rolled out.
  caveats: The controller is installed apart from this plugin, with Helm or install.yaml.
  platforms:
END
for archive in "$2/reroll-$VERSION"-*.tar.gz; do
  platform=${archive##*/"reroll-$VERSION"-}
  platform=${platform%.tar.gz}
  cat <<END
    - selector:
        matchLabels: {os: ${platform%-*}, arch: ${platform#*-}}
      uri: $(jq -n --arg uri "$1/${archive##*/}" '$uri')
      sha256: "$(digest_of "$archive")"
      bin: reroll
END
done
