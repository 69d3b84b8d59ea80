name: Install Rust
description: Installs the version of Rust that Cargo.toml names, with rustfmt and clippy.

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component rustfmt,clippy
        rustup default "$version"
