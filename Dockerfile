# Any image with Rust, a C compiler and a static glibc will do. To build for another architecture than
# its own, it also needs rustup and apt-get, or else that architecture's compiler and standard library.
ARG BUILDER=rust:1.95-bookworm

# The compiler runs natively whatever --platform says, as emulating it is many times slower.
FROM --platform=${BUILDPLATFORM} ${BUILDER} AS build
ARG BUILDARCH
ARG TARGETARCH
WORKDIR /src
COPY scripts/build-static scripts/cold-code.ld /
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY inspector inspector
RUN if [ "$TARGETARCH" = "$BUILDARCH" ]; then /build-static /out; else /build-static /out "$TARGETARCH"; fi

FROM scratch
LABEL org.opencontainers.image.title="cpu-reaper" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /out/ /
# An id that no workload is likely to share: see docs/reference/security.md.
USER 60917:60917
# These keep the memory flat. Large buffers, such as those that compress a page, go back to the kernel at once. A thread
# caches only small blocks, as a full cache takes 230 KiB. All threads share one heap, as the agent's malloc_trim
# can shorten only the main heap.
ENV GLIBC_TUNABLES=glibc.malloc.mmap_threshold=32768:glibc.malloc.tcache_max=256:glibc.malloc.arena_max=1
EXPOSE 9479
ENTRYPOINT ["/cpu-reaper"]
CMD ["run"]
