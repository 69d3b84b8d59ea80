# Starts Puppet's Ruby on the script that does the work, and hands it the parameters on its input.

$ErrorActionPreference = 'Stop'
. "$PSScriptRoot/../../apply_helpers/tasks/lib/ruby.ps1"

$parameters = [Console]::In.ReadToEnd()
$ruby = Find-Ruby
if (-not $ruby) {
    '{"has_puppet": false}'
    exit 0
}
$script = [IO.Path]::GetFullPath("$PSScriptRoot/../../apply_helpers/tasks/lib/main.rb")
exit (Invoke-Ruby $ruby @('-E', 'UTF-8', $script) $parameters)
