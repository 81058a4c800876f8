# The quick checks. The suites that need root and a cluster run in .ci/run.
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
      - uses: actions/checkout@v4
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
      - uses: actions/checkout@v4
      - run: python3 -m venv /tmp/venv && /tmp/venv/bin/pip install --requirement scripts/requirements.txt
      - run: echo /tmp/venv/bin >>"$GITHUB_PATH"
      - run: ruff format --check . && ruff check .
      - run: mypy
      - run: yamllint --strict .
      - run: git grep -lzE '^#(!/.*sh$| shellcheck shell)' | xargs -0 shellcheck --external-sources
      - run: helm lint --strict manifests/chart
