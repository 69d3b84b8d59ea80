# shellcheck disable=SC2086
# The task `package` for the driver, given a list of names in want_names.
#
# Each name means what it means alone, and is judged by the same functions. All of them are answered
# from one look at the database, and those that are not yet right go into one transaction.

several_status='' several_standing='up to date'

several_ensure() { converge several "$want_lock_timeout"; }

report_state() {
  report_package "$several_status" '' ''
  report_differences
}

# Sets several_pending to the names that may need a change, several_present and several_absent, and
# several_status if those are all on one side.
several_observe() {
  claim=package several_pending='' several_present='' several_absent='' several_status=''
  [ -n "$manager" ] && [ "$want_names" != ' ' ] || return 0
  database_read_ahead
  several_outcome=${outcome-}
  for want_name in $want_names; do
    look
    if [ -n "$version" ]; then several_present="$several_present $want_name"; else several_absent="$several_absent $want_name"; fi
    is_settled || several_pending="$several_pending $want_name"
  done
  # is_settled has put a single name's sentence there.
  outcome=$several_outcome
  [ -n "$several_absent" ] || several_status=installed
  [ -n "$several_present" ] || several_status=uninstalled
  [ -n "$several_present" ] || return 0
  is_any_installed=true
  if ! "$applied" && database_in_flux $several_present; then in_flux=true; fi
}

several_compare() {
  if [ -n "$manager" ] && [ -z "$several_pending" ]; then
    several_settle
  elif ! "$prepared"; then
    intend "$want_action$several_pending" ''
  elif [ -z "$target_packages" ]; then
    several_settle
  else
    bulk_intend
    case $want_action in
      install) expect several_status installed ;;
      uninstall) expect several_status uninstalled; expect several_pending '' ;;
    esac
  fi
}

several_settle() {
  several_sentence=
  case $want_action:$want_newest in
    *:true) several_add_clause "$several_standing" $several_present ;;
    install:*) several_add_clause 'already installed' $several_present ;;
    *) several_add_clause installed $several_present ;;
  esac
  several_add_clause 'not installed' $several_absent
  settled "${several_sentence:-the list of names is empty}"
}

