# shellcheck shell=bash
# One host: an overlay of the images, booted in a cgroup and a network namespace.
#
# Its mounts live in a mount namespace that ends with its processes, so killing the cgroup is all
# it takes to make its folder safe to delete.
#
# The tests call `lab on` thousands of times, so it does what it can without starting a program.

# find_cgroup NET: sets CGROUP to the folder of the network's cgroup.
find_cgroup() {
  local root type
  while read -r _ root type _; do
    CGROUP=$root/volley-lab.$1
    [[ $type != cgroup2 ]] || return 0
  done </proc/self/mounts
  die "no cgroup2 file system is mounted, and the hosts need one"
}

# linux_command DIR CGROUP_ROOT KIND: sets HOST_COMMAND to what boots the host whose files are in DIR.
linux_command() {
  mkdir -p "$1"/{changes/etc,root}
  echo "${1##*/}.lab.test" >"$1/changes/etc/hostname"
  # nspawn copies the cgroup layout that it sees, and hybrid machines show it a mix: the bind
  # leaves only cgroup2. A private /run keeps its locks apart from other hosts of the same name.
  # A volatile overlay never waits for the disk. It leaves a mark that would refuse the next boot.
  # shellcheck disable=SC2016
  HOST_COMMAND=(unshare --mount sh -euc '
    mount --bind "$2" /sys/fs/cgroup
    mount -t tmpfs tmpfs /run
    [ ! -d "$1/work/work" ] || rm -r "$1/work/work"
    mount -t overlay overlay -o "volatile,lowerdir=$3,upperdir=$1/changes,workdir=$1/work" "$1/root"
    exec systemd-nspawn --quiet --boot --directory="$1/root" --machine="${1##*/}" --register=no \
      --keep-unit --resolv-conf=off --timezone=off --link-journal=no --console=read-only
  ' sh "$1" "$2" "$(lower_layers "$3")")
}

# host_boot NET N KIND: returns at once; host_await waits.
host_boot() {
  local net=$1 n=$2 kind=$3 cgroup
  local dir=$LAB/nets/$net/h$n namespace=$net.h$n
  find_cgroup "$net"
  cgroup=$CGROUP
  mkdir -p "$dir"/{changes,work} "$cgroup/h$n/keeper"

  ip netns add "$namespace"
  ip -n "$net" -batch - <<END
link add h$n type veth peer name eth0 netns $namespace
link set h$n master br0 up
END
  ip -n "$namespace" -batch - <<END
address add 10.77.0.$((10 + n))/24 dev eth0
link set eth0 up
link set lo up
END

  if [[ $kind == windows ]]; then
    windows_command "$dir" "$cgroup/h$n"
  else
    linux_command "$dir" "${cgroup%/*}" "$kind"
  fi
  # The command exits with 133 when the host reboots. nspawn wants its cgroup to itself, and a fresh
  # one each time.
  # shellcheck disable=SC2016
  env -i PATH="$PATH" setsid sh -uc '
    cgroup=$1
    shift
    echo $$ >"$cgroup/keeper/cgroup.procs" || exit
    while mkdir "$cgroup/boot"; do
      (echo 0 >"$cgroup/boot/cgroup.procs" && exec "$@")
      [ $? = 133 ] || exit
      find "$cgroup/boot" -depth -type d -delete
    done
  ' sh "$cgroup/h$n" nsenter --net="/run/netns/$namespace" "${HOST_COMMAND[@]}" \
    </dev/null >"$dir/console.log" 2>&1 9>&- &
  echo $! >"$dir/supervisor"
  disown
}

# host_await NET N: waits for sshd's greeting.
host_await() {
  local dir=$LAB/nets/$1/h$2
  nsenter --net="/run/netns/$1" bash -c "$(declare -f nap await_greeting); await_greeting \"\$@\"" \
    bash "10.77.0.$((10 + $2))" "$(<"$dir/supervisor")" 2>/dev/null ||
    die "host $2 of $1 did not boot; the end of its console:"$'\n'"$(tail -n 25 "$dir/console.log")"
}

# await_greeting ADDRESS SUPERVISOR: runs in a shell of its own, in the network's namespace.
await_greeting() {
  local line
  until read -rt 5 line <"/dev/tcp/$1/22" && [[ $line == SSH-* ]]; do
    ((SECONDS <= 120)) && [[ -d /proc/$2 ]] || return
    nap 0.1
  done
}

# find_init NET N: sets INIT to the id of the host's first process.
find_init() {
  local net=$1 n=$2 cgroup status members=()
  check_network_name "$net"
  [[ $n == [1-9] ]] || usage
  find_cgroup "$net"
  cgroup=$CGROUP/h$n/boot/payload
  # Only systemd moves itself to a scope. Init's children pass through there too; it is the one that
  # is 1 in the host.
  [[ ! -e $cgroup/init.scope ]] || cgroup+=/init.scope
  [[ ! -e $cgroup ]] || mapfile -t members <"$cgroup/cgroup.procs"
  for INIT in "${members[@]}"; do
    { read -rd '' status <"/proc/$INIT/status"; } 2>/dev/null || true
    if [[ ${status-} == *$'\t1\nNSpgid:'* ]]; then return; fi
  done
  die "host $n of $net is not up"
}

# host_run NET N COMMAND...
host_run() {
  find_init "$1" "$2"
  # A host that shuts down stops all its processes for a moment. nsenter would stop with its child,
  # for good, and the host would wait for it; so a shell does the forking.
  exec nsenter --no-fork --target "$INIT" --mount --uts --ipc --net --pid --cgroup --root --wd \
    /usr/bin/env -i PATH="$GUEST_PATH" HOME=/root USER=root LOGNAME=root /bin/sh -c '(exec "$@"); exit' sh "${@:3}"
}
