# Reads rpm's database and .rpm files. ensure.sh describes the functions.
#
# An epoch of 0 is left out of every version, as dpkg does and as dnf and zypper print them.

load volley/locks.sh

ARCHIVE_TYPE=rpm
RPM_VERSION='%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}'

database_read() {
  # A database that cannot be opened gives the same status as a package that is not in it.
  if ! rpm_answer=$(rpm -q --queryformat "= %{NAME} $RPM_VERSION\\n" -- "$want_name" 2>&1); then
    case $rpm_answer in
      *error:*) database_failed "$rpm_answer" ;;
      *"is not installed"*) ;;
      *) database_failed "$rpm_answer" ;;
    esac
  fi
  each_line "$rpm_answer" rpm_read_entry
}

# rpm also answers to NAME-VERSION, so the name is compared.
rpm_read_entry() {
  case $1 in
    "= $want_name "*) set -- "${1##* }"; installed_versions="$installed_versions ${1#0:}" ;;
  esac
}

# rpm records a package before it runs the package's scripts. A transaction's id is the time of its
# start, so the package belongs to the running one if that id is no older than the lock's holder.
database_in_flux() {
  lock_in_rpm || return 1
  rpm_latest=$(rpm -q --queryformat '%{INSTALLTID}\n' -- "$want_name" 2>/dev/null | sort -n | tail -n 1)
  awk -v latest="$rpm_latest" '
    $1 == "btime" { boot = $2 }
    FILENAME != "/proc/stat" { sub(/.*\) /, ""); exit !(latest + 0 >= int(boot + $20 / 100)) }
  ' /proc/stat "/proc/$lock_pid/stat" 2>/dev/null
}

# Signing keys are kept as packages, but importing one changes no software.
database_listing() {
  rpm -qa --queryformat "%{NAME}.%{ARCH} $RPM_VERSION\\n" | grep -v '^gpg-pubkey\.' | sort
}

# The versions travel in the environment, where neither the macro engine nor Lua reads them as
# code. They are split here because rpm.vercmp knows of epochs and releases only from rpm 4.16.
version_order() {
  order=$(VOLLEY_A=$1 VOLLEY_B=$2 rpm --eval '%{lua:
    local function parts(text)
      local epoch, rest = string.match(text, "^([0-9]+):(.*)")
      local version, release = string.match(rest or text, "^(.*)[-](.*)")
      return {epoch or "0", version or rest or text, release}
    end
    local a, b, order = parts(os.getenv("VOLLEY_A")), parts(os.getenv("VOLLEY_B")), 0
    for i = 1, 3 do
      if order == 0 and a[i] and b[i] then order = rpm.vercmp(a[i], b[i]) end
    end
    print(order < 0 and "-1" or order > 0 and "1" or "0")}' 2>/dev/null)
  case $order in
    -1 | 0 | 1) ;;
    *) invalid version "cannot be compared: rpm does not accept '$1' or '$2'" ;;
  esac
}

# Without --nomanifest, rpm takes a text file for a list of other packages to read or fetch.
archive_read() {
  rpm_answer=$(rpm -qp --nomanifest --nosignature \
    --queryformat "%|SOURCERPM?{%{NAME} $RPM_VERSION}|" "$1" 2>/dev/null) || return
  archive_name=${rpm_answer%% *}
  archive_version=${rpm_answer#* }
  archive_version=${archive_version#0:}
  [ -n "$archive_name" ]
}
