# The task `group` on Windows, which it refuses.

param(
    [object] $name,
    [object] $ensure,
    [object] $gid,
    [object] $system,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task @() {
    Stop-Task 'unsupported' 'The task group does not work on Windows. Leave this target out, or use a command such as New-LocalGroup.'
}
