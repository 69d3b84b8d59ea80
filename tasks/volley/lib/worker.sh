#!/bin/sh
# worker.sh FOLDER PROGRAM ARG...: the far side of detach.sh. Runs the program, then removes FOLDER.
folder=$1
shift
"$@"
status=$?
rm -rf "$folder"
exit "$status"
