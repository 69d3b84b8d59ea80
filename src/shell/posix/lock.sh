# shellcheck shell=sh disable=SC2154
# Asks for a lock by leaving a ticket, prints every ticket for it, and then does as it is told until
# its input ends or falls silent. docs/internals/outcomes.md describes the tickets.
# Given: _v_lock, which the names of this lock's tickets start with; _v_ticket, which ends the name
# of ours; and _v_holder.

# It is the same for all users and all settings, and outlasts a reboot.
_v_folder=/var/tmp
[ -d $_v_folder ] || _v_folder=/tmp
_v_lock=$_v_folder/$_v_lock
_v_own=$_v_lock$_v_ticket
cd / || exit

# Sets _v_birth to what tells a process from every other that has had its id.
_v_read_birth() {
  _v_birth=
  read -r _v_line <"/proc/$1/stat" && read -r _v_boot </proc/sys/kernel/random/boot_id || return
  # shellcheck disable=SC2086
  set -- ${_v_line##*) }
  _v_birth=$_v_boot/${20}
  [ "$1" != Z ] || _v_birth=ended
} 2>/dev/null

# Whether the shell that left the ticket is still there. Where /proc does not show it, its id may be
# a stranger's by now, who would not have renewed the ticket.
_v_is_live() {
  read -r _v_pid _v_born <"$1" || return
  case $_v_pid in '' | *[!0-9]*) return 1 ;; esac
  if [ -n "$_v_born" ] && _v_read_birth "$_v_pid"; then
    [ "$_v_birth" = "$_v_born" ]
  else
    case $(LC_ALL=C kill -0 "$_v_pid" 2>&1) in *'uch process'*) return 1 ;; esac
    [ -z "$(find "$1" -mmin +3)" ]
  fi
} 2>/dev/null

# pam_namespace gives each login a folder of its own, in which a ticket would bind nobody else.
if [ -r /proc/1/mountinfo ]; then
  while read -r _v_rest _v_rest _v_device _v_root _v_point _v_rest; do
    [ "$_v_point" = $_v_folder ] || continue
    grep -qF " $_v_device $_v_root " /proc/1/mountinfo && continue
    echo "this login has a $_v_folder of its own, which other runs may not see" >&2
    _v_fault LOCK_ERROR
  done </proc/self/mountinfo
fi

# Other users must be able to read it. noclobber refuses what somebody else has put there.
umask 022
set -C
_v_read_birth $$
{ command exec 7>"$_v_own" && chmod 644 "$_v_own"; } || _v_fault LOCK_ERROR
_v_owned=$_v_own
printf '%s %s\n%s\n' $$ "$_v_birth" "$_v_holder" >&7 || _v_fault LOCK_ERROR

_v_mark_both begin
for _v_file in "$_v_lock"*; do
  if [ -h "$_v_file" ] || [ ! -f "$_v_file" ]; then continue; fi
  if _v_is_live "$_v_file"; then
    _v_state=live
  elif [ -z "$(find "$_v_file" -mtime +0 2>/dev/null)" ]; then
    _v_state=dead
  else
    rm -f "$_v_file" 2>/dev/null
    continue
  fi
  _v_mark entry
  echo "$_v_state ${_v_file#"$_v_lock"}"
  cat "$_v_file" 2>/dev/null
done

# A server may take hours to notice that a workstation has vanished.
trap '' USR1
(
  trap '_v_silent=0' USR1
  _v_silent=0
  while sleep 5; kill -0 $$; do
    [ $((_v_silent += 5)) -le 60 ] || kill $$
  done
) </dev/null >/dev/null 2>&1 7>&- &
_v_watchdog=$!
trap 'kill $_v_watchdog' EXIT

while _v_mark ready && read -r _v_order _v_words; do
  case $_v_order in
    hold)
      # From here on the ticket stays if the link is lost, for its run to come back to.
      echo "held $_v_words" >&7 || _v_fault LOCK_ERROR
      _v_owned=
      ;;
    forget) for _v_old in $_v_words; do rm -f "$_v_lock$_v_old"; done ;;
    renew)
      [ -f "$_v_own" ] || exit
      touch -c "$_v_own"
      kill -s USR1 $_v_watchdog
      ;;
    leave) echo released >&7 && break ;;
    withdraw) _v_owned=$_v_own && break ;;
  esac
done
