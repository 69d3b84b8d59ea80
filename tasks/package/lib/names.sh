# Tells which of a package's architectures a name means, and notices a name that only resembles one.
#
# A copy is one entry of the database, written ARCH/VERSION/STATE. A bare name means the native copy,
# or a foreign one if that is all there is. To uninstall, it means every copy.

# The architecture that a bare name has turned out to mean, once the repository or the source has told.
name_found_arch=

# Sets name_base, and name_arch, which is empty for a bare name.
name_split() {
  database_split_name
  name_arch=${name_arch:-$name_found_arch}
}

# name_means ARCH
name_means() {
  if [ -n "$name_arch" ]; then
    arch_fits "$1"
  else
    [ "${want_action-}" = uninstall ] || ! arch_is_foreign "$1"
  fi
}

# Divides $copies into own_copies, which the name means, and other_copies.
name_sort_copies() {
  own_copies='' other_copies=''
  for name_copy in $copies; do
    if name_means "${name_copy%%/*}"; then
      own_copies="${own_copies:+$own_copies }$name_copy"
    else
      other_copies="${other_copies:+$other_copies }$name_copy"
    fi
  done
  [ -z "$name_arch$own_copies" ] && [ -n "$other_copies" ] || return 0
  # A foreign library does not stand in for a native one that could be installed beside it.
  [ "${want_action-}" != install ] || ! "$copies_may_coexist" || return 0
  name_arch=${other_copies%%/*}
  name_sort_copies
}

# name_describe_copies COPY...: sets $name_copies to a list for a message.
name_describe_copies() {
  name_copies=
  for name_copy; do
    name_version=${name_copy#*/}
    name_copies="${name_copies:+$name_copies, }$name_base$ARCH_SEPARATOR${name_copy%%/*} ${name_version%/*}"
  done
}

# Whether the name is bare, and the source's file is named after a foreign architecture.
name_source_suggests_another_arch() {
  [ -z "$name_arch" ] || return 1
  for name_known in $ARCHITECTURES; do
    case ${want_source%%[?#]*} in
      *[._]"$name_known.$ARCHIVE_TYPE") arch_is_foreign "$name_known" && return ;;
    esac
  done
  return 1
}

# Sets name_folded to name_base in lower case, without starting a process.
name_fold() {
  name_folded=$name_base
  case $name_base in *[A-Z]*) ;; *) return 0 ;; esac
  for name_pair in Aa Bb Cc Dd Ee Ff Gg Hh Ii Jj Kk Ll Mm Nn Oo Pp Qq Rr Ss Tt Uu Vv Ww Xx Yy Zz; do
    while case $name_folded in *"${name_pair%?}"*) ;; *) false ;; esac; do
      name_folded=${name_folded%%"${name_pair%?}"*}${name_pair#?}${name_folded#*"${name_pair%?}"}
    done
  done
}

# name_note_lookalike NAME ARCH VERSION: sets $lookalike if the name is a way to spell this package.
name_note_lookalike() {
  name_version=${3#*:}
  for name_spelling in "$name_base" "$name_folded"; do
    case $name_spelling in
      "$1" | "$1"[._]"$2" | "$1"[-_]"${name_version%-*}" | "$1"[-_]"$name_version" | "$1"[-_]"$name_version"[._]"$2")
        lookalike="$1 $3"
        ;;
    esac
  done
}

# With no copy under the name, refuses it if it stands for an installed package, which would stay
# as it is. Otherwise it may say more in $outcome.
name_explain_absence() {
  if [ -n "$other_copies" ]; then
    # shellcheck disable=SC2086
    name_describe_copies $other_copies
    outcome="$outcome; there is only $name_copies"
  elif [ -n "$lookalike" ]; then
    invalid name "must be a package's exact name, and '$want_name' only resembles the installed $lookalike; use ${lookalike% *}, with any version in version"
  elif [ -n "$supplier" ] && [ -z "$name_arch" ]; then
    # A successor provides the name of the package that it has replaced, which is rightly gone.
    if [ "$want_action" != status ] && ! database_replaces "${supplier% *}"; then
      invalid name "must be a package's own name, and '$want_name' is one that the installed $supplier provides; use ${supplier% *}, or add an architecture to mean only a package of that very name"
    fi
    outcome="no package named $want_name is installed, but $supplier provides it"
  fi
}
