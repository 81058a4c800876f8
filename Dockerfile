# Any image with Rust, a C compiler and a static glibc will do.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
# Naming the target keeps the static flag away from procedural macros, which cannot take it.
RUN target="$(rustc --print host-tuple)" \
    && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --target "$target" \
    && cp "target/$target/release/cpu-reaper" /cpu-reaper

FROM scratch
LABEL org.opencontainers.image.title="cpu-reaper" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /cpu-reaper /cpu-reaper
# An id that no workload is likely to share: see docs/security.md.
USER 60917:60917
EXPOSE 9479
ENTRYPOINT ["/cpu-reaper"]
CMD ["run"]
