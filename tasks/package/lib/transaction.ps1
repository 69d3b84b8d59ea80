# The worker's side of a transaction: runs msiexec once for each of $Commands, until one fails.
#
# Two tasks can both pass preflight, and a killed task's worker can start after its rerun has looked.
# So the worker takes our mutex, and goes on only if the products are still those of $Fingerprint.

param([string] $Product, [string] $Fingerprint, [string[]] $Commands, [string] $Wrapper, [hashtable] $WrapperSettings)

. Import-Library 'volley/registry.ps1', 'volley/reboot.ps1', 'volley/locks.ps1', 'package/products.ps1'

$AnotherIsRunning, $RebootNeeded, $RebootStarted = 1618, 3010, 1641
# Once a product has been uninstalled for a downgrade, giving up would leave the target without it.
$MidwayPatienceMinutes = 30

function Invoke-Msiexec([string] $Command) {
    # -Wait would also wait for any program that the installer leaves running.
    $process = Start-Process -FilePath "$env:SystemRoot\System32\msiexec.exe" -ArgumentList $Command -PassThru
    # Without an open handle, the exit code can be lost.
    $null = $process.Handle
    $process.WaitForExit()
    if ($null -eq $process.ExitCode) { throw 'Windows did not tell the exit code of msiexec' }
    [int] $process.ExitCode
}

function Invoke-Commands {
    $run = @{ Code = 0; Succeeded = $true; Reboot = $false; Restarting = $false }
    for ($index = 0; $index -lt $Commands.Length -and $run.Succeeded; $index++) {
        $clock = [Diagnostics.Stopwatch]::StartNew()
        while (($run.Code = Invoke-Msiexec $Commands[$index]) -eq $AnotherIsRunning) {
            if ($index -eq 0) { return @{ Busy = $true } }
            if ($clock.Elapsed.TotalMinutes -ge $MidwayPatienceMinutes) { break }
            Start-Sleep -Seconds 1
        }
        $run.Succeeded = 0, $RebootNeeded, $RebootStarted -contains $run.Code
        if ($run.Code -eq $RebootStarted) { $run.Restarting = $true }
        if ($run.Succeeded -and $run.Code -ne 0) {
            $run.Reboot = $true
            try { Set-RebootRequired } catch { $run.Unrecorded = Get-Reason $_ }
        }
    }
    $run
}

$transaction, $ownProduct = $null, $null
try {
    $transaction = Lock-Mutex $TransactionMutex
    if ($transaction) { $ownProduct = Lock-Mutex (Get-ProductMutexName $Product) }
    if (-not $ownProduct -or (Get-Fingerprint @(Get-Product)) -cne $Fingerprint) { return @{ Busy = $true } }
    if ($Wrapper) { & (Get-LibraryPath $Wrapper) $WrapperSettings { Invoke-Commands } } else { Invoke-Commands }
} finally {
    Unlock-Mutex $ownProduct
    Unlock-Mutex $transaction
}
