# Brings the agent to a version, as a request to package's code. Needs package's change.ps1.
#
# Its installer stops the agent's services itself, and can hang for good if their processes will not
# close. So it runs only once they have stopped: by the operator's doing, or by the worker's.

. Import-Library 'puppet_agent/control.ps1', 'puppet_agent/startup.ps1', 'puppet_agent/earlier.ps1'

function Invoke-AgentChange([hashtable] $Asked) {
    $earlier = Resume-EarlierUpgrade $Asked.LockTimeout
    $agent = Get-Agent
    if ($agent.InFlux) {
        Wait-Installer $Asked.LockTimeout
        $agent = Get-Agent
    }
    $oldVersion = $agent.Version
    if ($earlier) { $oldVersion, $Task.Changed = $earlier.From, $true }
    $changedBefore = $Task.Changed
    try {
        $outcome = Get-AgentSettledOutcome $Asked $agent
        if (-not $outcome) { $outcome = Install-Agent $Asked $agent }
    } finally {
        $Task.Fields['old_version'] = $oldVersion
        if ($changedBefore) { $Task.Changed = $true }
    }
    if ($earlier) { $outcome += ", by an earlier run's upgrade that this one waited for" }
    $outcome
}

function Install-Agent([hashtable] $Asked, [hashtable] $Agent) {
    $want = New-AgentWant $Asked $Agent
    # package would refuse too, but not across vendors.
    if ($Agent.Name -and $want.Version -and (Compare-Request $Agent.Version $want.Version) -eq 1) {
        Assert-DowngradeAllowed @{ Name = $Agent.Package; AllowDowngrade = $Asked.AllowDowngrade } $Agent $Asked.Version
    }
    $active = @('puppet', 'pxp-agent' | Where-Object { 'stopped', 'missing' -notcontains (Get-ServiceState $_).State })
    $failure = $null
    $Task.Changed = $false
    try {
        Assert-AgentChecks $Asked $want $active
        $want.Source = Get-AgentSource $Asked
        if ($want.Source -cmatch '\Ahttp:' -and -not $want.Sha256) {
            Add-Warning 'the download came over http://, which anyone on the way can alter; use https://, or set sha256'
        }
        $outcome = (Invoke-PackageDriver $want).Replace($want.Name, $AgentProducts[$want.Name])
    } catch {
        $failure = $_
    }

    if ($Task.DryRun -and $Task.Changed) {
        $Task.Fields['package'] = $AgentProducts[$want.Name]
        return $outcome + (Format-ServiceWork $Asked $active)
    }
    if (-not $failure -and -not $Task.Changed) { Add-StopServiceWarning $Asked }
    $after = Get-Agent
    $record = Read-Upgrade
    if ($record -and $record.Id -eq $want.WrapperSettings.Id) {
        Assert-ServicesSettled $Asked $record $failure ($after.Name -ne $Agent.Name -or $after.Version -ne $Agent.Version)
        if (-not $failure) { $outcome += Format-ServiceWork $Asked $record.Stopped }
    }
    if (-not $failure) { return $outcome }
    if (-not $Asked.RestartServices -and (Get-FailedCheck | Where-Object { $_.name -eq 'service' })) {
        $Task.Error.msg += "`nOr set restart_services=true, to have the services stopped for the upgrade and started again."
    }
    throw $failure
}

