# The format for dnf and yum. ensure.sh describes the functions.

load repository/rpm_format.sh

# dnf 4 and yum pass over a definition that the user cannot read, so there it can hold the login. dnf 5
# would refuse to run for that user, and gets the login as two variables, each of which is a private file.
format_open() {
  rpm_format_open /etc/yum.repos.d
  [ -d /usr/share/dnf5 ] || [ -d /usr/lib/sysimage/libdnf5 ] || return 0
  # A variable's name has no dots or dashes.
  dnf_variable=volley_$(printf '%s\n' "$name" | sed 's/_/__/g; s/-/_1/g; s/[.]/_2/g')
  username_path=/etc/dnf/vars/${dnf_variable}_username
  login_path=/etc/dnf/vars/${dnf_variable}_password
}

# The login is not part of the URL, since dnf writes that to logs that every user can read.
format_print() {
  rpm_format_print "$url" "$1"
  [ -n "$username" ] || return 0
  if [ -n "$login_path" ]; then
    printf '%s\n' "username=\${${username_path##*/}}" "password=\${${login_path##*/}}"
  else
    print_rpm_login
  fi
}

format_write_wanted() {
  rpm_format_write_key || return
  [ -n "$username" ] && [ -n "$login_path" ] || return 0
  printf '%s\n' "$username" >"$scratch/wanted/username" && printf '%s\n' "$password" >"$scratch/wanted/login"
}

format_rehearse() {
  rpm_format_try_key --dbpath "$scratch/rehearsal/rpm"
  {
    mkdir "$scratch/rehearsal/repos" && format_print "$scratch/wanted/key" >"$scratch/rehearsal/repos/$name.repo"
  } || scratch_failed
  set -- "--setopt=reposdir=$scratch/rehearsal/repos" "--setopt=cachedir=$scratch/rehearsal/cache" \
    "--setopt=persistdir=$scratch/rehearsal/state"
  if [ -e "$scratch/wanted/username" ]; then
    {
      mkdir "$scratch/rehearsal/vars" && cp "$scratch/wanted/username" "$scratch/rehearsal/vars/${username_path##*/}" &&
        cp "$scratch/wanted/login" "$scratch/rehearsal/vars/${login_path##*/}"
    } || scratch_failed
    set -- "$@" "--setopt=varsdir=/usr/share/dnf5/vars.d,/etc/dnf/vars,$scratch/rehearsal/vars"
  fi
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
