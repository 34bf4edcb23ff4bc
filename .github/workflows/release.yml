# Builds a wheel and an archive for each system. A tag also puts them in a draft release, which a person publishes.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, linux: "2_28"}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, linux: "2_28"}
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl, linux: musllinux_1_2}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, linux: musllinux_1_2}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    env:
      # The first version with mkfifoat. Without this, the wheel would install on older ones and then fail to load.
      MACOSX_DEPLOYMENT_TARGET: "13.0"
      # A fresh Windows lacks the C runtime's DLL.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: ${{ matrix.linux }}
          args: --release --out wheels
      - name: Make an archive of the wheel's binary, and try both
        env:
          TARGET: ${{ matrix.target }}
        run: bash .ci/archive wheels/*.whl "$TARGET" dist
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: ls wheels/waitfold-"${GITHUB_REF_NAME#v}"-*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum waitfold-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." waitfold-* SHA256SUMS
