# The task `service`: reads its parameters into a request and hands that to lib/ensure.ps1.

param(
    [string] $name,
    [string] $action,
    [string] $ensure,
    [object] $enable,
    [string[]] $watch = @(),
    [string] $on_change,
    [string] $validate,
    [bool] $refresh,
    [bool] $force,
    [int] $timeout,
    # In a dry run of a plan, Volley lists what its earlier steps would have changed.
    [string[]] $_foreseen_paths = @(),
    [string[]] $_foreseen_packages,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'service/ensure.ps1' {
    Invoke-ServiceRequest @{
        Name             = $name
        Action           = $action
        State            = $ensure
        Enabled          = $enable
        Watch            = @($watch | Where-Object { $_ })
        OnChange         = $on_change
        Validate         = $validate
        Refresh          = $refresh
        Force            = $force
        Timeout          = $timeout
        Foreseen         = $_foreseen_paths
        ForeseenPackages = $_foreseen_packages
    }
}
