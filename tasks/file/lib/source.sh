# The parameters `source` and `sha256`: content from a URL, and content that must have a checksum.

source_url='' source_sha256='' source_is_fetched=false

# Sets $source_url if the source is one. No message quotes that, as it may hold a password.
check_source_request() {
  [ -z "$source_sha256" ] || source_sha256=$(printf '%s' "$source_sha256" | tr A-F a-f)
  case $want_source in
    '') [ -z "$source_sha256" ] || invalid sha256 "is the checksum of source, which is not set" ;;
    http://* | https://*)
      load volley/deadline.sh volley/download.sh
      source_url=$want_source
      expect_url source "$source_url"
      describe_url "$source_url"
      [ -n "$source_sha256" ] || [ "${source_url%%:*}" = https ] ||
        invalid sha256 "is needed with an http:// source, which anyone on the way can alter"
      ;;
    *) expect_path source "$want_source" ;;
  esac
}

# Sets $wanted_sha256. A URL is fetched for that only if no checksum was given.
hash_wanted_content() {
  if [ -z "$source_url" ]; then
    hash_of "$wanted" "$want_source"
    [ -z "$source_sha256" ] || require_checksum "$source_sha256" "$want_source"
    wanted_sha256=$file_sha256
  else
    [ -n "$source_sha256" ] || fetch_source
    wanted_sha256=$source_sha256
  fi
}

# Downloads to $wanted, once. That is at the first comparison, and so before the claim is taken.
fetch_source() {
  ! "$source_is_fetched" || return 0
  [ -z "$source_sha256" ] || download_has_checksum=true
  download "$source_url" "$wanted"
  # An old curl makes no file for an empty answer.
  true >>"$wanted"
  hash_of "$wanted" "$url_shown"
  source_sha256=${source_sha256:-$file_sha256}
  require_checksum "$source_sha256" "$url_shown"
  source_is_fetched=true
}
