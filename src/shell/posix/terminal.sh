# shellcheck shell=sh disable=SC2154
# Carries the input of a shell that runs on a terminal, which would echo whatever was sent to it
# directly. With _v_both set it carries that shell's output too, which a terminal would alter.
# Given: _v_token, and _v_dir for the named pipes.

mkdir -m 700 "$_v_dir" || exit
# Opened both ways a pipe does not block, so nothing is left waiting if the other shell never comes.
if mkfifo "$_v_dir/in" "$_v_dir/out" "$_v_dir/err"; then
  exec 3<>"$_v_dir/in" 4<>"$_v_dir/out" 5<>"$_v_dir/err"
  printf '\036%s ready\n' "$_v_token"
  # An empty line says that the other shell has opened its ends.
  read -r _v_line && exec 6>"$_v_dir/in" 7<"$_v_dir/out" 8<"$_v_dir/err" && _v_line=joined
fi
exec 3<&- 4<&- 5<&-
rm -rf "$_v_dir"
[ "$_v_line" = joined ] || exit
if [ -n "$_v_both" ]; then
  cat <&7 6>&- &
  cat <&8 >&2 6>&- &
fi
printf '\036%s ready\n' "$_v_token"
cat >&6
exec 6>&-
wait
