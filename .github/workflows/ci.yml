name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  lint-and-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/install-rust
      # tests/run needs it to install the Kubernetes programs.
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/volley
            ~/.cargo/registry
          key: volley-${{ runner.os }}-${{ hashFiles('Cargo.toml', 'Cargo.lock', 'tests/run', '.ci/lint') }}
          restore-keys: volley-${{ runner.os }}-
      - run: .ci/run
