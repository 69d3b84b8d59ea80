# The driver's functions for a change of package on Windows: the source, and the transaction.
#
# Nothing is changed before the transaction. Another installation can start at any point after
# preflight. An attempt that meets one starts over, since every answer may be stale; any other
# trouble ends the task.

. Import-Library 'volley/platform.ps1', 'volley/readiness.ps1', 'volley/scratch.ps1', 'volley/detach.ps1', 'volley/download.ps1'
. Import-Library 'package/source.ps1', 'package/archive.ps1', 'package/target.ps1', 'package/msiexec.ps1', 'package/log.ps1'
. Import-Library 'package/differences.ps1'

function Save-Source([hashtable] $Want) {
    if (-not $Want.HasManager) { Assert-Checks }
    # Preflight may have waited for another transaction.
    $before = Get-StateBefore $Want
    if ($before.InFlux) { return Restart-Attempt }
    if (Get-SettledOutcome $Want $before) { return }
    if (-not (Test-MayBeNeedless $Want $before)) { Assert-Checks }
    if ($Want.Action -eq 'uninstall' -or $Want.Archive) { return }

    Assert-WorthFetching $Want $before
    $Checks.Patience.Stop()
    # Under the task's own folder, which the runner removes even if it has killed the task.
    $Want.SourceFolder = New-PrivateFolder $Want.TaskFolder
    $Want.Archive = Get-SourceArchive $Want $Want.SourceFolder
}

# Gives the change, with the Target that Get-Target has chosen, or a sentence if there is none.
function Get-PackageChange([hashtable] $Want, [hashtable] $Before) {
    # What was settled when the source was to be fetched is so no longer.
    if ($Want.Action -ne 'uninstall' -and -not $Want.Archive) { return }
    $target = Get-Target $Want $Before $Want.Archive
    if (-not $target) {
        Add-SeveralWarning $Want $Before
        return "$(Format-Product $Want $Before.Product) is up to date"
    }
    Assert-Checks
    Assert-Removals $Want $target
    if ($Task.DryRun) {
        Add-DryRunWarnings $target
        Set-ReportedDifferences $Before.All @(Get-PredictedProduct $Before $target) $null
    }

    $left = $target.Archive
    if ($target.Move -eq 'uninstall') { $left = Select-Product @($Before.Matching | Where-Object { $_.Key -ne $target.Present.Key }) '' }
    $expected = @{ status = 'uninstalled'; version = $null }
    if ($left) { $expected.status = 'installed' }
    if ($left -and $left.Version) { $expected.version = $left.Version }
    $change = New-Change "$($target.Move) $($target.Subject)" "$($target.Move.TrimEnd('e'))ed $($target.Subject)" $expected
    $change.Target = $target
    $change
}

function Add-ChangeChecks([hashtable] $Want) {
    $system = "windows $((Get-WindowsVersion).Release)"
    if ($Want.HasManager) {
        Add-PassedCheck 'platform' "$system with msi"
    } else {
        Add-FailedCheck 'platform' "$system has no $($Want.Provider); leave provider out to use the system's manager"
    }
    if ($Want.Action -eq 'status') { return }
    Add-PrivilegeCheck
    # Uninstalling is one way to fix a full disk.
    if ($Want.Action -ne 'uninstall') { Add-DiskCheck $Want.FreeMegabytes $env:SystemDrive }
    # Before the first install, the package's own service is rightly missing.
    $absent = $Task.Fields['status'] -ne 'installed'
    foreach ($service in $Want.Stopped) { Add-StoppedCheck $service -MayBeMissing:$absent }
}

# A plan that upgrades with require_stopped starts the service afterwards, and its second run must
# not fail on that. So if only services are in the way, we first see whether there is an upgrade.
function Test-MayBeNeedless([hashtable] $Want, [hashtable] $Before) {
    $others = @(Get-FailedCheck | Where-Object { $_.name -ne 'service' })
    $Want.Newest -and $Want.Source -and $Before.Product -and $others.Count -eq 0
}

