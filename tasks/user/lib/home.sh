# The account's home: looking at it, and making it. Nothing here moves or removes one.

# Whether the task sees to it that there is a home. An ordinary user has one in the usual place without
# asking. That holds for one who exists too, as an earlier run may have got no further than the account.
home_is_wanted() {
  [ -z "$want_keys$want_home" ] || return 0
  ! "$want_system" && "$is_local" || return 1
  [ -z "$uid" ] || { [ "$uid" -ge 1000 ] && [ "$home" = "$(default_home)" ]; }
}

# Sets home_state to `folder`, `missing` or `other`, which one that is not wanted is too. For a folder
# it sets home_uid, home_gid and home_mode.
home_observe() {
  home_state=other home_uid='' home_gid='' home_mode=''
  home_is_wanted || return 0
  case $final_home in /*) ;; *) return 0 ;; esac
  # A home that is there, and in which nothing is to be done, may be a link of anyone's.
  if [ -n "$want_keys" ] || [ "$final_home" != "$home" ] || [ ! -e "$final_home" ]; then home_refuse_planted_link; fi
  if [ -d "$final_home" ]; then
    home_state=folder
    # shellcheck disable=SC2046
    set -- $(stat -L -c '%u %g %a' "$final_home")
    home_uid=${1-} home_gid=${2-} home_mode=${3-}
    [ "$final_home" = "$home" ] || home_refuse_if_anothers
  elif [ ! -e "$final_home" ] && [ ! -L "$final_home" ] && [ "$final_home" != /nonexistent ]; then
    home_state=missing
  fi
}

# Sets home_is_due to whether the home is to be made.
home_compare() {
  home_is_due=false
  case $home_state in
    other) [ -z "$want_keys" ] || keys_refuse "its home $final_home is not a folder" ;;
    folder)
      [ "$final_home" = "$home" ] || [ "$home_uid" != 0 ] || [ "$final_uid" = 0 ] ||
        warn "$final_home was there already, and still belongs to root."
      ;;
    missing)
      "$is_local" || home_refuse "does not exist" "Have it made first, as the directory's other homes are"
      home_refuse_if_blocked
      home_is_due=true
      [ "$final_home" != "$home" ] || listed_diff_add "+the folder $final_home"
      ;;
  esac
}

# home_refuse PROBLEM ADVICE
home_refuse() { fail home-unusable "The home $final_home $1. $2."; }

home_refuse_if_anothers() {
  case $home_uid in
    0 | "$uid" | "$final_uid") ;;
    *) home_refuse "belongs to the uid $home_uid" "Move it away, or give another home; if a removed $name has left it, give uid=$home_uid" ;;
  esac
}

home_refuse_planted_link() {
  home_step=$final_home
  while [ -n "$home_step" ]; do
    if [ -L "$home_step" ] && [ "$(stat -c %u "$home_step")" != 0 ]; then
      home_refuse "lies behind the link $home_step, which root has not made" "Give the path that it leads to, if that is right"
    fi
    home_step=${home_step%/*}
  done
}

home_refuse_if_blocked() {
  home_step=$final_home
  while [ -n "$home_step" ] && [ ! -e "$home_step" ]; do home_step=${home_step%/*}; done
  [ -d "$home_step/" ] || home_refuse "cannot be made, as $home_step is not a folder" "Give another home"
  [ "$own_uid" != 0 ] || [ -w "$home_step/" ] ||
    home_refuse "cannot be made, as ${home_step:-/} cannot be written" "Mount that for writing, or give another home"
}

# Whether nobody but root can put anything on the way to the home, or in it.
home_is_roots_alone() {
  home_step=$final_home
  while [ -n "$home_step" ]; do
    case $(stat -L -c '%u %a' "$home_step") in '0 '*[0145][0145]) ;; *) return 1 ;; esac
    home_step=${home_step%/*}
  done
}

# The keys are in the old home, which stays where it is.
home_compare_move() {
  if [ -z "$want_keys" ] && [ -s "$home/.ssh/authorized_keys" ] && [ ! -e "$final_home/.ssh/authorized_keys" ]; then
    home_refuse "lacks the keys that $name has in $home" "Move the old home there first, or give keys"
  fi
  [ ! -d "$home" ] || warn "The old home $home stays where it is, with all that it holds."
}

# The home is filled under another name and then renamed, so that one which is there is whole.
home_make() {
  changed=true
  home_complaint=$(
    exec 2>&1
    mkdir -p "${final_home%/*}/" && cd -P "${final_home%/*}/" || exit
    home_draft=$(mktemp -d "${PWD%/}/.volley-home.XXXXXXXX") || exit
    trap 'rm -rf "$home_draft"' EXIT
    trap 'exit 1' HUP INT TERM
    home_fill "$home_draft" && mv -T "$home_draft" "$final_home"
  ) || fail file-failed "Could not make the home $final_home: ${home_complaint:-no reason was given}. Fix that, and run the task again."
  [ "$(stat -c %u "$final_home")" = "$uid" ] || user_unverified home
  if have restorecon; then restorecon -R "$final_home" >/dev/null 2>&1; fi
}

# home_fill FOLDER: it works from inside, since a name in a folder that is not root's can be swapped
# for a link. The folder itself is handed over last, so the account cannot get in before.
home_fill() (
  cd -P "$1" && [ "$PWD" = "$1" ] && [ "$(stat -c %u .)" = 0 ] && [ -z "$(ls -A)" ] || exit
  if [ -d /etc/skel ]; then
    find /etc/skel/ -mindepth 1 -maxdepth 1 -exec sh -c 'cp -RPp "$@" .' sh {} + || exit
    find . -mindepth 1 -exec chown -h "$uid:$gid" {} + || exit
  fi
  home_new_mode=$(cat /usr/etc/login.defs /etc/login.defs 2>/dev/null | awk '$1 == "HOME_MODE" { mode = $2 } END { print mode }')
  chmod "${home_new_mode:-750}" . && chown "$uid:$gid" .
)
