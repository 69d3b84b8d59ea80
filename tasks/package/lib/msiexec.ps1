# The task's side of a transaction: msiexec's command lines, and what its exit codes mean.

# Has a worker run transaction.ps1, with no deadline: ending it half way is worse than any wait.
# Gives nothing if it met another installation before it had changed anything. Otherwise it gives
# the last Code, Succeeded, Reboot, Restarting, and the Output of the log.
function Invoke-Transaction([hashtable] $Want, [hashtable] $Target, [string] $Fingerprint) {
    $arguments = @{ Product = $Want.Name; Fingerprint = $Fingerprint }
    # Another task can have a library of its own run around msiexec.
    if ($Want['Wrapper']) { $arguments += @{ Wrapper = $Want.Wrapper; WrapperSettings = $Want.WrapperSettings } }
    $folder = New-WorkerFolder @(if ($Target.Archive) { $Target.Archive.File })
    $log = Join-Path $folder 'msiexec.log'
    $arguments.Commands = @(Get-MsiexecCommand $Want $Target $folder $log)
    try {
        $run = Invoke-Detached $folder 'package/transaction.ps1' $arguments
    } catch {
        # With the worker lost, what was seen before no longer holds.
        if ($Task.Changed) { Clear-ReportedProduct }
        throw
    }
    $run['Output'] = Read-MsiLog $log @($Want.Properties | ForEach-Object { $_.Value })
    Remove-PrivateFolder $folder
    if ($run['Unrecorded']) { Add-Warning "later runs will not know that a reboot is needed: $($run['Unrecorded'])" }
    if (-not $run['Busy']) { return $run }
    $Task.Changed = $false
}

# Gives the arguments of each call. Most packages refuse to replace a newer version, or install
# themselves beside it, so most downgrades take two.
function Get-MsiexecCommand([hashtable] $Want, [hashtable] $Target, [string] $Folder, [string] $Log) {
    $quietly = "/qn /norestart /l*v `"$Log`""
    $properties = @($Want.Properties | ForEach-Object { $_.Text })
    if ($Target.Move -eq 'uninstall') { return "/x $($Target.Present.Key) $quietly $properties".Trim() }
    if ($Target.UninstallsFirst) { "/x $($Target.Present.Key) $quietly" }

    # Under an unchanged product code, a plain install is refused with 1638.
    if ($Target.Move -eq 'upgrade' -and $Target.Present.Key -eq $Target.Archive.Key) {
        $given = @($Want.Properties | ForEach-Object { $_.Name })
        if ($given -notcontains 'REINSTALL') { $properties += 'REINSTALL=ALL' }
        if ($given -notcontains 'REINSTALLMODE') { $properties += 'REINSTALLMODE=vomus' }
    }
    $file = Join-Path $Folder ([IO.Path]::GetFileName($Target.Archive.File))
    "/i `"$file`" $quietly $properties".Trim()
}

# Gives the Cause in a few words, and a sentence of Advice.
function Get-ExitCodeMeaning([int] $Code) {
    $policy = 'Ask whoever keeps the Windows Installer and AppLocker policies to allow it.'
    $meanings = @{
        1601 = 'the Windows Installer service could not be reached', 'Check that the service msiserver is not disabled.'
        1602 = 'it was cancelled', 'See below what cancelled it.'
        1603 = 'a fatal error', 'Fix the cause below first.'
        1604 = 'the installation is suspended', 'Reboot the target, then run the task again.'
        1605 = 'Windows Installer does not know the product', "Its entry is a leftover, or another user's: remove it as that user, or by hand."
        1612 = "the installed product's own MSI file is missing", 'Repair it from its original file first.'
        1613 = 'the package needs a newer Windows Installer', 'Update Windows first.'
        1618 = 'another installation is running', 'Let it finish, then run the task again.'
        1619 = 'the package could not be opened', 'Check that no virus scanner holds or removes it.'
        1620 = 'the package is not valid', 'Get the file again from its maker.'
        1622 = 'the log could not be written', 'Make room in TEMP.'
        1624 = 'a transform could not be applied', 'Give TRANSFORMS as full paths on the target.'
        1625 = 'a system policy forbids it', $policy
        1632 = "a temporary folder or Windows' Installer folder is full or closed", 'Make room, and check their permissions.'
        1633 = 'the package is for another processor', 'Give the source for this architecture.'
        1638 = 'another version of the product is installed', 'This package cannot replace it, so uninstall that first.'
        1639 = 'its command line is not valid', 'Check manager_options.'
        1640 = 'installing from a remote session is not allowed', $policy
        1643 = 'a system policy forbids a patch', $policy
        1644 = 'a system policy forbids a transform', $policy
    }
    if ($meanings.ContainsKey($Code)) { return @{ Cause = $meanings[$Code][0]; Advice = $meanings[$Code][1] } }
    @{
        Cause  = [ComponentModel.Win32Exception]::new($Code).Message.Trim().TrimEnd('.')
        Advice = "Look for MsiInstaller in the target's Application event log."
    }
}

# The message gains the last lines of the output.
function Stop-Msiexec([string] $Kind, [hashtable] $Run, [string] $Message) {
    $output = $null
    if ($Run.Output) {
        $output = $Run.Output
        foreach ($line in @($output -split "`n" | Select-Object -Last 10)) {
            $Message += "`n" + $line.Substring(0, [Math]::Min($line.Length, 300))
        }
    }
    Stop-Task $Kind $Message ([ordered]@{ exit_code = $Run.Code; output = $output })
}
