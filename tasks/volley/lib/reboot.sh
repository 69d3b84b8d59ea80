# Tells whether the system is waiting for a reboot.
#
# Red Hat leaves no marker, and Debian leaves one for a kernel only if unattended-upgrades is installed.
# So the dates of a few packages are compared with the boot, as Red Hat's needs-restarting does. That
# tool is often not installed, and takes a second to start.

REBOOT_RPMS='kernel kernel-core kernel-rt kernel-uek glibc systemd dbus dbus-broker linux-firmware microcode_ctl'
REBOOT_DEBS='linux-image-[0-9]* linux-image-unsigned-[0-9]* libc6 intel-microcode amd64-microcode'
# These cover the checksum files of REBOOT_DEBS. Each pattern costs a reading of a large folder, so one
# stands for both libc6 and the kernels.
REBOOT_DEB_FILES='li[bn][cu][6x]*.md5sums intel-microcode.md5sums amd64-microcode.md5sums'
# zypper leaves a marker, so these only serve to predict one.
REBOOT_SUSE_RPMS='kernel-default kernel-default-base kernel-azure kernel-rt glibc systemd'

# Succeeds if it is, with the evidence in $reboot_reason. Needs read_os.
reboot_pending() {
  for reboot_file in /run/reboot-required /run/reboot-needed; do
    reboot_reason="$reboot_file exists"
    [ ! -e "$reboot_file" ] || return 0
  done
  [ -r /proc/stat ] || return 1
  case $os_family in
    RedHat)
      # shellcheck disable=SC2086
      reboot_dates=$(rpm -q --queryformat '%{NAME}=%{INSTALLTIME}\n' $REBOOT_RPMS 2>/dev/null)
      ;;
    Debian) reboot_dates=$(reboot_list_deb_dates 2>/dev/null) ;;
    *) return 1 ;;
  esac
  reboot_find_time
  for reboot_entry in $reboot_dates; do
    case $reboot_entry in *=*) ;; *) continue ;; esac
    reboot_package=${reboot_entry%=*}
    reboot_reason="${reboot_package%.list} was installed after the last boot"
    [ "${reboot_entry#*=}" -le "$reboot_time" ] || return 0
  done
  return 1
}

# dpkg writes a package's list of files when it installs it, but also when it removes it. Only an
# installed package has checksums. This is for a subshell.
reboot_list_deb_dates() {
  cd /var/lib/dpkg/info || return
  set +f
  # shellcheck disable=SC2086
  set -- $REBOOT_DEB_FILES
  set -f
  reboot_lists=
  for reboot_pattern in $REBOOT_DEBS; do
    for reboot_file; do
      # shellcheck disable=SC2254
      case $reboot_file in $reboot_pattern.md5sums | $reboot_pattern:*.md5sums) ;; *) continue ;; esac
      [ ! -e "$reboot_file" ] || reboot_lists="$reboot_lists ${reboot_file%.*}.list"
    done
  done
  # shellcheck disable=SC2086
  [ -z "$reboot_lists" ] || exec stat -c %n=%Y $reboot_lists
}

# Sets reboot_time to the start of the first process, which in a container is later than the kernel's.
reboot_find_time() {
  while read -r reboot_key reboot_time _; do
    [ "$reboot_key" != btime ] || break
  done </proc/stat
  { read -r reboot_stat </proc/1/stat; } 2>/dev/null || return 0
  # shellcheck disable=SC2086
  set -- ${reboot_stat##*) }
  reboot_time=$((reboot_time + (${20:-0} + 99) / 100))
}

# reboot_follows PACKAGE: whether a new version of it is known to ask for a reboot. Needs read_os.
reboot_follows() {
  case $os_family in
    RedHat) reboot_patterns=$REBOOT_RPMS ;;
    Debian) reboot_patterns=$REBOOT_DEBS ;;
    Suse) reboot_patterns=$REBOOT_SUSE_RPMS ;;
    *) return 1 ;;
  esac
  for reboot_pattern in $reboot_patterns; do
    # shellcheck disable=SC2254
    case $1 in $reboot_pattern) return 0 ;; esac
  done
  return 1
}

# is_kernel_package PACKAGE. Needs read_os.
is_kernel_package() {
  case $1 in kernel* | linux-image-*) reboot_follows "$1" ;; *) return 1 ;; esac
}
