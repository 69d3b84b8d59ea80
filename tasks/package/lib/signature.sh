# The signature of an .rpm file that comes from `source`.
#
# A manager looks at it only in the transaction, so a file that it would reject is refused here, in
# a dry run too. A checksum vouches for that one file in place of a signature: its dependencies are
# checked as always, and no key comes to be trusted.

# signature_read FILE [RPM_OPTION...]: sets signature_state to trusted, untrusted or missing, and
# signature_problem to a clause about the file.
signature_read() {
  signature_answer=$(rpm --checksig --verbose "$@" 2>&1)
  signature_problem=$(printf '%s\n' "$signature_answer" | sed -n -E '/: (NOKEY|NOTTRUSTED|BAD)/{s/^ +//p;q;}')
  signature_state=untrusted
  case $signature_problem in
    *': BAD'*) signature_problem="fails rpm's check ($signature_problem)" ;;
    ?*) signature_problem="is signed with a key which the target does not trust ($signature_problem)" ;;
    *)
      signature_state=trusted
      case $signature_answer in
        *[Ss]ignature,*': OK'*) ;;
        *) signature_state=missing signature_problem="is not signed" ;;
      esac
      ;;
  esac
}

# Lets $target_file through, or ends the task.
signature_admit() {
  signature_read "$target_file"
  [ "$signature_state" != trusted ] || return 0
  if [ -n "$want_sha256" ]; then provider_vouch; fi
  signature_enforce
}

# Ends the task if the manager would reject a file in $signature_state.
signature_enforce() {
  signature_is_rejected || return 0
  if [ -n "$want_sha256" ]; then
    signature_advice="Take localpkg_gpgcheck out of manager_options"
  elif [ "$signature_state" = missing ]; then
    signature_advice="Set sha256 to vouch for this file"
  else
    signature_advice="Import its signer's key with rpm --import, or set sha256 to vouch for this file"
  fi
  fail source-invalid "$target_origin $signature_problem, so $manager would reject it. $signature_advice."
}

signature_is_rejected() {
  [ "$signature_state" != trusted ] || return 1
  if [ "$manager" = zypper ]; then signature_zypper_rejects; else signature_dnf_rejects; fi
}

# zypper takes an unknown key only with both of its checks off.
signature_zypper_rejects() {
  [ -z "$want_sha256" ] || return 1
  case "$signature_state: $want_options " in
    *' --no-gpg-checks '* | missing:*' --allow-unsigned-rpm '*) return 1 ;;
  esac
  set -- "${ZYPP_CONF:-/etc/zypp/zypp.conf}"
  [ -r "$1" ] || return 0
  case $signature_state:$(signature_setting pkg_gpgcheck <"$1"):$(signature_setting gpgcheck <"$1") in
    *:on:*) ;;
    *:off | missing:off:*) return 1 ;;
  esac
}

# dnf and yum check a file only when they are told to, and the command line has the last word.
signature_dnf_rejects() {
  case " $want_options " in *' --nogpgcheck '* | *' --no-gpgchecks '*) return 1 ;; esac
  set +f
  set -- /usr/share/dnf5/libdnf.conf.d/*.conf /etc/dnf/libdnf5.conf.d/*.conf /etc/dnf/dnf.conf
  set -f
  [ "$manager" != yum ] || set -- /etc/yum.conf
  signature_config=$(printf ' %s\n' "$want_options" | sed -n -E 's/.* (-c|--config)[= ]([^ ]+).*/\2/p')
  [ -z "$signature_config" ] || set -- "$signature_config"
  signature_for_files=$(
    {
      cat "$@" 2>/dev/null
      printf '\n%s\n' '[main]' ${want_sha256:+localpkg_gpgcheck=off}
      printf '%s\n' "$want_options" | tr ' ' '\n' | sed 's/^--setopt=//'
    } | signature_setting localpkg_gpgcheck
  )
  [ "$signature_for_files" = on ]
}

# signature_setting NAME: prints `on` or `off` for the last value that NAME has in a section [main]
# of the standard input, or nothing.
signature_setting() {
  awk -F '[ \t]*=[ \t]*' -v name="$1" '
    /^\[/ { in_main = /^\[main\]/ }
    in_main && $1 == name { value = tolower($2) ~ /^(1|yes|true|on)/ ? "on" : "off" }
    END { print value }'
}
