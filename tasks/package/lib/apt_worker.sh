#!/bin/sh
# apt_worker.sh IS_INTERRUPTED PACKAGES COMMAND...: runs apt's transaction, and then puts back what apt
# has dropped on the way: any hold, and the mark of those PACKAGES that were installed automatically.
# shellcheck disable=SC2086
set -f
is_interrupted=$1 packages=$2
shift 2

list_held() {
  # shellcheck disable=SC2016
  dpkg-query --show --showformat='${Status} ${binary:Package}\n' | sed -n 's/^hold .* //p'
}

# Another process can take the lock as soon as the transaction has let go of it.
mark() {
  for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do
    apt-mark "$@" && return
    sleep 5
  done
  echo "The transaction has ended, but 'apt-mark $*' failed. Run that on the target."
  status=1
}

# Any change of the database writes its journal in, even an empty one. apt then finishes what is pending.
if "$is_interrupted" && ! dpkg --set-selections </dev/null; then
  echo "E: Unable to take dpkg's lock, or to write its journal in"
  exit 100
fi
held=$(list_held)
automatic=
[ -z "$packages" ] || automatic=$(apt-mark showauto $packages)

"$@"
status=$?

released=
if [ -n "$held" ]; then released=$(printf '%s\n' "$held" | grep -vxF -- "$(list_held)"); fi
[ -z "$released" ] || mark hold $released
if [ -n "$automatic" ] && [ "$(apt-mark showauto $packages)" != "$automatic" ]; then mark auto $automatic; fi
exit "$status"
