# What several.sh and everything.sh share: one transaction for many packages.
#
# They set the move (see manager.sh), and bulk_own to the packages that were asked for, each between
# spaces and spelt as in differences.sh. The transaction is the very command that was rehearsed last,
# and counts as a success only if the database then has every difference that was predicted.

load package/change.sh

BULK_NAMED_PACKAGES=20

# bulk_open MAY_BE_NEEDLESS
bulk_open() {
  change_open "$1"
  target_move=$want_action target_version='' target_file='' plan_removals='' bulk_own=' '
  predicted_differences='' bulk_has_kernel=false
  true >"$scratch/plan"
}

bulk_checks() {
  change_checks
  if "$prepared" && "$bulk_has_kernel" && [ -d /boot ]; then check_disk "$want_free_mb" /boot; fi
}

# bulk_rehearse SUBJECT: returns 1 on meeting the lock. If this user may not rehearse, the guess that
# the caller has left in $scratch/plan stands.
bulk_rehearse() {
  plan_may_ask || return 0
  plan_ask bulk_refuse "$target_move $1"
}

# bulk_refuse CLAUSE: names the host's rule for the first package of the move that has one.
bulk_refuse() {
  for bulk_word in $target_packages; do
    name_base=${bulk_word%%/*}
    rules_find
    [ -z "$rules" ] || plan_refuse "$1"
  done
  manager_fail package-unresolvable "$1. Fix the cause below first."
}

# bulk_planned SIGN: prints the packages that arrive (+) or leave (-) in the plan.
bulk_planned() { database_shorten 2 <"$scratch/plan" | awk -v sign="$1" '$1 == sign && !seen[$2]++ { print $2 }'; }

# bulk_pin PACKAGES: sets the move to those of the packages that arrive in the plan, at its versions.
bulk_pin() {
  target_packages=$(awk '$1 == "+" { print $2, $2, $3 }' "$scratch/plan" | database_shorten 1 |
    WANTED=" $1 " awk -v separator="[$ARCH_SEPARATOR][^$ARCH_SEPARATOR]*\$" '
      index(ENVIRON["WANTED"], " " $1 " ") && !seen[$2]++ {
        if (match($2, separator)) print substr($2, 1, RSTART - 1) "/" substr($2, RSTART + 1) "/" $3
        else print $2 "//" $3
      }')
  target_marked='' target_is_everything=false
  for bulk_word in $target_packages; do target_marked="$target_marked ${bulk_word%/*}"; done
}

# Reads the plan, and refuses a downgrade that was not allowed.
bulk_read_plan() {
  differences_predict
  bulk_arrivals=" $(bulk_planned + | tr '\n' ' ')"
  for bulk_package in $bulk_arrivals; do
    if is_kernel_package "$bulk_package"; then bulk_has_kernel=true; fi
  done
  # A package that leaves and arrives is only changing its version, as when an old kernel makes room.
  for bulk_package in $(bulk_planned -); do
    case $bulk_arrivals in *" $bulk_package "*) continue ;; esac
    case $target_move:$bulk_own in uninstall:*" $bulk_package "*) continue ;; esac
    plan_removals="${plan_removals:+$plan_removals }$bulk_package"
  done
  "$allow_downgrade" && return
  bulk_downgrades=$(database_shorten 2 <"$scratch/plan" | awk '$4 == "downgrade" && !seen[$2]++ { print $2 " to " $3 }' | bulk_join)
  [ -z "$bulk_downgrades" ] ||
    fail downgrade-refused "$manager would downgrade $bulk_downgrades. Look for a pin or a dependency that asks for that, or set allow_downgrade=true."
}

# Joins the lines of stdin with commas, and only counts those beyond the first few.
bulk_join() {
  awk -v most="$BULK_NAMED_PACKAGES" 'NF && ++count <= most { printf "%s%s", (count > 1 ? ", " : ""), $0 }
    END { if (count > most) printf " and %d more", count - most }'
}

# bulk_words WORD...: prints them as bulk_join does.
bulk_words() { printf '%s\n' "$@" | bulk_join; }

# bulk_phrase DIFFERENCES: sets change_subject, such as `ledger 2.0-1, shop 1.0-1 -> 2.0-1`, and
# change_object, which adds the packages that come with those.
bulk_phrase() {
  change_subject=$(bulk_list_differences "$1" 1)
  bulk_others=$(bulk_list_differences "$1" 0)
  if [ -n "$change_subject" ]; then
    change_object=$change_subject${bulk_others:+, with $bulk_others}
  else
    # A purge of what a package has left behind is no difference.
    # shellcheck disable=SC2086
    change_subject=${bulk_others:-$(bulk_words $bulk_own)}
    change_object=$change_subject
  fi
}

# bulk_list_differences DIFFERENCES IS_OWN
bulk_list_differences() {
  printf '%s\n' "$1" | OWN=$bulk_own awk -v wants_own="$2" -v move="$target_move" '
    !NF || (index(ENVIRON["OWN"], " " $1 " ") > 0) != wants_own { next }
    $3 != "-" { print $1, ($2 == "-" || $2 "" == $3 "" ? "" : $2 " -> ") $3 }
    $3 == "-" && wants_own && move == "uninstall" { print $1, $2 }' | bulk_join
}

# bulk_intend [REMARK]: tells the driver of the move.
bulk_intend() {
  bulk_remark=${1-}
  bulk_phrase "$predicted_differences"
  change_guard_removals
  if [ -n "$plan_removals" ] && dry_run; then warn "would also remove: $plan_removals"; fi
  intend "$target_move $change_object$bulk_remark" "${target_move%e}ed $change_object$bulk_remark"
}

bulk_apply() {
  change_transact || return 1
  bulk_missed=$(printf '%s\n' "$differences" = "$predicted_differences" |
    awk '$0 == "=" { is_prediction = 1; next } !is_prediction { made[$0] } is_prediction && NF && !($0 in made) { print $1 }' | bulk_join)
  if [ -n "$manager_trouble" ]; then
    manager_fail package-failed "Could not $target_move $change_subject: $manager_trouble${bulk_missed:+, and these are not as planned: $bulk_missed}. Fix the cause below first."
  fi
  [ -z "$bulk_missed" ] ||
    manager_fail verify-failed "$manager reported success when asked to $target_move $change_subject, but these are not as planned: $bulk_missed. Look for a hold, a lock or an exclusion, and at manager_options."
  [ -z "$plan_removals" ] || warn "also removed: $plan_removals"
  bulk_phrase "$differences"
  outcome="${target_move%e}ed $change_object$bulk_remark"
}
