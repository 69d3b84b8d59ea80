# The release package, which sets up a collection's repository and brings its signing key.

# Leaves the collection's own installed, and no other's. Sets release_name.
release_ensure() {
  release_fetch
  # Two releases can own the same files, and would offer two series at once.
  for release_other in $(database_listing | sed -n -E \
    's/^(installed )?((puppet[0-9]*(-nightly)?|openvox[0-9]+)-release)[ .].*/\2/p'); do
    [ "$release_other" != "$release_name" ] || continue
    release_remove "$release_other"
  done
  # A dry run has removed nothing, so a rehearsal would meet the old release.
  if dry_run && "$agent_changed"; then
    agent_note install "$release_name $release_version"
    return
  fi

  agent_request "$release_name" "$release_version" true "$release_file" "$release_sha256"
  release_keep_configuration
  agent_submit
  if "$changed"; then agent_also="$agent_also; $outcome"; fi
  if [ "$manager" = zypper ] && ! dry_run; then each_line "$(release_files)" release_import_key; fi
}

# Sets release_file, release_sha256, release_name and release_version. The file is in the task's own
# folder, since each request to package's code begins by emptying the scratch folder.
release_fetch() {
  want_sha256=$asked_sha256 want_source=$collection_url download_retries=$retries
  case $want_sha256:$want_source in
    :http://*) warn "the download came over http://, which anyone on the way can alter; use https://, or set sha256" ;;
  esac
  scratch_open
  target_fetch
  release_file=$PT__installdir/release.$ARCHIVE_TYPE
  mv "$target_file" "$release_file" 2>/dev/null ||
    fail tmpdir-failed "Could not write to $PT__installdir. Make room there, or set the target's tmpdir."
  archive_read "$release_file" ||
    fail source-invalid "$target_origin is not a binary .$ARCHIVE_TYPE package, which $manager needs. Check the source."
  release_name=$archive_name release_version=$archive_version
  # A site's own release package can have any name. The agent itself would be installed unchecked.
  case ${absolute_source:+own}:$release_name in
    own:puppet-agent | own:openvox-agent) ;;
    own:* | :*-release)
      hash_file "$release_file"
      release_sha256=$file_sha256
      return 0
      ;;
  esac
  detail_text name "$release_name"
  detail_text version "$release_version"
  fail source-mismatch "$target_origin holds $release_name $release_version, not $collection_release. Correct the source; the task package installs an agent's own file."
}

release_remove() {
  agent_request "$1" '' false
  want_action=uninstall
  # Its list of sources is a configuration file, which would stay in force.
  [ "$manager" != apt ] || want_options=--purge
  agent_submit
  if "$changed"; then agent_also="$agent_also; $outcome"; fi
}

# dpkg would not bring back a list of sources that has been deleted.
release_keep_configuration() {
  [ "$manager" != apt ] || want_options='-o Dpkg::Options::=--force-confmiss'
}

release_files() {
  if [ "$manager" = apt ]; then dpkg-query --listfiles -- "$release_name"; else rpm -ql -- "$release_name"; fi 2>/dev/null
}

# dnf imports a repository's key by itself; zypper would ask.
release_import_key() {
  [ -f "$1" ] && grep -q '^-----BEGIN PGP PUBLIC KEY BLOCK' "$1" || return 0
  release_keys=$(rpm -q gpg-pubkey)
  release_answer=$(within "$MANAGER_SECONDS" rpm --import "$1" 2>&1) ||
    fail package-failed "Could not import the signing key $1: ${release_answer:-no message}. Mend that first."
  [ "$(rpm -q gpg-pubkey)" = "$release_keys" ] || agent_note import "the key $1"
}
