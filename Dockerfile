# syntax=docker/dockerfile:1
# One image for `tidegate serve` and `tidegate adapter`.

FROM rust:1.100-slim-bookworm AS build
WORKDIR /tidegate
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/tidegate/target \
    cargo build --profile dist --locked --bin tidegate && cp target/dist/tidegate /usr/local/bin/

# glibc, libgcc and the CA bundle, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /usr/local/bin/tidegate /usr/local/bin/tidegate
# By number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tidegate"]
CMD ["serve"]
