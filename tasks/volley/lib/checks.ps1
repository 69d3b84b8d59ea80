# Preflight: the list of checks and their verdict, and the checks of privilege and of locks.
#
# A check records its outcome and never ends the task, so that one run reports every failure.

$Checks = @{
    List     = @()
    Drives   = @()
    # One clock, started by the first wait, covers all of a task's waits.
    Patience = [Diagnostics.Stopwatch]::new()
}

function Add-PassedCheck([string] $Check, [string] $Message) {
    $Checks.List += [ordered]@{ name = $Check; ok = $true; message = $Message }
}

function Add-FailedCheck([string] $Check, [string] $Message) {
    $Checks.List += [ordered]@{ name = $Check; ok = $false; message = $Message }
}

function Get-FailedCheck { $Checks.List | Where-Object { -not $_.ok } }

# Ends the task if a check has failed.
function Assert-Checks {
    $lines = @(Get-FailedCheck | ForEach-Object { "`n$($_.name): $($_.message)" })
    if ($lines.Count -eq 0) { return }
    $message = "$($lines.Count) of $($Checks.List.Count) preflight checks failed:" + ($lines -join '')
    Stop-Task 'preflight-failed' $message @{ checks = $Checks.List }
}

# Runs the checks of $Chosen, then that of a lock, of which $GetLock gives the Holder and the Lock.
# Waiting is pointless once another check has failed, and makes their answers stale, so they are
# run again after it.
function Invoke-Checks([scriptblock] $Chosen, [scriptblock] $GetLock, [int] $Seconds) {
    while ($true) {
        $Checks.List = @()
        $Checks.Drives = @()
        & $Chosen
        if (-not $GetLock) { return }
        $held = & $GetLock
        if (-not $held) { return Add-PassedCheck 'lock' "no other process holds $($Task.LockName)" }
        if (Get-FailedCheck) { return Add-FailedCheck 'lock' "$($held.Holder) holds $($held.Lock); let it finish" }
        if (-not (Test-MayWait $Seconds)) { return Add-StillLockedCheck $held $Seconds }
        do { Start-Sleep -Milliseconds 250 } while ((& $GetLock) -and (Test-MayWait $Seconds))
    }
}

function Add-StillLockedCheck([hashtable] $Held, [int] $Seconds) {
    Add-FailedCheck 'lock' "$($Held.Holder) still holds $($Held.Lock) after $Seconds s; $($Task.LockAdvice)"
}

function Test-MayWait([int] $Seconds) {
    $Checks.Patience.Start()
    $Checks.Patience.Elapsed.TotalSeconds -lt $Seconds
}

# A token that User Account Control has filtered is not in the role.
function Add-PrivilegeCheck {
    $identity = [Security.Principal.WindowsIdentity]::GetCurrent()
    $role = [Security.Principal.WindowsBuiltInRole]::Administrator
    $user = $identity.Name
    $advice = 'log in as one (a local account also needs LocalAccountTokenFilterPolicy)'
    if ([Security.Principal.WindowsPrincipal]::new($identity).IsInRole($role)) {
        Add-PassedCheck 'privilege' "running as $user, an administrator"
    } elseif ($Task.DryRun) {
        Add-Warning "a real run needs an elevated administrator and this one is running as $user; $advice"
    } else {
        Add-FailedCheck 'privilege' "running as $user, not as an elevated administrator; $advice"
    }
}
