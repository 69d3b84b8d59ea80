# The release package, which sets up a collection's repository and brings its signing key.

# Makes every refusal that the file gives cause for, and changes nothing. Sets release_file,
# release_sha256, release_name and release_version. The file is in the task's own folder, since
# each request to package's code begins by emptying the scratch folder.
release_fetch() {
  credentials_add_to_url "$collection_url"
  want_sha256=$asked_sha256 want_source=$credentials_url download_retries=$retries
  case $want_sha256:$want_source in
    :http://*) warn "the download came over http://, which anyone on the way can alter; use https://, or set sha256" ;;
  esac
  scratch_open
  target_fetch
  release_file=$PT__installdir/release.$ARCHIVE_TYPE release_sha256=$asked_sha256
  mv "$target_file" "$release_file" 2>/dev/null ||
    fail tmpdir-failed "Could not write to $PT__installdir. Make room there, or set the target's tmpdir."
  archive_read "$release_file" ||
    fail source-invalid "$target_origin is not a binary .$ARCHIVE_TYPE package, which $manager needs. Check the source."
  release_name=$archive_name release_version=$archive_version
  if ! release_is_suitable; then
    detail_text name "$release_name"
    detail_text version "$release_version"
    fail source-mismatch "$target_origin holds $release_name $release_version, not $collection_release. Correct the source or collection; the task package installs an agent's own file."
  fi
  if [ "$ARCHIVE_TYPE" = rpm ]; then
    load puppet_agent/keys.sh
    keys_examine
  fi
}

# A site's own release package can have any name. The agent itself would be installed unchecked.
release_is_suitable() {
  case $release_name in
    "$collection_release") ;;
    puppet-agent | openvox-agent) return 1 ;;
    puppet[0-9]*-release | openvox[0-9]*-release) [ -z "$asked_series" ] ;;
    *-release) ;;
    *) [ -n "$absolute_source" ] ;;
  esac
}

# Prints the text of the files in it. Both kinds of archive put a zero byte before a file's content.
release_text() {
  if [ "$ARCHIVE_TYPE" = deb ]; then
    dpkg-deb --fsys-tarfile "$release_file"
  else
    rpm2cpio "$release_file"
  fi 2>/dev/null | tr '\000' '\n'
}

# Leaves the one that was fetched installed, and no other collection's. Sets release_changed.
release_ensure() {
  if [ "$ARCHIVE_TYPE" = rpm ]; then keys_import; fi
  # Two releases can own the same files, and would offer two series at once.
  for release_other in $(database_listing | sed -n -E \
    's/^(installed )?((puppet[0-9]*(-nightly)?|openvox[0-9]+)-release)[ .].*/\2/p'); do
    [ "$release_other" != "$release_name" ] || continue
    release_remove "$release_other"
  done

  agent_request "$release_name" "$release_version" true "$release_file" "$release_sha256"
  # A dry run has imported and removed nothing, so a rehearsal would meet the target as it was.
  if dry_run && "$agent_changed"; then
    look
    release_changed=true
    if is_settled; then release_changed=false; else agent_note install "$release_name $release_version"; fi
    return
  fi
  release_keep_configuration
  agent_submit
  release_changed=$changed
  if "$changed"; then agent_also="$agent_also; $outcome"; fi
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
