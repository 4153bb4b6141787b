# A tag vX.Y.Z publishes the image and the chart to this repository's registry,
# and all files to its releases. docs/releasing.md describes them.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  macos:
    needs: ci
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/release/binary.sh aarch64-apple-darwin archives
      - uses: actions/upload-artifact@v4
        with:
          name: archives
          path: archives

  release:
    needs: macos
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: archives
          path: archives
      - run: sudo apt-get update && sudo apt-get install --yes gcc-aarch64-linux-gnu qemu-user-static skopeo
      - name: Build and try the release
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          scripts/release.sh "ghcr.io/${GITHUB_REPOSITORY,,}" \
            "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME" archives/*
          scripts/release-test.sh files arm64
      - name: Publish it
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # skopeo and helm both read Docker's credentials.
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          scripts/release/publish.sh
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
