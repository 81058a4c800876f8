# Two jobs of quick checks, and the suites that need Debian, root and a cluster.
name: Checks
"on":
  pull_request:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  rust:
    runs-on: ubuntu-24.04
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262  # v4.4.0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: cargo fmt --all --check
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      # Those that are left out make cgroups, which needs root.
      - run: cargo test --locked --workspace -- --skip cgroup::tests::kernel
      - run: python3 -m venv /tmp/venv && /tmp/venv/bin/pip install --requirement scripts/requirements.txt
      - run: /tmp/venv/bin/python3 -m scripts.generate --check

  scripts:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262  # v4.4.0
      - run: python3 -m venv /tmp/venv && /tmp/venv/bin/pip install --requirement scripts/requirements.txt
      - run: echo /tmp/venv/bin >>"$GITHUB_PATH"
      - run: ruff format --check . && ruff check .
      - run: mypy
      - run: yamllint --strict .
      - run: git grep -lzE '^#(!/.*sh$| shellcheck shell)' | xargs -0 shellcheck --external-sources
      - run: helm lint --strict manifests/chart

  suites:
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, tests/slow]
    # The cluster has been run only on hybrid cgroup v1. This variable can name a runner that has it.
    runs-on: ${{ vars.CLUSTER_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 90
    container:
      image: rust:1.95-bookworm
      options: --privileged --cgroupns=host
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262  # v4.4.0
      - uses: mamba-org/setup-micromamba@add3a49764cedee8ee24e82dfde87f5bc2914462  # v2.0.7
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      - run: ${{ matrix.command }}
