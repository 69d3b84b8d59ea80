# Tells whether the system is waiting for a reboot.

# Succeeds if it is, with the evidence in $reboot_reason. Needs read_os.
reboot_pending() {
  for reboot_file in /run/reboot-required /run/reboot-needed; do
    reboot_reason="$reboot_file exists"
    [ ! -e "$reboot_file" ] || return 0
  done
  [ "$os_family" = RedHat ] && [ -r /proc/stat ] || return 1

  # Red Hat leaves no marker. Its needs-restarting tool compares these packages' dates with the
  # boot time, but it is often not installed and takes a second to start.
  while read -r reboot_key reboot_time _; do
    [ "$reboot_key" != btime ] || break
  done </proc/stat
  for reboot_entry in $(rpm -q --queryformat '%{NAME}=%{INSTALLTIME}\n' kernel kernel-core \
    kernel-rt kernel-uek glibc systemd dbus dbus-broker linux-firmware microcode_ctl 2>/dev/null); do
    case $reboot_entry in *=*) ;; *) continue ;; esac
    reboot_reason="${reboot_entry%=*} was installed after the last boot"
    [ "${reboot_entry#*=}" -le "$reboot_time" ] || return 0
  done
  return 1
}
