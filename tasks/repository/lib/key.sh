# The repository's signing key: getting it, making sure that it is one, and its fingerprints. A server
# often has no gpg, so none is used.

load volley/download.sh volley/signing_keys.sh

KEY_MAX_BYTES=1048576

# Leaves the key in $scratch/key.binary, and if it came armoured also in $scratch/key.armoured. Sets
# key_fingerprints, and key_url if it was fetched.
key_obtain() {
  key_url='' key_given=$scratch/key.given
  case $want_key in
    https://*)
      download "$want_key" "$key_given"
      key_url=$url_shown key_origin=$url_shown
      ;;
    /*)
      key_origin=$want_key
      if [ ! -f "$want_key" ] || [ ! -r "$want_key" ]; then
        fail source-invalid "${want_key%%"$NEWLINE"*} is not a readable file on the target. Upload the key first, or give its text."
      fi
      head -c $((KEY_MAX_BYTES + 1)) "$want_key" >"$key_given" || scratch_failed
      ;;
    *)
      key_origin="The parameter key"
      printf '%s\n' "$want_key" >"$key_given" || scratch_failed
      ;;
  esac
  [ "$(wc -c <"$key_given")" -le "$KEY_MAX_BYTES" ] || key_refuse "is larger than 1 MiB, which no signing key is"
  if grep -q 'PRIVATE KEY' "$key_given"; then key_refuse_private; fi
  key_read "$key_given" "$scratch/key"
  case $key_verdict in
    private) key_refuse_private ;;
    invalid) key_refuse "is not a whole OpenPGP public key" ;;
  esac
  key_fingerprints=$key_found
  for key_fingerprint in ${want_fingerprints:+$key_fingerprints}; do key_check_pinned "$key_fingerprint"; done
}

# key_refuse PROBLEM
key_refuse() {
  fail key-invalid "$key_origin $1. Give the repository's signing key, as 'gpg --armor --export' prints it."
}

key_refuse_private() { key_refuse "holds a private key"; }

# key_check_pinned FINGERPRINT: one further key in the file could sign as well as the right one.
key_check_pinned() {
  has_word "$want_fingerprints" "$1" && return
  detail_text fingerprint "$1"
  fail key-mismatch "$key_origin holds the key $1, which fingerprint does not name. Check both against what the repository's owner has published."
}

# key_guard_swap OLD_FINGERPRINTS: a server that is broken into must not be able to bring a new key.
key_guard_swap() {
  for key_fingerprint in $key_fingerprints; do
    has_word "$1" "$key_fingerprint" && continue
    detail_text fingerprint "$key_fingerprint"
    fail key-mismatch "$key_origin now holds the key $key_fingerprint, which it did not before. If the repository's owner has announced that, name it in fingerprint."
  done
}

# key_read FILE STEM: writes STEM.binary and STEM.armoured, which is empty for a binary file. Sets
# key_verdict to `public`, `private` or `invalid`, and key_found to the fingerprints.
key_read() {
  key_verdict=public key_found='' key_stem=$2
  true >"$2.armoured"
  key_blocks=$(split_armoured_keys "$2.block." <"$1" 2>/dev/null)
  if [ -z "$key_blocks" ]; then
    cat "$1" >"$2.binary" || scratch_failed
  else
    true >"$2.binary"
    each_line "$key_blocks" key_decode_block
  fi
  each_line "$(od -An -v -tu1 "$2.binary" | awk -f "$PT__installdir/repository/tasks/lib/packets.awk")" key_take_packet
  [ -n "$key_found" ] || [ "$key_verdict" = private ] || key_verdict=invalid
}

# Lines with a colon are headers, and the one that starts with `=` is a checksum.
key_decode_block() {
  cat "$1" >>"$key_stem.armoured" || scratch_failed
  grep -q '^-----END' "$1" && grep -vE '^(-----|=|$)|:' "$1" | base64 -d >>"$key_stem.binary" 2>/dev/null ||
    key_verdict=invalid
}

key_take_packet() {
  case $1 in
    '4 '*) key_hash=$(printf '%b' "${1#* }" | sha1sum) ;;
    '6 '*) key_hash=$(printf '%b' "${1#* }" | hash_input) ;;
    *) key_verdict=$1; return ;;
  esac
  key_hash=$(printf '%s\n' "${key_hash%% *}" | tr a-f A-F)
  has_word "$key_found" "$key_hash" || key_found=${key_found:+$key_found }$key_hash
}
