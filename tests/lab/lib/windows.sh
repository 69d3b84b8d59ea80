# shellcheck shell=bash
# Windows hosts: an overlay of a Wine prefix, served by this machine's own sshd and WinRM endpoint.

WINDOWS_POWERSHELL=$HERE/../../target/tools/wine/powershell

# Prints the folder of the image, whether or not it has been built.
windows_image() {
  echo "$LAB/images/windows-$({
    dpkg-query -W wine64
    cat "$WINDOWS_POWERSHELL/.version"
    (cd "$HERE/windows/image" && sha256sum -- *)
  } | digest)"
}

build_windows_image() {
  [[ -e $WINDOWS_POWERSHELL/.version ]] || die "a Windows host needs more programs; run $HERE/windows/setup"
  [[ -d $(windows_image) ]] && return
  (
    flock -w 3600 9 || die "another build has held $LAB/images/lock for an hour"
    rm -rf --one-file-system "$LAB/images/partial"
    cached "$LAB/keys" make_keys
    cached "$(windows_image)" make_windows_image
  ) 9>"$LAB/images/lock"
}

# make_windows_image FOLDER
make_windows_image() {
  mkdir "$1/home"
  env -i PATH="$GUEST_PATH" HOME="$1/home" TMPDIR="$1/home" unshare --net --pid --fork --mount-proc \
    "$HERE/windows/image/make" "$1/prefix" "$WINDOWS_POWERSHELL"
  rm -rf "${1:?}/home" "$1/prefix/wineserver"
}

# windows_command DIR CGROUP: sets HOST_COMMAND to what boots the host whose files are in DIR.
windows_command() {
  # `lab on` looks for a host's first process in the cgroup where systemd-nspawn would put it.
  # shellcheck disable=SC2016,SC2034
  HOST_COMMAND=(sh -euc 'mkdir "$0" && echo 0 >"$0/cgroup.procs" && exec "$@"' "$2/boot/payload"
    unshare --mount --uts --ipc --pid --fork --mount-proc
    "$HERE/windows/init" "$1" "$(windows_image)/prefix" "$LAB/keys/host_key" "$LAB/keys/key.pub")
}
