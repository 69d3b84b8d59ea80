# The far side of a request, which a detached `sh` reads on its standard input. It prints its process
# id, and reboots $DELAY seconds after $TASK has ended, so that the task's answer gets out.
{
  echo $$
  exec </dev/null >&2
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    kill -0 "${TASK:?}" 2>/dev/null || break
    sleep 0.3 2>/dev/null || sleep 1
  done
  # Not every shutdown logs its $ARGUMENT, and it comes too late to warn anyone. A terminal can
  # block, so nothing waits for these.
  if [ -n "${MESSAGE-}" ]; then
    printf 'A reboot has been asked for: %s\n' "$MESSAGE" | logger -t volley >/dev/null 2>&1 &
    printf 'The system will reboot in %s s: %s\n' "$DELAY" "$MESSAGE" | LC_ALL=C.UTF-8 wall >/dev/null 2>&1 &
  fi
  sleep "${DELAY:?}"
  set -- reboot
  if command -v shutdown >/dev/null; then set -- shutdown -r now ${ARGUMENT:+"$ARGUMENT"}; fi
  "$@" || echo "$1 exited with status $?"
  exit
}
