# shellcheck disable=SC2086
# The task `package` for the driver, given `all` or `security`.
#
# The repositories are first asked what is due, whatever holds it back. Then the manager plans an
# upgrade of all, which is narrowed to the due packages if it goes beyond them. What is still due after
# that plan is reported as held back, so that no success passes for more than it is.
#
# apt_upgrades.sh, dnf_upgrades.sh and zypper_upgrades.sh each add these to their provider:
#   provider_list_upgrades   writes `PACKAGE VERSION CLASS` lines to $scratch/upgrades, or fails as its call
#                            of the manager did. With want_security it sets has_security_metadata, and
#                            CLASS is security, other, or unclassified if the repository has no such metadata.
#                            A package's newest version comes last.
#   provider_exclude PACKAGE...  has later moves leave alone those packages and excluded_patterns, if it can

# After a failure, more may be left than the plan would have left.
reported_held_back=null

everything_ensure() {
  converge everything "$want_lock_timeout"
  reported_held_back=$held_back_json
}

report_state() {
  report_package '' '' ''
  report_differences
  field held_back "$reported_held_back"
}

everything_observe() {
  claim=package
  [ -z "$manager" ] || is_any_installed=true
}

everything_compare() {
  if ! "$prepared"; then
    intend "upgrade $(everything_subject)" ''
  elif [ -n "$predicted_differences" ]; then
    bulk_intend "$everything_remark"
  elif "$want_security"; then
    settled "no security upgrade ${everything_remark:+that can be made }is pending$everything_remark"
  else
    settled "every package ${everything_remark:+that can be upgraded }is up to date$everything_remark"
  fi
}

everything_subject() {
  if "$want_security"; then echo 'the packages that have a security fix'; else echo 'all packages'; fi
}

everything_check() {
  load package/bulk.sh
  bulk_checks
}

everything_is_locked() { package_is_locked; }

everything_prepare() {
  change_begin
  [ -n "$change_before" ] || database_failed 'it lists no packages'
  bulk_open true
  case $manager in
    apt)
      load package/apt_upgrades.sh
      ;;
    dnf | yum)
      load package/dnf_upgrades.sh
      ;;
    zypper)
      load package/zypper_upgrades.sh
      ;;
  esac
  entries_before >"$scratch/installed"
  everything_refresh && everything_find_due || return 1
  everything_find_excluded
  everything_plan || return 1
  bulk_read_plan
  everything_find_held_back
  [ -z "$predicted_differences" ] || checks_enforce
}

everything_apply() { bulk_apply; }

everything_refresh() {
  if "$want_security" && ! "$options_allow_refresh"; then
    invalid manager_options "cannot skip the refresh with security=true, as old lists may lack a fix"
  fi
  manager_refresh || return 1
  [ -n "$manager_stale" ] || return 0
  checks_enforce
  manager_fail repository-failed "Could not refresh $manager's lists, so it is unknown which upgrades are pending. Fix the repository, or disable it."
}

# Writes to $scratch/due the upgrades that the request is about, as provider_list_upgrades has them.
everything_find_due() {
  has_security_metadata=false
  if ! provider_list_upgrades; then
    provider_met_lock && return 1
    manager_fail repository-failed "$manager could not list the pending upgrades. Fix the cause below first."
  fi
  if "$want_security" && ! "$has_security_metadata"; then
    fail no-security-metadata "No repository of $manager $SECURITY_METADATA, so it is unknown which upgrades are security fixes. Add one that does, or upgrade all packages."
  fi
  database_shorten 1 <"$scratch/upgrades" | awk '{ sub(/^0:/, "", $2); print }' >"$scratch/offered"
  awk -v security="$want_security" 'security == "false" || $3 != "other"' "$scratch/offered" >"$scratch/due"
  # A package that dpkg has left unfinished may be half of a fix, so it is due in any case.
  awk '$3 != "installed" { print $1, $2, "security" }' "$scratch/installed" >>"$scratch/due"
  unfinished_state=$(awk '$3 != "installed" { print "unfinished"; exit }' "$scratch/installed")
  # An advisory can name a package that is absent, or as new as it asks.
  if "$want_security"; then
    everything_unmet "$scratch/installed" >"$scratch/unmet"
    mv "$scratch/unmet" "$scratch/due"
  fi
}

# everything_unmet ENTRIES: prints the lines of $scratch/due whose package is in that file, but in no
# finished version that is as high.
everything_unmet() {
  awk 'FILENAME == ARGV[1] { if ($3 == "installed") { versions[$1] = versions[$1] " " $2; has[$1 " " $2] }; next }
    !(($1 " " $2) in has) { for (i = split(versions[$1], list, " "); i > 0; i--) print list[i], $2, $1 }' "$1" "$scratch/due" |
    sort -u | versions_keep_met >"$scratch/met"
  awk 'FILENAME == ARGV[1] { present[$1]; if ($3 == "installed") met[$1 " " $2]; next }
    FILENAME == ARGV[2] { met[$3 " " $2]; next }
    ($1 in present) && !(($1 " " $2) in met)' "$1" "$scratch/met" "$scratch/due"
}

