# Settles exactly what the transaction is to do, and has the manager rehearse it.

load volley/download.sh volley/checksum.sh package/plan.sh package/rules.sh

# Sets target_move (install, upgrade, downgrade, uninstall, or empty for nothing to do),
# target_version, and target_file when it comes from `source`, or else target_copies, the
# ARCH/VERSION words from which target_packages is made. Returns 1 on meeting the lock.
target_choose() {
  target_move='' target_version='' target_file='' target_copies='' target_standing=''
  plan_removals='' plan_others=''
  target_present=${version:-$unfinished_version}

  if [ "$want_action" = uninstall ]; then
    target_move=uninstall target_version=$version
    fits "$version" || target_version=$unfinished_version
    target_find_leavers
    plan_rehearse
    return
  fi

  if [ -n "$target_present" ] && [ -n "$want_version" ]; then
    version_against "$target_present" "$want_version"
    [ "$order" != 1 ] || target_guard_downgrade "$want_version"
  fi
  if [ -n "$want_source" ]; then
    target_from_source
  else
    target_from_repository
  fi
}

# Sets target_copies to those that an uninstall takes.
target_find_leavers() {
  target_copies=
  for target_copy in $own_copies; do
    target_copy=${target_copy%/*}
    if fits "${target_copy#*/}"; then target_copies="$target_copies $target_copy"; fi
  done
}

# Makes target_copies the whole of the move.
target_set_packages() {
  target_packages='' target_marked=''
  target_add_packages
}

target_add_packages() {
  for target_copy in $target_copies; do target_packages="$target_packages $name_base/$target_copy"; done
  [ "$target_move" != uninstall ] && [ -n "$own_copies" ] || return 0
  for target_copy in $copies; do target_marked="$target_marked $name_base/${target_copy%%/*}"; done
}

# Fetches the source, and ends the task unless it holds what was asked for.
target_read_source() {
  target_fetch
  if ! archive_read "$target_file"; then
    fail source-invalid "$target_origin is not a binary .$ARCHIVE_TYPE package, which $manager needs. Check source."
  fi
  target_label=$archive_name${name_arch:+$ARCH_SEPARATOR$archive_arch}
  if [ "$archive_name" != "$name_base" ] || ! fits "$archive_version" || { [ -n "$name_arch" ] && ! arch_fits "$archive_arch"; }; then
    detail_text name "$target_label"
    detail_text version "$archive_version"
    fail source-mismatch "$target_origin holds $target_label $archive_version, not $want_name${want_version:+ $want_version}. Correct source, name or version."
  fi
  archive_check_arch
}

target_from_source() {
  target_read_source
  if ! name_means "$archive_arch"; then target_take_arch "$archive_arch" || return 0; fi
  target_version=$archive_version
  target_find_move
  [ -n "$target_move" ] || return 0
  # The file's dependencies come from the repository.
  manager_refresh || return 1
  target_warn_if_stale
  if [ "$ARCHIVE_TYPE" = rpm ]; then
    load package/signature.sh
    signature_admit
  fi
  plan_rehearse
}

# target_take_arch ARCH: the bare name turns out to mean that one. Fails if there is then nothing to do.
target_take_arch() {
  name_found_arch=$1
  package_observe
  target_present=${version:-$unfinished_version}
  ! is_settled
}

# A local file is copied too: the bytes that were checked are then the bytes that are installed.
target_fetch() {
  target_file=$scratch/package.$ARCHIVE_TYPE
  case $want_source in
    /*)
      target_origin=$want_source
      if [ ! -f "$want_source" ] || [ ! -r "$want_source" ]; then
        fail source-invalid "$want_source is not a readable file on the target. Upload it first, or give a URL."
      fi
      cat <"$want_source" 2>/dev/null >"$target_file" ||
        fail tmpdir-failed "Could not copy $want_source to $scratch_root. Make room there, or set TMPDIR."
      ;;
    *)
      download_has_checksum=false
      [ -z "$want_sha256" ] || download_has_checksum=true
      download "$want_source" "$target_file"
      target_origin=$url_shown
      ;;
  esac
  [ -n "$want_sha256" ] || return 0
  hash_file "$target_file"
  target_sha256=$(printf '%s' "$want_sha256" | tr A-F a-f)
  [ "$file_sha256" != "$target_sha256" ] || return 0
  detail_text expected "$target_sha256"
  detail_text actual "$file_sha256"
  fail checksum-mismatch "The SHA-256 of $target_origin is ${file_sha256:-unknown}, not $target_sha256. Find out why the file differs before changing sha256."
}

# target_refresh SUBJECT: returns 1 on meeting the lock.
target_refresh() {
  manager_refresh || return 1
  # Old lists can supply a version that was asked for, but cannot tell which one is the newest.
  if [ -n "$manager_stale" ] && "$want_newest"; then
    checks_enforce
    # Another user's refresh can fail for want of what only root may read.
    if ! dry_run || is_root; then
      manager_fail repository-failed "Could not refresh $manager's lists, so the newest version of $1 is unknown. Fix the repository, or name a version."
    fi
    warn "a real run fails while the lists cannot be refreshed, unless it names a version"
  fi
  target_warn_if_stale
}

# Sets $offers to the package's ARCH/VERSION words, and offered_versions. Returns 1 on meeting the lock.
target_list_offers() {
  listed_names=
  provider_add_listed
  manager_list "$want_name" || return 1
  offers=$(manager_read_offers <"$scratch/output")
  target_sort_offers
}

target_from_repository() {
  target_refresh "$want_name" && target_list_offers || return 1
  if [ -z "$offered_versions$name_arch$own_copies" ] && [ -n "$offers" ]; then
    target_take_arch "${offers%%/*}" || return 0
    target_sort_offers
  fi
  if [ -n "$want_version" ]; then
    # shellcheck disable=SC2086
    version_pick "$want_version" $offered_versions || target_not_found
    target_version=$picked
    target_find_move
    target_find_copies
    plan_rehearse
  elif [ -n "$offered_versions" ]; then
    target_ask_manager
  elif [ -n "$version" ]; then
    rules_warn_if_kept_back "$version" || warn "no repository offers $want_name, so it gets no upgrades"
  else
    target_not_found
  fi
}

# Sets offered_versions to those of $offers that the name means, each once.
target_sort_offers() {
  offered_versions=
  for target_offer in $offers; do
    case "$offered_versions " in *" ${target_offer#*/} "*) continue ;; esac
    if name_means "${target_offer%%/*}"; then offered_versions="$offered_versions ${target_offer#*/}"; fi
  done
}

