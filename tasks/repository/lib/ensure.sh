# The task `repository` for the driver: the files that make up a repository, and how they differ from
# the request.
#
# A repository has up to five files, each with a role. ROLE_path is where one belongs, and
# $scratch/wanted/ROLE is what it should hold, if it should be there at all.
#   key          the signing key
#   imported     the keys that rpm trusts only because of this task; see rpm_keys.sh
#   username     the user's name, where that needs a file of its own
#   login        the password, and otherwise the user's name too
#   definition   what the manager reads first, and so the last to be written
#
# apt.sh, dnf.sh and zypper.sh each give a format:
#   format_open                 sets the paths, and checks what the request means to this manager
#   format_print KEY_PATH       prints the definition, given index_is_signed
#   format_write_wanted         writes the wanted key and login
#   format_refuse_rivals        ends the task if another file defines this repository
#   format_rehearse             reads the repository with nothing but the wanted files, in the scratch folder
#   format_met_unsigned_index   with rpm, whether the rehearsal has failed for want of the index's signature
#   format_refresh              has the manager itself read this repository, and no other
#   format_forget               removes what the manager has cached of it

load volley/driver.sh volley/parameters.sh volley/platform.sh volley/scratch.sh volley/checksum.sh
load volley/checks.sh volley/locks.sh volley/listed_diff.sh volley/repository_login.sh volley/repository_files.sh
load repository/request.sh repository/key.sh repository/change.sh

ROLES='key imported username login definition'
# Only a definition that starts with this line is ever replaced or removed.
OWN_MARK='# Written by the task repository of Volley, format 1. Changes will be lost.'
KEY_URL_MARK='# The key is from '

claim=package fingerprints='' key_fingerprints='' definition_path='' imported_path='' username_path='' login_path=''

report_state() {
  field_text path "$definition_path"
  # shellcheck disable=SC2086
  json_words $fingerprints
  field fingerprints "$json"
  listed_diff_report
}

repository_ensure() {
  request_check
  choose_format
  scratch_open
  mkdir "$scratch/wanted" "$scratch/old" || scratch_failed
  mkdir -m 1777 "$scratch_root/tmp"
  manager_seconds=${MANAGER_SECONDS:?}
  format_open
  if [ "$want_ensure" = present ]; then
    key_obtain
    format_write_wanted || scratch_failed
  fi
  converge repository "$want_lock_timeout"
}

choose_format() {
  read_os
  find_package_manager
  manager=$package_manager
  case $manager in
    apt) load repository/apt.sh ;;
    dnf | yum) load repository/dnf.sh ;;
    zypper) load repository/zypper.sh ;;
    *)
      checks_reset
      check_failed platform "$os_name${os_release:+ $os_release} has none of apt, dnf, yum and zypper; leave this target out"
      checks_enforce
      ;;
  esac
  # It runs the manager, and knows how each tells of a lock.
  load package/manager.sh
}

scratch_failed() { fail tmpdir-failed "Could not write to $scratch_root. Make room there, or set TMPDIR."; }

# has_word WORDS WORD
has_word() {
  case " $1 " in *" $2 "*) ;; *) return 1 ;; esac
}

# has_line TEXT LINE
has_line() {
  case $NEWLINE$1$NEWLINE in *"$NEWLINE$2$NEWLINE"*) ;; *) return 1 ;; esac
}

# find_role ROLE: sets role_path, which is empty if this manager has no such file, role_wanted and role_mode.
find_role() {
  role_wanted=$scratch/wanted/$1 role_mode=644
  case $1 in
    key) role_path=$key_path ;;
    imported) role_path=$imported_path ;;
    username) role_path=$username_path role_mode=600 ;;
    login) role_path=$login_path role_mode=600 ;;
    definition)
      role_path=$definition_path
      # dnf 4 has no other place for a login.
      [ -z "$username" ] || [ -n "$login_path" ] || role_mode=600
      ;;
  esac
}

# Sets wrong_parts to the roles whose files differ, and to `trust` if rpm lacks a key.
repository_observe() {
  require_sight
  old_definition=$(cat "$definition_path" 2>/dev/null)
  fingerprints=
  if [ -f "$key_path" ]; then
    key_read "$key_path" "$scratch/present"
    fingerprints=$key_found
  fi
  wrong_parts=
  if [ "$want_ensure" = present ]; then
    # Only a rehearsal tells that an index is not signed, and its finding holds for as long as the URL does.
    if ! "$prepared"; then
      index_is_signed=true
      if has_line "$old_definition" repo_gpgcheck=0 && defines_same_url; then index_is_signed=false; fi
    fi
    write_wanted_definition
    [ -z "$imported_path" ] || rpm_keys_observe
  fi
  for role in $ROLES; do
    find_role "$role"
    [ -z "$role_path" ] || is_role_right || wrong_parts="$wrong_parts $role"
  done
}

