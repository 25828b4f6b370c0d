name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

# A run on main is left to finish, since its cache is the one that others start from.
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # The rust-version of Cargo.toml. A later clippy has lints that this code has not met.
  RUST: 1.95.0

jobs:
  check:
    runs-on: ubuntu-24.04
    # With no cache, it builds polars, DataFusion and rust-analyzer.
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The kernel takes rustup's default, whatever the folder.
      - name: Install Rust
        run: |
          rustup toolchain install "$RUST" --profile minimal --component clippy,rustfmt,rust-src
          rustup default "$RUST"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/beamcell/beamcell-cache/builds
            ~/.cache/beamcell-ci/target
          key: rust-${{ env.RUST }}-${{ hashFiles('**/Cargo.lock', 'Cargo.toml') }}
          restore-keys: rust-${{ env.RUST }}-
      - run: .ci/run
        env:
          # These would double the disk space, which a runner is short of.
          CARGO_INCREMENTAL: "0"
          CARGO_PROFILE_DEV_DEBUG: "false"
