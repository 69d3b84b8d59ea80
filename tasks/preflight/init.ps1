# The task `preflight`: runs the checks that its parameters choose, and changes nothing.

param(
    [string[]] $require_os = @(),
    [bool] $require_root,
    [int] $min_free_mb,
    [string[]] $disk_paths,
    [string[]] $require_dns = @(),
    [string[]] $require_reachable = @(),
    [int[]] $require_free_ports = @(),
    [string[]] $require_stopped = @(),
    [bool] $require_no_pending_reboot,
    [bool] $require_package_manager,
    [int] $lock_timeout,
    [int] $network_timeout,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

function Assert-Port([string] $Parameter, [int] $Port) {
    if ($Port -lt 1 -or $Port -gt 65535) { Stop-Invalid $Parameter "holds '$Port', which is not a port from 1 to 65535" }
}

function Assert-Parameters {
    Assert-Each 'disk_paths' $disk_paths '\A[A-Za-z]:([\\/][^\x00-\x1f]*)?\z' 'an absolute path with a drive letter'
    $hostName = '[A-Za-z0-9_][A-Za-z0-9_.-]*'
    Assert-Each 'require_dns' $require_dns "\A$hostName\z" 'a host name'
    Assert-Each 'require_reachable' $require_reachable "\A($hostName|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}\z" 'HOST:PORT'
    foreach ($endpoint in $require_reachable) { Assert-Port 'require_reachable' ($endpoint -replace '.*:') }
    foreach ($port in $require_free_ports) { Assert-Port 'require_free_ports' $port }
    Assert-ServiceName 'require_stopped' $require_stopped
}

# An entry is the name, then perhaps a release: `windows 8` fits 8.1, `windows 2012` does not fit 2012 R2.
function Add-PlatformCheck {
    $system = "windows $((Get-WindowsVersion).Release)"
    $fitting = @($require_os | Where-Object {
            $_ -eq 'windows' -or "$system.".StartsWith("$_.", [StringComparison]::OrdinalIgnoreCase)
        })
    if ($require_os.Count -gt 0 -and $fitting.Count -eq 0) {
        $wanted = $require_os -join ' or '
        Add-FailedCheck 'platform' "this is $system (windows family), not $wanted; leave this target out, or extend require_os"
    } elseif ($require_package_manager) {
        Add-PassedCheck 'platform' "$system with msi"
    } else {
        Add-PassedCheck 'platform' $system
    }
}

function Add-RebootCheck {
    $reason = Get-RebootReason
    if ($reason) { return Add-FailedCheck 'reboot' "a reboot is pending ($reason); reboot the target first" }
    Add-PassedCheck 'reboot' 'no reboot is pending'
    if (Test-PendingRename) {
        Add-Warning 'files are to be renamed at the next boot (PendingFileRenameOperations), which alone does not count as a pending reboot'
    }
}

Invoke-Task 'volley/parameters.ps1', 'volley/registry.ps1', 'volley/platform.ps1', 'volley/reboot.ps1' {
    . Import-Library 'volley/locks.ps1', 'volley/checks.ps1', 'volley/readiness.ps1', 'volley/network.ps1'
    if ($null -eq $disk_paths) { $disk_paths = @($env:SystemDrive) }
    Assert-Parameters

    $getLock = if ($require_package_manager) { ${function:Get-InstallerLock} }
    Invoke-Checks -GetLock $getLock -Seconds $lock_timeout {
        Add-PlatformCheck
        if ($require_root) { Add-PrivilegeCheck }
        foreach ($path in $disk_paths) { Add-DiskCheck $min_free_mb $path }
        foreach ($hostName in $require_dns) { Add-DnsCheck $network_timeout $hostName }
        foreach ($endpoint in $require_reachable) { Add-ReachableCheck $network_timeout $endpoint }
        foreach ($port in $require_free_ports) { Add-FreePortCheck $port }
        foreach ($service in $require_stopped) { Add-StoppedCheck $service }
        if ($require_no_pending_reboot) { Add-RebootCheck }
    }
    $Task.Fields['checks'] = $Checks.List
    Assert-Checks
    if ($Checks.List.Count -eq 1) { '1 check passed' } else { "$($Checks.List.Count) checks passed" }
}
