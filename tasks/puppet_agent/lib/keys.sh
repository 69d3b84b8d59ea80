# The signing keys in an rpm release package. The package is itself signed with one of them, so they
# are imported before it is installed.

load package/signature.sh volley/signing_keys.sh

# Changes nothing: the keys are tried in a database of their own. Sets keys_new to the ids of those
# that the target lacks, and refuses a release package that the manager would still reject.
keys_examine() {
  keys_file=${PT__installdir:?}/release.asc keys_database=$scratch/keys
  each_line "$(release_text | split_armoured_keys "$scratch/key.")" keys_try
  keys_new=$(list_rpm_keys --dbpath "$keys_database" | grep -vxF "$(list_rpm_keys)" | sed 's/-.*//')

  signature_read "$release_file"
  if [ "$signature_state" = untrusted ]; then signature_read --dbpath "$keys_database" "$release_file"; fi
  # A site's own release package is often unsigned, and only zypper minds that by default.
  if [ "$manager:$signature_state" = zypper:missing ]; then
    hash_file "$release_file"
    release_sha256=$file_sha256
  fi
  want_sha256=$release_sha256
  signature_enforce
}

# A package can keep an old key that this rpm no longer takes.
keys_try() {
  if ! keys_answer=$(rpm --dbpath "$keys_database" --import "$1" 2>&1); then
    warn "rpm does not accept one of the keys in $release_name: ${keys_answer##*"$1: "}"
    return
  fi
  cat "$1" 2>/dev/null >>"$keys_file" ||
    fail tmpdir-failed "Could not write to $PT__installdir. Make room there, or set the target's tmpdir."
}

keys_import() {
  [ -n "$keys_new" ] || return 0
  if ! dry_run; then
    keys_answer=$(within "$MANAGER_SECONDS" rpm --import "$keys_file" 2>&1) ||
      fail package-failed "Could not import the signing keys in $release_name: ${keys_answer:-no message}. Fix that first."
  fi
  for keys_id in $keys_new; do agent_note import "the key $keys_id"; done
}
