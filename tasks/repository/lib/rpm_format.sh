# What the formats for dnf and zypper share. ensure.sh describes the functions.

load repository/rpm_keys.sh

# rpm_format_open FOLDER: the folder is that of the definitions.
rpm_format_open() {
  definition_path=$1/$name.repo
  key_path=/etc/pki/rpm-gpg/volley-$name.asc
  imported_path=/etc/pki/rpm-gpg/volley-$name.imported
  [ "$name" != main ] || invalid name "cannot be main, which is the section of the manager's own settings"
  [ "$want_ensure" = absent ] || [ -z "$want_suite$want_components" ] ||
    warn "The parameters suite and components have no effect with $manager."
}

# rpm_format_print URL KEY_PATH
rpm_format_print() {
  printf '%s\n' "[$name]" "name=$name" "baseurl=$1" enabled=1 gpgcheck=1 "gpgkey=file://$2"
  if "$index_is_signed"; then echo repo_gpgcheck=1; else echo repo_gpgcheck=0; fi
}

rpm_format_write_key() {
  [ -s "$scratch/key.armoured" ] || key_refuse "is a binary key, which rpm does not take"
  cp "$scratch/key.armoured" "$scratch/wanted/key"
}

format_refuse_rivals() {
  rpm_rival=$(set +f; grep -lsxF "[$name]" "${definition_path%/*}"/*.repo | grep -vxF "$definition_path")
  [ -z "$rpm_rival" ] ||
    refuse_rival "${rpm_rival%%"$NEWLINE"*}" "defines a repository of that name, and is not one that this task has written"
}

# rpm_format_try_key RPM_OPTION...: imports the wanted key into a database of the rehearsal's.
rpm_format_try_key() {
  rpm_complaint=$(within "$MANAGER_SECONDS" rpm "$@" --import "$scratch/wanted/key" 2>&1) && return
  rpm_complaint=${rpm_complaint%%"$NEWLINE"*}
  key_refuse "is a key that rpm does not accept (${rpm_complaint##*"$scratch/wanted/key: "})"
}
