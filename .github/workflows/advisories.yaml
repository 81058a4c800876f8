# Checks the crates against RustSec's advisories. It also runs daily, because an advisory can appear at any time.
name: Advisories
"on":
  pull_request:
  schedule:
    - cron: "17 5 * * *"

permissions:
  contents: read

jobs:
  advisories:
    runs-on: ubuntu-24.04
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262  # v4.4.0
      - uses: mamba-org/setup-micromamba@add3a49764cedee8ee24e82dfde87f5bc2914462  # v2.0.7
        id: tools
        with:
          environment-name: deny
          create-args: cargo-deny=0.19
          init-shell: none
      - run: echo "${{ steps.tools.outputs.environment-path }}/bin" >>"$GITHUB_PATH"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo deny --locked --workspace check advisories
