# A tag such as v0.1.0 makes a draft release, with the command and the wheel for each system.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, name: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, name: linux-aarch64 }
          - { runner: macos-14, name: macos-arm64 }
          - { runner: windows-2022, name: windows-x86_64, extension: .exe }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable install --locked --path crates/piqt-cli --root installed
          pip install maturin
          RUSTUP_TOOLCHAIN=stable maturin build --release --locked --out dist
      - name: Check the kernels, and train with each from an empty folder
        run: |
          pip install dist/*.whl
          cd "$(mktemp -d)"
          "$GITHUB_WORKSPACE/installed/bin/piqt" doctor --device cpu
          "$GITHUB_WORKSPACE/installed/bin/piqt" train --preset debug --steps 50 --out run
          python -m piqt train --resume run --steps 100
      - name: Pack
        run: |
          cp README.md CHANGELOG.md LICENSE-* installed/bin
          tar -czf "dist/piqt-${{ matrix.name }}.tar.gz" -C installed/bin "piqt${{ matrix.extension }}" README.md CHANGELOG.md LICENSE-MIT LICENSE-APACHE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --notes "CHANGELOG.md says what has changed."
        env:
          GH_TOKEN: ${{ github.token }}
