# The mutexes that say an installation is running, and our claims, which keep two runs from changing
# one thing at once. Windows frees a mutex when its holder dies. Needs registry.ps1.

# Windows Installer's own. It is free between the steps of a transaction, and before the first.
$InstallerMutex = 'Global\_MSIExecute'
# Held by our worker for the whole of a transaction.
$TransactionMutex = 'Global\VolleyPackage'
$ClaimsKey = 'VolleyClaims'

# Also held by the worker. Names that differ only in their signs share one, which costs only a wait.
function Get-ProductMutexName([string] $Product) {
    $plain = $Product.ToUpperInvariant() -creplace '[^A-Z0-9]', '_'
    $TransactionMutex + '.' + $plain.Substring(0, [Math]::Min($plain.Length, 200))
}

function Wait-Mutex([object] $Mutex, [int] $Milliseconds) {
    try { $Mutex.WaitOne($Milliseconds) } catch [Threading.AbandonedMutexException] { $true }
}

# The only way to ask is to take it for an instant. Windows Installer waits seconds for it, so that
# fails no one's installation.
function Test-MutexHeld([string] $MutexName) {
    try {
        $mutex = [Threading.Mutex]::OpenExisting($MutexName)
    } catch [Threading.WaitHandleCannotBeOpenedException] {
        return $false
    } catch [UnauthorizedAccessException] {
        return $true
    }
    try {
        if (-not (Wait-Mutex $mutex 0)) { return $true }
        $mutex.ReleaseMutex()
        $false
    } finally {
        $mutex.Dispose()
    }
}

# Gives the mutex for Unlock-Mutex, or nothing if another process keeps it.
function Lock-Mutex([string] $MutexName) {
    try { $mutex = [Threading.Mutex]::new($false, $MutexName) } catch [UnauthorizedAccessException] { return }
    # Long enough for a process that is only asking.
    if (Wait-Mutex $mutex 1000) { return $mutex }
    $mutex.Dispose()
}

function Unlock-Mutex([object] $Mutex) {
    if ($null -eq $Mutex) { return }
    $Mutex.ReleaseMutex()
    $Mutex.Dispose()
}

function Get-ClaimMutexName([string] $Claim) { 'Global\VolleyClaim.' + ($Claim.ToLowerInvariant() -creplace '[^a-z0-9.-]', '_') }

# Gives Holder and Lock if another run has the claim.
function Get-ClaimHolder([string] $Claim) {
    $lock = Get-ClaimMutexName $Claim
    if ($Claim -eq $Task.OwnClaim -or -not (Test-MutexHeld $lock)) { return }
    try { $holder = (Read-RegistryKey "SOFTWARE\$ClaimsKey" $Claim)[$Claim] } catch [Security.SecurityException] { $holder = $null }
    if (-not $holder) { $holder = 'another run' }
    @{ Holder = $holder; Lock = $lock }
}

# Gives the mutex for Unlock-Mutex, or nothing if another run has the claim. Windows does not tell
# who holds a mutex, so the holder leaves a note, which counts only while the mutex is held.
function Lock-Claim([string] $Claim, [string] $Doing) {
    $mutex = Lock-Mutex (Get-ClaimMutexName $Claim)
    if (-not $mutex) { return }
    try {
        Set-VolatileValue $ClaimsKey $Claim "$([Security.Principal.WindowsIdentity]::GetCurrent().Name)'s run to $Doing (pid $PID)"
    } catch [UnauthorizedAccessException], [Security.SecurityException] {
        # Only an administrator may leave a note. The mutex holds without one.
    } catch {
        Add-Warning "a run that waits for this one cannot tell whose it is: $(Get-Reason $_)"
    }
    $mutex
}

# Gives Holder and Lock if an installation is running. Our own claim comes first, as it tells whose
# run it is.
function Get-InstallerLock {
    $claimed = Get-ClaimHolder 'package'
    if ($claimed) {
        $claimed
    } elseif (Test-MutexHeld $TransactionMutex) {
        @{ Holder = "another run's package transaction"; Lock = $TransactionMutex }
    } elseif (Test-MutexHeld $InstallerMutex) {
        @{ Holder = 'another installation'; Lock = $InstallerMutex }
    }
}
