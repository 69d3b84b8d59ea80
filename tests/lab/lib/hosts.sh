# shellcheck shell=bash
# One host: an overlay of the images, booted by systemd-nspawn in a cgroup and a network namespace.
#
# Its mounts live in a mount namespace that ends with its processes, so killing the cgroup is all
# it takes to make its folder safe to delete.

# network_cgroup NET
network_cgroup() {
  local root
  root=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) ||
    die "no cgroup2 file system is mounted, and the hosts need one"
  echo "$root/volley-lab.$1"
}

# host_boot NET N KIND: returns at once; host_await waits.
host_boot() {
  local net=$1 n=$2 kind=$3 cgroup
  local dir=$LAB/nets/$net/h$n namespace=$net.h$n
  cgroup=$(network_cgroup "$net")
  mkdir -p "$dir"/{changes/etc,work,root} "$cgroup/h$n/keeper"
  echo "h$n.lab.test" >"$dir/changes/etc/hostname"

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

  # nspawn copies the cgroup layout that it sees, and hybrid machines show it a mix: the bind
  # leaves only cgroup2. A private /run keeps its locks apart from other hosts of the same name.
  # It exits with 133 when the host reboots. It wants its cgroup to itself, and a fresh one each time.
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
  ' sh "$cgroup/h$n" nsenter --net="/run/netns/$namespace" unshare --mount sh -euc '
    mount --bind "$1" /sys/fs/cgroup
    mount -t tmpfs tmpfs /run
    mount -t overlay overlay -o "lowerdir=$2,upperdir=$3/changes,workdir=$3/work" "$3/root"
    exec systemd-nspawn --quiet --boot --directory="$3/root" --machine="$4" --register=no \
      --keep-unit --resolv-conf=off --timezone=off --link-journal=no --console=read-only
  ' sh "${cgroup%/*}" "$(lower_layers "$kind")" "$dir" "h$n" \
    </dev/null >"$dir/console.log" 2>&1 9>&- &
  echo $! >"$dir/supervisor"
  disown
}

# host_await NET N: waits for sshd's greeting.
host_await() {
  local dir=$LAB/nets/$1/h$2 deadline=$((SECONDS + 120))
  # shellcheck disable=SC2016
  until nsenter --net="/run/netns/$1" bash -c \
    'read -rt 5 line <"/dev/tcp/$0/22" && [[ $line == SSH-* ]]' "10.77.0.$((10 + $2))" 2>/dev/null; do
    if ((SECONDS > deadline)) || [[ ! -d /proc/$(<"$dir/supervisor") ]]; then
      die "host $2 of $1 did not boot; the end of its console:"$'\n'"$(tail -n 25 "$dir/console.log")"
    fi
    sleep 0.1
  done
}

# host_run NET N COMMAND...
host_run() {
  local net=$1 n=$2 cgroup init members=()
  shift 2
  check_network_name "$net"
  [[ $n == [1-9] ]] || usage
  cgroup=$(network_cgroup "$net")/h$n/boot/payload
  # Only systemd moves itself to a scope. Init's children pass through there too; it is the one that
  # is 1 in the host.
  [[ ! -e $cgroup/init.scope ]] || cgroup+=/init.scope
  [[ ! -e $cgroup ]] || mapfile -t members <"$cgroup/cgroup.procs"
  for init in "${members[@]}"; do
    if grep -qsP '^NSpid:.*\t1$' "/proc/$init/status"; then
      # A host that shuts down stops all its processes for a moment. nsenter would stop with its child,
      # for good, and the host would wait for it; so a shell does the forking.
      exec nsenter --no-fork --target "$init" --mount --uts --ipc --net --pid --cgroup --root --wd \
        /usr/bin/env -i PATH="$GUEST_PATH" HOME=/root USER=root LOGNAME=root /bin/sh -c 'env "$@"; exit' sh "$@"
    fi
  done
  die "host $n of $net is not up"
}