# Sets target_copies for target_version. Libraries of several architectures can only move together.
target_find_copies() {
  target_machine=$(uname -m)
  target_copies=
  for target_offer in $offers; do
    case $target_version in '' | "${target_offer#*/}") ;; *) continue ;; esac
    name_means "${target_offer%%/*}" || continue
    case ${target_offer%%/*}:$target_copies in
      *: | "$target_machine":*) target_copies=${target_offer%%/*}/$target_version ;;
    esac
  done
  if [ -z "$target_version" ]; then
    # The manager chooses the architecture too, unless it could take a foreign copy for the one meant.
    [ -n "$name_arch" ] || { [ -z "$own_copies" ] && [ -n "$other_copies" ]; } || target_copies=/
  elif [ -n "$own_copies" ] && "$copies_may_coexist"; then
    for target_copy in $other_copies; do
      target_copy=${target_copy%%/*}/$target_version
      case " $offers " in *" $target_copy "*) target_copies="$target_copies $target_copy" ;; esac
    done
  fi
  target_copies=${target_copies:-$name_arch/$target_version}
}

# With no version named the manager chooses, as it alone knows its pins, priorities and vendors.
target_ask_manager() {
  target_move=install
  [ -z "$version" ] || target_move=upgrade
  target_find_copies
  plan_rehearse || return 1
  if ! "$plan_known"; then
    # shellcheck disable=SC2086
    version_pick '' $offered_versions $target_present
    plan_version=$picked
  fi
  target_version=${plan_version:-$target_present}
  [ -n "$target_version" ] || plan_refuse "$manager found no version of $want_name that it would install"
  target_find_move
  rules_warn_if_kept_back "$target_version"
  [ -n "$target_move" ] || return 0
  # The transaction names what the manager has chosen, which must have the same effect.
  target_find_copies
  target_set_packages
  case $target_copies in *' '*) plan_rehearse ;; esac
}

target_find_move() {
  target_move=install
  [ -n "$target_present" ] || return 0
  version_order "$target_present" "$target_version"
  case $order in
    -1) target_move=upgrade ;;
    0) [ -z "$version" ] || target_move= ;;
    1) target_guard_downgrade "$target_version"; target_move=downgrade ;;
  esac
}

target_guard_downgrade() {
  "$allow_downgrade" ||
    fail downgrade-refused "$want_name $target_present is newer than the $1 that was asked for. Set allow_downgrade=true to go back to it."
}

target_warn_if_stale() {
  [ -z "$manager_stale" ] ||
    warn "could not refresh $manager's lists, so the cached ones were used: $manager_stale"
}

target_not_found() {
  # shellcheck disable=SC2086
  json_words $offered_versions
  detail available "$json"
  rules_refuse_if_hidden
  [ -n "$offered_versions" ] ||
    fail package-not-found "No repository of $manager has a package named $want_name. Check the name, which must be a real package's and not one that it provides, or add its repository."
  # shellcheck disable=SC2086
  target_offer=$(printf '%s\n' $offered_versions |
    awk 'NR <= 20 { printf "%s%s", (NR > 1 ? ", " : ""), $0 } END { if (NR > 20) printf " and %d more", NR - 20 }')
  fail package-not-found "No repository of $manager has $want_name $want_version. Choose one of $target_offer, or give a source."
}
