# The repository's keys in rpm's database, which has one list of keys for all packages.
#
# A key that rpm trusts only because of this task is noted in the file $imported_path of each
# repository that uses it, and leaves rpm with the last of them. Any other key is never removed.

# Writes the wanted note, and adds `trust` to wrong_parts if rpm lacks a key.
rpm_keys_observe() {
  rpm_keys_trusted=$(list_rpm_keys)
  rpm_keys_noted=$(set +f; cat "${imported_path%/*}"/volley-*.imported 2>/dev/null)
  rm -f "$scratch/wanted/imported"
  for rpm_key in $key_fingerprints; do
    if ! rpm_keys_find "$rpm_key"; then
      has_word "$wrong_parts" trust || wrong_parts="$wrong_parts trust"
    elif ! has_line "$rpm_keys_noted" "$rpm_key"; then
      continue
    fi
    echo "$rpm_key" >>"$scratch/wanted/imported" || scratch_failed
  done
}

# rpm_keys_find FINGERPRINT: sets rpm_keys_entry to its entry in rpm_keys_trusted, or fails.
rpm_keys_find() {
  set -- "$(printf '%s\n' "$1" | tr A-F a-f)"
  for rpm_keys_entry in $rpm_keys_trusted; do
    case $1 in *"${rpm_keys_entry%-*}" | "${rpm_keys_entry%-*}"*) return 0 ;; esac
  done
  return 1
}

# rpm_keys_run PROGRAM ARG...: a failure leaves its reason in rpm_complaint.
rpm_keys_run() {
  rpm_complaint=$(within "$MANAGER_SECONDS" "$@" 2>&1) && return
  rpm_complaint=${rpm_complaint%%"$NEWLINE"*}
  return 1
}

rpm_keys_import() { rpm_keys_run rpm --import "$key_path"; }

# Removes the keys that this repository's note has, and no other's.
rpm_keys_withdraw() {
  [ -f "$imported_path" ] || return 0
  rpm_keys_trusted=$(list_rpm_keys)
  rpm_keys_own=$(cat "$imported_path")
  for rpm_key in $rpm_keys_own; do
    [ -z "$(set +f; grep -lxF "$rpm_key" "${imported_path%/*}"/volley-*.imported | grep -vxF "$imported_path")" ] || continue
    rpm_keys_find "$rpm_key" || continue
    # rpm 6 no longer keeps its keys as packages.
    rpm_keys_run rpm --erase --allmatches "gpg-pubkey-$rpm_keys_entry" ||
      rpm_keys_run rpmkeys --delete "${rpm_keys_entry%-*}" || return
  done
}
