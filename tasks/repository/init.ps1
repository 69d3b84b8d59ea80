# The task `repository` on Windows, which it refuses.

param(
    [object] $name,
    [object] $ensure,
    [object] $url,
    [object] $key,
    [object] $fingerprint,
    [object] $suite,
    [object] $components,
    [object] $lock_timeout,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task @() {
    Stop-Task 'unsupported' 'The task repository does not work on Windows. Leave this target out, or give the task package a source.'
}
