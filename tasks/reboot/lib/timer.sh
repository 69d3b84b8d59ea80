# The far side of a request, which a detached `sh` reads on its standard input. It prints its process
# id, and reboots $DELAY seconds after $TASK has ended, so that the task's answer gets out.
{
  echo $$
  exec </dev/null >&2
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    kill -0 "${TASK:?}" 2>/dev/null || break
    sleep 0.3 2>/dev/null || sleep 1
  done
  sleep "${DELAY:?}"
  set -- reboot
  if command -v shutdown >/dev/null; then set -- shutdown -r -- now ${MESSAGE:+"$MESSAGE"}; fi
  "$@" || echo "$1 exited with status $?"
  exit
}
