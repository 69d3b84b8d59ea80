# The task `package`: reads its parameters into a request and hands that to lib/ensure.ps1.

param(
    [string] $action,
    [string[]] $name = @(),
    [bool] $all,
    [bool] $security,
    [string[]] $exclude = @(),
    [string] $version,
    [string] $provider,
    [string] $manager_options,
    [string] $source,
    [string] $sha256,
    [bool] $allow_downgrade,
    [bool] $allow_removals,
    [string[]] $require_stopped = @(),
    [int] $min_free_mb,
    [int] $lock_timeout,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'package/ensure.ps1' {
    Invoke-PackageRequest @{
        Action         = $action
        Names          = $name
        All            = $all
        Security       = $security
        Exclude        = $exclude
        Version        = $version
        Provider       = $provider
        Options        = $manager_options
        Source         = $source
        Sha256         = $sha256
        AllowDowngrade = $allow_downgrade
        AllowRemovals  = $allow_removals
        Stopped        = $require_stopped
        FreeMegabytes  = $min_free_mb
        LockTimeout    = $lock_timeout
        TaskFolder     = $_installdir
    }
}
