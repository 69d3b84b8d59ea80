# shellcheck shell=bash
# Installs what the tests, the lints and the benchmarks need. The caller is in the checkout's root.

# The exit status of a setup script that has no way to install its programs on this machine.
# shellcheck disable=SC2034
UNAVAILABLE=3

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env=VOLLEY_LAB "$@"; fi
}

is_installed() {
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

install_packages() {
  local package missing=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install "${missing[@]}" >/dev/null
}

# install_server PACKAGE UNIT...: installs a package whose units Debian would enable and start, and
# leaves them disabled and never started. One that is installed already is its owner's, and stays as
# it is.
install_server() {
  local package=$1 status=0
  shift
  ! is_installed "$package" || return 0
  install_packages systemd
  as_root systemctl --quiet mask "$@" 2>/dev/null
  install_packages "$package" || status=$?
  as_root systemctl --quiet unmask "$@"
  [ $status = 0 ] || return $status
  as_root systemctl --quiet disable "$@"
}

# Sets $cache and $tools. Both are outside the checkout, so that a fresh clone installs nothing
# again. The tests find the tools through the link target/tools.
use_cache() {
  cache=$(readlink -m "${VOLLEY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/volley}")
  tools=$cache/tools
  mkdir -p "$tools" target
  [ "$(readlink target/tools)" = "$tools" ] || ln -sfnT "$tools" target/tools
}

# Has cargo keep its intermediate files in the cache, so that a fresh clone compiles only Volley
# itself. Until the caller exits, a second checkout waits, since it would replace the test programs.
build_in_cache() {
  use_cache
  export CARGO_BUILD_BUILD_DIR=$cache/build
  # cargo compares only the ages of files, and could take another checkout's build for this one's.
  # build.rs has it compile Volley again whenever this variable changes.
  export VOLLEY_CHECKOUT=$PWD
  exec 8>"$cache/build.lock"
  flock --nonblock 8 && return
  echo "Waiting for another run that builds in $cache; VOLLEY_CACHE can name another folder"
  flock --wait 5400 8
}