# everything_is_excluded PACKAGE: sets everything_patterns to those that match it.
everything_is_excluded() {
  everything_name=$1 everything_patterns=''
  case " $ARCHITECTURES " in *[[:space:]]"${1##*"$ARCH_SEPARATOR"}"[[:space:]]*) everything_name=${1%"$ARCH_SEPARATOR"*} ;; esac
  for everything_pattern in $excluded_patterns; do
    # shellcheck disable=SC2254
    case $everything_name in $everything_pattern) everything_patterns="$everything_patterns $everything_pattern" ;; esac
  done
  [ -n "$everything_patterns" ]
}

# Sets everything_excluded to the installed packages that `exclude` names, each between spaces.
everything_find_excluded() {
  everything_excluded=' ' everything_used=''
  [ -n "$excluded_patterns" ] || return 0
  # shellcheck disable=SC2013
  for everything_package in $(cut -d ' ' -f 1 "$scratch/installed"); do
    everything_is_excluded "$everything_package" || continue
    everything_excluded="$everything_excluded$everything_package " everything_used=$everything_used$everything_patterns
  done
  for everything_pattern in $excluded_patterns; do
    case "$everything_used " in *" $everything_pattern "*) continue ;; esac
    warn "exclude has $everything_pattern, which matches no installed package"
  done
  provider_exclude $everything_excluded
}

# Leaves the move, and its plan in $scratch/plan. Returns 1 on meeting the lock.
everything_plan() {
  bulk_own=" $(EXCLUDED=$everything_excluded awk -v security="$want_security" '
    (security == "false" || $3 == "security") && !index(ENVIRON["EXCLUDED"], " " $1 " ") && !seen[$1]++ { printf "%s ", $1 }' "$scratch/due")"
  if "$want_security" && [ "$bulk_own" = ' ' ]; then return 0; fi
  if ! plan_may_ask; then
    OWN=$bulk_own awk 'index(ENVIRON["OWN"], " " $1 " ") { newest[$1] = $2 }
      END { for (package in newest) print "+", package, newest[package], "replace" }' "$scratch/offered" >"$scratch/plan"
    return 0
  fi

  target_is_everything=true
  bulk_rehearse "$(everything_subject)" || return 1
  everything_find_trespass
  "$want_security" || [ -n "$everything_trespass" ] || return 0

  bulk_pin "$bulk_own"
  true >"$scratch/plan"
  [ -n "$target_packages" ] || return 0
  bulk_rehearse "$(everything_subject)" || return 1
  everything_find_trespass
  [ -z "$everything_trespass" ] ||
    fail package-unresolvable "To upgrade the other packages, $manager would also change $(bulk_words $everything_trespass), against exclude. Exclude the packages that need that too, or take it out of exclude."
}

# Sets everything_trespass to the excluded packages that the plan would change.
everything_find_trespass() {
  everything_trespass=
  [ -n "$excluded_patterns" ] || return 0
  for everything_package in $({ bulk_planned +; bulk_planned -; } | sort -u); do
    if everything_is_excluded "$everything_package"; then everything_trespass="$everything_trespass $everything_package"; fi
  done
}

# Sets held_back_json and everything_remark, and warns of each kind of package that is left.
everything_find_held_back() {
  entries_predicted | sort >"$scratch/predicted"
  everything_unmet "$scratch/predicted" | EXCLUDED=$everything_excluded awk -v security="$want_security" '
    FILENAME == ARGV[1] { version[$1] = $2; next }
    security == "true" && $3 == "unclassified" && reason[$1] == "held" { next }
    {
      available[$1] = $2
      reason[$1] = security == "true" && $3 == "unclassified" ? $3 : "held"
      if (index(ENVIRON["EXCLUDED"], " " $1 " ")) reason[$1] = "excluded"
    }
    END { for (package in available) print package, version[package], available[package], reason[package] }
  ' "$scratch/predicted" - | sort >"$scratch/held"
  held_back_json=[$(awk "$DIFFERENCES_QUOTE"'{
    printf "%s{\"name\":%s,\"version\":%s,\"available\":%s,\"reason\":\"%s\"}", (NR > 1 ? "," : ""), quote($1), quote($2), quote($3), $4
  }' "$scratch/held")]
  everything_remark=
  [ -s "$scratch/held" ] || return 0
  everything_remark="; $(awk 'END { print NR }' "$scratch/held") held back"
  everything_warn_held_back excluded 'exclude leaves out'
  everything_warn_held_back held "$manager holds back, for a hold, lock, pin or exclusion on the target, or for their dependencies"
  everything_warn_held_back unclassified 'these may be security fixes and are left out, as their repository has no security metadata'
}

# everything_warn_held_back REASON CLAUSE
everything_warn_held_back() {
  everything_list=$(awk -v reason="$1" '$4 == reason { print $1, $2, "->", $3 }' "$scratch/held" | bulk_join)
  [ -z "$everything_list" ] || warn "$2: $everything_list"
}