# several_add_clause STATE NAME...
several_add_clause() {
  several_state=$1
  shift
  [ $# -gt 0 ] || return 0
  several_clause=
  for several_name; do several_clause=${several_clause:+$several_clause, }$several_name; done
  if [ $# = 1 ]; then several_clause="$several_clause is"; else several_clause="$several_clause are"; fi
  several_sentence="${several_sentence:+$several_sentence; }$several_clause $several_state"
}

several_check() {
  load package/bulk.sh
  bulk_checks
}

several_is_locked() { package_is_locked; }

several_prepare() {
  change_begin
  several_observe
  ! "$in_flux" || return 1
  [ -n "$several_pending" ] || return 0
  if "$want_newest" && [ -n "$several_present" ]; then bulk_open true; else bulk_open false; fi
  several_subject=$(bulk_words $several_pending) several_half_installed=''
  if [ "$want_action" = uninstall ]; then several_plan_uninstall; else several_plan_arrivals; fi || return 1
  [ -n "$target_packages" ] || return 0
  checks_enforce
  [ "$want_action" = uninstall ] || change_fetch_if_stale "$several_subject"
}

several_apply() { bulk_apply; }

# Adds target_copies to the move, and their packages to bulk_own.
several_add_copies() {
  target_add_packages
  for several_copy in $target_copies; do
    several_arch=${several_copy%%/*}
    plan_shorten "$name_base${several_arch:+$ARCH_SEPARATOR$several_arch}" "$several_arch"
    bulk_own="$bulk_own$plan_package "
  done
  [ "$unfinished_state" != half-installed ] || several_half_installed=$unfinished_state
}

several_rehearse() {
  unfinished_state=$several_half_installed
  bulk_rehearse "$several_subject"
}

# several_require SIGN PACKAGE...: a manager can call it a success to leave out what it was asked for.
several_require() {
  several_planned=$NEWLINE$(bulk_planned "$1")$NEWLINE
  shift
  for several_package; do
    case $several_planned in *"$NEWLINE$several_package$NEWLINE"*) continue ;; esac
    name_base=${several_package%%:*}
    plan_refuse "$manager would not $target_move $several_package"
  done
}

several_plan_uninstall() {
  for want_name in $several_pending; do
    look
    target_find_leavers
    several_add_copies
    plan_guess >>"$scratch/plan"
  done
  several_rehearse || return 1
  several_require - $bulk_own
  bulk_read_plan
}

# Plans an install or an upgrade, and leaves target_packages empty if there is nothing to do.
several_plan_arrivals() {
  target_refresh "each of $several_subject" || return 1
  listed_names=
  for want_name in $several_pending; do
    look
    provider_add_listed
  done
  manager_list "$several_subject" || return 1
  cp "$scratch/output" "$scratch/offers"
  several_sort_by_offers

  # dnf has no command that both installs and upgrades to the newest. So the manager first chooses the
  # upgrades, and is then asked to install those very versions along with the new packages.
  if [ -n "$several_upgrades" ]; then
    target_move=upgrade
    several_add_names $several_upgrades
    several_rehearse || return 1
  fi
  if [ -n "$several_installs" ]; then
    if [ -n "$several_upgrades" ] && provider_can_rehearse; then bulk_pin "$bulk_own"; fi
    several_upgraded=$bulk_own target_move=install
    several_add_names $several_installs
    several_rehearse || return 1
    several_require + ${bulk_own#"$several_upgraded"}
  fi
  bulk_read_plan
  several_refuse_conflict
  several_warn_if_kept_back
  [ -n "$predicted_differences" ] || target_packages=
}

# Looks at want_name, and sets $offers and offered_versions for it.
several_look_with_offers() {
  look
  offers=$(manager_read_offers <"$scratch/offers")
  target_sort_offers
}

# Divides the pending names into several_installs and several_upgrades, or ends the task with all
# those that no repository has.
several_sort_by_offers() {
  several_installs='' several_upgrades='' several_missing='' several_unoffered=''
  for want_name in $several_pending; do
    several_look_with_offers
    if [ -z "$offered_versions$name_arch$own_copies" ] && [ -n "$offers" ]; then
      several_take_arch "${offers%%/*}"
      is_settled && continue
    fi
    case ${offered_versions:+offered}:${version:+installed} in
      offered:installed) several_upgrades="$several_upgrades $want_name" ;;
      offered:) several_installs="$several_installs $want_name" ;;
      :installed) several_unoffered="$several_unoffered $want_name" ;;
      :) several_missing="$several_missing $want_name" ;;
    esac
  done
  [ -z "$several_missing" ] || several_not_found $several_missing
}

# several_take_arch ARCH: the bare name turns out to mean that one, from here on.
several_take_arch() {
  want_names="${want_names%% "$want_name" *} $want_name$ARCH_SEPARATOR$1 ${want_names#* "$want_name" }"
  set -- "$want_name$ARCH_SEPARATOR$1"
  several_observe
  want_name=$1
  several_look_with_offers
}

several_not_found() {
  json_words "$@"
  detail names "$json"
  detail available '[]'
  want_name=$1
  several_look_with_offers
  rules_refuse_if_hidden
  fail package-not-found "No repository of $manager has a package named $(bulk_words "$@"). Check each name, which must be a real package's and not one that it provides, or add its repository."
}

# several_add_names NAME...: adds them to the move, with no version, which the manager is to choose.
several_add_names() {
  for want_name; do
    several_look_with_offers
    target_version=
    target_find_copies
    # Libraries of several architectures can only move together.
    if [ -n "$own_copies" ] && "$copies_may_coexist"; then
      for several_copy in $other_copies; do
        case " $offers" in *" ${several_copy%%/*}/"*) target_copies="$target_copies ${several_copy%%/*}/" ;; esac
      done
    fi
    several_add_copies
    if ! provider_can_rehearse; then
      version_pick '' $offered_versions $version
      target_version=$picked
      plan_guess >>"$scratch/plan"
      target_version=
    fi
  done
}

# Even allow_removals does not let one name of the list push another out.
several_refuse_conflict() {
  for several_package in $plan_removals; do
    for want_name in $several_present; do
      name_split
      plan_shorten "$want_name" "$name_arch"
      [ "$plan_package" != "$several_package" ] ||
        fail package-unresolvable "To $target_move $several_subject, $manager would remove $want_name, which is in the list too. Take one of them out."
    done
  done
}

several_warn_if_kept_back() {
  for want_name in $several_upgrades $several_installs $several_unoffered; do
    several_look_with_offers
    plan_shorten "$name_base${name_arch:+$ARCH_SEPARATOR$name_arch}" "$name_arch"
    several_arrival=$(printf '%s\n' "$predicted_differences" | awk -v package="$plan_package" '$1 "" == package && $3 != "-" { print $3; exit }')
    if rules_warn_if_kept_back "${several_arrival:-$version}"; then
      several_standing="the newest that $manager would choose"
    elif [ -z "$offered_versions" ]; then
      warn "no repository offers $want_name, so it gets no upgrades"
    fi
  done
}
