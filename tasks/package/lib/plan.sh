# Has the manager rehearse the target_* move, and reads what else it would change.

PLAN_NAMED_PACKAGES=5

# Sets plan_known, plan_version (empty if the package stays as it is), plan_removals, and
# plan_others, which names the other packages that arrive or change version. Returns 1 on meeting the lock.
plan_rehearse() {
  plan_known=false plan_version='' plan_removals='' plan_others=''
  target_set_packages
  plan_may_ask || return 0
  set -- "$target_move $want_name${target_version:+ $target_version}"
  plan_ask plan_refuse "$1" || return 1
  plan_known=true
  plan_read <"$scratch/plan"
  # A manager can call it a success to leave out what it was asked for.
  if [ "$target_move" = uninstall ]; then
    "$plan_removes_own" || plan_refuse "$manager would not $1"
  elif [ -n "$target_version" ]; then
    [ -n "$plan_version" ] || plan_refuse "$manager would not $1"
  fi
}

plan_may_ask() {
  provider_can_rehearse && return
  warn "dependencies were not checked, as $manager works them out only for root"
  return 1
}

# plan_ask REFUSE INFINITIVE: leaves the manager's plan in $scratch/plan, or calls the function REFUSE
# with a clause. Returns 1 on meeting the lock.
plan_ask() {
  provider_rehearse
  plan_status=$?
  database_unchanged || return 1
  if [ "$plan_status" != 0 ]; then
    provider_met_lock && return 1
    "$1" "$manager cannot $2"
  fi
  provider_read_plan <"$scratch/output" >"$scratch/plan"
}

# Writes the plan of a move that could not be rehearsed, as far as the request itself tells it.
plan_guess() {
  if [ "$target_move" = uninstall ]; then
    for plan_copy in $target_copies; do echo "- $name_base$ARCH_SEPARATOR${plan_copy%%/*} ${plan_copy#*/}"; done
  else
    echo "+ $name_base${name_arch:+$ARCH_SEPARATOR$name_arch} $target_version replace"
  fi
}

# plan_refuse CLAUSE
plan_refuse() {
  rules_find
  [ -z "$rules" ] || manager_fail package-unresolvable "$1, which is subject to $rules. Lift that, or fix the cause below."
  manager_fail package-unresolvable "$1. Fix the cause below first."
}

plan_read() {
  plan_shorten "$name_base${name_arch:+$ARCH_SEPARATOR$name_arch}" "$name_arch"
  plan_own=$plan_package plan_arrivals=' ' plan_leavers=' ' plan_count=0 plan_removes_own=false
  while read -r plan_sign plan_package plan_new_version _; do
    case $plan_package in *"$ARCH_SEPARATOR"*) plan_shorten "$plan_package" "${plan_package##*"$ARCH_SEPARATOR"}" ;; esac
    if [ "$plan_sign" = + ]; then plan_note_arrival "${plan_new_version#0:}"; else plan_note_leaver; fi
  done
  [ "$plan_count" -le "$PLAN_NAMED_PACKAGES" ] || plan_others="$plan_others and $((plan_count - PLAN_NAMED_PACKAGES)) more"
  # A package that leaves and arrives is only changing its version.
  for plan_package in $plan_leavers; do
    case $plan_arrivals in *" $plan_package "*) ;; *) plan_removals="${plan_removals:+$plan_removals }$plan_package" ;; esac
  done
}

# plan_shorten PACKAGE ARCH: sets plan_package to it, with the architecture only if that is foreign.
plan_shorten() {
  plan_package=$1
  [ -z "$2" ] || arch_is_foreign "$2" || plan_package=${1%"$ARCH_SEPARATOR"*}
}

plan_note_arrival() {
  case $plan_arrivals in *" $plan_package "*) return ;; esac
  plan_arrivals="$plan_arrivals$plan_package "
  if [ "$plan_package" = "$plan_own" ]; then
    plan_version=$1
    return
  fi
  plan_count=$((plan_count + 1))
  [ "$plan_count" -gt "$PLAN_NAMED_PACKAGES" ] || plan_others="${plan_others:+$plan_others, }$plan_package $1"
}

plan_note_leaver() {
  if [ "$plan_package" = "$plan_own" ] || {
    [ "$target_move:$name_arch" = uninstall: ] && [ "${plan_package%"$ARCH_SEPARATOR"*}" = "$name_base" ] &&
      case $target_copies in *" ${plan_package##*"$ARCH_SEPARATOR"}/"*) ;; *) false ;; esac
  }; then
    plan_removes_own=true
  else
    case $plan_leavers in *" $plan_package "*) ;; *) plan_leavers="$plan_leavers$plan_package " ;; esac
  fi
}
