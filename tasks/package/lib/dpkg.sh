# Reads dpkg's database and .deb files. ensure.sh describes the functions.

ARCHIVE_TYPE=deb
ARCH_SEPARATOR=:
ARCHITECTURES='amd64 arm64 armel armhf i386 loong64 mips64el mipsel ppc64el riscv64 s390x'

dpkg_native=

database_split_name() {
  name_base=${want_name%%:*} name_arch=
  case $want_name in *:any) ;; *:*) name_arch=${want_name#*:} ;; esac
}

# apt takes `all` and `native` for the system's own architecture.
arch_is_foreign() {
  case $1 in all | native) return 1 ;; esac
  dpkg_find_native
  [ "$1" != "$dpkg_native" ]
}

dpkg_find_native() { dpkg_native=${dpkg_native:-$(dpkg --print-architecture)}; }

arch_fits() { [ "$1" = "$name_arch" ] || { ! arch_is_foreign "$1" && ! arch_is_foreign "$name_arch"; }; }

# An install leaves it to the repository to judge the name. Other actions read every package, which
# dpkg has to do anyway, to see whether the name stands for another one.
database_read() {
  set --
  [ "${want_action-install}" != install ] || set -- "$name_base"
  "$database_is_read_ahead" || dpkg_query "$@"
  dpkg_separators=$IFS IFS=$NEWLINE
  # shellcheck disable=SC2086
  set -- $dpkg_answer
  IFS=$dpkg_separators
  for dpkg_line; do
    case $dpkg_line in "=${name_folded%%[._-]*}"* | =*" $name_base"[,\ ]*) dpkg_read_entry "$dpkg_line" ;; esac
  done
}

dpkg_query() {
  # shellcheck disable=SC2016
  dpkg_answer=$(dpkg-query --show --showformat='=${Package} ${Status} ${binary:Package} ${Architecture} ${Version} =${Multi-Arch} ${Provides},\n' \
    -- "$@" 2>&1)
  [ $? -le 1 ] || database_failed "$dpkg_answer"
}

# No names are given to dpkg, whose complaint about a missing one could land in the middle of a line.
# Only the lines that may matter are kept, as database_read goes through them for each name.
database_read_ahead() {
  dpkg_query
  dpkg_stems=
  for dpkg_name in $want_names; do dpkg_stems=${dpkg_stems:+$dpkg_stems$NEWLINE}${dpkg_name%%[._:-]*}; done
  dpkg_answer=$(printf '%s\n' "$dpkg_answer" | grep -iF -- "$dpkg_stems")
  database_is_read_ahead=true
}

dpkg_read_entry() {
  # shellcheck disable=SC2086
  set -- ${1#=}
  case $3:$4 in
    *:not-installed) return ;;
    *:config-files) [ "${want_action-}:$1" = "uninstall:$name_base" ] && "$options_purge" || return 0 ;;
  esac
  [ $# -ge 8 ] || return 0
  if [ "$1" != "$name_base" ]; then
    name_note_lookalike "$1" "$6" "$7"
    dpkg_package="$1 $7"
    shift 8
    case " $*" in *" $name_base"[,\ ]*) supplier=$dpkg_package ;; esac
    return
  fi
  case $5:$6 in *:*:* | *:all) ;; *) dpkg_native=$6 ;; esac
  [ "$8" != =same ] || copies_may_coexist=true
  case $3:$4 in
    ok:installed | ok:triggers-pending) copies="$copies $6/$7/installed" ;;
    *) copies="$copies $6/$7/$4" ;;
  esac
}

database_replaces() {
  # shellcheck disable=SC2016
  case $(dpkg-query --show --showformat=' ${Conflicts}, ${Breaks}, ${Replaces},' -- "$1" 2>/dev/null) in
    *" $name_base"[,\ ]*) ;;
    *) return 1 ;;
  esac
}

# dpkg calls a package installed only once its scripts have run.
database_in_flux() { return 1; }

database_listing() {
  # shellcheck disable=SC2016
  dpkg-query --show --showformat='${db:Status-Status} ${binary:Package} ${Version}\n' |
    grep -v '^not-installed '
}

database_entries() {
  awk 'NF == 3 && $1 != "config-files" { print $2, $3, $1 == "triggers-pending" ? "installed" : $1 }' | database_shorten 1
}

database_shorten() {
  dpkg_find_native
  awk -v column="$1" -v suffix=":($dpkg_native|all)\$" '{ sub(suffix, "", $column); print }'
}

versions_keep_met() {
  while read -r dpkg_have dpkg_need dpkg_rest; do
    if dpkg --compare-versions "$dpkg_have" ge "$dpkg_need" 2>/dev/null; then
      printf '%s\n' "$dpkg_have $dpkg_need $dpkg_rest"
    fi
  done
}

version_order() {
  if dpkg --compare-versions "$1" lt "$2" 2>/dev/null; then
    order=-1
  elif dpkg --compare-versions "$1" gt "$2" 2>/dev/null; then
    order=1
  elif dpkg --compare-versions "$1" eq "$2" 2>/dev/null; then
    order=0
  else
    invalid version "cannot be compared: dpkg does not accept '$1' or '$2'"
  fi
}

archive_read() {
  # shellcheck disable=SC2016
  dpkg_answer=$(dpkg-deb --show --showformat='${Package} ${Architecture} ${Version}' "$1" 2>/dev/null) ||
    return
  # shellcheck disable=SC2086
  set -- $dpkg_answer
  archive_name=${1-} archive_arch=${2-} archive_version=${3-}
  [ $# = 3 ]
}

# apt's rehearsal lets a file of any architecture through, and dpkg refuses it only later.
archive_check_arch() {
  arch_is_foreign "$archive_arch" || return 0
  dpkg --print-foreign-architectures | grep -qxF -- "$archive_arch" ||
    fail source-invalid "$target_origin is for $archive_arch, and the target is $dpkg_native. Give the file for $dpkg_native, or run dpkg --add-architecture first."
}
