# The format for apt: a deb822 file, whose Signed-By makes the key count for this repository alone.
# ensure.sh describes the functions.

format_open() {
  definition_path=/etc/apt/sources.list.d/$name.sources
  key_path=/etc/apt/keyrings/volley-$name.gpg
  login_path=/etc/apt/auth.conf.d/volley-$name.conf
  [ "$want_ensure" = present ] || return 0
  find_apt_codename
  suite=${want_suite:-$apt_codename} components=${want_components:-main}
  case $suite in
    '') invalid suite "is needed, as this system has no code name" ;;
    */)
      [ -z "$want_components" ] || invalid components "cannot be given with a suite that ends in a slash, which is that of a flat repository"
      components=
      ;;
  esac
}

format_print() {
  printf '%s\n' 'Types: deb' "URIs: $url" "Suites: $suite" ${components:+"Components: $components"} "Signed-By: $1"
}

format_write_wanted() {
  cp "$scratch/key.binary" "$scratch/wanted/key" || return
  [ -z "$username" ] || print_apt_login "$url" >"$scratch/wanted/login"
}

format_refuse_rivals() {
  [ ! -e "${definition_path%.sources}.list" ] ||
    refuse_rival "${definition_path%.sources}.list" "defines a repository of that name, and is not one that this task has written"
}

format_rehearse() {
  apt_rehearse_with_others
  {
    mkdir -p "$rehearsal/lists/partial" && cp "$scratch/wanted/key" "$rehearsal/key.gpg" &&
      format_print "$rehearsal/key.gpg" >"$rehearsal/$name.sources"
  } || scratch_failed
  set -- -o "Dir::State::lists=$rehearsal/lists" -o "Dir::Cache=$rehearsal" -o Acquire::Languages=none
  [ -z "$username" ] || set -- "$@" -o "Dir::Etc::netrc=$scratch/wanted/login"
  apt_update "$rehearsal/$name.sources" "$@"
}

# apt refuses to do anything at all while two files give one repository different keys.
apt_rehearse_with_others() {
  mkdir "$scratch/rehearsal/sources" || scratch_failed
  (set +f; cp -L /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources "$scratch/rehearsal/sources/") 2>/dev/null
  rm -f "$scratch/rehearsal/sources/$name.sources"
  cp "$scratch/wanted/definition" "$scratch/rehearsal/sources/$name.sources" || scratch_failed
  manager_call apt-get -q -o "Dir::Etc::sourceparts=$scratch/rehearsal/sources" -o "Dir::State::lists=$scratch/rehearsal" \
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= indextargets && return
  manager_output=$(printf '%s\n' "$manager_output" | sed "s|$scratch/rehearsal/sources|/etc/apt/sources.list.d|g")
  manager_fail repository-conflict "apt could not read its sources with this one among them, so nothing was changed. If another file in /etc/apt has the same repository, remove it there."
}

format_refresh() { apt_update "$definition_path" -o APT::Get::List-Cleanup=false; }

# apt_update SOURCES_FILE OPTION...: apt-get exits with 0 when a server is out of reach, and when it lacks a
# component or this architecture, of which it tells only unless it is quiet. The hooks are cleared, as they
# would mark every list as fresh.
apt_update() {
  apt_sources=$1
  shift
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$scratch/apt.conf" || scratch_failed
  manager_call apt-get -c "$scratch/apt.conf" -o "Dir::Etc::sourcelist=$apt_sources" -o Dir::Etc::sourceparts=- \
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o Acquire::Retries=1 \
    -o quiet=0 -o quiet::NoUpdate=true -o quiet::NoProgress=true \
    -o Acquire::AllowInsecureRepositories=false -o Acquire::AllowDowngradeToInsecureRepositories=false "$@" update &&
    ! grep -qE -e '^W: (Failed to fetch|Some index files failed|GPG error|An error occurred during the signature)' \
      -e "doesn't have the component" -e "doesn't support architecture '$(dpkg --print-architecture)'" "$scratch/output"
}

# apt passes over the lists of a repository that it no longer has, and removes them at its next update.
format_forget() { :; }
