# shellcheck disable=SC2086
# Asks zypper which upgrades are pending. everything.sh describes the functions.
#
# `zypper patch` is not used. It skips the patches that want a reboot unless it is told otherwise, and
# stops after those for zypper itself. The patches are only read, for the versions that they ask for.

SECURITY_METADATA='has a security patch'

provider_list_upgrades() {
  true >"$scratch/upgrades"
  true >"$scratch/patches"
  if "$want_security"; then zypper_find_fixes || return 1; fi
  zypper_list_updates list-updates --all --type package >"$scratch/newest" || return 1
  awk -F '\t' 'FILENAME == ARGV[1] { is_covered[$5]; next }
    { print $1 "." $2, $3, ($5 in is_covered) ? "other" : "unclassified" }' "$scratch/patches" "$scratch/newest" >>"$scratch/upgrades"
}

# zypper_list_updates COMMAND...: prints NAME, ARCH, VERSION, STATUS and REPOSITORY, between tabs.
# zypper writes the whole list on one line.
zypper_list_updates() {
  manager_call $zypper_command --no-refresh --xmlout "$@" $options_repositories
  zypper_succeeded || return 1
  awk -v RS='<' -v OFS='\t' "$ZYPPER_ATTRIBUTE"'
    /^update / { row = attribute("name") OFS attribute("arch") OFS attribute("edition") OFS attribute("status") }
    /^source / && row != "" { print row, attribute("alias"); row = "" }' "$scratch/output"
}

# A patch conflicts with each version below its fix, as in `shop.noarch < 2.0-1`. One that the host has
# locked is `unwanted`.
zypper_find_fixes() {
  zypper_list_updates list-patches --all --category security >"$scratch/patches" || return 1
  [ ! -s "$scratch/patches" ] || has_security_metadata=true
  zypper_patches=$(awk -F '\t' '($4 == "needed" || $4 == "unwanted") && !seen[$1]++ { print $1 }' "$scratch/patches")
  [ -n "$zypper_patches" ] || return 0
  manager_call $zypper_command --no-refresh info --type patch -- $zypper_patches
  zypper_succeeded || return 1
  awk '/^[^ ]/ { lists_conflicts = /^Conflicts/ }
    lists_conflicts && NF >= 3 && $(NF - 1) == "<" { print $(NF - 2), $NF, "security" }' "$scratch/output" >"$scratch/upgrades"
  [ -s "$scratch/upgrades" ] ||
    manager_fail repository-failed "zypper has security patches pending, but did not tell their packages. Run zypper patch on the target."
}

# zypper can lock a package only for good. everything.sh names the other packages instead.
provider_exclude() { :; }
