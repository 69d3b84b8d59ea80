# Reads rpm's database and .rpm files. ensure.sh describes the functions.
#
# An epoch of 0 is left out of every version, as dpkg does and as dnf and zypper print them.

load volley/locks.sh

ARCHIVE_TYPE=rpm
ARCH_SEPARATOR=.
ARCHITECTURES='aarch64 armv7hl i386 i486 i586 i686 loongarch64 ppc ppc64 ppc64le riscv64 s390 s390x
  x86_64 x86_64_v2 x86_64_v3 x86_64_v4'
RPM_VERSION='%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}'

# A name can hold dots of its own, as python3.11 does.
database_split_name() {
  name_base=$want_name name_arch=
  case $want_name in
    *:*) invalid name "cannot hold a colon with $manager; write an architecture as NAME.ARCH, and a version in version" ;;
  esac
  for rpm_arch in noarch $ARCHITECTURES; do
    case $want_name in *."$rpm_arch") name_base=${want_name%.*} name_arch=$rpm_arch ;; esac
  done
}

# The only foreign packages that rpm takes are the 32-bit ones of a 64-bit system.
arch_is_foreign() {
  case $1 in i[3-6]86 | ppc | s390 | armv[5-7]*) [ -d /usr/lib64 ] ;; *) return 1 ;; esac
}

arch_fits() { [ "$1" = "$name_arch" ]; }

# Every package provides its own name, so one query finds it and whatever else has that name. After
# the word `=`, which nothing provides, the query goes on with the names that this one may be a
# spelling of. Signing keys are kept as packages that do not provide their name.
database_read() {
  if "$database_is_read_ahead"; then
    rpm_answer=${rpm_answers#*"no package provides @$name_base$NEWLINE"}
    rpm_answer=${rpm_answer%%"no package provides @"*}
  else
    rpm_words=
    rpm_add_words
    rpm_query
  fi
  rpm_is_past_name=false
  each_line "$rpm_answer" rpm_read_entry
  case $copies:$rpm_answer in :*error:*) database_failed "$rpm_answer" ;; esac
  # zypper replaces one architecture with another.
  [ "$manager" = zypper ] || copies_may_coexist=true
}

# Each name's part of the answer starts with the complaint that nothing provides @NAME.
database_read_ahead() {
  rpm_words=
  for want_name in $want_names; do
    database_split_name
    case $name_base in gpg-pubkey*) invalid name "cannot hold a signing key in a list; give $want_name a step of its own" ;; esac
    name_fold
    rpm_words="$rpm_words @$name_base"
    rpm_add_words
  done
  rpm_query
  case $rpm_answer in *error:*) database_failed "$rpm_answer" ;; esac
  rpm_answers=$rpm_answer database_is_read_ahead=true
}

rpm_add_words() {
  rpm_words="$rpm_words $name_base = $name_folded"
  for rpm_stem in "$name_base" "$name_folded"; do
    while case $rpm_stem in *[._-]*) ;; *) false ;; esac; do
      rpm_stem=${rpm_stem%[._-]*}
      rpm_words="$rpm_words $rpm_stem"
    done
  done
}

rpm_query() {
  rpm_selector=--whatprovides
  case $name_base in gpg-pubkey*) rpm_selector= ;; esac
  # A database that cannot be opened gives the same status as a package that is not in it.
  # shellcheck disable=SC2086
  rpm_answer=$(rpm -q $rpm_selector --queryformat "= %{NAME} %|ARCH?{%{ARCH}}:{noarch}| $RPM_VERSION\\n" -- $rpm_words 2>&1)
  case $rpm_answer in
    *"no package provides ="* | *"= is not installed"*) ;;
    *) database_failed "$rpm_answer" ;;
  esac
}

rpm_read_entry() {
  case $1 in
    '= '*) ;;
    *' =' | *' = '*) rpm_is_past_name=true; return ;;
    *) return ;;
  esac
  # shellcheck disable=SC2086
  set -- $1
  set -- "$2" "$3" "${4#0:}"
  if [ "$1" = "$name_base" ]; then
    case "$copies " in *" $2/$3/installed "*) ;; *) copies="$copies $2/$3/installed" ;; esac
  else
    name_note_lookalike "$@"
    "$rpm_is_past_name" || supplier="$1 $3"
  fi
}

