# Builds for the builder's own architecture, amd64 or arm64.
ARG BUILDER=docker.io/library/rust:1.95-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
# Naming the target keeps crt-static away from procedural macros, which must be shared libraries.
# Cargo judges freshness by file times, which COPY keeps, so an older checkout would look built.
RUN --mount=type=cache,target=/build,sharing=locked \
    target="$(rustc --print host-tuple)" \
    && touch src/lib.rs src/main.rs \
    && CARGO_BUILD_RUSTFLAGS='-C target-feature=+crt-static' \
       cargo build --release --locked --bin reroll --target "$target" --target-dir /build \
    && cp "/build/$target/release/reroll" /reroll

FROM scratch
LABEL org.opencontainers.image.title="reroll" \
      org.opencontainers.image.description="Restarts Kubernetes workloads when their ConfigMaps and Secrets change" \
      org.opencontainers.image.licenses="Apache-2.0"
# For alert and webhook receivers. Time zones are compiled into the binary.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /src/LICENSE /LICENSE
COPY --from=build /reroll /reroll
USER 65532:65532
EXPOSE 9090
ENTRYPOINT ["/reroll"]
