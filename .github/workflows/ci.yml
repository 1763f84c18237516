name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: 0
  CARGO_TERM_COLOR: always

jobs:
  test:
    name: Test on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-latest
            backends: io_uring,epoll,kqueue,mio,polling
          - os: macos-latest
            backends: kqueue,mio,polling
          - os: windows-latest
            backends: polling
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - uses: Swatinem/rust-cache@v2
      - run: cargo xtask test-all-backends --require ${{ matrix.backends }}

  freebsd:
    name: Test on FreeBSD
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: vmactions/freebsd-vm@v1
        with:
          usesh: true
          copyback: false
          prepare: pkg install -y rust
          run: cargo xtask test-all-backends --require kqueue,mio,polling

  kernels:
    name: Test on Linux ${{ matrix.kernel }}
    runs-on: ubuntu-latest
    # The kernels come from the mirror that this image's apt uses.
    container: rust:1-bookworm
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        kernel: ["5.10", "6.1", "6.12"]
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes --no-install-recommends qemu-system-x86
      - run: cargo xtask test-kernels --kernel ${{ matrix.kernel }}

  platforms:
    name: Test on ${{ matrix.platform }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - platform: musl
            target: x86_64-unknown-linux-musl
            packages: musl-tools
          - platform: arm64
            target: aarch64-unknown-linux-gnu
            packages: gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user-static
          - platform: gvisor
            target: x86_64-unknown-linux-gnu
            packages: runsc
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
        with:
          targets: ${{ matrix.target }}
      - run: sudo apt-get update && sudo apt-get install --yes ${{ matrix.packages }}
      - name: Let gVisor make a user namespace
        if: matrix.platform == 'gvisor'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo xtask test-platforms --platform ${{ matrix.platform }}

  sanitizers:
    name: Test under the ${{ matrix.sanitizer }} sanitizer
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        sanitizer: [address, thread]
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
        with:
          components: rust-src
      - run: cargo xtask sanitize --only ${{ matrix.sanitizer }}

  lint:
    name: Lints, other targets and single-backend builds
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
        with:
          components: clippy, rustfmt
          targets: aarch64-apple-darwin, x86_64-unknown-freebsd, x86_64-unknown-netbsd, x86_64-pc-windows-msvc
      - uses: Swatinem/rust-cache@v2
      - run: cargo xtask lint
      - run: cargo xtask cross-check --tests
      - run: cargo xtask single-backends
      - run: cargo xtask features

  release:
    name: Public API and packages
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      # The listing is made from rustdoc's JSON, whose format follows the compiler.
      - uses: dtolnay/rust-toolchain@1.95.0
      - run: cargo xtask api
      - run: cargo xtask check-install --verify

  dependencies:
    name: Advisories, bans, licences and sources
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2

  minimum-rust:
    name: Minimum Rust version
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - id: manifest
        run: echo "version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)" >> "$GITHUB_OUTPUT"
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: ${{ steps.manifest.outputs.version }}
      - run: cargo check --workspace --all-features --locked

  miri:
    name: Miri on core
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@nightly
        with:
          components: miri, rust-src
      - run: cargo miri test --package loopgroup-core
        env:
          MIRIFLAGS: -Zmiri-disable-isolation
          PROPTEST_CASES: 8
