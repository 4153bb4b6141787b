# A tag vX.Y.Z publishes the image and the chart to this repository's registry,
# and the binaries to its releases.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag, the crate and the chart name one version
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/reroll/Chart.yaml
          grep -Fx "appVersion: $version" charts/reroll/Chart.yaml
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  # Each architecture builds on its own kind of runner. The Linux binary is the image's.
  linux:
    needs: [ci, names]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
      ARCHIVE: reroll-${{ needs.names.outputs.version }}-linux-${{ matrix.arch }}.tar.gz
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build and check the image
        run: |
          docker build --tag "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
          docker run --rm "$IMAGE" --version
          test "$(docker image inspect --format '{{.Size}}' "$IMAGE")" -lt 15000000
      - name: Pack the binary
        run: |
          docker cp "$(docker create "$IMAGE"):/reroll" reroll
          tar -czf "$ARCHIVE" reroll LICENSE
      - name: Push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: ${{ env.ARCHIVE }}

  # For the command line and the kubectl plugin.
  macos:
    needs: [ci, names]
    runs-on: macos-15
    env:
      ARCHIVE: reroll-${{ needs.names.outputs.version }}-darwin-arm64.tar.gz
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build and pack the binary
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable build --release --locked --bin reroll
          cp target/release/reroll .
          ./reroll --version
          tar -czf "$ARCHIVE" reroll LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: darwin-arm64
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [names, linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Join the two images under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" \
            "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Publish the chart, with that image as its default
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' charts/reroll/values.yaml
          helm package charts/reroll --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/reroll-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Create the release
        working-directory: dist
        run: |
          sha256sum reroll-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes reroll-* SHA256SUMS