defines_same_url() {
  case $old_definition in *"${NEWLINE}baseurl=$url"[?"$NEWLINE"]*) ;; *) return 1 ;; esac
}

write_wanted_definition() {
  {
    printf '%s\n' "$OWN_MARK" ${key_url:+"$KEY_URL_MARK$key_url"}
    format_print "$key_path"
  } >"$scratch/wanted/definition" || scratch_failed
}

is_role_right() {
  if [ ! -e "$role_wanted" ]; then
    [ ! -e "$role_path" ] && [ ! -L "$role_path" ]
    return
  fi
  [ -f "$role_path" ] && [ "$(stat -c %a "$role_path")" = "$role_mode" ] &&
    [ "$(hash_input <"$role_path")" = "$(hash_input <"$role_wanted")" ]
}

# What only root can see is not taken to be missing, not even in a dry run.
require_sight() {
  for private_path in "$definition_path" $login_path; do
    if [ ! -e "$private_path" ] || [ -r "$private_path" ]; then continue; fi
    checks_reset
    check_failed privilege "only root can read $private_path; add --run-as root"
    checks_enforce
  done
}

repository_compare() {
  if [ -e "$definition_path" ] || [ -L "$definition_path" ]; then
    [ "${old_definition%%"$NEWLINE"*}" = "$OWN_MARK" ] || refuse_rival "$definition_path" "is not one that this task has written"
  fi
  format_refuse_rivals
  if [ "$want_ensure" = present ] && [ -z "$want_fingerprints" ] && [ -n "$fingerprints" ] && [ -n "$key_url" ] &&
    has_line "$old_definition" "$KEY_URL_MARK$key_url"; then
    key_guard_swap "$fingerprints"
  fi
  case $want_ensure:$wrong_parts:$old_definition in
    absent::*) settled "the repository $name is already absent"; return ;;
    present::*) settled "the repository $name is already as wanted"; return ;;
    absent:*) intend "remove the repository $name" "removed the repository $name" ;;
    *:) intend "add the repository $name" "added the repository $name" ;;
    *) intend "change the repository $name" "changed the repository $name" ;;
  esac
  describe_change
  expect wrong_parts ''
  expect fingerprints "$key_fingerprints"
}

# refuse_rival PATH PROBLEM
refuse_rival() {
  detail_text path "$1"
  fail repository-conflict "$1 $2. Remove it first, with the task file, or give another name."
}

describe_change() {
  listed_diff_start "$definition_path"
  listed_diff_add "$({
    printf '%s\n' "$old_definition" | sed 's/^/-/'
    for fingerprint in $fingerprints; do echo "-signed by $fingerprint"; done
    [ "$want_ensure" = absent ] || sed 's/^/+/' "$scratch/wanted/definition"
    for fingerprint in $key_fingerprints; do echo "+signed by $fingerprint"; done
  } | sed -E -e '/^.[[:space:]]*(#|$|(proxy_)?(username|password)[[:space:]]*=)/d' -e 's|://[^/[:space:]]*@|://|g' | awk '
    { line[NR] = $0; seen[$0] = 1 }
    END {
      for (number = 1; number <= NR; number++) {
        text = substr(line[number], 2)
        if (!(("-" text) in seen && ("+" text) in seen)) print line[number]
      }
    }')"
  case $wrong_parts in
    *key*) [ "$fingerprints" != "$key_fingerprints" ] || listed_diff_add '+another copy of the same keys' ;;
    *trust*) listed_diff_add "+the keys in rpm's database" ;;
  esac
  old_login=$(cat "$username_path" "$login_path" 2>/dev/null; printf '%s\n' "$old_definition" | grep -E '^(username|password)=')
  new_login=$(cat "$scratch/wanted/username" "$scratch/wanted/login" 2>/dev/null; grep -sE '^(username|password)=' "$scratch/wanted/definition")
  if [ "$old_login" != "$new_login" ]; then
    listed_diff_add "${old_login:+-the old login}"
    listed_diff_add "${new_login:+"+a new login"}"
  fi
}
