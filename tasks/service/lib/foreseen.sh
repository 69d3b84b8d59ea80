# In a dry run of a plan, allows for what its earlier steps would have changed on this machine.
#
# Volley lists the paths that they would have written, with `*` for any that it had no room for,
# and the packages that they would have changed.

# A unit file that an earlier step would write makes a new service, or calls for a reload.
foresee_unit_file() {
  [ "$service_manager" = systemd ] || return 0
  case ${PT__foreseen_paths-} in
    */systemd/system/"$service_id"\"* | */systemd/system/"$service_id".d/*) ;;
    *) return 0 ;;
  esac
  case $service_state in
    missing) service_state=stopped service_is_gone=false unit_load=loaded enabled=false ;;
    stopped) ;;
    *) service_stale=true ;;
  esac
}

# Sets $reason if an earlier step would change a watched path.
watch_would_change() {
  dry_run && [ -n "${PT__foreseen_paths-}${PT__foreseen_packages-}" ] || return 1
  read_list _foreseen_paths "${PT__foreseen_paths-}"
  foreseen_paths=$list
  read_list _foreseen_packages "${PT__foreseen_packages-}"
  foreseen_packages=$list
  foreseen_match=
  each_line "$watched_paths" foresee_for_path
  reason=${foreseen_match:+$foreseen_match has changed}
  [ -z "$reason" ] || return 0
  case $NEWLINE$foreseen_paths in
    *"$NEWLINE*$NEWLINE"*) warn "earlier steps would change more files than could be listed, so a real run may yet ${want_on_change:-restart} $want_name" ;;
  esac
  return 1
}

foresee_for_path() {
  [ -z "$foreseen_match" ] || return 0
  foreseen_match=$({ printf '%s' "$foreseen_paths"; foresee_package_files; } | watch_select "$1")
  foreseen_match=${foreseen_match%%"$NEWLINE"*}
}

# A configuration file of a package is left alone as a rule, but a draft of it is made in its folder.
foresee_package_files() {
  for foreseen_package in $foreseen_packages; do
    dpkg-query --listfiles -- "$foreseen_package" || rpm -ql -- "$foreseen_package"
  done 2>/dev/null | while IFS= read -r foreseen_path; do
    [ -f "$foreseen_path" ] || continue
    case $foreseen_path in /etc/*) foreseen_path=${foreseen_path%/*}/ ;; esac
    printf '%s\n' "$foreseen_path"
  done
}
