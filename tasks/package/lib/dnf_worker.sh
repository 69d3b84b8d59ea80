#!/bin/sh
# dnf_worker.sh COMMAND...: runs dnf 5, and ends it if it starts to wait for its lock, which it would do
# without end. It takes that lock before it reads anything, so nothing is left half done.

# This lasts until dnf has ended. Lines with an arrow are processes that wait for a lock.
watch_locks() {
  while kill -0 $$; do
    if awk -v pid=$$ '$2 == "->" && $6 == pid { waits = 1 } $2 != "->" && $5 == pid { holds = 1 }
      END { exit !(waits && !holds) }' /proc/locks; then
      echo "dnf was ended, as another process holds its lock"
      kill $$
      return
    fi
    sleep 0.5
  done
}

watch_locks 2>/dev/null &
exec "$@"
