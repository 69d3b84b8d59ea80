# Fetches a URL to a file.
#
# A URL can hold a password or a signed query. It reaches the tool through a private file, and the
# tool's messages, which may quote it, give way to our own.

DOWNLOAD_SECONDS=1800
DOWNLOAD_STALL_SECONDS=60
download_retries=0
# A caller that will compare the file with a checksum says so here.
download_has_checksum=false
# A caller that downloads to another folder than the temporary one names it here, for messages.
download_folder=

# describe_url URL: sets url_shown to the URL without credentials, query and fragment.
describe_url() {
  url_shown=${1#*://}
  case $url_shown in
    # There is no telling a password with a '?' in it from a query with an '@'.
    *[?#]*@*) url_shown=... ;;
    *) url_shown=${url_shown##*@}; url_shown=${url_shown%%[?#]*} ;;
  esac
  url_shown=${1%%://*}://$url_shown
}

# expect_url NAME URL: needs parameters.sh. These characters would end the URL in curl's settings.
expect_url() {
  case $2 in
    *[[:space:][:cntrl:]\"\\]*) invalid "$1" "must have its spaces, quotes and backslashes percent-encoded" ;;
  esac
}

# download URL FILE: needs scratch_open. It tries $download_retries more times, a second apart,
# unless the server has refused.
download() {
  describe_url "$1"
  download_left=$download_retries
  until download_once "$1" "$2"; do
    case $download_left:$download_problem in
      0:* | *'HTTP 40'[0-7])
        detail_text source "$url_shown"
        fail download-failed "Could not download $url_shown: $download_problem. Check the address, and that the target can fetch it."
        ;;
    esac
    download_left=$((download_left - 1))
    sleep 1
  done
}

download_once() {
  download_problem=
  if have curl; then
    download_with_curl "$1" "$2"
  elif have wget; then
    download_with_wget "$1" "$2"
  else
    download_problem="neither curl nor wget is installed"
  fi
  rm -f "$scratch/url"
  [ -z "$download_problem" ]
}

download_with_curl() {
  printf 'url = "%s"\n' "$1" >"$scratch/url"
  # A redirect may not lead from HTTPS to HTTP.
  download_code=$(within "$DOWNLOAD_SECONDS" curl --config "$scratch/url" --silent --fail --globoff \
    --location --proto-redir "=https,${1%%:*}" --connect-timeout 30 --speed-limit 1 \
    --speed-time "$DOWNLOAD_STALL_SECONDS" --write-out '%{http_code}' --output "$2" 2>/dev/null)
  set -- $?
  case $1 in
    0) ;;
    1) download_problem="it redirects to a protocol that is not allowed" ;;
    3) download_problem="the URL is malformed (special characters in a password need percent-encoding)" ;;
    5 | 6) download_problem="the name of the server or proxy does not resolve" ;;
    7) download_problem="the server could not be reached" ;;
    18 | 52 | 56) download_problem="the connection broke" ;;
    22) download_problem="the server answered HTTP $download_code" ;;
    23) download_problem="the file could not be written in ${download_folder:-$scratch_root}" ;;
    28 | "$TIMED_OUT") download_problem="it timed out" ;;
    35 | 51 | 60) download_problem="TLS failed, or the server's certificate is not trusted" ;;
    *) download_problem="curl exited with status $1" ;;
  esac
}

download_with_wget() {
  if wget --help 2>&1 | grep -q -e --input-file; then
    printf '%s\n' "$1" >"$scratch/url"
    set -- -O "$2" --tries=1 --timeout="$DOWNLOAD_STALL_SECONDS" --input-file="$scratch/url"
    # wget has no option to stay on HTTPS, but it makes no request through a proxy that it cannot parse.
    case $url_shown in https:*) set -- "$@" -e http_proxy=none://none -e ftp_proxy=none://none ;; esac
  elif [ "$1" = "$url_shown" ]; then
    # BusyBox: some builds crash on the option for a timeout, so the overall deadline has to do.
    set -- -O "$2" "$1"
  else
    download_problem="this wget would show the URL's credentials or query in the process list, and curl is not installed"
    return
  fi
  # HOME moves, as wget keeps a record of HTTPS servers there.
  within "$DOWNLOAD_SECONDS" env HOME="$scratch" wget -q -S "$@" >"$scratch/headers" 2>&1
  set -- $?
  # BusyBox follows any redirect, as does wget to a host in no_proxy, so what came that way is rejected.
  if awk -v scheme="${url_shown%%:*}" 'tolower($1) == "location:" && match($2, /^[A-Za-z]+:/) {
    to = tolower(substr($2, 1, RLENGTH - 1))
    if (to != "https" && to != scheme) found = 1
  } END { exit !found }' "$scratch/headers"; then
    download_problem="it redirects to a protocol that is not allowed"
    return
  elif ! "$download_has_checksum" && grep -q 'certificate validation not implemented' "$scratch/headers"; then
    download_problem="this wget checks no certificate, so curl, openssl or sha256 is needed"
    return
  fi
  [ "$1" != 0 ] || return 0
  download_code=$(awk '$1 ~ /^HTTP\// { code = $2 + 0 } END { print code }' "$scratch/headers")
  # BusyBox has one status for every failure, and no more to say when OpenSSL has given up.
  if [ "$1:${url_shown%%:*}" = 1:https ] && grep -q 'error getting response' "$scratch/headers"; then set -- 5; fi
  case $1:$download_code in
    *:[45]??) download_problem="the server answered HTTP $download_code" ;;
    3:*) download_problem="the file could not be written in ${download_folder:-$scratch_root}" ;;
    4:*) download_problem="the server could not be reached, or the connection broke" ;;
    5:*) download_problem="TLS failed, or the server's certificate is not trusted" ;;
    "$TIMED_OUT":*) download_problem="it timed out" ;;
    *) download_problem="wget exited with status $1" ;;
  esac
}
