#!/bin/sh
# The task `preflight`: runs the checks that its parameters choose, and changes nothing.
# The checks and parameter tests are called by name, which shellcheck cannot follow.
# shellcheck disable=SC2317

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/parameters.sh volley/platform.sh volley/reboot.sh volley/readiness.sh
load volley/locks.sh volley/network.sh

expect_host() {
  case $2 in
    '' | [!A-Za-z0-9_]* | *[!A-Za-z0-9_.-]*) invalid "$1" "holds '$2', which is not a host name" ;;
  esac
}

expect_port() {
  case $2 in
    '' | *[!0-9]* | 0* | ??????*) ;;
    *) [ "$2" -gt 65535 ] || return 0 ;;
  esac
  invalid "$1" "holds '$2', which is not a port from 1 to 65535"
}

expect_endpoint() {
  case $2 in
    \[*[!0-9A-Fa-f:.]*\]:*) invalid "$1" "holds '$2', which has no IPv6 address in its brackets" ;;
    \[?*\]:*) expect_port "$1" "${2#*\]:}" ;;
    *:*) expect_host "$1" "${2%:*}"; expect_port "$1" "${2##*:}" ;;
    *) invalid "$1" "holds '$2', which is not HOST:PORT" ;;
  esac
}

read_parameters() {
  require_root=${PT_require_root?}
  require_no_reboot=${PT_require_no_pending_reboot?}
  require_manager=${PT_require_package_manager?}
  min_free_mb=${PT_min_free_mb?}
  lock_timeout=${PT_lock_timeout?}
  network_timeout=${PT_network_timeout?}

  read_list require_os "${PT_require_os-}"
  systems=$list
  read_list disk_paths "${PT_disk_paths-[\"/\",\"/usr\",\"/var\"]}" expect_path
  disk_paths=$list
  read_list require_dns "${PT_require_dns-}" expect_host
  hosts=$list
  read_list require_reachable "${PT_require_reachable-}" expect_endpoint
  endpoints=$list
  read_list require_free_ports "${PT_require_free_ports-}" expect_port
  ports=$list
  read_list require_stopped "${PT_require_stopped-}" expect_service
  services=$list
}

# An entry is a name or a family, then perhaps a release: `Debian 12` fits 12.11, `Debian 1` does not.
os_is_listed() {
  find_os_spellings
  printf '%s\n' "$systems" | SPELLINGS=" $os_spellings " RELEASE=$os_release awk '
    NF && index(tolower(ENVIRON["SPELLINGS"]), " " tolower($1) " ") {
      if (NF == 1 || index(ENVIRON["RELEASE"] ".", $2 ".") == 1) listed = 1
    }
    END { exit !listed }'
}

check_platform() {
  system="$os_name${os_release:+ $os_release}"
  if [ -n "$systems" ] && ! os_is_listed; then
    wanted=$(printf '%s' "$systems" | awk '{ printf "%s%s", (NR > 1 ? " or " : ""), $0 }')
    check_failed platform "this is $system ($os_family family), not $wanted; leave this target out, or extend require_os"
  elif "$require_manager" && [ -z "$manager" ]; then
    check_failed platform "$system has none of apt, dnf, yum and zypper; leave this target out"
  else
    check_passed platform "$system${manager:+ with $manager}"
  fi
}

check_reboot() {
  if reboot_pending; then
    check_failed reboot "a reboot is pending ($reboot_reason); reboot the target first"
  else
    check_passed reboot "no reboot is pending"
  fi
}

chosen_checks() {
  check_platform
  if "$require_root"; then check_privilege; fi
  each_line "$disk_paths" check_disk "$min_free_mb"
  each_line "$hosts" check_dns "$network_timeout"
  each_line "$endpoints" check_reachable "$network_timeout"
  each_line "$ports" check_port_free
  each_line "$services" check_stopped
  if "$require_no_reboot"; then check_reboot; fi
}

read_parameters
read_os
manager=
if "$require_manager"; then
  find_package_manager
  case $package_manager in apt | dnf | yum | zypper) manager=$package_manager ;; esac
fi

checks_run chosen_checks "$lock_timeout" ${manager:+lock_held "$manager"}
field checks "[${checks_json#,}]"
checks_enforce
[ "$checks_count" -gt 1 ] || succeed "1 check passed"
succeed "$checks_count checks passed"
