# Finds the host's rules that keep a package or some of its versions back: exclusions, locks and pins.
#
# The manager alone decides what they do. They are read here only so that a message can name them.

RULES_NAMED=4

# Sets $rules to a list of those that name the package, or to nothing.
rules_find() {
  rules='' rules_count=0 rules_version_lock=''
  set +f
  case $manager in
    apt) set -- /etc/apt/preferences /etc/apt/preferences.d/* ;;
    zypper) set -- /etc/zypp/locks ;;
    yum) set -- /etc/yum.conf /etc/yum.repos.d/*.repo /etc/yum/pluginconf.d/versionlock.list ;;
    dnf)
      set -- /etc/dnf/dnf.conf /etc/dnf/libdnf5.conf.d/*.conf /etc/yum.repos.d/*.repo \
        /etc/dnf/repos.override.d/*.repo /etc/dnf/plugins/versionlock.list /etc/dnf/versionlock.toml
      ;;
  esac
  set -f
  for rules_file; do
    if [ -f "$rules_file" ] && [ -r "$rules_file" ]; then rules_read_file <"$rules_file"; fi
  done
  case " $want_options" in
    *' -x'* | *' --exclude'* | *[=.]exclude=* | *[=.]excludepkgs=* | *[=.]includepkgs=*) rules_add "an exclusion in manager_options" ;;
  esac
}

rules_read_file() {
  while read -r rules_line || [ -n "$rules_line" ]; do
    case ${rules_file##*/}:$rules_line in
      *: | *:'#'*) ;;
      versionlock.list:*)
        rules_match "${rules_line#!}" || continue
        rules_add "the version lock $rules_line in $rules_file"
        case $rules_line in '!'*) ;; *) rules_version_lock="$rules_version_lock $rules_line" ;; esac
        ;;
      versionlock.toml:name*=*)
        rules_line=${rules_line#*\"}
        if rules_match "${rules_line%\"*}"; then rules_add "a version lock in $rules_file"; fi
        ;;
      locks:solvable_name:*) if rules_match "${rules_line#*:}"; then rules_add "the lock on $rules_pattern in $rules_file"; fi ;;
      *:Package:*) if rules_match "${rules_line#*:}"; then rules_add "the pin for $rules_pattern in $rules_file"; fi ;;
      *:exclude[\ =]* | *:excludepkgs[\ =]*)
        if rules_match "${rules_line#*=}"; then rules_add "${rules_line%%[ =]*}=$rules_pattern in $rules_file"; fi
        ;;
    esac
  done
}

# rules_match PATTERNS: sets rules_pattern to the first that names the package or a version of it.
rules_match() {
  rules_separators=$IFS IFS=",$IFS"
  # shellcheck disable=SC2086
  set -- $1
  IFS=$rules_separators
  for rules_pattern; do
    # shellcheck disable=SC2254
    case $name_base in ${rules_pattern%%:*}) return 0 ;; esac
    case ${rules_pattern#[0-9]*:} in "$name_base"-[0-9*]* | "$name_base".[!0-9]*) return 0 ;; esac
  done
  return 1
}

rules_add() {
  case $rules in *"$1"*) return ;; esac
  rules_count=$((rules_count + 1))
  [ "$rules_count" -gt "$RULES_NAMED" ] || rules="${rules:+$rules and }$1"
}

# rules_list_hidden: sets rules_versions to what the repositories have, with the excluded versions.
rules_list_hidden() {
  rules_versions=$offered_versions
  case $manager in dnf | yum) ;; *) return 0 ;; esac
  listed_names=
  provider_add_listed
  provider_list hidden || return 0
  rules_versions=
  for rules_offer in $(manager_read_offers <"$scratch/output"); do
    if name_means "${rules_offer%%/*}"; then rules_versions="$rules_versions ${rules_offer#*/}"; fi
  done
}

# Ends the task if what was not found is only hidden.
rules_refuse_if_hidden() {
  rules_list_hidden
  # shellcheck disable=SC2086
  version_pick "$want_version" $rules_versions || return 0
  rules_find
  fail package-not-found "A repository of $manager has $want_name $picked, but it is hidden by ${rules:-an exclusion, includepkgs or a module stream}. Lift that on the target, or for this run with manager_options."
}

# rules_warn_if_kept_back VERSION: succeeds if a rule is in force and there is a newer version.
rules_warn_if_kept_back() {
  # apt lists the highest version first, which spares the usual case any comparison.
  case "$manager$offered_versions " in "apt $1 "*) return 1 ;; esac
  rules_find
  [ -n "$rules" ] || return 1
  rules_list_hidden
  # shellcheck disable=SC2086
  version_pick '' "$1" $rules_versions
  [ "$picked" != "$1" ] || return 1
  target_standing="the newest that $manager would choose"
  warn "$want_name $picked is newer, but is subject to $rules"
}

# dnf 4 applies no version lock to a file, and none while its plugin is off.
rules_warn_if_overridden() {
  rules_find
  case $rules_version_lock in '' | *[-:]"${target_version#*:}".*) return ;; esac
  warn "the version lock${rules_version_lock} stays, although the version is to be $target_version"
}
