# shellcheck shell=bash
# Installing Debian packages, for tests/run and .ci/lint.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env=VOLLEY_LAB "$@"; fi
}

install_packages() {
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install "${missing[@]}" >/dev/null
}