database_replaces() {
  case $(rpm -q --queryformat ' [%{OBSOLETENAME} ][%{CONFLICTNAME} ]' -- "$1" 2>/dev/null) in
    *" $name_base "*) ;;
    *) return 1 ;;
  esac
}

# rpm records a package before it runs the package's scripts. A transaction's id is the time of its
# start, so the package belongs to the running one if that id is no older than the lock's holder.
database_in_flux() {
  lock_in_rpm || return 1
  [ $# -gt 0 ] || set -- "$want_name"
  rpm_latest=$(rpm -q --queryformat '%{INSTALLTID}\n' -- "$@" 2>/dev/null | sort -n | tail -n 1)
  awk -v latest="$rpm_latest" '
    $1 == "btime" { boot = $2 }
    FILENAME != "/proc/stat" { sub(/.*\) /, ""); exit !(latest + 0 >= int(boot + $20 / 100)) }
  ' /proc/stat "/proc/$lock_pid/stat" 2>/dev/null
}

# Signing keys are kept as packages, but importing one changes no software.
database_listing() {
  rpm -qa --queryformat "%{NAME}.%{ARCH} $RPM_VERSION\\n" | grep -v '^gpg-pubkey\.' | sort
}

database_entries() { awk 'NF == 2 { sub(/^0:/, "", $2); print $1, $2, "installed" }' | database_shorten 1; }

database_shorten() {
  rpm_natives=noarch
  for rpm_arch in $ARCHITECTURES; do arch_is_foreign "$rpm_arch" || rpm_natives="$rpm_natives|$rpm_arch"; done
  awk -v column="$1" -v suffix="[.]($rpm_natives)\$" '{ sub(suffix, "", $column); print }'
}

# Versions are split here because rpm.vercmp knows of epochs and releases only from rpm 4.16.
RPM_COMPARE='
  local function parts(text)
    local epoch, rest = string.match(text, "^([0-9]+):(.*)")
    local version, release = string.match(rest or text, "^(.*)[-](.*)")
    return {epoch or "0", version or rest or text, release}
  end
  local function compare(one, other)
    local a, b, order = parts(one), parts(other), 0
    for i = 1, 3 do
      if order == 0 and a[i] and b[i] then order = rpm.vercmp(a[i], b[i]) end
    end
    return order
  end'

versions_keep_met() {
  rpm --eval "%{lua: $RPM_COMPARE"'
    for line in io.lines() do
      if compare(string.match(line, "^([^ ]+) ([^ ]+)")) >= 0 then io.stdout:write(line, string.char(10)) end
    end}' 2>/dev/null
}

# The versions travel in the environment, where neither the macro engine nor Lua reads them as code.
version_order() {
  order=$(VOLLEY_A=$1 VOLLEY_B=$2 rpm --eval "%{lua: $RPM_COMPARE"'
    local order = compare(os.getenv("VOLLEY_A"), os.getenv("VOLLEY_B"))
    print(order < 0 and "-1" or order > 0 and "1" or "0")}' 2>/dev/null)
  case $order in
    -1 | 0 | 1) ;;
    *) invalid version "cannot be compared: rpm does not accept '$1' or '$2'" ;;
  esac
}

# Without --nomanifest, rpm takes a text file for a list of other packages to read or fetch.
archive_read() {
  rpm_answer=$(rpm -qp --nomanifest --nosignature \
    --queryformat "%|SOURCERPM?{%{NAME} %{ARCH} $RPM_VERSION}|" "$1" 2>/dev/null) || return
  # shellcheck disable=SC2086
  set -- $rpm_answer
  [ $# = 3 ] || return 1
  archive_name=$1 archive_arch=$2 archive_version=${3#0:}
}

# The rehearsal refuses a file for another kind of machine.
archive_check_arch() { :; }
