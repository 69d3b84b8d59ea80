# Finds who holds a package manager's lock. It only looks: no lock is taken, opened or removed.

load volley/claims.sh

# lock_held MANAGER: tests its locks as claim_held does. Our own claim comes first, as it tells whose
# run it is.
lock_held() {
  claim_held package && return
  lock_name="$1's lock"
  case $1 in
    apt)
      lock_in_kernel /var/lib/dpkg/lock-frontend /var/lib/dpkg/lock /var/lib/apt/lists/lock \
        /var/cache/apt/archives/lock
      return
      ;;
    dnf | yum)
      lock_in_pid_file /var/lib/dnf/rpmdb_lock.pid /var/cache/dnf/metadata_lock.pid \
        /var/cache/dnf/download_lock.pid /run/yum.pid && return
      lock_in_kernel /var/lib/dnf/system-repo.lock /usr/lib/sysimage/libdnf5/system-repo.lock && return
      ;;
    zypper) lock_in_pid_file /run/zypp.pid && return ;;
  esac
  lock_in_rpm
}

lock_in_rpm() {
  lock_in_kernel /var/lib/rpm/.rpm.lock /usr/lib/sysimage/rpm/.rpm.lock /run/dnf/rpmtransaction.lock
}

lock_in_pid_file() {
  for lock_file; do
    lock_pid=
    { read -r lock_pid _ <"$lock_file"; } 2>/dev/null
    case $lock_pid in '' | *[!0-9]*) continue ;; esac
    lock_describe "$lock_pid" && return
  done
  return 1
}

lock_in_kernel() {
  lock_table=$(cat /proc/locks 2>/dev/null)
  [ -n "$lock_table" ] || return 1
  for lock_file; do
    [ -e "$lock_file" ] || continue
    lock_identity=$(stat -L -c '%d %i' "$lock_file" 2>/dev/null) || continue
    case $lock_table in *":${lock_identity#* } "*) ;; *) continue ;; esac
    lock_device=${lock_identity% *}
    lock_device=$(printf '%02x:%02x' $((lock_device >> 8 & 4095)) \
      $((lock_device & 255 | lock_device >> 12 & 1048320)))
    # Lines with an arrow are processes that wait for the lock.
    for lock_entry in $(printf '%s\n' "$lock_table" | awk -v inode="${lock_identity#* }" '
      $2 != "->" && split($6, id, ":") == 3 && id[3] == inode "" { print $5 "/" id[1] ":" id[2] }'); do
      lock_pid=${lock_entry%/*}
      # On btrfs and overlays, stat and the kernel's table name different devices.
      if [ "${lock_entry#*/}" = "$lock_device" ] || lock_is_open_in "$lock_pid"; then
        lock_describe "$lock_pid" || lock_holder="another process"
        return 0
      fi
    done
  done
  return 1
}

lock_is_open_in() {
  (set +f; stat -L -c '%d %i' "/proc/$1/fd/"* 2>/dev/null) | grep -qxF "$lock_identity"
}

# Fails if the process has ended. Its name is reported and not its arguments, which can be secret.
lock_describe() {
  { read -r lock_stat <"/proc/$1/stat"; } 2>/dev/null || return 1
  case ${lock_stat##*) } in Z*) return 1 ;; esac
  lock_stat=${lock_stat#*\(}
  lock_holder="${lock_stat%)*} (pid $1)"
}
