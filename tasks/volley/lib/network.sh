# The preflight checks of names and ports. No one tool for these is on every system.

# check_dns SECONDS HOST
check_dns() {
  if have getent; then
    network_address=$(within "$1" getent ahosts "$2" 2>/dev/null | awk 'NR == 1 { print $1 }')
  elif have nslookup; then
    network_address=$(network_look_up "$1" "$2" 2>/dev/null)
  else
    check_failed dns "cannot look up $2; install getent or nslookup"
    return
  fi
  if [ -n "$network_address" ]; then
    check_passed dns "$2 resolves to $network_address"
  else
    check_failed dns "$2 did not resolve within $1 s; add it to DNS or /etc/hosts, or check /etc/resolv.conf"
  fi
}

# nslookup skips /etc/hosts, which programs consult first.
network_look_up() {
  awk -v host="$2" '
    { sub(/#.*/, ""); for (i = 2; i <= NF; i++) if (tolower($i) == tolower(host)) found = $1 }
    found { print found; exit }
    END { exit !found }' /etc/hosts && return
  within "$1" nslookup "$2" |
    awk '/^Name:/ { named = 1 } named && sub(/^Address[ 0-9]*:/, "") { print $1; exit }'
}

# check_reachable SECONDS HOST:PORT
check_reachable() {
  if ! have curl && ! have nc; then
    check_failed port "cannot try $2; install curl or nc"
  elif network_connect "$1" "$2" >/dev/null 2>&1; then
    check_passed port "$2 accepts connections"
  else
    check_failed port "$2 did not accept a connection within $1 s; check the name, the service and the firewall"
  fi
}

network_connect() {
  if have curl; then
    # Both protocols let the server speak first. An unknown telnet option makes curl hang up as
    # soon as it has connected; builds without telnet wait out the time for an FTP greeting.
    network_scheme=ftp
    if curl --version | grep -q '^Protocols:.* telnet'; then network_scheme=telnet; fi
    curl -q --silent --globoff --noproxy '*' --max-time "$1" --telnet-option HANG=UP \
      --output /dev/null --write-out '%{time_connect}' "$network_scheme://$2" </dev/null | grep -q '[1-9]'
    return
  fi
  network_host=${2%:*}
  network_host=${network_host#\[}
  network_host=${network_host%\]}
  if nc -h 2>&1 | grep -q '^[[:space:]]*-z'; then
    within "$1" nc -z "$network_host" "${2##*:}"
  else
    within "$1" nc "$network_host" "${2##*:}" -e true
  fi
}

# check_port_free PORT
check_port_free() {
  if [ ! -r /proc/net/tcp ]; then
    check_failed port "cannot tell whether port $1 is free; this check needs Linux's /proc/net/tcp"
  elif grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6; then
    check_failed port "TCP port $1 is in use; stop what listens on it, which 'ss -ltnp' names"
  else
    check_passed port "TCP port $1 is free"
  fi
}
