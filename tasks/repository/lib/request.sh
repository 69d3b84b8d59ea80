# Checks a request before anything is looked at. No message quotes `url` or `key`.

# Sets url, which is without the login, and username and password.
request_check() {
  url='' username='' password=''
  if [ "$want_ensure" = absent ]; then
    [ -z "$want_url$want_key$want_fingerprints$want_suite$want_components" ] ||
      warn "Only the parameter name has an effect with ensure=absent."
    return
  fi
  [ -n "$want_url" ] || invalid url "is needed, unless ensure is absent"
  [ -n "$want_key" ] ||
    invalid key "is needed, as a repository that nothing vouches for could install anything as root; give its signing key as text, a path or an https:// URL"
  request_check_url
  case $want_key in
    https://?*) expect_encoded_url key "$want_key" ;;
    http://*) invalid key "cannot be fetched over http://, where anyone on the way can swap it; use https://, or give the key's text" ;;
  esac
  read_list fingerprint "$want_fingerprints"
  want_fingerprints=$(printf '%s' "$list" | tr -d ' ' | tr 'a-f\n' 'A-F ')
  read_list components "$want_components"
  want_components=$(printf '%s' "${list%"$NEWLINE"}" | tr '\n' ' ')
}

request_check_url() {
  expect_encoded_url url "$want_url"
  case $want_url in
    *[?#]*) invalid url "cannot hold a query or a fragment; percent-encode a '?' or '#' in a password" ;;
    file:///*) url=$want_url ;;
    http://[!/]* | https://[!/]*) request_split_login ;;
    *) invalid url "must start with https://, http:// or file:///" ;;
  esac
  case $url in *[!!-~]* | *,*) invalid url "must have its commas, and what is not ASCII, percent-encoded" ;; esac
  url=${url%/}/
}

request_split_login() {
  request_rest=${want_url#*://}
  request_authority=${request_rest%%/*}
  request_server=${request_authority##*@}
  url=${want_url%%://*}://$request_server${request_rest#"$request_authority"}
  # After a slash in a password, the rest of it would be taken for the path, and be shown.
  case ${request_rest#"$request_authority"} in
    *@*) invalid url "must have a '/' in its password, and an '@' in its path, percent-encoded" ;;
  esac
  [ -n "$request_server" ] || invalid url "must name a server"
  [ "$request_server" != "$request_authority" ] || return 0
  request_login=${request_authority%@*}
  username=$(percent_decode "${request_login%%:*}")
  case $request_login in *:*) password=$(percent_decode "${request_login#*:}") ;; esac
  case $username:$password:$request_login in
    :* | *[!!-~]* | *%0[0Aa]*) invalid url "must have a login that is ASCII without spaces, with a user's name" ;;
  esac
}