# Gives package's request, but for its Source.
function New-AgentWant([hashtable] $Asked, [hashtable] $Agent) {
    $options = $Asked.Options
    if (-not $options) { $options = 'REINSTALLMODE="amus"' }
    # Left to itself, the installer takes the mode that it remembers, or else starts the service,
    # which at once applies a catalog.
    $isModeGiven = @(Read-MsiProperties $options | Where-Object { $_.Name -eq 'PUPPET_AGENT_STARTUP_MODE' }).Count -gt 0
    $mode = if ($Asked.StopService) { 'Disabled' } else { Get-StartType 'puppet' }
    if ($mode -and -not $isModeGiven) { $options += " PUPPET_AGENT_STARTUP_MODE=$mode" }
    $want = @{
        Action = 'install'; Provider = ''; Source = ''; Sha256 = ''; Stopped = @(); Options = $options
        Name = Select-Collection $Asked $Agent
        # An MSI file's version has only three fields.
        Version = $Asked.Version -replace '\A([0-9]+\.[0-9]+\.[0-9]+)\..*', '$1'
        Wrapper = 'puppet_agent/around.ps1'
        WrapperSettings = @{
            Id = [guid]::NewGuid().ToString('N'); From = $Agent.Version
            RestartServices = $Asked.RestartServices; StopService = $Asked.StopService; IsModeGiven = $isModeGiven
        }
    }
    foreach ($key in 'AllowDowngrade', 'FreeMegabytes', 'LockTimeout', 'TaskFolder', 'Retries', 'Series') { $want[$key] = $Asked[$key] }
    Assert-Request $want
    $want.Sha256 = $Asked.Sha256
    $want.AllowRemovals = $Agent.Name -and $Agent.Name -ne $want.Name
    # OpenVox has no pxp-agent, and its absence is nothing to warn of.
    if (-not $Asked.RestartServices) { $want.Stopped = @('puppet', 'pxp-agent' | Where-Object { (Get-ServiceState $_).State -ne 'missing' }) }
    $want
}

# As package's preflight, but before the listing of a server can be asked for.
function Assert-AgentChecks([hashtable] $Asked, [hashtable] $Want, [string[]] $Active) {
    $restarted = @($Active | Where-Object { $Asked.RestartServices -and -not ($Asked.StopService -and $_ -eq 'puppet') })
    Invoke-Checks {
        Add-ChangeChecks $Want
        foreach ($service in @($restarted | Where-Object { (Get-StartType $_) -eq 'Disabled' })) {
            Add-FailedCheck 'service' "$service runs but is disabled, so it could not be started again; enable it, or stop it first"
        }
    }
    # With the newest version installed already, a running service is in the way of nothing.
    $others = @(Get-FailedCheck | Where-Object { $_.name -ne 'service' })
    if ($Asked.RestartServices -or -not $Want.Newest -or $others.Count -gt 0) { Assert-Checks }
}

function Assert-ServicesSettled([hashtable] $Asked, [object] $Record, [object] $Failure, [bool] $Replaced) {
    if (-not $Record.Done) {
        Wait-Installer $Asked.LockTimeout
        return Restore-Abandoned $Record
    }
    Set-UpgradeReported $Record
    $troubles = $Record.Trouble -join ', and '
    if ($Record.Stopped.Count -gt 0) { $Task.Changed = $true }
    if (-not $troubles) {
        if ($Failure -and $Record.Stopped.Count -gt 0) { Add-Warning "stopped and started again: $($Record.Stopped -join ', ')" }
    } elseif ($null -eq $Record.Code) {
        $Task.Changed = $Record.Stopped.Count -gt 1
        Stop-Task 'service-failed' "The installer was not run, as the worker $troubles. Fix that first."
    } elseif ($Failure -or -not $Replaced) {
        Add-Warning $troubles
    } else {
        Stop-Task 'service-failed' "The agent is installed, but its service is not as asked; the task service can finish that. The worker $troubles."
    }
}

# Gives the end of the sentence.
function Format-ServiceWork([hashtable] $Asked, [string[]] $Stopped) {
    $restart, $leave = 'restarted', 'left'
    if ($Task.DryRun) { $restart, $leave = 'would restart', 'would leave' }
    $parts = @(foreach ($service in $Stopped) {
            if ($Asked.StopService -and $service -eq 'puppet') { continue }
            if ((Get-ServiceState $service).State -ne 'missing') { "; $restart $service"; continue }
            Add-Warning "$service was running, and the new agent has no such service"
        })
    if ($Asked.StopService) { $parts += "; $leave puppet stopped and disabled" }
    $parts -join ''
}
