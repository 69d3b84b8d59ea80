# Checks a request before anything is looked at. No message quotes a password or a key.

# Leaves want_groups with a name on each line, and the wanted keys in the file $keys_wanted.
request_check() {
  case $name in *[!0-9]*) ;; *) invalid name "cannot be a number" ;; esac
  if [ "$want_ensure" = absent ]; then
    [ "$want_uid$want_group$want_groups$want_shell$want_home$want_password$want_keys:$want_system:$want_exclusive" = :false:false ] ||
      warn "Only the parameter name has an effect with ensure=absent."
    want_group='' want_groups='' want_home='' want_password='' want_keys=''
    return
  fi
  read_list groups "$want_groups"
  want_groups=$list
  request_check_home
  [ -z "$want_password" ] || request_check_password
  if [ -n "$want_keys" ]; then
    request_read_keys
  elif "$want_exclusive"; then
    invalid exclusive "needs keys; to remove every key, give the empty list"
  fi
}

request_check_home() {
  while case $want_home in ?*/) ;; *) false ;; esac; do want_home=${want_home%/}; done
  case $want_home/ in
    //) ;;
    */./* | */../* | *//*) invalid home "must be a path without '.', '..' or two slashes in a row" ;;
  esac
}

# The lengths tell a whole hash from clear text with a dollar sign, and from what a shell has left of one.
request_check_password() {
  [ "$want_password" != '*' ] || return 0
  request_digits='[./A-Za-z0-9]' request_salt='(rounds=[0-9]+[$])?[!-#%-9;-~]{0,16}[$]'
  case $want_password in
    *"$NEWLINE"*) ;;
    *)
      printf '%s\n' "$want_password" | grep -qxE \
        -e "[$]6[$]$request_salt$request_digits{86}" \
        -e "[$]5[$]$request_salt$request_digits{43}" \
        -e "[$]1[$]$request_salt$request_digits{22}" \
        -e "[$](y|gy|7)[$]($request_digits*[$]){1,2}$request_digits{43}" \
        -e "[$]2[aby][$][0-9]{2}[$]$request_digits{53}" && return
      ;;
  esac
  invalid password "must be a whole hash, as 'openssl passwd -6' prints one, or an asterisk for no password; clear text is not taken"
}

request_read_keys() {
  scratch_open
  keys_wanted=$scratch/wanted
  request_complaint=$(printf '%s\n' "$want_keys" | OUTPUT=$keys_wanted awk \
    -f "$PT__installdir/user/tasks/lib/key_line.awk" -f "$PT__installdir/user/tasks/lib/read_keys.awk" 2>/dev/null) ||
    fail tmpdir-failed "Could not write to $scratch_root. Make room there, or set TMPDIR."
  [ -z "$request_complaint" ] || invalid keys "$request_complaint"
}
