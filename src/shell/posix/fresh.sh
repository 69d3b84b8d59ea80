# shellcheck shell=sh disable=SC2154,SC3013
# Whether a shell that was started ahead is what a new one would be: in the same home, and younger
# than the files that login shells read before a command. Its output pipes date from before it read
# them. Where that cannot be told, the answer is no. Given: _v_token.

_v_fresh() {
  [ . -ef "$PWD" ] && [ -e /dev/fd/1 ] || return
  # A start-up file that changes folder might choose another by now.
  [ . -ef "${OLDPWD:-.}" ] || return
  # The home's own time tells of a file that has been removed, or replaced by an older one.
  for _v_file in ~ ~/.bashrc ~/.bashrc.d ~/.bashrc.d/* /etc/bash.bashrc /etc/bashrc \
    /etc/profile.d /etc/profile.d/* ~/.zshenv /etc/zshenv /etc/zsh/zshenv \
    ~/.cshrc ~/.tcshrc /etc/csh.cshrc ~/.config/fish/conf* /etc/fish/conf* \
    ~/.ssh/environment ~/.ssh/rc /etc/ssh/sshrc; do
    [ -e "$_v_file" ] || continue
    # Writing to a pipe can renew its time, so both count.
    [ /dev/fd/1 -nt "$_v_file" ] && [ /dev/fd/2 -nt "$_v_file" ] || return
  done
}

if _v_fresh; then
  printf '\036%s ready\n' "$_v_token"
else
  printf '\036%s stale\n' "$_v_token"
  exit
fi
