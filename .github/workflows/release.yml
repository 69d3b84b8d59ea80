name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  linux-x86-64:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/install-rust
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid | sed 's/.*[#@]//')"
      # tests/run needs it to install the Kubernetes programs.
      - uses: mamba-org/setup-micromamba@v2
      - run: packaging/release
      - uses: actions/upload-artifact@v4
        with:
          name: linux-x86-64
          path: target/dist/volley*

  # The test lab does not run on these, so each binary is only tried on its own machine.
  other-platforms:
    strategy:
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/install-rust
      - name: Build the wheel, and install it
        run: |
          python3 -m venv "$RUNNER_TEMP/installed"
          "$RUNNER_TEMP/installed/bin/pip" install --no-index "$(packaging/wheel)"
      - name: Run a command and a plan
        working-directory: ${{ runner.temp }}
        run: |
          installed/bin/volley command run 'uname -a' --targets localhost
          installed/bin/volley plan run volley::checkup
      - name: Make an archive of the binary
        run: |
          version=$(cargo pkgid | sed 's/.*[#@]//')
          triple=$(rustc -vV | sed -n 's/^host: //p')
          tar -czf "target/dist/volley-$version-$triple.tar.gz" LICENSE README.md -C "$RUNNER_TEMP/installed/bin" volley
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/volley*

  draft:
    needs: [linux-x86-64, other-platforms]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- volley* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" volley* SHA256SUMS --draft --verify-tag --generate-notes
