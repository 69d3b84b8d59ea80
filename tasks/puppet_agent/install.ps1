# The task `puppet_agent::install`: reads its parameters into a request and hands that to lib/agent.ps1.

param(
    [string] $version,
    [string] $collection,
    [string] $apt_source,
    [string] $yum_source,
    [string] $mac_source,
    [string] $windows_source,
    [string] $absolute_source,
    [string] $sha256,
    [string] $install_options,
    [bool] $stop_service,
    [bool] $restart_services,
    [int] $retry,
    [string] $username,
    [string] $password,
    [bool] $allow_downgrade,
    [int] $min_free_mb,
    [int] $lock_timeout,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'package/ensure.ps1', 'puppet_agent/agent.ps1' {
    Invoke-AgentRequest @{
        Version         = $version
        Collection      = $collection
        WindowsSource   = $windows_source
        OtherSources    = $apt_source + $yum_source + $mac_source
        AbsoluteSource  = $absolute_source
        Sha256          = $sha256
        Options         = $install_options
        StopService     = $stop_service
        RestartServices = $restart_services
        Retries         = $retry
        Username        = $username
        Password        = $password
        AllowDowngrade  = $allow_downgrade
        FreeMegabytes   = $min_free_mb
        LockTimeout     = $lock_timeout
        TaskFolder      = $_installdir
    }
}
