# Keeps secrets out of files that other users can read, and private files out of diffs.
#
# A task gets its parameters in clear text, so Volley says in $secret_content whether the content
# holds a secret: `declared` for a sensitive value or a password, `guessed` for what only looks
# like a credential, and otherwise nothing.

# others_may_read MODE
others_may_read() { [ $((0$1 & 4)) != 0 ]; }

# Whether every user can read the file that is at $path, going by its folders too.
is_open_to_all() {
  [ "$kind" = file ] && others_may_read "$mode" || return 1
  find_real_folder "$folder"
  while [ -n "$real_folder" ] && read_entry "$real_folder"; do
    [ $((0$entry_mode & 1)) != 0 ] || return 1
    real_folder=${real_folder%/*}
  done
  return 0
}

# A file that is there keeps its mode, as its readers may depend on that. So a secret that is new
# to an open file is refused. One that is there already, or is only a guess, gets a warning.
guard_secret_content() {
  [ -n "$secret_content" ] && [ -z "$want_mode" ] && is_open_to_all || return 0
  if [ "$secret_content" = declared ] && [ "$sha256" != "$wanted_sha256" ]; then
    refuse file-not-private "Every user can read $path, and its new content holds a secret, so it was left as it was." \
      "give a mode: 0600 or 0640 to close the file, or $mode to keep it open"
  fi
  warn "Every user can read $path, and its content seems to hold a secret; give a mode, such as 0600."
}

# Whether the old content, the new or its source is kept from other users.
is_private() {
  # A URL with a password or a query may be what keeps them from it.
  [ -z "${source_url-}" ] || [ "$source_url" = "$url_shown" ] || return 0
  entry_mode=
  [ -z "$want_source" ] || read_entry -L "$want_source"
  for secrecy_mode in "$mode" "$want_mode" "$entry_mode"; do
    [ -z "$secrecy_mode" ] || others_may_read "$secrecy_mode" || return 0
  done
  return 1
}

# Sets $diff.
make_diff_if_allowed() {
  if [ -z "$show_diff" ] && is_private; then
    diff="No diff: other users may not read the file. Set show_diff to true to see it.$NEWLINE"
  elif [ "$show_diff" != false ]; then
    make_diff
  fi
}
