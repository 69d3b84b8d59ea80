# The task's temporary folder, removed however the task ends.
#
# It lies outside the task's own folder, so that detached work can go on using it. $scratch is
# private; its parent $scratch_root can be crossed by a tool that drops its privileges.

scratch_root=

scratch_open() {
  clean_up
  case ${TMPDIR-} in
    "${PT__installdir:?}"* | [!/]* | *[!A-Za-z0-9/._-]*) unset TMPDIR ;;
  esac
  # The last two are in memory, for a task that is there to relieve a full disk.
  for scratch_parent in ${TMPDIR-} /var/tmp /tmp /run /dev/shm; do
    scratch_root=$(mktemp -d "$scratch_parent/volley-work.XXXXXXXX" 2>/dev/null) || continue
    scratch=$scratch_root/private
    { mkdir -m 700 "$scratch" && echo >"$scratch/probe" && chmod 711 "$scratch_root"; } 2>/dev/null &&
      return
    clean_up
  done
  fail tmpdir-failed "Could not write to /var/tmp or /tmp. Make room there, or set TMPDIR."
}

clean_up() {
  [ -z "$scratch_root" ] || rm -rf "$scratch_root"
  scratch_root=
}

# save_output FILE COMMAND...: fails unless the command succeeds and all that it prints is in the file.
# Not every awk notices a full disk; cat does.
save_output() {
  scratch_file=$1
  shift
  [ "$({ { "$@"; echo $? >&3; } | cat >"$scratch_file" || echo unwritten >&3; } 3>&1 2>/dev/null)" = 0 ]
}
