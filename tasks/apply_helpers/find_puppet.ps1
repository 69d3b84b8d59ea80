# Says whether the target has a Ruby with Puppet.

$ErrorActionPreference = 'Stop'
. "$PSScriptRoot/../../apply_helpers/tasks/lib/ruby.ps1"

if (Find-Ruby) {
    '{"changed": false, "found": true, "_output": "Puppet is installed"}'
} else {
    '{"changed": false, "found": false, "_output": "Puppet is not installed"}'
}
