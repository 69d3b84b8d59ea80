# Finds OpenPGP public keys in a text, and in rpm's database.

# split_armoured_keys PREFIX: writes each armoured block of the standard input to a file whose name is
# PREFIX and a number, and prints that file's path. An indent and Windows' line ends are taken off.
split_armoured_keys() {
  awk -v prefix="$1" '
    { sub(/^[ \t]+/, ""); sub(/[ \t\r]+$/, "") }
    /^-----BEGIN PGP PUBLIC KEY BLOCK/ { file = prefix (++count); print file }
    file { print >file }
    /^-----END PGP PUBLIC KEY BLOCK/ { close(file); file = "" }'
}

# list_rpm_keys [RPM_OPTION...]: prints ID-DATE for each key that rpm trusts. The id is the end of the
# key's fingerprint, or from rpm 6 on all of it.
list_rpm_keys() {
  rpm "$@" -q gpg-pubkey 2>/dev/null | sed -n 's/^gpg-pubkey-\([0-9a-f]*-[0-9a-f]*\).*/\1/p'
}
