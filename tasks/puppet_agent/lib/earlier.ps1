# Takes up an upgrade that no task has reported: one whose task was cut off, or is still waiting.

# Gives the record of an upgrade that succeeded while this task waited for it. One that fails
# meanwhile ends this task too, so that it is not tried twice unseen.
function Resume-EarlierUpgrade([int] $Seconds) {
    $record = Read-UnreportedUpgrade
    if (-not $record) { return }
    $attached = -not $record.Done
    if ($attached) {
        Wait-Installer $Seconds
        $record = Read-Upgrade
    }
    if (-not $record.Done) { return Restore-Abandoned $record }

    Set-UpgradeReported $record
    $failure = $null
    if ($null -ne $record.Code -and 0, 1641, 3010 -notcontains $record.Code) {
        $failure = "msiexec exited with status $($record.Code) ($((Get-ExitCodeMeaning $record.Code).Cause))"
    }
    $troubles = @(@($failure) + $record.Trouble | Where-Object { $_ }) -join ', and '
    if (-not $attached) {
        if ($troubles) { Add-Warning "an earlier run's upgrade ended badly: $troubles" }
        return
    }
    if (-not $troubles) {
        if ($null -ne $record.Code) { $record }
        return
    }

    $Task.Fields['old_version'] = $record.From
    $Task.Changed = (Get-Agent).Version -ne $record.From -or $record.Stopped.Count -gt 0
    $kind = 'service-failed'
    if ($failure) { $kind = 'package-failed' }
    Stop-Task $kind ("The upgrade that an earlier run began, and this one waited for, ended badly: $troubles. " +
        'Nothing was tried again; run the task once more to do so.') @{ exit_code = $record.Code }
}

function Wait-Installer([int] $Seconds) {
    Invoke-Checks -GetLock { Get-InstallerLock } -Seconds $Seconds { }
    Assert-Checks
}

# The worker was killed before it had put the services back as they were.
function Restore-Abandoned([object] $Record) {
    $owed = @($Record.Stopped | Where-Object { 'running', 'missing' -notcontains (Get-ServiceState $_).State })
    $states = @(
        if ($owed.Count -gt 0) { "$($owed -join ' and ') stopped" }
        foreach ($entry in @(Select-ChangedStartup $Record.Startup)) { "$($entry.Service) with another start type" }
    )
    $left = "upgrade was cut off and left $($states -join ', and ')"
    if ($states.Count -gt 0) { $Task.Changed = $true }
    if ($Task.DryRun) {
        if ($states.Count -gt 0) { Add-Warning "an $left, which a real run would put right" }
        return
    }
    $troubles = @(Restore-Startup $Record) + @(Restore-AgentServices $owed) -join ', and '
    Set-UpgradeReported $Record
    if ($states.Count -eq 0) {
        if ($troubles) { Add-Warning "an upgrade was cut off, and this run $troubles" }
    } elseif ($troubles) {
        Stop-Task 'service-failed' "An $left, and this run $troubles. Run the task again to finish the upgrade, then see to that."
    } else {
        Add-Warning "an $left, which this run has put right"
    }
}
