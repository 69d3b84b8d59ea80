#!/bin/sh
# Starts Puppet's Ruby on the script that does the work. The parameters stay on standard input.

# shellcheck source=tasks/apply_helpers/lib/ruby.sh
. "${0%/*}/../../apply_helpers/tasks/lib/ruby.sh"

if find_ruby; then
  run_ruby -E UTF-8 "${0%/*}/../../apply_helpers/tasks/lib/main.rb"
else
  echo '{"has_puppet": false}'
fi
