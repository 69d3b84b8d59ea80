# The format for zypper. ensure.sh describes the functions.

load repository/rpm_format.sh

format_open() {
  rpm_format_open /etc/zypp/repos.d
  login_path=/etc/zypp/credentials.d/volley-$name
}

format_print() {
  rpm_format_print "$url${username:+?credentials=${login_path##*/}}" "$1"
  printf '%s\n' pkg_gpgcheck=1 autorefresh=1 type=rpm-md
}

format_write_wanted() {
  rpm_format_write_key || return
  [ -z "$username" ] || print_rpm_login >"$scratch/wanted/login"
}

# zypper trusts every key that rpm has, so the rehearsal has a root folder of its own, where rpm has only
# this one. It gets what zypper needs to fill in the variables of a URL.
format_rehearse() {
  if ! is_root; then
    warn "The repository was not tried, as zypper lets only root do that."
    return 0
  fi
  zypper_root=$scratch/rehearsal/root
  mkdir -p "$zypper_root/etc/zypp/repos.d" "$zypper_root/etc/zypp/credentials.d" || scratch_failed
  cp -RL /etc/products.d "$zypper_root/etc/" 2>/dev/null
  cp -RL /etc/zypp/vars.d /etc/zypp/credentials.cat "$zypper_root/etc/zypp/" 2>/dev/null
  [ -z "$username" ] || (umask 077 && cp "$scratch/wanted/login" "$zypper_root$login_path") || scratch_failed
  format_print "$scratch/wanted/key" >"$zypper_root$definition_path" || scratch_failed
  rpm_format_try_key --root "$zypper_root"
  zypper_refresh "ZYPP_LOGFILE=$scratch/rehearsal/log" zypper --root "$zypper_root"
}

format_met_unsigned_index() { grep -q "repomd.xml.* is unsigned" "$scratch/output"; }

format_refresh() { zypper_refresh zypper; }

# zypper_refresh [VARIABLE=VALUE] zypper [OPTION...]
zypper_refresh() {
  manager_call env ZYPP_LOCK_TIMEOUT=0 "$@" --non-interactive refresh --force --repo "$name"
}

format_forget() { rm -rf "/var/cache/zypp/raw/${name:?}" "/var/cache/zypp/solv/$name"; }
