# The format for dnf and yum. ensure.sh describes the functions.

load repository/rpm_format.sh

format_open() { rpm_format_open /etc/yum.repos.d; }

# The login has lines of its own, since dnf writes a URL to logs that every user can read.
format_print() {
  rpm_format_print "$url" "$1"
  [ -n "$username" ] || return 0
  if [ -d /usr/share/dnf5 ] || [ -d /usr/lib/sysimage/libdnf5 ]; then
    # dnf 5 would take these for an escape and a variable.
    print_rpm_login | sed 's/[\\$]/\\&/g'
  else
    print_rpm_login
  fi
}

format_write_wanted() { rpm_format_write_key; }

format_rehearse() {
  rpm_format_try_key --dbpath "$scratch/rehearsal/rpm"
  {
    mkdir "$scratch/rehearsal/repos" && format_print "$scratch/wanted/key" >"$scratch/rehearsal/repos/$name.repo"
  } || scratch_failed
  set -- "--setopt=reposdir=$scratch/rehearsal/repos" "--setopt=cachedir=$scratch/rehearsal/cache" \
    "--setopt=persistdir=$scratch/rehearsal/state"
  if [ "$manager" = yum ]; then
    dnf_make_cache "$@" "--setopt=logfile=$scratch/rehearsal/log"
  else
    dnf_make_cache "$@" "--setopt=logdir=$scratch/rehearsal" "--setopt=system_cachedir=$scratch/rehearsal/cache"
  fi
}

format_met_unsigned_index() {
  grep -qE 'GPG signature is not available|repomd\.xml\.asc: \[Errno 14\].*(Error 40[34]|open file)' "$scratch/output"
}

format_refresh() { dnf_make_cache; }

# dnf_make_cache OPTION...: the only key that -y can accept is the one in the definition. yum would
# fall back on its old lists, and exit with 0.
dnf_make_cache() {
  manager_call "$manager" -y "$@" '--disablerepo=*' "--enablerepo=$name" --setopt=exit_on_lock=True \
    '--setopt=*.skip_if_unavailable=False' '--setopt=*.metadata_expire=0' makecache &&
    ! grep -q 'repomd.xml: \[Errno' "$scratch/output"
}

# Each keeps a keyring for the repository with its lists, or beside them.
format_forget() (
  set +f
  rm -rf /var/cache/dnf/"$name"-???????????????? /var/cache/libdnf5/"$name"-???????????????? \
    /var/cache/yum/*/*/"$name" /var/lib/yum/repos/*/*/"$name"
)
