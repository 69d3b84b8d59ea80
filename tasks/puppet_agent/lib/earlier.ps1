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

# The worker was killed before it had started the services again.
function Restore-Abandoned([object] $Record) {
    $owed = @($Record.Stopped | Where-Object { 'running', 'missing' -notcontains (Get-ServiceState $_).State })
    if ($owed.Count -gt 0) {
        $Task.Changed = $true
        $left = "an upgrade was cut off and left $($owed -join ' and ') stopped"
        if ($Task.DryRun) { return Add-Warning "$left, which a real run would start" }
        $troubles = @(Restore-AgentServices $owed)
        if ($troubles.Count -gt 0) {
            Set-UpgradeReported $Record
            Stop-Task 'service-failed' "A$($left.Substring(1)), and this run $($troubles -join ', and '). Run the task again to finish the upgrade, then start that."
        }
        Add-Warning "$left, which this run has started"
    }
    Set-UpgradeReported $Record
}
