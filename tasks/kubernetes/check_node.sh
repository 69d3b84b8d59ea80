#!/bin/sh
# The task `kubernetes::check_node`: whether a machine can join under the name that is expected of
# it, and what its requests may then ask for.
# shellcheck disable=SC2317

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/parameters.sh volley/checks.sh volley/network.sh

NETWORK_SECONDS=5
# How many seconds this clock may be ahead of the API server's.
CLOCK_SKEW=60

lower() { printf '%s\n' "$1" | tr '[:upper:]' '[:lower:]'; }

is_node_name() {
  [ ${#1} -le 253 ] || return 1
  case .$1. in *[!a-z0-9.-]* | *..* | *.-* | *-.*) return 1 ;; esac
}

# The name comes from the inventory, so that no machine can claim another's by its host name.
check_name() {
  host_name=$(lower "$(uname -n)")
  if [ -z "$name" ] && lower "$known_as" | grep -qxF -e "$host_name"; then name=$host_name; fi
  if [ -z "$name" ]; then
    check_failed name "a kubelet here calls itself $host_name, but the inventory has ${known_as%%"$NEWLINE"*}; \
make the two agree, or set the target's variable kubernetes_node_name"
  elif is_node_name "$name"; then
    check_passed name "the node's name is $name"
  else
    check_failed name "'$name' cannot be a node's name; use lower-case letters, digits, '-' and '.'"
  fi
}

check_api_server() {
  failures=$checks_failures
  case ${api_server%:*} in
    \[*) ;;
    *[!0-9.]*) check_dns "$NETWORK_SECONDS" "${api_server%:*}" ;;
  esac
  [ "$checks_failures" != "$failures" ] || check_reachable "$NETWORK_SECONDS" "$api_server"
}

# A kubelet falls back on the default route's address, so this alone stops none.
look_up_own_name() {
  if ! (checks_reset && check_dns "$NETWORK_SECONDS" "$name" && [ "$checks_failures" = 0 ]); then
    warn "$name does not resolve on the node itself; add it to DNS or /etc/hosts"
  fi
}

# The devices left out hold the addresses of services, the API server's among them.
read_addresses() {
  have ip || warn "there is no ip command, so list the node's addresses in the target's variable kubernetes_alt_names"
  addresses=$(ip -o address show 2>/dev/null | awk '
    $3 ~ /^inet/ && / scope (global|site)/ && $2 !~ /^(kube-ipvs0|nodelocaldns)$/ { sub("/.*", "", $4); print $4 }')
}

name=${PT_name-}
api_server=${PT_api_server-}
read_list known_as "${PT_known_as-}"
known_as=$list
[ -n "$name$known_as" ] || invalid name "or known_as is needed"
case $api_server in
  '') ;;
  -* | *[!]A-Za-z0-9_.:[-]*) invalid api_server "must be HOST:PORT" ;;
  *) expect_count api_server "${api_server##*:}" ;;
esac

checks_reset
check_name
if [ -n "$api_server" ]; then
  check_api_server
else
  warn "the way to the API server was not checked; give api_server, as the nodes know it"
fi
field_text name "$name"
field checks "[${checks_json#,}]"
checks_enforce

look_up_own_name
read_addresses
# shellcheck disable=SC2086
json_words $addresses
field addresses "$json"
field_text boot_id "$(cat /proc/sys/kernel/random/boot_id 2>/dev/null)"
booted=$(awk '$1 == "btime" { print $2 }' /proc/stat 2>/dev/null)
field_text booted "${booted:+$(date -u -d "@$((booted - CLOCK_SKEW))" +%Y-%m-%dT%H:%M:%SZ 2>/dev/null)}"
succeed "ready to join as $name"
