# The task `user` on Windows, which it refuses.

param(
    [object] $name,
    [object] $ensure,
    [object] $uid,
    [object] $group,
    [object] $groups,
    [object] $shell,
    [object] $system,
    [object] $password,
    [object] $keys,
    [object] $exclusive,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task @() {
    Stop-Task 'unsupported' 'The task user does not work on Windows. Leave this target out, or use a command such as New-LocalUser.'
}
