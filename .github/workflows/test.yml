# Runs the Rust tests on each system. `.ci/run` has the checks that need only Linux.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install the oldest Rust that is supported
        run: rustup toolchain install 1.95 --profile minimal --component clippy && rustup default 1.95
      - name: Install what some tests need, and allow their namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -q
          sudo apt-get install -qy --no-install-recommends faketime nats-server strace
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo clippy --workspace --all-targets --locked -- -D warnings
      - run: cargo test --workspace --locked --no-fail-fast
