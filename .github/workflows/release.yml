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
      matrix:
        # The Linux programs are static, so the runner's own libc sets no minimum for users.
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.96.0 --profile minimal
      - run: rustup default 1.96.0
      - run: packaging/build
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test -f "target/packages/berth-cli-${GITHUB_REF_NAME#v}.tgz"
      - name: Run the programs with no libc
        if: runner.os == 'Linux'
        run: sudo packaging/check-static target/packages/*.tar.gz
      - name: Install the npm package, and start the daemon
        run: |
          npm install --global --offline --prefix "$RUNNER_TEMP/npm" ./target/packages/*.tgz
          "$RUNNER_TEMP/npm/bin/berth" claim --dynamic 1
      - name: Keep one copy of the npm package that all platforms share
        if: matrix.os != 'ubuntu-24.04'
        run: rm target/packages/berth-cli-[0-9]*.tgz
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.os }}
          path: target/packages/berth*

  crates:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.96.0 --profile minimal
      - run: rustup default 1.96.0
      - run: packaging/check-crates

  attach:
    if: github.ref_type == 'tag'
    needs: [build, crates]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: sha256sum berth* >SHA256SUMS
      - name: Attach the packages to a draft release of the tag
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag berth* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
