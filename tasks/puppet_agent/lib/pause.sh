#!/bin/sh
# pause.sh SECONDS PROGRAM ARG...: runs the program while the service puppet is stopped, and starts
# the service again in any case. The status is the program's, or 125 if the service did not stop.

. "${0%/*}/deadline.sh"
. "${0%/*}/control.sh"

trap 'control_service start puppet' EXIT
trap 'exit 1' HUP INT TERM
control_service stop puppet || exit 125
within "$@"
