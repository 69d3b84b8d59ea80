#!/bin/sh
# Says whether the target has a Ruby with Puppet.

# shellcheck source=tasks/apply_helpers/lib/ruby.sh
. "${0%/*}/../../apply_helpers/tasks/lib/ruby.sh"

if find_ruby; then
  echo '{"changed": false, "found": true, "_output": "Puppet is installed"}'
else
  echo '{"changed": false, "found": false, "_output": "Puppet is not installed"}'
fi