function Assert-Removals([hashtable] $Want, [hashtable] $Target) {
    if ($Target.Removals.Count -eq 0 -or $Want.AllowRemovals) { return }
    $message = "To $($Target.Move) $($Target.Subject), msi would also remove: $($Target.Removals -join ', '). " +
    'Uninstall those first, or set allow_removals=true.'
    Stop-Task 'removal-refused' $message @{ removals = $Target.Removals }
}

function Add-DryRunWarnings([hashtable] $Target) {
    if ($Target.Removals.Count -gt 0) { Add-Warning "would also remove: $($Target.Removals -join ', ')" }
    if ($Target['UninstallsFirst']) {
        Add-Warning "this package cannot go down in place, so $($Target.Present.Version) would be uninstalled first"
    }
}

# Leaves msiexec's Run in the request.
function Set-Package([hashtable] $Want, [hashtable] $Before, [hashtable] $Change) {
    $target = $Change.Target
    $fingerprint = Get-Fingerprint $Before.All
    $run = $Want.Run = Invoke-Transaction $Want $target $fingerprint
    if (-not $run) { return Restart-Attempt }
    Clear-ReportedProduct
    $after = Get-StateAfter $Want
    $Task.Changed = $run.Reboot -or (Get-Fingerprint $after.All) -cne $fingerprint
    Set-ReportedDifferences $Before.All $after.All $target.Archive
    if ($run.Restarting) { Add-Warning 'the package has started a reboot of the target, although it was told not to' }

    $keys = @($after.All | ForEach-Object { $_.Key })
    $gone = @($Before.All | Where-Object { $keys -notcontains $_.Key -and -not (Test-SameName $_.Name $Want.Name) })
    if ($gone.Count -gt 0) { Add-Warning "also removed: $(@($gone | ForEach-Object { $_.Name } | Sort-Object -Unique) -join ', ')" }
    if (-not $run.Succeeded) { Stop-Failed $Want $after $Change }
    Add-SeveralWarning $Want $after

    if ($target['UninstallsFirst']) {
        Add-Warning "this package cannot go down in place, so $($target.Present.Version) was uninstalled first"
    } elseif ('upgrade', 'downgrade' -contains $target.Move -and $target.Present.Key -ne $target.Archive.Key -and $keys -contains $target.Present.Key) {
        $Change.Past = "installed $(Format-Product $Want $target.Archive) beside $($target.Present.Version), which it did not replace"
    }
}

# As Get-State. Of several versions, the one that was to arrive is reported, and in the dry run's spelling.
function Get-StateAfter([hashtable] $Want) {
    $state = Get-State $Want
    if ($Want.Run.Reboot) { $Task.Fields['reboot_required'] = $true }
    if ($Want.Archive -and ($state.Matching | Where-Object { (Compare-Version $_.Version $Want.Archive.Version) -eq 0 })) {
        Set-ReportedProduct $Want.Archive
    }
    $state
}

function Format-Installed([hashtable] $Want, [hashtable] $State) {
    if ($State.Product) { "$(Format-Product $Want $State.Product) is installed" } else { "$($Want.Name) is not installed" }
}

function Stop-Failed([hashtable] $Want, [hashtable] $After, [hashtable] $Change) {
    $target, $run = $Change.Target, $Want.Run
    $lost = ''
    if ($target.Move -ne 'uninstall' -and $target.Present -and -not $After.Product) {
        $lost = " $($target.Present.Version) was uninstalled on the way, so the target is without $($Want.Name) until it is installed again."
    }
    $meaning = Get-ExitCodeMeaning $run.Code
    Stop-Msiexec 'package-failed' $run ("Could not $($Change.Infinitive): msiexec exited with status $($run.Code) " +
        "($($meaning.Cause)), and $(Format-Installed $Want $After).$lost $($meaning.Advice)")
}

function Stop-Unverified([hashtable] $Want, [hashtable] $After, [hashtable] $Change) {
    Stop-Msiexec 'verify-failed' $Want.Run ("msi reported success when asked to $($Change.Infinitive), but $(Format-Installed $Want $After). " +
        'Look at manager_options, and at whether the package lists itself under another name or version, or for one user only.')
}
