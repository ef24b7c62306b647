# Builds for the platform that it runs on, or is asked for:
#   docker buildx build --platform linux/amd64,linux/arm64 .
ARG RUST_IMAGE=rust:1.95-bookworm

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo rustc --locked --release --bin openstack-cloud-controller-manager \
        -- -Ctarget-feature=+crt-static \
    && manifests/image-root.sh target/release/openstack-cloud-controller-manager /image

FROM scratch
LABEL org.opencontainers.image.title="openstack-cloud-controller-manager" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image /
COPY LICENSE /usr/share/doc/openstack-cloud-controller-manager/copyright
USER 1001:1001
# No ENTRYPOINT: upstream's manifests, and ours, name the binary as the first of `args`.
CMD ["/bin/openstack-cloud-controller-manager"]
