# shellcheck shell=bash
# Networks: a namespace with a bridge and no route out, and the hosts on it.
#
# A network is recorded in $LAB/nets before any part of it is made and forgotten after the last
# part is gone. Nothing without a record is ever removed.

# The dot is kept for the names derived from this one.
check_network_name() {
  [[ $1 =~ ^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$ ]] ||
    die "a network's name is up to 64 letters, digits, '-' and '_', not '$1'"
}

# process_identity PID: a text that no other process shares, or nothing if PID has ended.
process_identity() {
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} == Z ]] || echo "$1 ${fields[19]} $(</proc/sys/kernel/random/boot_id)"
}

# locked COMMAND...: keeps `clean` from seeing a network half recorded or half removed.
locked() {
  {
    flock -w 120 9 || die "$LAB/nets.lock has been held for two minutes"
    "$@"
  } 9>"$LAB/nets.lock"
}

# network_up NET N:KIND...: adds the hosts, making the network first if it is new.
network_up() {
  local net=$1 host seen='' linux_kinds=()
  shift
  check_network_name "$net"
  for host; do
    [[ $host == [1-9]:?* && " ${KINDS[*]} ${EXTRA_KINDS[*]} windows " == *" ${host#*:} "* ]] ||
      die "a host is N:KIND, not '$host'; the kinds are ${KINDS[*]} ${EXTRA_KINDS[*]} windows"
    [[ $seen != *${host%:*}* && ! -d $LAB/nets/$net/h${host%:*} ]] ||
      die "$net already has a host ${host%:*}"
    seen+=${host%:*}
  done
  for host; do
    if [[ ${host#*:} == windows ]]; then build_windows_image; else linux_kinds+=("${host#*:}"); fi
  done
  ((${#linux_kinds[@]} == 0)) || build_images "${linux_kinds[@]}"
  locked network_create "$net"
  for host; do host_boot "$net" "${host%:*}" "${host#*:}"; done
  for host; do host_await "$net" "${host%:*}"; done
}

network_create() {
  local net=$1
  [[ -d $LAB/nets/$net ]] && return
  [[ ! -e /run/netns/$net ]] || die "the network namespace $net exists and is not this lab's"
  mkdir "$LAB/nets/$net"
  process_identity "${VOLLEY_LAB_OWNER:-$PPID}" >"$LAB/nets/$net/owner"
  ip netns add "$net"
  # A bridge without an address of its own borrows a port's, and changes it when hosts are added.
  ip -n "$net" -batch - <<END
link set lo up
link add br0 address 02:00:0a:4d:00:01 type bridge
address add 10.77.0.1/24 dev br0
link set br0 up
END
}

network_down() {
  check_network_name "$1"
  locked network_remove "$1"
}

network_remove() {
  local net=$1 namespace deadline=$((SECONDS + 60))
  [[ -d $LAB/nets/$net ]] || return 0
  find_cgroup "$net"
  if [[ -d $CGROUP ]]; then
    echo 1 >"$CGROUP/cgroup.kill"
    while [[ $(<"$CGROUP/cgroup.events") == *'populated 1'* ]]; do
      ((SECONDS < deadline)) || die "processes in $CGROUP outlived SIGKILL by a minute"
      nap 0.02
    done
    find "$CGROUP" -depth -type d -delete
  fi
  for namespace in /run/netns/"$net".h[1-9] "/run/netns/$net"; do
    if [[ -e $namespace ]]; then ip netns delete "${namespace##*/}"; fi
  done
  rm -rf --one-file-system "${LAB:?}/nets/$net"
}

networks_clean() { locked remove_ownerless_networks; }

remove_ownerless_networks() {
  local record owner
  for record in "$LAB"/nets/*; do
    owner=$(cat "$record/owner" 2>/dev/null) || true
    if [[ -z $owner || $owner != "$(process_identity "${owner%% *}")" ]]; then
      network_remove "${record##*/}"
    fi
  done
}
