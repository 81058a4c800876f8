# A tag such as v0.2.0 publishes the image and the chart to the repository's registry, and the kubectl plugin
# as the files of a GitHub release. It signs all three. tests/release tries the scripts that it calls.
name: Release
"on":
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262  # v4.4.0
      - name: Check that the tag, the crate and the chart have one version
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" manifests/chart/Chart.yaml
          grep -Fx "appVersion: $version" manifests/chart/Chart.yaml
          printf '%s\n' "version=$version" "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  plugin:
    needs: version
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm}
          - {platform: darwin-arm64, runner: macos-15}
          - {platform: windows-amd64, runner: windows-2022, suffix: .exe}
    runs-on: ${{ matrix.runner }}
    env:
      PLUGIN: kubectl-cpu_reaper${{ matrix.suffix }}
      RUSTUP_TOOLCHAIN: "1.95"
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262  # v4.4.0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - if: runner.os == 'Linux'
        run: scripts/build-static built && cp built/cpu-reaper "$PLUGIN"
      - if: runner.os != 'Linux'
        run: cargo build --release --locked && cp "target/release/cpu-reaper${{ matrix.suffix }}" "$PLUGIN"
      - name: Try it, and pack it
        run: |
          "./$PLUGIN" check manifests/examples/cluster.yaml
          scripts/release/pack-plugin "$PLUGIN" "${{ matrix.platform }}" .
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02  # v4.6.2
        with:
          name: plugin-${{ matrix.platform }}
          path: cpu-reaper-*.tar.gz

  publish:
    needs: [version, plugin]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # cosign signs with this workflow's identity, so there is no key to keep.
      id-token: write
    env:
      VERSION: ${{ needs.version.outputs.version }}
      IMAGE: ${{ needs.version.outputs.image }}
      HOMEPAGE: ${{ github.server_url }}/${{ github.repository }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262  # v4.4.0
      - uses: mamba-org/setup-micromamba@add3a49764cedee8ee24e82dfde87f5bc2914462  # v2.0.7
        id: tools
        with:
          environment-file: scripts/release/environment.yaml
          init-shell: none
      - run: echo "${{ steps.tools.outputs.environment-path }}/bin" >>"$GITHUB_PATH"
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093  # v4.3.0
        with:
          pattern: plugin-*
          merge-multiple: true
          path: dist
      - run: scripts/release/krew-manifest "$VERSION" "$HOMEPAGE" dist >dist/cpu-reaper.yaml
      - uses: docker/setup-buildx-action@8d2750c68a42422c14e847fe6c8ac0403b4cbd6f  # v3.12.0
      - uses: docker/login-action@c94ce9fb468520275223c153574b00df6fe4bcc9  # v3.7.0
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Push the image
        id: image
        uses: docker/build-push-action@10e90e3645eae34f1e60eeb005ba3a3d33f178e8  # v6.19.2
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ env.HOMEPAGE }}
          push: true
      - name: Push the chart, with that image and this tag's runbook as its defaults
        id: chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          chart=$(scripts/release/push-chart "$VERSION" "$IMAGE" "$HOMEPAGE/blob/$GITHUB_REF_NAME/docs/runbook.md" dist)
          echo "reference=$chart" >>"$GITHUB_OUTPUT"
      - name: Sign everything, and attach the SBOM and the provenance
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
          CHART: ${{ steps.chart.outputs.reference }}
        run: scripts/release/sign "$VERSION" "$IMAGE@$DIGEST" "$CHART" dist
      - name: Verify the signatures, with the identity that the manual gives
        run: |
          signer=(--certificate-oidc-issuer https://token.actions.githubusercontent.com
            --certificate-identity "$HOMEPAGE/.github/workflows/release.yaml@refs/tags/v$VERSION")
          cosign verify "${signer[@]}" "$IMAGE:$VERSION"
          cosign verify "${signer[@]}" "${IMAGE%/*}/charts/cpu-reaper:$VERSION"
      - name: Make the release
        working-directory: dist
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
